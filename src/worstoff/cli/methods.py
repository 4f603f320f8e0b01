"""The methods that `compare` knows."""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import worstoff as wo
from worstoff.errors import InputError, check_choice, check_number, require_extra, warn


@dataclass(frozen=True)
class Method:
    """`make` takes the set to protect. A method `with_groups` also predicts from them."""

    make: Callable[[Any], Any]
    needs_torch: bool = False
    is_plain: bool = False
    with_groups: bool = False


def _plain_network() -> Any:
    return wo.torch.RobustNetClassifier(uncertainty=wo.Empirical())


METHODS = {
    "lightgbm": Method(lambda _: wo.RobustBoostingClassifier(wo.Empirical()), is_plain=True),
    "boosting": Method(lambda aim: wo.RobustBoostingClassifier(aim)),
    "linear": Method(lambda aim: wo.RobustLinearClassifier(aim, standardize=True)),
    "game": Method(lambda aim: wo.GameClassifier(uncertainty=aim, max_rounds=30)),
    "lightgbm-calibrated": Method(lambda _: wo.GroupCalibratedClassifier(), with_groups=True),
    "erm": Method(lambda _: _plain_network(), True, is_plain=True),
    "group-dro": Method(lambda aim: wo.torch.RobustNetClassifier(uncertainty=aim), True),
    "snn": Method(lambda _: wo.torch.SNNClassifier(), True),
    "eiil": Method(lambda _: wo.torch.EIILClassifier(), True),
    "fscs": Method(lambda _: wo.torch.FSCSClassifier(), True),
    "erm-calibrated": Method(
        lambda _: wo.GroupCalibratedClassifier(_plain_network()), True, with_groups=True
    ),
    "fams": Method(
        lambda _: wo.torch.FAMSClassifier(without_groups="shared"), True, with_groups=True
    ),
}


@dataclass(frozen=True)
class Entrant:
    """A method by its name, which can be sent to another process. A `penalty` is FAMS's."""

    name: str
    penalty: float | None = None

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    def estimator(self, uncertainty: Any, seed: int) -> Any:
        model = self.method.make(uncertainty)
        seeds = {name: seed for name in model.get_params() if name.endswith("random_state")}
        return model.set_params(**seeds, **{"penalty": self.penalty} if self.penalty else {})


def choose_methods(arguments: list[str] | None, penalties: str) -> list[Entrant]:
    """Plain training always takes part, by trees or by a network as the others do."""
    names = [name.strip().lower() for each in arguments or () for name in each.split(",")]
    for name in names:
        check_choice("--methods", name, METHODS)
        if METHODS[name].needs_torch:
            require_extra("torch", "torch", f"The method {name}")
    if not names:
        has_torch = importlib.util.find_spec("torch") is not None
        names = [name for name, each in METHODS.items() if has_torch or not each.needs_torch]
        if not has_torch:
            warn("The networks are left out. To compare them too, install worstoff[torch].")
    kinds = {METHODS[name].needs_torch for name in names}
    entrants = [
        Entrant(name)
        for name, each in METHODS.items()
        if name in names or (each.is_plain and each.needs_torch in kinds)
    ]
    sizes = _penalties(penalties) if "fams" in names else []
    return entrants + [Entrant("fams", size) for size in sizes]


def _penalties(text: str) -> list[float]:
    try:
        sizes = [] if text.strip().lower() == "none" else sorted(set(map(float, text.split(","))))
    except ValueError:
        raise InputError(f"--penalties takes numbers, as in 0.01,0.1, not {text!r}.") from None
    for size in sizes:
        check_number("Each of --penalties", size, 0, above=True)
    return sizes
