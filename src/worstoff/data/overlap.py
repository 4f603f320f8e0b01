"""Whether the rows of an audit were also trained on, judged from their hashes.

Rows of a few discrete columns recur by chance, so each answer is a share beyond chance. The chance
is Good and Turing's: new rows match the training rows as often as those match each other.
"""

import math
from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Ints
from worstoff.data.hashing import Hashes

MOST_HASHES = 2_000_000
ROWS_PER_SUM, MOST_SUMS = 20, 4096
SURE = 4.0
"""Standard errors. New rows go beyond it once in 30,000 times."""


def hash_limit(n_rows: int) -> int:
    """Only hashes up to this are compared. In any table they belong to the same rows."""
    return (2**64 - 1) * MOST_HASHES // max(n_rows, MOST_HASHES)


def copied_share(training: Hashes, testing: Hashes, has_repeats: bool) -> float:
    """The share of `testing` that is copied. With `has_repeats`, no match is put down to chance."""
    if not (len(training) and len(testing)):
        return 0.0
    if _checksum(training) == _checksum(testing):
        return 1.0
    distinct, counts = np.unique(training, return_counts=True)
    chance = 0.0 if has_repeats else float(counts[counts > 1].sum() / len(training))
    excess = float(np.isin(testing, distinct).mean()) - chance
    variance = chance * (1 - chance) * (2 / len(training) + 1 / len(testing))
    return excess / (1 - chance) if excess > SURE * math.sqrt(variance) else 0.0


@dataclass(frozen=True)
class Fingerprint:
    """What a model file keeps of its training rows. Each number adds up many of them.

    `checksums` are of the training rows, and of the table that they came from. `sums` are a count
    sketch: each row adds 1 or -1 to one of them. So rows that were trained on lean the way of their
    sums, which shows in hundreds of rows and is lost in the noise for one. A new row is one of
    those in the sketch with a chance of about `chance`.
    """

    limit: int
    checksums: list[int]
    sums: list[int]
    chance: float

    @classmethod
    def of(cls, training: Hashes, whole: Hashes, limit: int, has_repeats: bool) -> "Fingerprint":
        distinct, counts = np.unique(training, return_counts=True)
        rare = distinct if has_repeats else distinct[counts == 1]
        chance = 0 if has_repeats else 2 * np.count_nonzero(counts == 2) / max(len(training), 1)
        size = min(len(rare) // ROWS_PER_SUM, MOST_SUMS)
        sums = np.bincount(*_places(rare, size), size).astype(int).tolist() if size else []
        # Their difference is the checksum of the rows held out, so those must be many too.
        counts_behind = len(training), len(whole) - len(training)
        summed = zip((training, whole), counts_behind, strict=True)
        checksums = [_checksum(each) for each, count in summed if count >= ROWS_PER_SUM]
        return cls(limit, checksums, sums, float(chance))

    def is_in(self, hashes: Hashes) -> bool:
        """Whether these rows, none of whose hashes is above `limit`, include training rows."""
        if _checksum(hashes) in self.checksums:
            return True
        if not self.sums:
            return False
        places, signs = _places(np.unique(hashes), len(self.sums))
        met = np.array(self.sums, np.float64)[places]
        # Twice the chance, since new rows may be of a commoner kind than the training rows were.
        return bool(signs @ met - 2 * self.chance * len(hashes) > SURE * np.linalg.norm(met))


def _checksum(hashes: Hashes) -> int:
    """It is the same in any order, and small enough for any reader of JSON."""
    return int(hashes.sum()) % 2**53


def _places(hashes: Hashes, size: int) -> tuple[Ints, Ints]:
    low = (hashes % np.uint64(2 * size)).astype(np.intp)
    return low // 2, low % 2 * 2 - 1
