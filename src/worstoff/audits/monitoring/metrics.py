"""Which metrics a log has, and the events by which each is tested."""

from collections.abc import Iterator

import numpy as np

from worstoff.arrays import Flags, Floats, as_dense
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.metrics.definitions import Metric
from worstoff.audits.monitoring.budget import SHARES
from worstoff.audits.monitoring.drift import Bins, category_bins, number_bins
from worstoff.audits.monitoring.findings import FEATURE, MISSING
from worstoff.audits.monitoring.log import Log
from worstoff.audits.monitoring.signals import Signal
from worstoff.audits.monitoring.watches import DriftWatch, MeanWatch, Watch
from worstoff.data.features import Encoded, Feature, category_text

ROWS = Metric("rows", "number of rows", "how many rows there are", direction=0)
OUTCOMES = Metric("outcomes", "number of outcomes", "how many rows have an outcome", direction=0)
MEAN_SCORE = Metric("mean_score", "mean score", "the mean of the model's score", direction=0)
CALIBRATION = Metric(
    "calibration_bias",
    "calibration bias",
    "the mean probability of the positive label, less the share of rows that have it",
    direction=0,
)
_PSI = "the population stability index, from the same group's rows in the first periods"
_OF_MISSING = 0.1
"""Of a feature's share of the budget, what goes to its missing values."""
_EVENT = np.array([[False], [True]])


def decision_watch(log: Log, metrics: dict[str, Metric]) -> MeanWatch | None:
    """For two classes: the rate of the favourable decision, or else of the positive one."""
    if log.decision is None:
        return None
    metric = (
        metrics["selection_rate"] if log.favorable is None else IMPACT_METRICS["favorable_rate"]
    )
    chosen = log.outcomes.predicted == log.decision
    signal = Signal(log, chosen.astype(np.int8), _EVENT, SHARES["decisions"])
    everyone = np.ones(len(chosen), bool)
    return MeanWatch(log, metric.without_functions(), signal, None, chosen * 1.0, everyone)


def output_watches(log: Log) -> Iterator[Watch]:
    """Of the score, and of any prediction that is not one of two decisions."""
    outputs, is_baseline = log.outcomes, log.periods.codes < log.baseline()
    everyone = np.ones(len(is_baseline), bool)
    if log.decision is None:
        predicted = outputs.predicted.astype(np.float64)
        if log.classes is None:
            bins = number_bins(predicted, is_baseline)
            metric = Metric(
                "mean_prediction", "mean prediction", "the mean of the predictions", direction=0
            )
            yield MeanWatch(log, metric, None, None, predicted, everyone)
        else:
            names = [str(category_text(each)) for each in log.classes]
            bins = category_bins(outputs.predicted, is_baseline, names, log.sample)
        yield _drift(log, "prediction_drift", "the prediction", bins, SHARES["decisions"])
    if (scores := outputs.scores) is not None:
        scores = scores if scores.ndim == 1 else scores.max(axis=1)
        yield MeanWatch(log, MEAN_SCORE, None, None, scores, everyone)
        bins = number_bins(scores, is_baseline)
        yield _drift(log, "score_drift", "the score", bins, SHARES["score"])


def feature_watches(log: Log, table: Encoded) -> Iterator[Watch]:
    """One at a time, since each holds an array as long as the log."""
    share = SHARES["features"] / len(table.schema.features)
    for at, feature in enumerate(table.schema.features):
        values = as_dense(table.matrix[:, at : at + 1])[:, 0].astype(np.float64, copy=False)
        is_known = ~np.isnan(values) & (values != feature.missing_code)
        if not is_known.all():
            yield _of_missing(log, feature.name, ~is_known, share * _OF_MISSING)
        if is_time(feature, log) or not is_known.any():
            continue
        first = log.baseline(is_known)  # A feature may be blank at first.
        is_baseline = log.periods.codes < first
        if feature.kind == "category":
            codes = np.where(is_known, values, -1).astype(np.intp)
            bins = category_bins(codes, is_baseline, [*map(str, feature.categories)], log.sample)
        else:
            bins = number_bins(values, is_baseline)
        name = FEATURE + feature.name
        yield _drift(log, name, feature.name, bins, share * (1 - _OF_MISSING), first)


def is_time(feature: Feature, log: Log) -> bool:
    """A column that drifts by its nature."""
    return feature.kind == "date" or feature.name in log.periods.names


def outcome_watches(log: Log, metrics: dict[str, Metric]) -> Iterator[Watch]:
    if not log.known.any():
        return
    if log.classes is None:
        yield _by_quantiles(log, metrics["absolute_error"], "errors", [0.5, 0.75, 0.9, 0.97])
        yield _by_quantiles(log, metrics["bias"], "calibration", [0.25, 0.5, 0.75])
        yield _untested(log, metrics["squared_error"])
        return
    outcomes = log.outcomes
    wrong, positive = outcomes.predicted != outcomes.actual, outcomes.actual == outcomes.positive
    yield _of_errors(log, metrics["error"], wrong, log.known, SHARES["errors"])
    is_typical = log.known & ~log.is_selected[log.periods.codes]
    for name, among in ("false_negative_rate", positive), ("false_positive_rate", ~positive):
        if name in metrics and (among := among & is_typical).any():
            yield _of_errors(log, metrics[name], wrong, among, SHARES["errors by label"] / 2)
    if not outcomes.are_probabilities or (scores := outcomes.scores) is None:
        return
    yield _untested(log, metrics["brier_score"])
    if scores.ndim == 1:
        bins = np.where(log.known, positive, -1)
        signal = Signal(
            log, bins, _EVENT, SHARES["calibration"], needs_outcomes=True, expected=scores
        )
        yield MeanWatch(log, CALIBRATION, signal, None, scores - positive, log.known)


def _drift(log: Log, name: str, subject: str, bins: Bins, share: float, first: int = 0) -> Watch:
    signal = Signal(log, bins.codes, bins.events, share, first=first or log.baseline())
    metric = Metric(name, f"drift of {subject}", _PSI)
    return DriftWatch(log, metric, signal, bins.names, bins.coarse, bins.choosers)


def _of_missing(log: Log, feature: str, is_missing: Flags, share: float) -> Watch:
    title, meaning = f"share of missing values in {feature}", f"the rows that lack {feature}"
    metric = Metric(MISSING + feature, title, meaning, is_rate=True, direction=0)
    signal = Signal(log, is_missing.astype(np.int8), _EVENT, share)
    return MeanWatch(log, metric, signal, None, is_missing * 1.0, np.ones_like(is_missing))


def _of_errors(log: Log, metric: Metric, wrong: Flags, among: Flags, share: float) -> Watch:
    bins = np.where(among, wrong, -1)
    signal = Signal(log, bins, _EVENT, share, is_two_sided=False, needs_outcomes=True)
    return MeanWatch(log, metric.without_functions(), signal, None, wrong * 1.0, among)


def _by_quantiles(log: Log, metric: Metric, purpose: str, quantiles: list[float]) -> Watch:
    """No test of a mean holds for heavy tails, so it is of the share beyond each quantile."""
    values: Floats = metric.losses(log.outcomes)
    first = log.baseline(log.known)
    bins = number_bins(values, log.known & (log.periods.codes < first), np.array(quantiles))
    codes = np.where(log.known, bins.codes, -1)
    signal = Signal(log, codes, bins.events, SHARES[purpose], not metric.direction, True, first)
    return MeanWatch(log, metric.without_functions(), signal, bins.names, values, log.known)


def _untested(log: Log, metric: Metric) -> Watch:
    values = metric.losses(log.outcomes)
    return MeanWatch(log, metric.without_functions(), None, None, values, log.known)
