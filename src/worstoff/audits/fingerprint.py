"""A hash of the values that were audited, whatever their order, container or shards."""

import hashlib
from typing import Any

import numpy as np

from worstoff.audits.shards import Shard, Steps
from worstoff.data.hashing import GOLDEN_STEP, scrambled


def fingerprint(outline: Shard) -> Steps[str]:
    """Of each row's outcome, outputs, groups, weight and controls. It guards against mix-ups, and
    not against forgery."""
    groups, labels = outline.sample.groups, outline.sample.labels
    given, controls = outline.sample.group_probabilities, outline.controls
    total = yield _sum_of_hashes
    # Groups and labels are in sorted order, so their codes stand for them.
    keys = [each and each.keys for each in (groups, labels)]
    names = keys, given and given.names, controls and controls.schema.names
    return hashlib.sha256(repr((total % 2**64, names)).encode()).hexdigest()[:16]


def _sum_of_hashes(shard: Shard) -> int:
    sample, given = shard.sample, shard.sample.group_probabilities
    columns: list[Any] = [sample.mass.astype(np.float32)]  # A cluster's sums round otherwise.
    for each in shard.models:
        columns += [each.actual, each.predicted, each.scores]
    columns += [
        given and given.matrix,
        given and given.known,
        shard.controls and shard.controls.matrix,
    ]
    bits = sample.groups_or_whole.codes.astype(np.uint64)
    for table in (each for each in columns if each is not None):
        for column in table.reshape(len(shard), -1).T:
            bits *= np.uint64(GOLDEN_STEP)
            bits += column.view(f"u{column.itemsize}")
            if column.itemsize == 8:  # Or two changes of sign would cancel.
                bits ^= bits >> np.uint64(32)
    return int(scrambled(bits).sum())
