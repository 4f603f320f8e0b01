"""The options of `fit` that describe the estimator, and the estimator that they describe."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from typer import Option

import worstoff as wo
from worstoff.cli.options import (
    Columns,
    CostOptions,
    Protect,
    column_option,
    columns_option,
    file_option,
    number_option,
)
from worstoff.cli.protect import parse_perturb, parse_protect, parse_solver
from worstoff.errors import InputError, check_number, listed
from worstoff.models.kinds import KINDS, build_estimator

if TYPE_CHECKING:
    from worstoff.cli.roles import Roles
    from worstoff.io.table import Table

_MODELS = tuple(name for name, kind in KINDS.items() if kind.options)
_FLAGS = {
    "uncertainty": "--protect",
    "perturbation": "--perturb",
    "monotone_constraints": "--increasing or --decreasing",
    "costs": "A cost",
    "cluster": "A cluster",
}
_ONE_MACHINE = "calibrate", "max_cost", "environments", "text", "group_probabilities"


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: Literal[_MODELS] = Option("boosting", help="The kind of model.")  # type: ignore[valid-type]
    protect: Protect = "auto"
    increasing: Columns = columns_option("May only raise the positive score.")
    decreasing: Columns = columns_option("May only lower the positive score.")
    calibrate: bool = Option(
        False,
        "--calibrate",
        help="Correct the probabilities for each group. Predicting then needs the groups.",
    )
    min_group_rows: int | None = Option(
        None,
        metavar="N",
        min=1,
        help="FAMS or --calibrate: smaller groups get the shared model. By default 5.",
    )
    trim: float | None = number_option("Set aside this share of rows as outliers.")
    costs: CostOptions
    max_cost: float | None = number_option(
        "The most that the average error may rise; 0.02 is two points."
    )
    environments: str | None = column_option(
        "Sites or periods, each held out to choose the radius."
    )
    loss: str | None = Option(
        None, metavar="NAME", help="log-loss, error, hinge, squared-error, absolute-error or huber."
    )
    rounds: int | None = Option(
        None, metavar="N", min=1, help="The most trees, epochs or rounds of a game."
    )
    l2: float | None = number_option("Linear: the penalty on the coefficients.")
    perturb: str | None = Option(
        None,
        metavar="MOVE",
        help="Linear: adversarial:0.1:inf or wasserstein:0.1:2, in standard deviations.",
    )
    learner: Literal["linear", "stump", "boosting"] | None = Option(None, help="Game: the members.")
    solver: (
        Literal["fully-corrective", "game-play", "frank-wolfe", "adaboost", "second-order"] | None
    ) = Option(
        None,
        metavar="NAME",
        help="Game: fully-corrective, game-play, frank-wolfe, adaboost or second-order.",
    )
    early_stopping: bool = Option(
        False, "--early-stopping", help="Game: keep the round that is best on held-out rows."
    )
    mixtures: Path | None = file_option("Domain: each round's mixture of the groups.")
    penalty: float | None = number_option("FAMS: lambda. By default it follows each group's size.")

    def build(
        self, table: "Table", roles: "Roles", on_cluster: bool, seed: int, verbose: bool
    ) -> tuple[Any, Any]:
        """The unfitted estimator, and any calibrator to wrap it."""
        protect = parse_protect(self.protect, bool(roles.group_columns), roles.is_regression)
        given: dict[str, Any] = vars(self) | {
            "uncertainty": None if isinstance(protect, str) else protect,
            "perturbation": None if self.perturb is None else parse_perturb(self.perturb),
            "monotone_constraints": self._directions(table, roles),
            "costs": self.costs.by_label(roles.classes, roles.positive),
            "loss": self.loss and self.loss.replace("-", "_"),
            "solver": self.solver and parse_solver(self.solver),
            "text": roles.texts or None,
            "group_probabilities": roles.probabilities or None,
            "cluster": on_cluster,
        }
        given = {name: each for name, each in given.items() if not (each is None or each is False)}
        self._check(given, roles)
        wanted = {*KINDS[self.model].options, "min_group_rows"} & given.keys()
        given = {name: given[name] for name in wanted} | {"random_state": seed, "verbose": verbose}
        calibrator = build_estimator("calibrated", **given) if self.calibrate else None
        given |= {"uncertainty": wo.Trimmed(protect, self.trim)} if self.trim else {}
        return build_estimator(self.model, roles.is_regression, **given), calibrator

    def _check(self, given: dict[str, Any], roles: "Roles") -> None:
        kind = KINDS[self.model]
        for name in given:
            models = [model for model, each in KINDS.items() if name in each.options]
            if models and self.model not in models and name != "min_group_rows":
                raise InputError(f"{_flag(name)} needs --model {' or '.join(models)}.")
        for name in _ONE_MACHINE:
            if name in given and "cluster" in given:
                raise InputError(f"{_flag(name)} needs the rows on one machine, not on a cluster.")
        if self.calibrate and roles.probabilities:
            raise InputError("--calibrate needs each row's group, not --group-probabilities.")
        if self.min_group_rows and not (self.calibrate or "min_group_rows" in kind.options):
            raise InputError("--min-group-rows needs --calibrate or --model fams.")
        if self.mixtures is not None and self.rounds is not None:
            raise InputError("--mixtures has a row for each round, so leave --rounds out.")
        if self.trim is not None:
            check_number("--trim", self.trim, 0, 0.5, above=True)
            if "uncertainty" not in given:
                raise InputError("--trim needs a set in --protect, such as cvar:0.5 or none.")
        if self.max_cost is not None:
            check_number("--max-cost", self.max_cost, 0)
            if self.max_cost >= 1 and not (roles.is_regression or "costs" in given):
                raise InputError("--max-cost is a share of the rows: write 0.02 for two points.")
        if roles.is_regression and self.calibrate:
            raise InputError("--calibrate corrects probabilities, so it needs classes.")
        if roles.is_regression and not kind.regressor:
            raise InputError(f"--model {self.model} needs classes. Set --task classification.")
        if self.penalty is not None:
            check_number("--penalty", self.penalty, 0, above=True)
        if roles.is_regression and self.learner and not KINDS[self.learner].regressor:
            raise InputError(f"--learner {self.learner} needs classes. Choose linear or boosting.")
        if kind.needs_groups and not roles.groups:
            raise InputError(f"--model {self.model} needs --groups, such as the user or the site.")

    def _directions(self, table: "Table", roles: "Roles") -> dict[str, int] | None:
        increasing, decreasing = table.names(self.increasing), table.names(self.decreasing)
        for name in increasing + decreasing:
            if name not in roles.features:
                raise InputError(
                    f"{name!r} is not a feature, so it cannot be --increasing or --decreasing."
                )
        if both := set(increasing) & set(decreasing):
            raise InputError(f"{listed(both)} cannot be both --increasing and --decreasing.")
        upward = -1 if roles.classes and roles.positive == roles.classes[0] else 1
        return dict.fromkeys(increasing, upward) | dict.fromkeys(decreasing, -upward) or None


def _flag(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")
