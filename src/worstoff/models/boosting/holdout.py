"""Which rows each booster trains on, and which validate it."""

from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Floats, Ints
from worstoff.data.splits import assign_folds, validation_split
from worstoff.errors import InputError, warn
from worstoff.models.boosting.problem import FEWEST_TO_STEER, BoostingProblem, Fold
from worstoff.models.validation_risk import CellRisk

FEWEST_HELD_OUT_ROWS = 10
AMPLE_CELL_ROWS = 5_000
"""With this many held-out rows in every cell, cross-fitting is not worth its cost."""


@dataclass(frozen=True)
class BoostingHoldout:
    """One `split`, and the `folds` that stand in for it where rows are too scarce for that.

    `blends` says that they serve a rare class, and that each fold has some of it to train on.
    """

    split: Fold
    folds: list[Fold]
    blends: bool = False


def plan_holdout(
    problem: BoostingProblem, share: float, rng: np.random.Generator
) -> BoostingHoldout | None:
    """None if no rows can be spared."""
    sample, labels = problem.sample, problem.sample.labels
    if (split := _split(problem, share, rng)) is None:
        warn(
            f"There are too few rows ({sample.total_rows}) or clusters to hold any out, so the "
            f"model was trained without early stopping or a baseline."
        )
        return None
    if labels is not None and problem.rarity.needs_blend:
        folds = _folds(_rare_folds(problem, rng))
        if all(labels.take(fold.train).counts.all() for fold in folds):
            return BoostingHoldout(split, folds, blends=True)
    if labels is not None and len(labels) == 2 and not labels.take(split.held).counts.all():
        warn(
            "The rows that could be held out all have one label, so the model was trained without "
            "early stopping or a baseline."
        )
        return None
    # Random folds would validate each booster on rows from the times that it has seen.
    may_cross_fit = problem.objective.tunes_threshold and problem.times is None
    if may_cross_fit and isinstance(problem.validation, CellRisk):
        held_cells = problem.validation.membership.take(split.held)
        if held_cells.counts.min() < AMPLE_CELL_ROWS:
            return BoostingHoldout(split, _folds(assign_folds(sample, 3, rng)))
    return BoostingHoldout(split, [split])


def _split(problem: BoostingProblem, share: float, rng: np.random.Generator) -> Fold | None:
    # The choice between the candidates needs a standard error, and so two held-out clusters.
    sample, comm = problem.sample, problem.comm
    units = np.arange(len(sample)) if sample.clusters is None else sample.clusters.codes
    share = max(share, min(2.001 / comm.sum(np.count_nonzero(np.bincount(units))), 0.51))
    split = Fold(*map(np.flatnonzero, validation_split(sample, problem.times, share, rng)))
    if comm.size > 1 and not len(split.held):
        raise InputError(f"validation_fraction={share} leaves a worker no rows. Raise it.")
    is_enough = comm.sum(len(split.held)) >= FEWEST_HELD_OUT_ROWS
    return split if is_enough and (comm.size > 1 or np.ptp(units[split.held]) > 0) else None


def _rare_folds(problem: BoostingProblem, rng: np.random.Generator) -> Ints:
    """The latest rows may have next to none of the class. So with times, folds are periods."""
    sample, n_folds = problem.sample, 5 if problem.rarity.rows < FEWEST_TO_STEER else 3
    if problem.times is None:
        return assign_folds(sample, n_folds, rng)
    times = np.nan_to_num(problem.times, nan=-np.inf)
    ranks: Floats = np.searchsorted(np.sort(times), times).astype(np.float64)
    if (clusters := sample.clusters) is not None:
        ranks = (clusters.sums(ranks) / np.maximum(clusters.counts, 1))[clusters.codes]
    periods = (ranks * n_folds // (len(ranks) + 1)).astype(np.intp)
    has_spread = len(np.unique(periods[problem.targets == problem.rarity.label])) > 2
    return periods if has_spread else assign_folds(sample, n_folds, rng)


def _folds(assigned: Ints) -> list[Fold]:
    sides = (assigned == fold for fold in np.unique(assigned))
    return [Fold(np.flatnonzero(~held), np.flatnonzero(held)) for held in sides]
