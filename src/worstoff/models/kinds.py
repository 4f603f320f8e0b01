"""The table of built-in kinds of model, for the model file and the command line.

It is closed, so a file can name no other code. It is lazy, so only a network loads torch.
"""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple


class Kind(NamedTuple):
    """Where its classes are, and what the commands may ask of it.

    `fit --model` offers the kinds that have `options`. Each of the `methods` is one of `compare`'s,
    with the options that make it.
    """

    classifier: str
    regressor: str | None = None
    options: tuple[str, ...] = ()
    methods: Mapping[str, Mapping[str, Any]] = {}
    needs_groups: bool = False

    @property
    def needs_torch(self) -> bool:
        return self.classifier.startswith("worstoff.torch")


_ROBUST = "uncertainty", "trim", "calibrate", "max_cost", "environments"
_TABULAR = *_ROBUST, "loss", "costs", "group_probabilities"
_PLAIN, _CALIBRATED = {"plain": True}, {"plain": True, "calibrate": True}

# Trees take no "text", because LightGBM and torch must not share a process.
KINDS = {
    "boosting": Kind(
        "worstoff:RobustBoostingClassifier",
        "worstoff:RobustBoostingRegressor",
        (*_TABULAR, "rounds", "monotone_constraints", "cluster"),
        {"lightgbm": _PLAIN, "boosting": {}},
    ),
    "linear": Kind(
        "worstoff:RobustLinearClassifier",
        "worstoff:RobustLinearRegressor",
        (*_TABULAR, "l2", "perturbation", "text", "cluster"),
        {"linear": {}},
    ),
    "game": Kind(
        "worstoff:GameClassifier",
        "worstoff:GameRegressor",
        (*_TABULAR, "rounds", "learner", "solver", "early_stopping"),
        {"game": {"rounds": 30}},
    ),
    "domain": Kind(
        "worstoff:DomainGame", "worstoff:DomainGame", ("rounds", "l2", "mixtures"), {}, True
    ),
    "net": Kind(
        "worstoff.torch:RobustNetClassifier",
        options=(*_ROBUST, "rounds", "text"),
        methods={"erm": _PLAIN, "group-dro": {}, "erm-calibrated": _CALIBRATED},
    ),
    "snn": Kind("worstoff.torch:SNNClassifier", methods={"snn": {}}),
    "eiil": Kind("worstoff.torch:EIILClassifier", methods={"eiil": {}}),
    "fscs": Kind("worstoff.torch:FSCSClassifier", methods={"fscs": {}}),
    "fams": Kind(
        "worstoff.torch:FAMSClassifier",
        options=("rounds", "penalty", "min_group_rows", "text"),
        methods={"fams": {}},
        needs_groups=True,
    ),
    "stump": Kind("worstoff:DecisionStump"),
    "calibrated": Kind(
        "worstoff:GroupCalibratedClassifier", methods={"lightgbm-calibrated": {}}, needs_groups=True
    ),
    "calibrator": Kind("worstoff:GroupCalibrator"),
}


def class_paths() -> dict[str, str]:
    """Where each built-in estimator is, by the name that a model file gives it."""
    paths = (path for kind in KINDS.values() for path in (kind.classifier, kind.regressor) if path)
    return {path.partition(":")[2]: path for path in paths}


def build_estimator(kind: str, is_regression: bool = False, **options: Any) -> Any:
    """An unfitted estimator, with the commands' defaults for any option that is None."""
    path = KINDS[kind].regressor if is_regression else KINDS[kind].classifier
    given = {name: value for name, value in options.items() if value is not None}
    return resolve_name(str(path)).from_options(is_regression=is_regression, **given)
