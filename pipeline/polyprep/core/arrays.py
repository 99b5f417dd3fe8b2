"""The kinds of array that all packages speak of, and the digest of arrays."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Positions = NDArray[np.int64]  # of nodes or rows
Keys = NDArray[np.uint64]  # numbers to sort or to hash by


def digest(*arrays: NDArray[Any] | None) -> str:
    """The SHA-256 of the arrays' bytes. Stores record it, so it must never change."""
    running = hashlib.sha256()
    for array in arrays:
        running.update(b"" if array is None else np.ascontiguousarray(array).data)
    return running.hexdigest()
