"""Whether the rows of an audit were also trained on, judged from their hashes.

Rows of a few discrete columns recur by chance, so each answer is a share beyond chance. The chance
is Good and Turing's: new rows match the training rows as often as those match each other.
"""

import math
from dataclasses import dataclass

import numpy as np

from worstoff.arrays import Ints
from worstoff.data.hashing import Hashes

NO_LIMIT = 2**64 - 1
MOST_HASHES = 2_000_000
ROWS_PER_SUM, MOST_SUMS = 20, 4096
ENOUGH_HASHES = 100_000
"""They fill all the sums. More would add as much noise as signal."""
SURE = 4.0
"""Standard errors. New rows go beyond it once in 30,000 times."""
FAIRLY_SURE = 3.0
TWINS_PER_CLASH = 5
"""Rows that are alike agree in class at most about so many times as often as they differ."""
COMMONER = 1.5
"""New rows may be of a kind that is so many times as common as the training rows are."""
DOUBT = 3
"""Twins count so many times over, since the training rows may be what is left of many more."""
FEW_TWINS = 0.005
"""A share of the rows."""


def hash_limit(n_rows: int, most: int = MOST_HASHES) -> int:
    """Only hashes up to this are compared. In any table they belong to the same rows."""
    return NO_LIMIT * most // max(n_rows, most)


def copied_share(training: Hashes, testing: Hashes, has_repeats: bool) -> float:
    """The share of `testing` that is copied. With `has_repeats`, no match is put down to chance."""
    if not (len(training) and len(testing)):
        return 0.0
    if _checksum(training) == _checksum(testing):
        return 1.0
    chance = twin_share(training)
    if _was_deduplicated(chance, testing):
        chance = 1 - (1 - twin_share(testing)) ** max(len(training) / len(testing), 1)
    chance *= not has_repeats
    excess = float(np.isin(testing, training).mean()) - chance
    variance = chance * (1 - chance) * (2 / len(training) + 1 / len(testing))
    return excess / (1 - chance) if excess > SURE * math.sqrt(variance) else 0.0


@dataclass(frozen=True)
class Fingerprint:
    """What a model keeps of its training rows. Each number adds up many of them.

    `checksums` are of the training rows, and of the table that they came from. `sums` are a count
    sketch: each row adds 1 or -1 to one of them. So rows that were trained on lean the way of their
    sums, which shows in hundreds of rows and is lost in the noise for one. A new row is one of
    those in the sketch with a chance of about `chance`.

    The hashes are `table_hashes` if it `is_encoded`, and otherwise `row_hashes` of a file's
    columns. If it `is_partial`, the model was trained on other rows too.
    """

    limit: int
    checksums: list[int]
    sums: list[int]
    chance: float
    n_rows: int
    n_summed: int
    has_repeats: bool
    is_encoded: bool = False
    is_partial: bool = False

    @classmethod
    def of(
        cls,
        training: Hashes,
        whole: Hashes,
        limit: int,
        has_repeats: bool,
        is_encoded: bool = False,
    ) -> "Fingerprint":
        distinct, counts = np.unique(training, return_counts=True)
        rare = distinct if has_repeats else distinct[counts == 1]
        n_rows = max(len(training), 1)
        chance = 0 if has_repeats else 2 * np.count_nonzero(counts == 2) / n_rows
        size = min(len(rare) // ROWS_PER_SUM, MOST_SUMS)
        sums = np.bincount(*_places(rare, size), size).astype(int).tolist() if size else []
        # Their difference is the checksum of the rows held out, so those must be many too.
        counts_behind = len(training), len(whole) - len(training)
        summed = zip((training, whole), counts_behind, strict=True)
        checksums = [_checksum(each) for each, count in summed if count >= ROWS_PER_SUM]
        # With so few kinds of row, another table may have just as many of each.
        checksums *= len(distinct) >= ROWS_PER_SUM
        return cls(
            limit, checksums, sums, float(chance), n_rows, len(rare), has_repeats, is_encoded
        )

    def is_in(
        self, hashes: Hashes, unlabelled: Hashes | None = None, has_copies: bool = False
    ) -> bool | None:
        """Whether these rows, none of whose hashes is above `limit`, include training rows.

        None says that it cannot tell: as far as the sums show, all of them might be. `unlabelled`
        are the distinct rows' hashes without their classes. If it `has_copies`, rows repeat beyond
        chance, so their twins say nothing of how often new rows are alike.
        """
        if _checksum(hashes) in self.checksums:
            return True
        distinct, counts = np.unique(hashes, return_counts=True)
        if (times := np.gcd.reduce(counts)) > 1:  # It is one table, several times over.
            return self.is_in(distinct.repeat(counts // times), unlabelled)
        if not self.sums:
            return None
        is_known = self.has_repeats or self._knows_the_chance(hashes, counts)
        # A common kind of row is no evidence: deduplication may have left it in the sketch.
        rare = distinct if self.has_repeats or has_copies else distinct[counts == 1]
        twins = 0.0
        if not (is_known or has_copies):  # Good and Turing's chance again, from these rows.
            twins = DOUBT * 2 * np.count_nonzero(counts == 2) / max(len(rare), 1)
        # If both tables were deduplicated, rows that differ only in class still show the twins.
        lacks_twins = has_copies or max(self.chance, twin_share(hashes)) <= FEW_TWINS
        if unlabelled is not None and not self.has_repeats and (lacks_twins or not is_known):
            twins = max(twins, TWINS_PER_CLASH * twin_share(unlabelled))
        as_twins = 1 - max(1 - twins, 0) ** max(self.n_rows / max(len(distinct), 1), 1)
        needed = self._met_by_chance(COMMONER * len(hashes)) + as_twins * len(rare)
        lean, noise = self._lean(rare)
        # Rows of one place or hour are copies too, and some recur. Only all of them are proof.
        least = len(rare) * self.n_summed / self.n_rows - FAIRLY_SURE * noise if has_copies else 0
        if lean > max(needed + SURE * noise, least):
            return True
        is_new = is_known and not self.is_partial and self._are_new(distinct, len(hashes), needed)
        return False if is_new else None

    def _lean(self, distinct: Hashes) -> tuple[float, float]:
        """About how many of these rows are in the sketch, and its standard error."""
        places, signs = _places(distinct, len(self.sums))
        met = np.array(self.sums, np.float64)[places]
        return float(signs @ met), float(np.linalg.norm(met))

    def _are_new(self, distinct: Hashes, n_rows: int, needed: float) -> bool:
        """Whether they lean as new rows would, and training rows would have stood out."""
        lean, noise = self._lean(distinct)
        if_all_were = min(len(distinct) / self.n_rows, 1) * np.square(self.sums).sum()
        is_usual = lean <= self._met_by_chance(n_rows) + FAIRLY_SURE * noise
        return is_usual and if_all_were > max(needed + SURE * noise, lean + FAIRLY_SURE * noise)

    def _knows_the_chance(self, hashes: Hashes, counts: Ints) -> bool:
        """Not if these rows pair up far more often than the training rows did.

        They are then of a commoner kind, or copies, or the training rows were deduplicated.
        """
        n_pairs = int(np.count_nonzero(counts == 2))
        expected = self.chance * len(hashes) / 2 * max(len(hashes) / self.n_rows, 1)
        is_alike = n_pairs <= 2 * expected + FEW_TWINS * len(hashes) / 2 + SURE
        return is_alike and not _was_deduplicated(self.chance, hashes)

    def _met_by_chance(self, n_rows: float) -> float:
        """How many rows of the sketch so many new ones would meet."""
        return -self.n_summed * math.expm1(-self.chance * n_rows / max(self.n_summed, 1))


def twin_share(hashes: Hashes) -> float:
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts[counts > 1].sum() / max(len(hashes), 1))


def _was_deduplicated(chance: float, others: Hashes) -> bool:
    """Whether the training rows lack twins that other rows have, and so say nothing of chance."""
    return chance == 0 and twin_share(others) > FEW_TWINS


def _checksum(hashes: Hashes) -> int:
    """It is the same in any order, and small enough for any reader of JSON."""
    return int(hashes.sum()) % 2**53


def _places(hashes: Hashes, size: int) -> tuple[Ints, Ints]:
    low = (hashes % np.uint64(2 * size)).astype(np.intp)
    return low // 2, low % 2 * 2 - 1
