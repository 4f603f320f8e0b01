"""The area under the ROC curve in each part, with DeLong's variance."""

from dataclasses import replace

import numpy as np

from worstoff.arrays import Flags, Floats
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.stats.means import Means, means_by_part

BLOCK = 1_000_000


def auc_by_part(outcomes: Outcomes, parts: Partition, sample: Sample) -> Means:
    """NaN where a part has only one class."""
    scores, is_positive, mass = (
        np.asarray(outcomes.scores),
        outcomes.actual == outcomes.positive,
        sample.mass,
    )
    placements = np.empty(len(mass))
    # Whole parts in blocks, which sort within the cache and need little memory.
    block_of_row = (np.cumsum(parts.counts) // BLOCK).astype(np.int16)[parts.codes]
    for block in np.unique(np.cumsum(parts.counts) // BLOCK):
        rows = np.flatnonzero(block_of_row == block)
        rows = rows[np.argsort(scores[rows])]
        if len(parts) > 1:
            rows = rows[np.argsort(parts.codes[rows] * len(rows) + np.arange(len(rows)))]
        placements[rows] = _placements(
            scores[rows], parts.codes[rows], is_positive[rows], mass[rows]
        )

    positives, whole = parts.sums(mass * is_positive), parts.sums(mass)
    negatives = parts.sums(mass * ~is_positive)
    with np.errstate(divide="ignore", invalid="ignore"):
        auc = parts.sums(mass * is_positive * placements) / (positives * negatives)
        # Values whose mean is the AUC, and whose variance is the AUC's.
        rivals = np.column_stack([positives, negatives])[parts.codes, is_positive.view(np.int8)]
        placements -= auc[parts.codes] * rivals
        del rivals
        placements *= (whole / (positives * negatives))[parts.codes]
        placements += auc[parts.codes]
        means = means_by_part(placements, parts, sample, (0.0, 1.0))
        rarer = np.minimum(positives, negatives) / whole
    return replace(means, size=means.size * rarer)


def _placements(scores: Floats, codes: np.ndarray, is_positive: Flags, mass: Floats) -> Floats:
    """The mass of the other class that each row is rightly ranked against. Ties count half."""
    new_part = np.append(True, codes[1:] != codes[:-1])
    new_score = new_part | np.append(True, scores[1:] != scores[:-1])
    found = np.empty(len(mass))
    for side in True, False:
        # Positives should be above the negatives, so for negatives the order is reversed.
        step = 1 if side else -1
        before = np.append(0, np.cumsum((mass * (is_positive != side))[::step]))
        starts, ties = (
            np.append(np.flatnonzero(each), len(mass)) for each in (new_part, new_score)
        )
        starts, ties = (each if side else len(mass) - each[::-1] for each in (starts, ties))
        own = np.repeat((before[ties[:-1]] + before[ties[1:]]) / 2, np.diff(ties))
        own -= np.repeat(before[starts[:-1]], np.diff(starts))
        np.copyto(found, own[::step], where=is_positive == side)
    return found
