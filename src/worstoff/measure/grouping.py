"""Every metric of a model and its baseline, in each group."""

from dataclasses import dataclass, replace

import numpy as np

from worstoff.data.outcomes import Outcomes
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.measure.breakdown import Breakdown, break_down
from worstoff.measure.calibration import Calibration, measure_by_column, measure_calibration
from worstoff.measure.comparison import compare
from worstoff.measure.estimates import Comparison
from worstoff.measure.metrics import Metric

SHARES_OF_DOUBT = {"groups": 0.4, "sufficiency": 0.3, "slices": 0.3}
"""An audit may raise a false flag with the chance 1 - confidence in all. It is shared out so."""


@dataclass(frozen=True)
class Grouped:
    model: dict[str, Breakdown]
    baseline: dict[str, Breakdown]
    comparisons: dict[str, Comparison]
    calibration: Calibration
    baseline_calibration: Calibration | None
    overlapping: bool
    is_same: bool


def by_group(
    metrics: dict[str, Metric],
    model: Outcomes,
    baseline: Outcomes | None,
    sample: Sample,
    overlapping: bool,
    miss: float,
) -> Grouped:
    own_sample, own_model, own_baseline = sample, model, baseline
    if overlapping := overlapping and sample.groups is not None and len(sample.groups.names) > 1:
        # A copy of each row for each column. The copies form a cluster, and so still count once.
        rows = np.arange(len(sample))
        clusters = sample.clusters or Partition(rows, [()] * len(rows), ())
        sample = replace(sample, clusters=clusters).once_per_group_column()
        copies = np.tile(rows, len(sample) // len(rows))
        model, baseline = model.take(copies), baseline and baseline.take(copies)
    groups = sample.groups or Partition.whole(len(sample))
    n_tested = sum(each.can_flag for each in metrics.values())
    flag_level = SHARES_OF_DOUBT["groups"] * 2 * miss / n_tested
    is_same = baseline is not None and model.same_outputs(baseline)

    ours, theirs, comparisons = {}, {}, {}
    for name, metric in metrics.items():
        parts = groups
        if metric.by != "group" and sample.labels is not None:
            parts = (
                groups.cross(sample.labels)
                if metric.by == "cell"
                else sample.labels.without_empty()
            )
        ours[name], new = found = break_down(metric, model, parts, sample, miss, flag_level)
        if baseline:
            theirs[name], old = (
                found if is_same else break_down(metric, baseline, parts, sample, miss, flag_level)
            )
            if metric.comparable and new and old:
                comparisons[name] = compare(new, old, metric.direction, metric.is_rate)
    del found, new, parts  # The readings are as long as the table.

    level = SHARES_OF_DOUBT["sufficiency"] * 2 * miss

    def calibration_of(outcomes: Outcomes) -> Calibration:
        if overlapping:
            return measure_by_column(outcomes, groups, own_sample, miss, level)
        return measure_calibration(outcomes, groups, own_sample, miss, level, len(groups) > 1)

    calibration, their_calibration = calibration_of(own_model), None
    if own_baseline:
        their_calibration = (
            calibration if own_model.same_scores(own_baseline) else calibration_of(own_baseline)
        )
        theirs |= their_calibration.breakdowns
    return Grouped(
        ours | calibration.breakdowns,
        theirs,
        comparisons,
        calibration,
        their_calibration,
        overlapping,
        is_same,
    )
