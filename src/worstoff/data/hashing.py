"""A 64-bit hash of each row's values, the same in every process, release and file format."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from worstoff.arrays import Floats
from worstoff.data.columns import Column, factorize, is_vector, look
from worstoff.data.features import Encoded, Feature, Kind, category_text

Hashes = NDArray[np.uint64]

GOLDEN_STEP = 0x9E3779B97F4A7C15
"""Between SplitMix64's states."""
MANTISSA_BITS = 23
BLOCK_CELLS = 2**16
"""So many stay in the processor's cache."""


def row_hashes(columns: Iterable[Column], kinds: Iterable[Kind]) -> Hashes:
    """Values that a change of format would keep alike, such as 1 and 1.0, hash alike."""
    values = map(_comparable, columns, kinds)
    return np.asarray(sum(cell_hashes(each, place) for place, each in enumerate(values)))


def table_hashes(table: Encoded, targets: Any) -> Hashes:
    """Each cell's bits times an odd key for its column, summed. A zero adds nothing, so sparse and
    dense tables hash alike. It is several times faster than mixing each cell, as `row_hashes` does.
    """
    schema, matrix = table
    n_rows, width = matrix.shape
    keys = scrambled(np.arange(1, width + 2, dtype=np.uint64) * np.uint64(GOLDEN_STEP)) | 1
    sums = _bits(targets) * keys[-1]
    if sparse.issparse(matrix):
        cells = _bits(matrix.data).astype(np.uint64), matrix.indices, matrix.indptr
        return scrambled(sums + sparse.csr_array(cells, matrix.shape) @ keys[:-1])
    # The last digits of a text's vector depend on the other texts in its batch. Its size does not.
    vectors = [
        at for at, name in enumerate(schema.names if schema.named else ()) if is_vector(name)
    ]
    # A block lies along the memory, whichever way that runs.
    height = BLOCK_CELLS // (min(width, 16) if matrix.flags.f_contiguous else width) + 1
    for start in range(0, n_rows, height):
        rows = slice(start, start + height)
        bits = _bits(matrix[rows])
        bits[:, vectors] >>= MANTISSA_BITS
        sums[rows] += np.einsum("ij,j->i", bits, keys[:-1])
    return scrambled(sums)


def text_hashes(levels: Iterable[Any]) -> Floats:
    texts = (look(category_text(level) or "") for level in levels)
    return np.array([zlib.crc32(text.encode()) for text in texts], np.float64)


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


def _bits(values: Any) -> NDArray[np.uint32]:
    """In single precision, with one pattern for zero and one for a missing value."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    single += 0
    np.copyto(single, np.nan, where=np.isnan(single))
    return single.view(np.uint32)


def _comparable(column: Column, kind: Kind) -> Floats:
    if kind == "category":
        codes, levels = factorize(column, "A column")
        return text_hashes(levels)[codes]
    values = Feature(getattr(column, "name", "y"), kind).encode(column)
    with np.errstate(over="ignore"):
        return np.floor(values) if kind == "date" else values.astype(np.float32)
