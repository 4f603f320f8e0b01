"""Means that stand for a risk."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from worstoff.arrays import Floats
from worstoff.measure.shards import ValuesOf


@dataclass(frozen=True)
class Tangent:
    """The mean of `values_of` the rows. `limits` are the least and the greatest that one may be."""

    values_of: ValuesOf
    limits: tuple[float, float]

    def blended(self, share: float, other: "Tangent") -> "Tangent":
        if share in (0, 1):  # An infinite limit must not meet a share of 0.
            return self if share else other
        least, greatest = share * np.array(self.limits) + (1 - share) * np.array(other.limits)
        return Tangent(
            lambda shard: share * self.values_of(shard) + (1 - share) * other.values_of(shard),
            (least, greatest),
        )

    def shifted(self, shift: float) -> "Tangent":
        least, greatest = self.limits
        return Tangent(
            lambda shard: self.values_of(shard) + shift, (least + shift, greatest + shift)
        )


@dataclass(frozen=True)
class Linearized:
    """One model's risk.

    Attributes
    ----------
    figures : array
        The risk with whole groups drawn towards each other; as observed; and as a limit judges it.
    above, below : list of lists of Tangent
        The true risk is at most the greatest true mean in each list above, and at least the least
        in each list below.
    greatest : float
        How large the losses that were not seen may be.
    rests_on_largest : bool
        Whether the single largest loss counts, however rare it is.
    """

    figures: Floats
    above: list[list[Tangent]]
    below: list[list[Tangent]]
    greatest: float
    rests_on_largest: bool = False

    def mapped(self, figures: Floats, change: Callable[[Tangent], Tangent]) -> "Linearized":
        above, below = (
            [list(map(change, some)) for some in each] for each in (self.above, self.below)
        )
        return replace(self, figures=figures, above=above, below=below)


def times(slopes: Floats, loss: float) -> Floats:
    """A slope of 0 takes no notice of even an infinite loss."""
    return slopes * np.where(slopes > 0, loss, 0)
