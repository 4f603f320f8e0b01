"""Mixtures of groups, of classes, or of the cells where they cross."""

from abc import abstractmethod

from worstoff.arrays import Floats
from worstoff.data.partition import Partition
from worstoff.data.sample import Sample
from worstoff.errors import InputError
from worstoff.sets.base import Region, Response, UncertaintySet, response_at, tilt


class _CellMixtures(UncertaintySet):
    def bind(self, sample: Sample) -> Region:
        return _MixtureRegion(self.cells(sample), sample.mass)

    @abstractmethod
    def cells(self, sample: Sample) -> Partition: ...

    def _labels(self, sample: Sample) -> Partition:
        if sample.labels is None:
            raise InputError(f"{self!r} needs class labels as y, and cannot serve a regression.")
        return sample.labels


class Groups(_CellMixtures):
    """Any mixture of the groups: the risk is the worst group's mean loss.

    Parameters
    ----------
    by_label : bool, default False
        Cross the groups with the class. With two classes and the error rate as the loss, the risk
        is then the worst false-positive or false-negative rate of any group.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([1, 3, 4, 6], wo.Groups(), sensitive_features=["a", "a", "b", "b"]).risk
    5.0
    """

    def __init__(self, by_label: bool = False) -> None:
        self.by_label = by_label

    @property
    def depends_on_label(self) -> bool:
        return bool(self.by_label)

    def cells(self, sample: Sample) -> Partition:
        if sample.groups is None:
            raise InputError(f"{self!r} needs each row's group. Pass sensitive_features.")
        if self.by_label:
            return sample.groups.cross(self._labels(sample))
        return sample.groups.without_empty()


class Classes(_CellMixtures):
    """Any mixture of the classes: the risk is the worst class's mean loss.

    Examples
    --------
    >>> import worstoff as wo
    >>> wo.worst_case([0, 0, 0, 1], wo.Classes(), y=["no", "no", "yes", "yes"]).risk
    0.5
    """

    @property
    def depends_on_label(self) -> bool:
        return True

    def cells(self, sample: Sample) -> Partition:
        return self._labels(sample).without_empty()


class _MixtureRegion:
    def __init__(self, cells: Partition, mass: Floats) -> None:
        self.cells = cells
        self.cell_mass = cells.sums(mass)
        self.share_of_cell = mass / self.cell_mass[cells.codes]

    def respond(self, losses: Floats, *, temperature: float = 0.0) -> Response:
        means = self.cells.sums(self.share_of_cell * losses)
        mixture = tilt(means, self.cell_mass, temperature)
        risk = response_at(mixture, means, self.cell_mass, temperature).risk
        return Response(risk, mixture[self.cells.codes] * self.share_of_cell)
