"""What the two game estimators share: their options, `fit`, and their risks."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from worstoff.arrays import Floats, Ints
from worstoff.data.columns import check_aligned, column_names, finite_numbers
from worstoff.data.containers import as_array
from worstoff.data.features import Encoded
from worstoff.data.labels import read_labels, with_classes
from worstoff.data.people import FEWEST_PEOPLE, count_people, person_of_each_row
from worstoff.data.sample import Sample, public_key, read_sample
from worstoff.data.splits import draw_seed, take_rows
from worstoff.errors import InputError, check_choice, check_number, each_warning_once, warn
from worstoff.game.certificate import Certificate
from worstoff.game.corrective import FullyCorrective
from worstoff.game.play import Solver
from worstoff.models.base import WithBaseline
from worstoff.models.collapse import vote_has_lost
from worstoff.models.fingerprints import foreign_fingerprint
from worstoff.models.games.learner import chosen_learner, learners_rows, learners_table
from worstoff.models.games.members import Scoring
from worstoff.models.games.state import read_game, write_game
from worstoff.models.games.summary import with_game
from worstoff.models.games.training import play_game
from worstoff.models.kinds import build_estimator
from worstoff.models.task import CommonFit, Task, read_task
from worstoff.models.wrapper import Wrapper
from worstoff.objectives import losses
from worstoff.objectives.objective import WithObjective
from worstoff.progress import progress_bars
from worstoff.report.model import Summary
from worstoff.report.wording import counted
from worstoff.sets import Classes, Empirical, Groups, UncertaintySet
from worstoff.sets.groups import cell_membership
from worstoff.storage.archive import Reader, State, Writer
from worstoff.storage.common import finite
from worstoff.storage.disclosure import steps_with_rare_values

ROWS_AT_ONCE = 2**15

PARAMETERS = """Each round the adversary weights the rows and the learner fits them. The result
    is a mixture of the members. The guarantee is for a member drawn at random for each row
    (`predict_random`), and `predict` is their vote or mean. `risks` measures both.

    Parameters
    ----------
    estimator : estimator or pipeline, optional
        The learner. If its `fit` takes no weights, the rows are resampled. By default it is a
        plain linear model, which takes any table. A learner that can memorise the rows, such as a
        deep forest, leaves the adversary nothing to find: regularise it.
    uncertainty : UncertaintySet or "auto", default "auto"
        The uncertainty set, which says whom to protect. "auto" is `Groups()` (group DRO) if `fit`
        gets groups, else a mild `ChiSquareBall`.
    solver : FullyCorrective, GamePlay, FrankWolfe or GenAdaBoost, optional
        By default `FullyCorrective()`.
    loss : str, default "auto"
    costs : dict, optional
        For classes: by true label, the factor on a row's loss. Other labels cost 1.
    max_rounds : int, default 100
    tol : float, default 1e-3
        Stop at this duality gap. For a regression it is a share of the first member's mean loss.
    early_stopping : False, True or "randomized", default False
        Hold out rows, and keep the round at which `predict`, or a random member, did best on them.
    validation_fraction : float, default 0.2
    n_iter_no_change : int, default 10
    random_state : int, RandomState or None, default 0
        For the held-out rows, resampling, and learners that have no seed of their own.
    verbose : bool, default False

    Attributes
    ----------
    estimators_, mixture_ : list, array
        The members that have a share, and their shares. They predict positions in `classes_`.
    certificate_ : Certificate
        On the solver's objective: the randomised ensemble's risk, with a convex learner's penalty.
    history_ : list of dict
        Each round's "round", "lower", "upper" and "gap", and any "held_out" risk.
    risks_ : Risks
        `.voted` (that of `predict`), `.randomized` and `.plain`, on the `n_rows_` that were fitted.
    baseline_ : estimator
        The first member alone, at its best threshold if the game was about error rates.
    weights_ : array of shape (rows,)
        The adversary's final weights: who was hard. A model file or a pickle leaves them out.
    group_weights_ : dict
        Their total in each group, or group-label pair, as (weight, share of the rows).
        Those of under five rows or clusters are left out.
    uncertainty_, loss_, n_iter_
        The uncertainty set, the loss and the round that was kept. `objective_` adds the costs."""


class Risks(NamedTuple):
    """The worst-case loss of `predict`, of a random member, and of plain training."""

    voted: float
    randomized: float
    plain: float


class Game(CommonFit, WithObjective, WithBaseline, Wrapper):
    _plain_options: ClassVar = {"max_rounds": 1}
    _takes_group_probabilities = True
    estimators_: list[Any]
    plain_estimator_: Any
    mixture_: Floats
    certificate_: Certificate
    history_: list[dict[str, float]]
    risks_: Risks
    group_weights_: dict[Any, tuple[float, float]]
    n_iter_: int

    def __init__(
        self,
        estimator: Any = None,
        uncertainty: UncertaintySet | str = "auto",
        *,
        solver: Solver | None = None,
        loss: str = "auto",
        costs: Any = None,
        max_rounds: int = 100,
        tol: float = 1e-3,
        early_stopping: bool | str = False,
        validation_fraction: float = 0.2,
        n_iter_no_change: int = 10,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.uncertainty = uncertainty
        self.solver = solver
        self.loss = loss
        self.costs = costs
        self.max_rounds = max_rounds
        self.tol = tol
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.random_state = random_state
        self.verbose = verbose

    def _fit_alone(self, X: Any, y: Any, times: Any, **context: Any) -> Self:
        self._check_options()
        seed, estimator = draw_seed(self.random_state), chosen_learner(self)
        columns, given, (X, table) = column_names(X), X, learners_table(estimator, X)
        has_probabilities = hasattr(estimator, "predict_proba")
        needs_errors = self._solver.needs_errors or not has_probabilities
        task = read_task(self, X, y, table, needs_errors=needs_errors, **context)
        if self.early_stopping:
            task = task.for_holding_out(X, times)
        if task.objective.loss == "log_loss" and not has_probabilities:
            name = type(estimator).__name__
            raise InputError(f"{name} gives no probabilities. Use loss='error'.")
        X = learners_rows(estimator, given, X, task)
        self._fingerprint = foreign_fingerprint(X, task)
        with progress_bars(self.verbose) as progress:
            weights, rows, held = play_game(self, X, task, seed, progress)

        self.uncertainty_, self.loss_ = task.objective.uncertainty, task.objective.loss
        self.scoring_, self.columns_ = Scoring.of(task), columns
        given_weights = context["sample_weight"]
        n_given = len(task.sample if given_weights is None else as_array(given_weights))
        self.weights_, self.group_weights_ = np.zeros(n_given), _group_weights(task, weights)
        self.weights_[task.kept] = weights
        people = person_of_each_row(task.sample, slice(None), len(task.sample))
        self.disclosing_steps_ = steps_with_rare_values(self._any_member(), X, task.targets, people)
        fitted = task.take(rows)
        self.n_rows_ = len(fitted.sample)
        self._adopt(task, X, rows, held)
        self._keep_risks(self._risks(take_rows(X, rows), fitted.sample, fitted.targets))
        voted, randomized, plain = self.risks_
        if getattr(self, "selection_", None) is None and voted > max(1.1 * plain, randomized):
            warn(vote_has_lost(voted, randomized, self.uncertainty_))
        return self

    def risks(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        sensitive_features: Any = None,
        group_probabilities: Any = None,
    ) -> Risks:
        """The worst-case loss on these rows: `.voted`, `.randomized` and `.plain`."""
        context = {"sample_weight": sample_weight, "sensitive_features": sensitive_features}
        context["group_probabilities"] = group_probabilities
        check_aligned(X=X, y=y, **context)
        X, table = learners_table(self._any_member(), self._read(X))
        labels = None
        if self.scoring_.n_classes is not None:
            labels = with_classes(read_labels(y), self.classes_.tolist(), "y")
        targets = finite_numbers(y, "y") if labels is None else labels.codes
        sample, kept = read_sample(len(targets), labels=labels, table=table, **context)
        with each_warning_once():
            return self._risks(take_rows(X, kept), sample, targets[kept])

    @classmethod
    def from_options(cls, learner: str = "linear", rounds: int = 100, **options: Any) -> Self:
        # Small trees, because a learner that memorises its rows hides who is worst off.
        plain = {"uncertainty": Empirical(), "early_stopping": False, "num_leaves": 8}
        estimator = build_estimator(learner, options["is_regression"], **plain)
        options.setdefault("solver", FullyCorrective())
        return super().from_options(estimator=estimator, max_rounds=rounds, **options)

    def summary(self) -> Summary:
        return with_game(super().summary(), self)

    def write_state(self, writer: Writer) -> State:
        return super().write_state(writer) | write_game(self, writer)

    def read_state(self, state: State, reader: Reader) -> None:
        super().read_state(state, reader)
        read_game(self, state, reader)
        self._keep_risks(Risks(*map(finite, state["risks"])))

    @property
    def _title(self) -> str:
        members = counted(len(self.estimators_), "member")
        return f"An ensemble of {members}, each a {type(self.plain_estimator_).__name__}"

    def __getstate__(self) -> dict[str, Any]:
        """Each row's group and label could be read from the weights."""
        return {name: each for name, each in super().__getstate__().items() if name != "weights_"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimators_")

    def _any_member(self) -> Any:
        return self.plain_estimator_

    @property
    def _solver(self) -> Solver:
        return FullyCorrective() if self.solver is None else self.solver

    def _check_options(self) -> None:
        check_number("max_rounds", self.max_rounds, 1, whole=True)
        check_number("tol", self.tol, 0)
        check_number("validation_fraction", self.validation_fraction, 0, 0.9, above=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        check_choice("early_stopping", self.early_stopping, [False, True, "randomized"])
        if not isinstance(self._solver, Solver):
            raise InputError(
                f"solver must be FullyCorrective(), GamePlay(), FrankWolfe() or GenAdaBoost(), "
                f"but got {self.solver!r}."
            )

    def _member_outputs(self, X: Any) -> Iterator[tuple[float, Floats]]:
        for share, member in zip(self.mixture_, self.estimators_, strict=True):
            yield share, self.scoring_.outputs(member, X)

    def _mean(self, output: Callable[[Any, Any], Floats], X: Any) -> Floats:
        """The mixture's mean of each member's `output`, for a table that has been read."""
        members = list(zip(self.mixture_, self.estimators_, strict=True))
        means = (sum(share * output(each, rows) for share, each in members) for rows in _blocks(X))
        with each_warning_once():  # Members that are pipelines each read X for themselves.
            return np.concatenate([np.asarray(mean) for mean in means])

    def _random_output(self, X: Any, random_state: Any) -> Floats:
        rng, members = check_random_state(random_state), self._member_outputs(self._read(X))
        with each_warning_once():
            seen, first = next(members)
            drawn = first.copy()
            for share, outputs in members:
                seen += share
                replaced = rng.random_sample(len(drawn)) < share / seen
                drawn[replaced] = outputs[replaced]
        return drawn

    def _risks(self, X: Any, sample: Sample, targets: losses.Targets) -> Risks:
        scoring, mean_outputs, randomized = self.scoring_, np.zeros(()), np.zeros(())
        for share, outputs in self._member_outputs(X):
            mean_outputs = mean_outputs + share * outputs
            randomized = randomized + share * scoring.losses(outputs, targets)
        voted = scoring.voted_losses(mean_outputs, targets)
        plain = scoring.losses(scoring.outputs(self.plain_estimator_, X), targets)
        voted, plain = self._losses_of_decisions(X, targets) or (voted, plain)
        region = self.uncertainty_.bind(sample)
        return Risks(*(region.respond(each).risk for each in (voted, randomized, plain)))

    def _losses_of_decisions(self, X: Any, targets: losses.Targets) -> tuple[Floats, Floats] | None:
        """Those of `predict` and of the baseline, where thresholds have moved them."""
        return None

    def _adopt(self, task: Task, X: Any, fitted: Ints | slice, held: Ints) -> None:
        """Keep whatever else this kind of estimator needs."""
        self._baseline = self._plain_alone()

    def _plain_alone(self) -> Self:
        """The game whose one member is the plain one."""
        plain = self._with_members([self.plain_estimator_], np.ones(1), Empirical())
        plain.history_, plain.group_weights_, plain.n_iter_ = self.history_[:1], {}, 1
        note = "This is the game's plain member alone, so there is no lower bound and no gap."
        plain.certificate_ = Certificate(-np.inf, self.history_[0]["upper"], False, note)
        return plain

    def _with_members(self, members: list[Any], mixture: Floats, aim: UncertaintySet) -> Self:
        """A game on the same columns and classes, with none of this mixture's own decisions."""
        other = copy.copy(self)
        other.estimators_, other.mixture_, other._baseline = members, mixture, None
        other.uncertainty = other.uncertainty_ = aim
        return other

    def _keep_risks(self, risks: Risks) -> None:
        self.risks_ = risks
        if self._baseline is not None:
            self._baseline.risks_ = Risks(*[risks.plain] * 3)

    @property
    def _is_plain(self) -> bool:
        return self.uncertainty_ == Empirical()


def _blocks(X: Any) -> list[Any]:
    """Every member passes over the rows, which is faster while they stay in the cache."""
    if not (isinstance(X, Encoded) and isinstance(X.matrix, np.ndarray)):
        return [X]
    starts = range(ROWS_AT_ONCE, len(X.matrix), ROWS_AT_ONCE)
    return [Encoded(X.schema, part) for part in np.split(X.matrix, starts)]


def _group_weights(task: Task, weights: Floats) -> dict[Any, tuple[float, float]]:
    sample = task.sample
    cells = cell_membership(task.objective.uncertainty, sample)
    if cells is None and (sample.has_groups or sample.labels):
        cells = cell_membership(Groups() if sample.has_groups else Classes(), sample)
    if cells is None:
        return {}
    parts, totals, shares = cells.groups, cells.sums(weights), cells.sums(sample.mass)
    people = np.minimum(count_people(parts, cells.entries), cells.counts)
    return {
        public_key(parts.keys[part]): (float(totals[part]), float(shares[part]))
        for part in np.argsort(-totals, kind="stable")
        if people[part] >= FEWEST_PEOPLE
    }
