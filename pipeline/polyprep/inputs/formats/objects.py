"""Python objects in place of files. None of their libraries is imported to recognise them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError


def is_table(value: Any) -> bool:
    """A pandas frame or series, or anything that exports Arrow columns, as polars and DuckDB do."""
    is_arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    is_one_column = hasattr(type(value), "is_null")  # a polars Series, or an Arrow array
    return hasattr(value, "iloc") or (is_arrow and not is_one_column)


def rereadable(table: Any, name: str) -> Any:
    """An Arrow stream may give its rows only once, so they are collected."""
    import pyarrow as pa

    try:
        return table if hasattr(table, "iloc") or isinstance(table, pa.Table) else pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {name} as a table: {error}") from error


def as_sparse(value: Any) -> Any:
    """A scipy matrix for a sparse scipy or torch one, and otherwise None."""
    if hasattr(value, "tocsr"):
        return value
    if "sparse" not in str(getattr(value, "layout", "")):
        return None
    import scipy.sparse

    entries = value.to_sparse_coo().coalesce()
    values, places = (as_array(part, "") for part in (entries.values(), entries.indices()))
    return scipy.sparse.coo_array((values, tuple(places)), shape=tuple(value.shape))


def as_array(value: Any, name: str) -> NDArray[Any]:
    """Numbers or text. None, and what a masked array hides, becomes NaN or the empty string."""
    if hasattr(value, "detach"):
        tensor = value.detach().cpu()
        return np.asarray((tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy())
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        value = value.tolist()
    if isinstance(value, dict):
        raise InputError(f"Give {name} as an array, or as pandas.Series of that dict.")
    try:
        items = sorted(value) if isinstance(value, set | frozenset) else value
        array = np.asarray(items)
        if array.ndim == 0:
            raise TypeError(f"it is of type {type(value).__name__}")
        if array.dtype.kind == "f" and isinstance(value, list | tuple | set | frozenset):
            # Beside small integers, numpy rounds those past 2^63.
            array = np.asarray(items, object)
        return _from_objects(array) if array.dtype.hasobject else array
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot use {name} as a path, an array or a table: {error}") from error


def _from_objects(array: NDArray[Any]) -> NDArray[Any]:
    items = array.reshape(-1).tolist()
    if any(isinstance(item, str) for item in items):
        items = ["" if item is None or item != item else str(item) for item in items]
    if items and all(type(item) is int and 0 <= item < 2**64 for item in items):
        return np.array(items, np.uint64 if max(items) >= 2**63 else np.int64).reshape(array.shape)
    plain = np.array([np.nan if item is None else item for item in items])
    if plain.dtype.hasobject or plain.ndim > 1:
        raise TypeError("its values are neither numbers nor text")
    return plain.reshape(array.shape)
