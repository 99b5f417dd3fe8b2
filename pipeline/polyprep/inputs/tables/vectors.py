"""Vectors in one cell, as Arrow lists: those written as text, and Spark's vector type."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.limits import check_limits
from polyprep.inputs.tables.table import Cells, is_filled

_SAMPLE_CELLS = 64
_SPARK_SPARSE = 0
_VALUE = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.IGNORECASE)
# 1,234,567 and 1 234,5 and 12,34,567 may each be one number.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}((,\d\d)*,\d{3}|([.,'\s]\d{3})+)([.,]\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)


def as_lists(cells: Cells, is_known: bool = False) -> pa.Array | None:
    """The cells as lists, or None if they hold single values.

    `is_known` says that the column's earlier cells were lists, which settles a doubtful spelling.
    """
    values = cells.values
    if isinstance(values.type, pa.BaseExtensionType):
        values = values.storage
    if is_spark_vector(values.type):
        return _from_spark(values, cells)
    if pa.types.is_string(values.type):
        return _from_text(values, cells.table.decimal, is_known)
    return values if hasattr(values.type, "value_type") else None


def item_names(name: str, length: int) -> list[str]:
    """A name for each value in a column's cells: `e_0`, `e_1` and so on for a list column `e`."""
    return [name] if length == 1 else [f"{name}_{at}" for at in range(length)]


def dense_length(values: pa.Array) -> int:
    """The most values that a sparse cell stands for, or 0 if there is no such cell."""
    has_sizes = is_spark_vector(values.type) and "size" in values.type.names
    return int(pc.max(values.field("size")).as_py() or 0) if has_sizes else 0


def is_spark_vector(kind: pa.DataType) -> bool:
    """In JSON, a column of dense vectors has no size and no indices."""
    names = {part.name for part in kind} if pa.types.is_struct(kind) else set()
    return names in ({"type", "values"}, {"type", "size", "indices", "values"})


def _from_text(text: pa.Array, decimal: str, is_known: bool) -> pa.Array | None:
    """`[0.1, 0.2]`, numpy's `[0.1 0.2]`, PostgreSQL's `{0.1,0.2}`, `0.1, 0.2` or `0.1;0.2`."""
    sample = text.drop_null()[:_SAMPLE_CELLS].to_pylist()
    has_brackets = any(cell.startswith(("[", "{")) for cell in sample)
    marks = r"[;|\s]+" if decimal == "comma" and not has_brackets else r"[,;|\s]+"
    is_split = re.search(marks, "".join(sample))
    if not (is_known or has_brackets or (is_split and _are_bare_lists(sample, marks, decimal))):
        return None
    inner = pc.ascii_trim(text, "[]{}() \r\n")
    for mark in ",;|":
        inner = pc.replace_substring(inner, mark, " ") if mark in marks else inner
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(inner, ""), None, inner))


def _are_bare_lists(sample: list[str], marks: str, decimal: str) -> bool:
    """Only if the cells hold equally many numbers, and some cell cannot be a single one."""
    rows = [re.split(marks, cell.strip("() ")) for cell in sample if re.search(r"\d", cell)]
    if len({len(row) for row in rows}) != 1 or len(rows[0]) < 2:
        return False
    if not all(_VALUE.fullmatch(value) for row in rows for value in row[:_SAMPLE_CELLS]):
        return False
    single = [_GROUPED] if decimal == "point" else [_GROUPED, _DECIMAL_COMMA]
    numeric = (cell for cell in sample if re.search(r"\d", cell))
    return any(not any(form.fullmatch(cell) for form in single) for cell in numeric)


def _from_spark(vectors: pa.StructArray, cells: Cells) -> pa.Array:
    """Spark ML writes each vector as dense or sparse, whichever is smaller."""
    parts = dict(zip(vectors.type.names, vectors.flatten(), strict=True))
    values, is_sparse = parts["values"], parts["type"].fill_null(1).to_numpy() == _SPARK_SPARSE
    if not is_sparse.any():
        return values
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    lengths = np.where(is_sparse, parts["size"].fill_null(0).to_numpy(), counts)
    check_limits(cells.table.name, channels=int(lengths.max()))
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    owners = np.repeat(np.arange(len(vectors)), counts)
    places = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    places[is_sparse[owners]] = parts["indices"].filter(is_sparse).flatten().to_numpy()
    if (outside := (places < 0) | (places >= lengths[owners])).any():
        raise cells.error(owners[outside][0], "this sparse vector has an index beyond its size.")
    dense = np.zeros(offsets[-1])
    dense[offsets[owners] + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(offsets, dense, mask=pa.array(~is_filled(vectors)))
