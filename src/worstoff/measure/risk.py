"""The risk under a set, with an approximate interval."""

import math

from scipy.special import stdtrit

from worstoff.arrays import Flags, Floats
from worstoff.data.sample import Sample
from worstoff.measure.estimates import Change, Estimate, change
from worstoff.sets import UncertaintySet
from worstoff.stats.jackknife import jackknife_error


def estimate_risk(
    uncertainty: UncertaintySet, sample: Sample, losses: Floats, miss: float
) -> Estimate:
    """The interval is on the log scale: a risk is positive, and its noise grows with it."""
    risk, margin = _with_margin(uncertainty, sample, losses, None, miss)
    factor = math.exp(min(margin / risk, 50)) if risk > 0 else 1.0
    return Estimate(risk, risk / factor, risk * factor)


def compare_risks(
    uncertainty: UncertaintySet, sample: Sample, losses: Floats, baseline: Floats, miss: float
) -> Change:
    before, after = (estimate_risk(uncertainty, sample, each, miss) for each in (baseline, losses))
    difference, margin = _with_margin(uncertainty, sample, losses, baseline, miss)
    return change(before, after, difference - margin, difference + margin)


def _with_margin(
    uncertainty: UncertaintySet,
    sample: Sample,
    losses: Floats,
    baseline: Floats | None,
    miss: float,
) -> tuple[float, float]:
    def risk(rows: Flags) -> float:
        region = uncertainty.bind(sample.take(rows))
        less = 0 if baseline is None else region.respond(baseline[rows]).risk
        return region.respond(losses[rows]).risk - less

    error, freedom = jackknife_error(risk, sample)
    return risk(sample.mass > 0), float(stdtrit(max(freedom, 1), 1 - miss)) * error
