"""Names for the kinds of array that pass between modules."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]


def as_dense(matrix: Any) -> Floats:
    """A sparse matrix as an array, and an array as it is."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def is_every_row(rows: Any) -> bool:
    """Whether an index picks all rows as they are, so that nothing need be copied."""
    return isinstance(rows, slice) and rows == slice(None)
