"""The area under the ROC curve in each part, with DeLong's variance."""

from dataclasses import replace

import numpy as np

from worstoff.arrays import Flags, Floats, Ints
from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.measure.score_table import quantile_bins
from worstoff.stats.means import Means, means_by_part

BLOCK = 250_000


def auc_by_part(outcomes: Outcomes, parts: Partition, sample: Sample) -> Means:
    """NaN where a part has only one class."""
    scores, is_positive, mass = (
        np.asarray(outcomes.scores),
        outcomes.actual == outcomes.positive,
        sample.mass,
    )
    placements = _placements(scores, is_positive, mass, parts)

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
    # Running sums leave rounding, which must not part a perfect score from 1.
    mean, variance = means.mean.round(9), means.variance.round(15)
    return replace(means, mean=mean, variance=variance, size=means.size * rarer)


def _placements(scores: Floats, is_positive: Flags, mass: Floats, parts: Partition) -> Floats:
    """The mass of the other class in its part that each row is rightly ranked against.

    Rows are sorted in blocks, which fit the cache and need little memory. So a large part is cut
    into bands of the score, and what lies in the other bands is added afterwards.
    """
    n_bands = int(parts.counts.max()) // BLOCK + 1
    codes = (
        parts.codes
        if n_bands == 1
        else parts.codes * (n_bands + 1) + quantile_bins(scores, n_bands)
    )
    blocks = (np.cumsum(np.bincount(codes)) // BLOCK).astype(np.int16)
    found, block_of_row = np.empty(len(mass)), blocks[codes]
    for block in np.unique(blocks):
        rows = np.flatnonzero(block_of_row == block)
        rows = rows[np.argsort(scores[rows])]
        rows = rows[np.argsort(codes[rows] * len(rows) + np.arange(len(rows)))]
        if len(rows):
            found[rows] = _within(scores[rows], codes[rows], is_positive[rows], mass[rows])
    if n_bands > 1:
        size = len(parts) * (n_bands + 1)
        negatives, positives = (
            np.bincount(codes, mass * (is_positive == side), size).reshape(len(parts), -1)
            for side in (False, True)
        )
        above = positives.sum(axis=1, keepdims=True) - positives.cumsum(axis=1)
        found += np.stack([above.ravel(), (negatives.cumsum(axis=1) - negatives).ravel()])[
            is_positive.view(np.int8), codes
        ]
    return found


def _within(scores: Floats, codes: Ints, is_positive: Flags, mass: Floats) -> Floats:
    """The same among sorted rows with equal codes. Ties count half."""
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
