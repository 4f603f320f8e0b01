"""Slices of the features where the model does badly: found on some rows, confirmed on the rest."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.data.splits import splitting_rng
from worstoff.measure.estimates import Estimate
from worstoff.measure.slice_search import SliceSearch
from worstoff.stats.means import means_by_part

MOST_SEARCHED_ROWS = 50_000
MOST_OF_A_KIND = 5

Kind = Literal["loss", "score too low", "score too high"]


@dataclass(frozen=True)
class Slice:
    """Every figure is from the rows that the search did not see.

    Attributes
    ----------
    rule : str
        Such as "age <= 25 and home is rent".
    kind : {"loss", "score too low", "score too high"}
    rows : int
    share : float
        Of the population.
    value : Estimate
        The mean loss, or the mean outcome less the mean score. The interval allows for the number
        of slices that were tested.
    elsewhere : float
        The same in all other rows.
    """

    rule: str
    kind: Kind
    rows: int
    share: float
    value: Estimate
    elsewhere: float


@dataclass(frozen=True)
class Slices:
    """`metric` names the loss. `tested` counts the slices that the search proposed."""

    metric: str
    tested: int
    confirmed: list[Slice]


def find_slices(
    metric: str, losses: Floats, residuals: Floats | None, sample: Sample, level: float
) -> Slices:
    """The chance that any confirmed slice is no worse than the other rows is at most `level`."""
    assert sample.table is not None
    units = np.arange(len(sample)) if sample.clusters is None else sample.clusters.codes
    draws = splitting_rng().random(int(units.max()) + 1)
    is_searched = (draws < min(0.5, MOST_SEARCHED_ROWS / len(sample)))[units]
    searched, tested = np.flatnonzero(is_searched), np.flatnonzero(~is_searched)
    if not (len(searched) and len(tested)):
        return Slices(metric, 0, [])
    table, mass = sample.table(), sample.mass[searched]
    search = SliceSearch(table.take(searched), mass / mass.sum())
    targets: dict[Kind, tuple[Floats, int]] = {"loss": (losses, 1)}
    if residuals is not None:
        targets |= {"score too low": (residuals, 1), "score too high": (residuals, -1)}
    proposed = [
        (kind, conditions)
        for kind, (values, sign) in targets.items()
        for conditions in search.best(sign * values[searched], MOST_OF_A_KIND)
    ]

    confirmed, fresh = [], Sample(sample.mass, clusters=sample.clusters).take(tested)
    for kind, conditions in proposed:
        inside = np.logical_and.reduce([each.holds(table) for each in conditions])[tested]
        if inside.all() or not inside.any():
            continue
        values, sign = targets[kind]
        sides = Partition(inside.astype(np.intp), [(False,), (True,)], ("inside",))
        means = means_by_part(
            values[tested], sides, fresh, (min(values.min(), 0), max(values.max(), 0))
        )
        miss = level / len(proposed)
        badness = means.times(sign)
        low, high = badness.bounds(miss)
        # A cluster can lie on both sides, and then their noise does not add in squares.
        add_noise = np.hypot if sample.clusters is None else np.add
        noise = add_noise(badness.mean[1] - low[1], high[0] - badness.mean[0])
        if badness.mean[1] - badness.mean[0] > noise and low[1] > 0:
            rule = " and ".join(
                each.text(table.schema.features[each.column]) for each in conditions
            )
            least, most = sorted(float(sign * each[1]) for each in (low, high))
            value = Estimate(float(means.mean[1]), least, most)
            share = float(fresh.mass @ inside)
            confirmed.append(
                Slice(rule, kind, int(inside.sum()), share, value, float(means.mean[0]))
            )
    return Slices(metric, len(proposed), confirmed)
