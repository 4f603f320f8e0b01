"""A 64-bit hash of each row's values, the same in every process, release and file format."""

import zlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from worstoff.arrays import Floats
from worstoff.data.columns import Column, factorize, look
from worstoff.data.features import Feature, Kind, category_text

Hashes = NDArray[np.uint64]

GOLDEN_STEP = 0x9E3779B97F4A7C15
"""Between SplitMix64's states."""


def row_hashes(columns: Iterable[Column], kinds: Iterable[Kind]) -> Hashes:
    """Values that a change of format would keep alike, such as 1 and 1.0, hash alike."""
    values = map(_comparable, columns, kinds)
    return np.asarray(sum(cell_hashes(each, place) for place, each in enumerate(values)))


def cell_hashes(values: Floats, place: int) -> Hashes:
    """They differ from `place` to place, so that their sum over any columns is a hash of those."""
    # Zero and NaN each have several patterns of bits.
    bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    bits += np.uint64((place + 1) * GOLDEN_STEP % 2**64)
    return scrambled(bits)


def scrambled(bits: Hashes) -> Hashes:
    """SplitMix64's mixing step, in place."""
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits


def _comparable(column: Column, kind: Kind) -> Floats:
    if kind == "category":
        codes, levels = factorize(column, "A column")
        texts = (look(category_text(level) or "") for level in levels)
        return np.array([zlib.crc32(text.encode()) for text in texts], np.float64)[codes]
    values = Feature(column.name, kind).encode(column)
    with np.errstate(over="ignore"):
        return np.floor(values) if kind == "date" else values.astype(np.float32)
