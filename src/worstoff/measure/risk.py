"""The risk under a set, with an interval."""

from scipy.special import stdtrit

from worstoff.arrays import Flags, Floats
from worstoff.data.sample import Sample
from worstoff.measure.estimates import Change, Estimate, change
from worstoff.sets import UncertaintySet
from worstoff.stats.jackknife import BLOCKS, jackknife_error


def estimate_risk(
    uncertainty: UncertaintySet, sample: Sample, losses: Floats, miss: float
) -> Estimate:
    return _with_interval(uncertainty, sample, losses, None, miss)


def compare_risks(
    uncertainty: UncertaintySet, sample: Sample, losses: Floats, baseline: Floats, miss: float
) -> Change:
    before, after = (estimate_risk(uncertainty, sample, each, miss) for each in (baseline, losses))
    difference = _with_interval(uncertainty, sample, losses, baseline, miss)
    return change(before, after, difference.low, difference.high)


def _with_interval(
    uncertainty: UncertaintySet,
    sample: Sample,
    losses: Floats,
    baseline: Floats | None,
    miss: float,
) -> Estimate:
    def risk(rows: Flags) -> float:
        region = uncertainty.bind(sample.take(rows))
        less = 0 if baseline is None else region.respond(baseline[rows]).risk
        return region.respond(losses[rows]).risk - less

    estimate = risk(sample.mass > 0)
    margin = float(stdtrit(BLOCKS - 1, 1 - miss)) * jackknife_error(risk, sample)
    return Estimate(estimate, estimate - margin, estimate + margin)
