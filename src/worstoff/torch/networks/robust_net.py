"""Any network, trained under any uncertainty set and any perturbation."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from torch import Tensor, nn

from worstoff.arrays import Floats, Ints
from worstoff.data.columns import check_aligned
from worstoff.data.features import Encoded
from worstoff.errors import InputError, ModelFileError, check_choice, check_number, warn
from worstoff.models.base import with_parameters
from worstoff.models.collapse import even_odds
from worstoff.models.fingerprints import with_fingerprint
from worstoff.models.rescaling import UNCHANGED, fit_calibration
from worstoff.models.task import Task, read_task
from worstoff.models.thresholds import best_offsets
from worstoff.models.validation_risk import validation_risk_for
from worstoff.objectives import losses
from worstoff.objectives.objective import WithObjective
from worstoff.report.model import Summary
from worstoff.sets import Empirical, UncertaintySet
from worstoff.sets.perturbations import Perturbation, check_perturbation
from worstoff.storage.archive import Reader, State
from worstoff.torch.attacks.pgd import THOROUGH, checked_norm
from worstoff.torch.devices import evaluating, on_host
from worstoff.torch.logits import as_logits, as_scores, check_logits
from worstoff.torch.networks.classifier import PARAMETERS, NetworkClassifier, n_outputs
from worstoff.torch.networks.inputs import Inputs
from worstoff.torch.networks.robust_training import WorstCaseTrainer, attacked
from worstoff.torch.networks.training import Trainer, TrainingSetup


@with_parameters(PARAMETERS)
@dataclass(eq=False, repr=False)
class RobustNetClassifier(WithObjective, NetworkClassifier):
    """A network, trained for whoever is worst off and against whatever moves their inputs.

    It minimises the uncertainty set's risk of the log loss under attack. With `Empirical()` that is
    plain training, with `Groups()` group DRO on balanced batches, and with a `perturbation`
    adversarial training. See `RobustLoss` and `attack` for the references.

    Parameters
    ----------
    module : torch.nn.Module or function, optional
        It gives a logit for each class, or one for the second of two, never probabilities. A module
        is copied, starts from its own weights, and gets an array's values as they are. A function
        is called with the numbers of inputs and outputs, and its module gets standardised inputs:
        use that for a table with categories, dates or NaN. By default, the built-in network.
    uncertainty : UncertaintySet or "auto", default "auto"
        "auto" is `Groups()` if `fit` gets groups, else a mild `ChiSquareBall`.
    perturbation : Adversarial or Wasserstein, optional
        How far numbers may be moved, in the units of X. Categories stay.
    bounds : (low, high), optional
        Valid inputs, such as (0, 1) for pixels.
    attack_steps : int, default 5
    augment : function, optional
        Applied to each training batch, before the attack. A network that memorises its rows leaves
        the adversary nothing to find, and this prevents it.
    step_size, adjustment : float, default 0.01 and 1
        Of the running weights of groups and classes: see `RobustLoss`.
    warm_start : bool, default False
        Go on from the last fit. As a game's learner, each member goes on from the one before.
    {parameters}
    uncertainty_ : UncertaintySet
    calibration_ : Rescaling or None
        Under a set that depends on the label, the scores are made for decisions. `predict_proba`
        then calibrates them, by a shift and a scale, to the population given.

    Examples
    --------
    >>> import worstoff as wo
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = wo.torch.RobustNetClassifier(uncertainty=wo.Classes(), max_epochs=10)
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    _unsaved_options = ("module", "augment")

    module: Any = None
    uncertainty: UncertaintySet | str = "auto"
    _: KW_ONLY
    perturbation: Perturbation | None = None
    bounds: Any = None
    attack_steps: int = 5
    augment: Any = None
    step_size: float = 0.01
    adjustment: float = 1.0
    warm_start: bool = False

    def predict_attacked(
        self, X: Any, y: Any, perturbation: Perturbation | None = None, **options: Any
    ) -> NDArray[Any]:
        """The class predicted for each row under an adversarial attack.

        By default the perturbation and the bounds are those of training. `options` are `attack`'s,
        with 50 `steps` and 3 `restarts` by default. A stronger attack may still find more.
        """
        check_aligned(X=X, y=y)
        matrix, truth = self._encode(X), self._class_codes(y)
        options = THOROUGH | {"bounds": self.bounds} | options
        moves = self.perturbation if perturbation is None else perturbation

        def logits(x: Tensor, rows: slice) -> Tensor:
            moved = attacked(self.network_, self.inputs_, x, truth[rows], moves, **options)
            return as_logits(self.network_(moved))

        return self.classes_[self._map(logits, matrix).argmax(axis=1)]

    def refitter(self, table: Encoded, targets: losses.Targets, mass: Floats) -> Callable[..., Any]:
        """Every copy has the same inputs, whatever its weights."""
        task, inputs = read_task(self, table, targets, lambda: table), self._inputs(table, mass)
        latest = None

        def refit(weights: Floats, **options: Any) -> Any:
            nonlocal latest
            start = copy.deepcopy(latest.network_) if latest and self.warm_start else None
            weighted = replace(task, sample=replace(task.sample, mass=weights))
            latest = clone(self).set_params(**options)._fit(weighted, table, inputs, start)
            return latest

        return refit

    def read_table(self, X: Any) -> Encoded:
        return Encoded(self.schema_, self._encode(X)) if self._goes_on else super().read_table(X)

    def summary(self) -> Summary:
        text = f"It was trained under {self.perturbation!r}." if self.perturbation else ""
        return super().summary().plus(text, perturbation=self.perturbation)

    def new_baseline(self) -> Any:
        if self.objective_.tunes_baseline:
            return ThresholdedNet(**self.get_params(deep=False) | {"perturbation": None})
        return super().new_baseline()

    def read_state(self, state: State, reader: Reader) -> None:
        if state["own_module"] is True and reader.module is None:
            raise ModelFileError(
                "The file holds the weights of your own module, but never code. Open it from "
                "Python, with load(path, module=...) and a module of the same architecture."
            )
        self.module = reader.module if state["own_module"] else None
        super().read_state(state, reader)

    def _training_rows(self, X: Any, table: Encoded, task: Task) -> Encoded:
        if self._goes_on:  # Its categories must stay as they are.
            return with_fingerprint(table.take(task.kept), task)
        return super()._training_rows(X, table, task)

    @property
    def _goes_on(self) -> bool:
        return self.warm_start and self.__sklearn_is_fitted__()

    @property
    def _is_built_in(self) -> bool:
        return self.module is None

    def _inputs(self, table: Encoded, mass: Floats) -> Inputs:
        if self._goes_on:
            return self.inputs_
        inputs = Inputs.of(table, mass, standardize=not isinstance(self.module, nn.Module))
        return replace(inputs, keeps_shape=self.module is not None)

    def _new_network(self, inputs: Inputs, n_classes: int) -> nn.Module:
        if self._goes_on:
            return copy.deepcopy(self.network_)
        if self.module is None:
            return super()._new_network(inputs, n_classes)
        network = self.module
        try:
            if callable(network) and not isinstance(network, nn.Module):
                network = network(inputs.width, n_outputs(n_classes))
            if not any(each.requires_grad for each in network.parameters()):
                raise ValueError("it has no weights to train")
            return copy.deepcopy(network)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"module must be a torch module, or a function of (n_inputs, n_outputs) that makes "
                f"one, and this {type(self.module).__name__} cannot be used ({error}). An "
                f"uncertainty set goes in uncertainty=."
            ) from error

    def _train(self, network: nn.Module, problem: TrainingSetup, task: Task) -> Trainer:
        assert task.classes is not None
        check_choice("warm_start", self.warm_start, [True, False])
        check_number("attack_steps", self.attack_steps, 1, whole=True)
        if self._goes_on and task.classes.tolist() != self.classes_.tolist():
            raise InputError("With warm_start, y must have the same classes as in the last fit.")
        if not (self.augment is None or callable(self.augment)):
            raise InputError(f"augment must be a function of a batch, but got {self.augment!r}.")
        _check_fits(network, problem, len(task.classes))
        if check_perturbation(self.perturbation) is not None:
            checked_norm(self.perturbation)
            if not problem.batches.inputs.design.is_quantity.any():
                raise InputError(f"{self.perturbation!r} moves numbers, but X has only categories.")
        uncertainty = task.objective.uncertainty
        trainer = WorstCaseTrainer(network, problem, uncertainty).run()

        rows, scores = _held_out_scores(trainer, problem, task)
        self.uncertainty_, self.loss_, self.calibration_ = uncertainty, task.objective.loss, None
        if task.objective.shifts_decisions:
            self.calibration_ = fit_calibration(scores, task.targets[rows], task.sample.take(rows))
        is_robust = self.perturbation is not None or uncertainty != Empirical()
        if is_robust and (message := even_odds(scores, uncertainty, self.perturbation)):
            warn(message)
        return trainer


class ThresholdedNet(RobustNetClassifier):
    """A robust network's baseline: trained plainly, and put at the best threshold for the set."""

    def _train(self, network: nn.Module, problem: TrainingSetup, task: Task) -> Trainer:
        trainer = super()._train(network, problem, task.under(Empirical()))
        rows, scores = _held_out_scores(trainer, problem, task)
        validation = validation_risk_for(task.objective.uncertainty, task.sample)
        self.offsets_ = best_offsets(scores, task.targets[rows], task.objective, validation, rows)
        self.calibration_ = UNCHANGED.after(self.offsets_)
        return trainer

    def _scores(self, X: Any) -> Floats:
        return super()._scores(X) + self.offsets_


def _held_out_scores(trainer: Trainer, problem: TrainingSetup, task: Task) -> tuple[Ints, Floats]:
    """All rows serve if the held-out ones lack a class, which would be calibrated to nothing."""
    has_all = len(np.unique(task.targets[problem.held])) == len(task.sample.labels or ())
    rows = problem.held if has_all else np.arange(len(task.targets))
    return rows, as_scores(on_host(trainer.logits(rows)).astype(float))


def _check_fits(network: nn.Module, problem: TrainingSetup, n_classes: int) -> None:
    x = problem.batches[problem.trained[:2]]
    try:
        with evaluating(network):
            outputs = network(x.detach().requires_grad_().clone())
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"module cannot take rows of shape {tuple(x.shape[1:])} ({error}). They are floats, "
            f"with a column for each category and one more for each feature with missing values. "
            f"To size a module to a table, pass a function of (n_inputs, n_outputs)."
        ) from error
    check_logits(outputs)
    if (width := as_logits(outputs).shape[1]) != n_classes:
        raise InputError(f"module gives logits for {width} classes, but y has {n_classes}.")
