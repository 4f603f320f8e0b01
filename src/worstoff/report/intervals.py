"""A chart with a row for each group: a figure and its interval. A page draws it without a plot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from worstoff.arrays import Floats


@dataclass(frozen=True)
class Series:
    """`texts` are the figures in words. With no `estimate`, only the range is drawn."""

    estimate: Floats
    low: Floats
    high: Floats
    texts: Sequence[str]


@dataclass(frozen=True)
class Guide:
    """A line across the rows. That of a limit is solid, and any other dashed."""

    value: float
    label: str
    is_limit: bool = False


@dataclass(frozen=True)
class IntervalChart:
    """An interval that runs beyond the axis ends in an arrow. The axis stops at `most`."""

    axis: str
    names: Sequence[str]
    model: Series
    baseline: Series | None = None
    guides: Sequence[Guide] = ()
    is_rate: bool = False
    most: float = math.inf

    @property
    def series(self) -> dict[str, Series]:
        return ({"Baseline": self.baseline} if self.baseline else {}) | {"Model": self.model}

    @cached_property
    def ends(self) -> tuple[float, float]:
        drawn = [[each.estimate, each.low, each.high] for each in self.series.values()]
        values = np.append(drawn, [0, *(each.value for each in self.guides)])
        values = values[np.isfinite(values)]
        left, right = float(values.min()), min(float(values.max()), self.most)
        margin = 0.04 * (right - left) or 1
        return left - margin * (left < 0), right + margin

    @cached_property
    def ticks(self) -> dict[float, str]:
        from matplotlib.ticker import MaxNLocator

        left, right = self.ends
        values = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(left, right)
        form = (lambda at: f"{100 * at:.6g}%") if self.is_rate else "{:,.6g}".format
        return {at: form(at) for at in map(float, values) if left <= at <= right}

    def place(self, value: float) -> str:
        """Along the axis, as SVG takes it."""
        left, right = self.ends
        return f"{min(max((value - left) / (right - left), 0), 1):.2%}"
