"""Impact ratios in each period, against the reference that an audit of its rows would take."""

from typing import Any

import numpy as np

from worstoff.audits.impact.divisions import Division
from worstoff.audits.impact.rates import Rates
from worstoff.audits.impact.ratios import ComparedGroups
from worstoff.audits.impact.tables import IMPACT_METRICS
from worstoff.audits.monitoring.findings import Trend
from worstoff.audits.monitoring.watches import MeanWatch
from worstoff.data.partition import Partition
from worstoff.data.sample import public_key
from worstoff.stats.contrasts import ratio


def impact_trend(decisions: MeanWatch, division: Division, alpha: float) -> tuple[Trend, list[Any]]:
    """Also each period's reference group, or None if it has no ratios."""
    log, (means, rows), named = decisions.log, decisions.means, division.may_be_reference
    masses, hits = log.sums(log.sample.mass), log.sums(decisions.values).astype(np.intp)
    figures, references = np.full((3, *rows.shape), np.nan), list[Any]()
    for period, counts in enumerate(rows[:, :-1]):
        present = np.flatnonzero(counts)
        keys = [log.groups.keys[at] for at in present]
        parts = Partition(np.arange(len(keys)), keys, log.groups.names)
        own = Division(parts, division.unknown[present], None if named is None else named[present])
        rate, mass = means.take(period * rows.shape[1] + present), masses[period, present]
        rates = Rates(counts[present], hits[period, present], mass / mass.sum(), rate, centre=0.0)
        whole = means.take(np.array([(period + 1) * rows.shape[1] - 1]))
        compared = ComparedGroups(own, rates, whole, alpha, is_literal=False)
        if compared.reference is None or not rate.mean[compared.reference] > 0:
            references.append(None)
            continue
        found = compared.figures("impact_ratio", compared.against_reference(ratio, 0), 1)
        figures[:, period, present] = found.estimate, found.low, found.high
        references.append(public_key(keys[compared.reference]))
    estimate, low, high = figures
    return Trend(IMPACT_METRICS["impact_ratio"], estimate, low, high, rows), references
