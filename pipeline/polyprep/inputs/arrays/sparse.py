"""Sparse matrices, from a file or from memory, as edges or as features."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.extents import DamagedFileError
from polyprep.inputs.arrays.npy import FileArray, RowReader
from polyprep.inputs.arrays.staged_edges import stage_edges
from polyprep.inputs.arrays.staging import require_positions, stage
from polyprep.inputs.arrays.streams import narrow_weights
from polyprep.inputs.formats.members import SparseMember, load
from polyprep.inputs.streams import BATCH_BYTES, EdgeBatch, EdgeStream, Workspace
from polyprep.inputs.user.argument import Argument

_ENTRIES = BATCH_BYTES // 16
Entries = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # rows, columns and values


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
        step = max(1, _ENTRIES // self.width)
        for count, (rows, columns, values) in self.entries(start, stop, step):
            dense = np.zeros(count * self.width, self.dtype)
            np.add.at(dense, rows * self.width + columns, values.astype(self.dtype))
            yield dense.reshape(count, self.width)

    def entries(self, start: int, stop: int, step: int) -> Iterator[tuple[int, Entries]]:
        """For each `step` rows, their number and their entries, with rows counted from 0."""
        pointers = RowReader(self.indptr, start)
        last = pointers.take(1).astype(np.int64)
        indices, data = RowReader(self.indices, int(last[0])), RowReader(self.data, int(last[0]))
        for first in range(start, stop, step):
            ends = np.concatenate([last, pointers.take(min(step, stop - first)).astype(np.int64)])
            lengths, last = np.diff(ends), ends[-1:]
            columns = indices.take(int(lengths.sum())).astype(np.int64)
            if (lengths < 0).any() or ((columns < 0) | (columns >= self.width)).any():
                raise DamagedFileError(self.name, "its indices do not fit its shape")
            rows = np.repeat(np.arange(len(lengths)), lengths)
            yield len(lengths), (rows, columns, data.take(len(columns)))


def sparse_rows(given: Argument, workspace: Workspace) -> CompressedRows:
    shape, _, arrays = _arrays(given, ("csr",), workspace)
    return _compressed(shape, arrays, given.name)


def sparse_shape(given: Argument) -> tuple[int, ...]:
    """The numbers of rows and columns."""
    shape = (given.member if given.is_file else given.data).shape
    _check_shape(shape := tuple(map(int, shape)), given.name)
    return shape


def sparse_edges(
    given: Argument,
    nodes: tuple[int | None, int | None],
    workspace: Workspace,
    directed: bool = False,
) -> EdgeStream:
    """An adjacency matrix, from rows to columns. Its values are weights, unless all are 1 or 0.

    `nodes` counts the nodes at each end, where that is known. `directed` says that the two ends
    differ. Without it, a square CSC matrix reads as its transpose, the same undirected graph.
    """
    shape, kind, arrays = _arrays(given, ("csr", "csc", "coo"), workspace)
    if any(count not in (None, size) for count, size in zip(nodes, shape, strict=True)):
        wanted = " and ".join(dict.fromkeys(f"{count:,}" for count in nodes if count is not None))
        raise InputError(
            f"{given.name} has shape {shape}, and the features have {wanted} rows. An "
            "adjacency matrix has a row for each source and a column for each target. If those "
            "are two kinds of node, describe the graph in a --graph file."
        )
    values = arrays["data"].rows(0, arrays["data"].shape[0])
    weighted = any(((batch != 0) & (batch != 1)).any() for batch in values)
    outer, inner = shape[::-1] if kind == "csc" else shape
    is_turned = kind == "csc" and (directed or outer != inner)

    def batches() -> Iterator[EdgeBatch]:
        for rows, columns, values in _entries(arrays, outer, given.name):
            require_positions(rows, outer, given.name)
            require_positions(columns, inner, given.name)
            kept = values != 0
            sources, targets = (columns, rows) if is_turned else (rows, columns)
            weights = narrow_weights(values[kept], given.name) if weighted else None
            yield EdgeBatch(sources[kept], targets[kept], weights)

    return stage_edges(batches(), weighted, given.name, workspace)


def _entries(arrays: dict[str, FileArray], nodes: int, name: str) -> Iterator[Entries]:
    """In the order in which they are stored, so a CSC matrix gives its columns first."""
    count, data = arrays["data"].shape[0], RowReader(arrays["data"])
    pieces = [(start, min(_ENTRIES, count - start)) for start in range(0, count, _ENTRIES)]
    if "indptr" in arrays:
        pointers, indices = arrays["indptr"].read(), RowReader(arrays["indices"])
        if len(pointers) != nodes + 1 or pointers[-1] != count:
            raise DamagedFileError(name, "its indices do not fit its shape")
        for start, size in pieces:
            places = np.arange(start, start + size, dtype=pointers.dtype)
            yield (
                np.searchsorted(pointers, places, "right") - 1,
                indices.take(size),
                data.take(size),
            )
    else:
        rows, columns = RowReader(arrays["row"]), RowReader(arrays["col"])
        yield from ((rows.take(size), columns.take(size), data.take(size)) for _, size in pieces)


def _arrays(
    given: Argument, streamed: tuple[str, ...], workspace: Workspace
) -> tuple[tuple[int, ...], str, dict[str, FileArray]]:
    """The matrix's shape, one of the `streamed` formats, and its arrays in that format."""
    matrix, shape, arrays = given.data, sparse_shape(given), dict[str, FileArray]()
    if given.is_file:
        member = given.member
        if isinstance(member, SparseMember) and _can_stream(member, streamed):
            kind, arrays = member.kind, dict(member.arrays)
        else:
            matrix = load(member, workspace)
    if not arrays:
        matrix = matrix if matrix.format in streamed else matrix.tocsr()
        names = _array_names(kind := matrix.format)
        arrays = {key: stage(getattr(matrix, key), given.name, workspace) for key in names}
    if arrays["data"].dtype.kind not in "biuf":
        raise InputError(f"{given.name} holds {arrays['data'].dtype} values, not real numbers.")
    return shape, kind, arrays


def _can_stream(member: SparseMember, streamed: tuple[str, ...]) -> bool:
    return member.kind in streamed and set(_array_names(member.kind)) <= member.arrays.keys()


def _array_names(kind: str) -> tuple[str, ...]:
    return ("row", "col", "data") if kind == "coo" else ("indptr", "indices", "data")


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}, and must be a matrix.")
    check_limits(name, nodes=max(shape))


def _compressed(shape: tuple[int, ...], arrays: dict[str, FileArray], name: str) -> CompressedRows:
    parts = {key: arrays[key] for key in _array_names("csr")}
    return CompressedRows(
        name=name,
        fingerprint=fingerprint(shape, [part.fingerprint for part in parts.values()]),
        shape=shape,
        dtype=np.result_type(parts["data"].dtype, np.float32),
        **parts,
    )
