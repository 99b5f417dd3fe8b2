"""Sparse matrices as edges or as features. A `matrix` is scipy's, or a sparse member of a file."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.extents import DamagedFileError
from polyprep.inputs.arrays.npy import BinaryArray, FileArray, RowReader
from polyprep.inputs.arrays.staging import require_positions, stage, stage_rows, staged_edges
from polyprep.inputs.arrays.streams import narrow_weights
from polyprep.inputs.formats.members import WholeMember, load
from polyprep.inputs.streams import BATCH_BYTES, EdgeStream
from polyprep.inputs.workspace import Workspace

_ENTRIES = BATCH_BYTES // 16
_COMPRESSED = ("indptr", "indices", "data")
_LAYOUTS = {"csr": _COMPRESSED, "csc": _COMPRESSED, "coo": ("row", "col", "data")}
_BAD_INDICES = "its indices do not fit its shape"


@dataclass(frozen=True, kw_only=True)
class CompressedRows(FileArray):
    """A CSR matrix that reads as a dense one."""

    indptr: FileArray
    indices: FileArray
    data: FileArray

    @property
    def seekable(self) -> bool:
        return self.data.seekable

    def rows(self, start: int, stop: int, scratch: Path | None = None) -> Iterator[NDArray[Any]]:
        step, pointers = max(1, _ENTRIES // self.width), RowReader(self.indptr, start)
        last = pointers.take(1).astype(np.int64)
        indices, data = RowReader(self.indices, int(last[0])), RowReader(self.data, int(last[0]))
        for first in range(start, stop, step):
            count = min(step, stop - first)
            ends = np.concatenate([last, pointers.take(count).astype(np.int64)])
            lengths, last = np.diff(ends), ends[-1:]
            columns = indices.take(int(lengths.sum())).astype(np.int64)
            if (lengths < 0).any() or ((columns < 0) | (columns >= self.width)).any():
                raise DamagedFileError(self.name, _BAD_INDICES)
            places = np.repeat(np.arange(count), lengths) * self.width + columns
            dense = np.zeros(count * self.width, self.dtype)
            np.add.at(dense, places, data.take(len(columns)).astype(self.dtype))
            yield dense.reshape(count, self.width)


def sparse_shape(matrix: Any, name: str) -> tuple[int, int]:
    """The numbers of rows and columns."""
    if len(matrix.shape) != 2:
        raise InputError(f"{name} has shape {matrix.shape}, and must be a matrix.")
    rows, columns = map(int, matrix.shape)
    check_limits(name, nodes=max(rows, columns))
    return rows, columns


def sparse_rows(matrix: Any, name: str, workspace: Workspace) -> CompressedRows:
    """A matrix of features."""
    shape = sparse_shape(matrix, name)
    _, (indptr, indices, data) = _streamed(matrix, name, ["csr"], workspace)
    return CompressedRows(
        name=name,
        fingerprint=fingerprint(shape, [part.fingerprint for part in (indptr, indices, data)]),
        shape=shape,
        dtype=np.result_type(data.dtype, np.float32),
        indptr=indptr,
        indices=indices,
        data=data,
    )


def sparse_edges(
    matrix: Any,
    name: str,
    nodes: tuple[int | None, int | None],
    workspace: Workspace,
    directed: bool = False,
) -> EdgeStream:
    """An adjacency matrix, from rows to columns. Its values are weights, unless all are 1 or 0.

    `nodes` counts the nodes at each end, where that is known. `directed` says that the two ends
    differ. Without it, a square CSC matrix reads as its transpose, the same undirected graph.
    """
    shape = sparse_shape(matrix, name)
    if any(count not in (None, size) for count, size in zip(nodes, shape, strict=True)):
        wanted = " and ".join(dict.fromkeys(f"{count:,}" for count in nodes if count is not None))
        raise InputError(
            f"{name} has shape {shape}, and the features have {wanted} rows. An adjacency matrix "
            "has a row for each source and a column for each target. If those are two kinds of "
            "node, describe the graph in a --graph file."
        )
    layout, arrays = _streamed(matrix, name, _LAYOUTS, workspace)
    data = arrays[-1]
    weighted = any(((batch != 0) & (batch != 1)).any() for batch in data.rows(0, data.shape[0]))
    outer, inner = shape[::-1] if layout == "csc" else shape
    is_turned = layout == "csc" and (directed or outer != inner)

    def records() -> Iterator[NDArray[np.uint32]]:
        for rows, columns, values in _entries(layout, arrays, outer, name):
            require_positions(rows, outer, name)
            require_positions(columns, inner, name)
            kept = values != 0
            words = [ends[kept] for ends in ((columns, rows) if is_turned else (rows, columns))]
            if weighted:
                words.append(narrow_weights(values[kept], name).view(np.uint32))
            yield np.stack(words, axis=1, dtype=np.uint32, casting="unsafe")

    return staged_edges(stage_rows(records(), (2 + weighted,), np.uint32, name, workspace))


def _entries(
    layout: str, arrays: list[BinaryArray], outer: int, name: str
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Rows, columns and values as they are stored, so a CSC matrix gives its columns first."""
    rows, columns, values = map(RowReader, arrays)
    count, pointers = arrays[-1].shape[0], None if layout == "coo" else arrays[0].read()
    if pointers is not None and (len(pointers) != outer + 1 or pointers[-1] != count):
        raise DamagedFileError(name, _BAD_INDICES)
    for start in range(0, count, _ENTRIES):
        size = min(_ENTRIES, count - start)
        if pointers is None:
            owners = rows.take(size)
        else:
            places = np.arange(start, start + size, dtype=pointers.dtype)
            owners = np.searchsorted(pointers, places, "right") - 1
        yield owners, columns.take(size), values.take(size)


def _streamed(
    matrix: Any, name: str, layouts: Collection[str], workspace: Workspace
) -> tuple[str, list[BinaryArray]]:
    """One of `layouts`, and the matrix's three arrays in it: from its own file, or else a copy."""
    layout, held = (matrix.layout, matrix.arrays) if isinstance(matrix, WholeMember) else ("", {})
    if layout in layouts and held.keys() >= set(_LAYOUTS[layout]):
        arrays = [held[key] for key in _LAYOUTS[layout]]
    else:
        matrix = load(matrix, workspace) if isinstance(matrix, WholeMember) else matrix
        matrix = matrix if matrix.format in layouts else matrix.tocsr()
        layout = matrix.format
        arrays = [stage(getattr(matrix, key), name, workspace) for key in _LAYOUTS[layout]]
    if arrays[-1].dtype.kind not in "biuf":
        raise InputError(f"{name} holds {arrays[-1].dtype} values, not real numbers.")
    return layout, arrays
