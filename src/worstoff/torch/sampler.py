"""Batches in which every group has the same share."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch.utils.data import Sampler

from worstoff.data.columns import check_aligned
from worstoff.data.labels import read_labels
from worstoff.data.partition import Partition, read_groups
from worstoff.data.splits import balanced_draws
from worstoff.errors import InputError, check_number
from worstoff.torch.devices import on_host


class GroupBalancedSampler(Sampler[int]):
    """Rows in an order in which the groups take turns, so that every batch is balanced.

    A small group's rows repeat, each as often as the others to within one.

    Parameters
    ----------
    sensitive_features : column or table, optional
    y : column, optional
        Balance the classes, or with groups the cells where the two cross.
    num_samples : int, optional
        The length of an epoch. By default, the number of rows.
    generator : torch.Generator, optional
        By default torch's own, so that `torch.manual_seed` fixes the order.

    Examples
    --------
    >>> from worstoff.torch import GroupBalancedSampler
    >>> groups = ["large"] * 9 + ["small"]
    >>> list(GroupBalancedSampler(groups)).count(9)
    5
    """

    def __init__(
        self,
        sensitive_features: Any = None,
        y: Any = None,
        *,
        num_samples: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        groups, labels = on_host(sensitive_features), on_host(y)
        check_aligned(sensitive_features=groups, y=labels)
        parts = [] if groups is None else [read_groups(groups)]
        parts += [] if labels is None else [read_labels(labels)]
        if not parts or not len(parts[0]):
            raise InputError("There is nothing to balance. Pass sensitive_features, y or both.")
        self.cells, self.generator = reduce(Partition.cross, parts), generator
        self.num_samples = len(self.cells.codes) if num_samples is None else num_samples
        check_number("num_samples", self.num_samples, 1, whole=True)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng(int(torch.randint(2**62, (), generator=self.generator)))
        mass = np.ones(len(self.cells.codes))
        return iter(balanced_draws(self.cells, mass, self.num_samples, rng).tolist())
