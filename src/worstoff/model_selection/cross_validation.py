"""Candidates of rising robustness, cross-validated under one uncertainty set."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import indexable

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.sample import Sample
from worstoff.data.splits import take_rows
from worstoff.errors import InputError, silenced
from worstoff.model_selection.tradeoff_curve import Candidate, Curve
from worstoff.models.fingerprints import inner_fits
from worstoff.models.games.members import Scoring
from worstoff.models.refitting import fit_on_rows, probabilities_of
from worstoff.models.task import Task
from worstoff.models.validation_risk import validation_risk_for
from worstoff.objectives.losses import AbsoluteError, Loss, SquaredError, log_loss
from worstoff.progress import Progress
from worstoff.sets import UncertaintySet
from worstoff.stats.jackknife import jackknife_error


@dataclass(frozen=True)
class CrossValidation:
    """Every candidate's validation risk is on the rows of `sample`, `scored_under` one set."""

    X: Any
    y: Any
    context: dict[str, Any]
    task: Task
    folds: Ints
    scored_under: UncertaintySet
    sample: Sample

    def run(
        self, models: list[Any], name: str, sizes: list[float], where: str, progress: Progress
    ) -> Curve:
        """The first model is the plain one, and the others have these `sizes` of `name`."""
        if not self.folds.any():
            raise InputError("There are too few rows or clusters to hold any out.")
        outputs = []
        for done, model in enumerate(models, 1):
            outputs.append(self._out_of_fold(model))
            progress("Candidates", done, len(models))
        validation = validation_risk_for(self.scored_under, self.sample)
        rows = np.arange(len(self.sample))
        loss = outputs[-1][0]
        losses = [by_loss[loss] for _, by_loss in outputs]

        def gain(own: Floats, used: Flags) -> float:
            plain, robust = validation.risks([losses[0][used], own[used]], rows[used])
            return plain - robust

        mass = self.sample.mass
        candidates = [
            Candidate(
                size,
                average=float(mass @ own),
                error=float(mass @ by_loss.get("error", own)),
                worst=validation.risks([own], rows)[0],
                noise=jackknife_error(partial(gain, own), self.sample)[0],
            )
            for size, own, (_, by_loss) in zip([None, *sizes], losses, outputs, strict=True)
        ]
        has_classes = self.task.classes is not None
        is_rate = has_classes and self.task.objective.costs is None
        return Curve(
            name, loss, where, has_classes, is_rate, self._constants_loss(loss), candidates
        )

    def _constants_loss(self, name: str) -> float:
        """The best constant's. Decisions may rightly err more often than a constant does."""
        task, mass = self.task, self.sample.mass
        if name == "error":
            return np.inf
        loss: Loss = SquaredError() if name == "squared_error" else AbsoluteError()
        if task.classes is not None:
            loss = log_loss(len(task.classes))
        constant = loss.best_constant(task.targets, mass)
        return float(
            mass @ loss.values(np.full((len(mass), *constant.shape), constant), task.targets)
        )

    def _out_of_fold(self, model: Any) -> tuple[str, dict[str, Floats]]:
        """The metric that it aims at, and each row's losses when that row was held out."""
        task, (X, y) = self.task, indexable(self.X, self.y)
        rows, costs = np.arange(len(y))[task.kept], task.objective.costs
        n_classes = None if task.classes is None else len(task.classes)
        names = ["error", "log_loss"] if n_classes else ["squared_error", "absolute_error"]
        losses: dict[str, Floats] = {name: np.zeros(len(rows)) for name in names}
        for fold in np.unique(self.folds):
            train, held = rows[self.folds != fold], self.folds == fold
            fitted = clone(model)
            if costs is not None and task.classes is not None:
                seen = np.unique(task.targets[~held])  # A fold may lack a rare class.
                fitted.set_params(
                    costs=dict(zip(task.classes[seen].tolist(), costs[seen], strict=True))
                )
            with silenced():  # A candidate that collapses shows on the curve.
                with inner_fits():
                    fit_on_rows(fitted, X, y, train, self.context, quietly=True)
                found = self._outputs(fitted, take_rows(X, rows[held]))
            for name, outputs in zip(names, found, strict=True):
                scoring = Scoring(name, n_classes, costs)
                losses[name][held] = scoring.losses(outputs, task.targets[held])
        return fitted.objective_.metric, losses

    def _outputs(self, model: Any, X: Any) -> tuple[Floats, Floats]:
        predictions, classes = model.predict(X), self.task.classes
        if classes is None:
            return predictions, predictions
        return predictions[:, None] == classes, probabilities_of(model, X, classes)
