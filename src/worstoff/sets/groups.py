"""Mixtures of groups, of classes, or of their pairs, which the code calls cells.

Sagawa, Koh, Hashimoto and Liang (2020), Distributionally robust neural networks for group shifts.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from sklearn.base import clone

from worstoff.arrays import Floats
from worstoff.data.membership import Membership, ProbableMembership, by_column, by_probability
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample, refuse_probabilities
from worstoff.errors import InputError
from worstoff.sets.base import Region, Response, UncertaintySet
from worstoff.sets.capped import CappedRegion


class CellSet(UncertaintySet):
    @property
    def picks_worst_cell(self) -> bool:
        return not self.groups_overlap

    def bind(self, sample: Sample) -> Region:
        return any_mixture(Membership(sample, self.cells(sample)))

    @abstractmethod
    def cells(self, sample: Sample) -> Partition: ...

    def _labels(self, sample: Sample) -> Partition:
        if sample.labels is None:
            raise InputError(f"{self!r} needs class labels as y, so it is not for regression.")
        return sample.labels


class Groups(CellSet):
    """Group DRO. Any mixture of the groups: the risk is the worst group's mean loss.

    With `group_probabilities`, a group is all the rows, each weighted by its probability.

    Parameters
    ----------
    by_label : bool, default False
        Split each group by the class. With two classes and the error rate as the loss, the risk
        is then the worst false-positive or false-negative rate of any group.
    overlapping : bool, default False
        Each value of each column is a group (all women; all people over 60), in place of the
        intersectional groups. A temperature then smooths the mixture of those groups.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([1, 3, 4, 6], wo.Groups(), sensitive_features=["a", "a", "b", "b"]).risk
    5.0
    """

    needs_groups = True

    def __init__(self, by_label: bool = False, overlapping: bool = False) -> None:
        self.by_label = by_label
        self.overlapping = overlapping

    @property
    def depends_on_label(self) -> bool:
        return bool(self.by_label)

    @property
    def groups_overlap(self) -> bool:
        return bool(self.overlapping)

    def bind(self, sample: Sample) -> Region:
        if splits_rows(self, sample):
            return bind_to_entries(self, sample)
        if self.picks_worst_cell:
            return super().bind(sample)
        cells = self.cells(sample)
        between = any_mixture(self.column_groups(sample.collapsed(cells)))
        return CellRegion(Membership(sample, cells), between)

    def without_overlap(self, cells: Membership) -> tuple[UncertaintySet, Membership]:
        if self.picks_worst_cell:
            return self, cells
        return clone(self).set_params(overlapping=False), self.column_groups(cells.entries)

    def column_groups(self, sample: Sample) -> Membership:
        membership = by_column(sample)
        return replace(membership, groups=self.cells(membership.entries))

    def cells(self, sample: Sample) -> Partition:
        if sample.groups is None:
            refuse_probabilities(sample.group_probabilities, f"Here {self!r}")
            raise InputError(f"{self!r} needs each row's group. Pass sensitive_features.")
        if self.by_label:
            return sample.groups.cross(self._labels(sample))
        return sample.groups.without_empty()

    def __repr__(self) -> str:
        return super().__repr__().replace(", overlapping=False", "")


class Classes(CellSet):
    """Any mixture of the classes: the risk is the worst class's mean loss.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([0, 0, 0, 1], wo.Classes(), y=["no", "no", "yes", "yes"]).risk
    0.5
    """

    depends_on_label = True

    def cells(self, sample: Sample) -> Partition:
        return self._labels(sample).without_empty()


@dataclass(frozen=True)
class CellRegion:
    """Weights that keep each group whole. `between` is bound to one row per group."""

    membership: Membership
    between: Region

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        worst = self.between.respond(self.membership.means(losses), temperature=temperature)
        return Response(worst.risk, self.membership.spread(worst.weights))


def any_mixture(membership: Membership) -> CellRegion:
    mass = membership.groups.sums(membership.entries.mass)
    return CellRegion(membership, CappedRegion(mass))


def splits_rows(uncertainty: UncertaintySet, sample: Sample) -> bool:
    """Whether the set reweights groups that are known only as probabilities."""
    if uncertainty.groups_overlap:
        refuse_probabilities(sample.group_probabilities, "Groups(overlapping=True)")
    return uncertainty.needs_groups and sample.group_probabilities is not None


def bind_to_entries(uncertainty: UncertaintySet, sample: Sample) -> Region:
    """Split each row among its groups. The entries' groups are known, so any set can take them."""
    membership = by_probability(sample)
    region = uncertainty.bind(membership.entries)
    if isinstance(region, CellRegion):
        return CellRegion(replace(membership, groups=region.membership.groups), region.between)
    return EntryRegion(membership, region)


@dataclass(frozen=True)
class EntryRegion:
    """`region` is bound to the entries. Each has its row's loss, and a row their total weight."""

    membership: ProbableMembership
    region: Region

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        starts = self.membership.starts
        worst = self.region.respond(np.repeat(losses, np.diff(starts)), temperature=temperature)
        return Response(worst.risk, np.add.reduceat(worst.weights, starts[:-1]))


def cell_membership(uncertainty: UncertaintySet, sample: Sample) -> Membership | None:
    """Which rows are in which of the set's cells, if it has any."""
    if not splits_rows(uncertainty, sample):
        cells = uncertainty.cells(sample)
        return None if cells is None else Membership(sample, cells)
    membership = by_probability(sample)
    cells = uncertainty.cells(membership.entries)
    return None if cells is None else replace(membership, groups=cells)


def on_cells(uncertainty: UncertaintySet, sample: Sample, region: Region) -> CellRegion | None:
    """The set's region as one that keeps cells whole, if it does."""
    if isinstance(region, CellRegion):
        return region
    if (cells := cell_membership(uncertainty, sample)) is None:
        return None
    return CellRegion(cells, uncertainty.bind(cells.entries.collapsed(cells.groups)))
