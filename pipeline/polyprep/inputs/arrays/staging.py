"""Arrays that exist only in this process, written where workers can stream them."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.extents import Extent
from polyprep.inputs.arrays.npy import BinaryArray, FileArray
from polyprep.inputs.arrays.streams import ArraySplits, split_source
from polyprep.inputs.streams import BATCH_BYTES, EdgeBatch, EdgeStream, Split
from polyprep.inputs.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class StagedEdges(EdgeStream):
    records: FileArray  # uint32: source, target and, if weighted, the bits of a float32

    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        for batch in self.records.rows(start, stop):
            weights = batch[:, 2].view(np.float32) if self.weighted else None
            yield EdgeBatch(batch[:, 0], batch[:, 1], weights)


def stage(array: NDArray[Any], name: str, workspace: Workspace) -> BinaryArray:
    """A copy of `array` in the shared folder. `name` is what messages call it."""
    array = np.atleast_1d(array)
    if array.ndim == 2 and len(array) == 2:  # each row of a (2, E) edge list is far over a batch
        return stage_rows(_slices(array.T), (2,), array.dtype, name, workspace).transposed()
    return stage_rows(_slices(array), array.shape[1:], array.dtype, name, workspace)


def stage_rows(
    batches: Iterable[NDArray[Any]],
    row_shape: tuple[int, ...],
    dtype: DTypeLike,
    name: str,
    workspace: Workspace,
) -> BinaryArray:
    """Like `stage`, for an array that comes in batches. The fingerprint is of the values."""
    if np.dtype(dtype).hasobject:
        raise InputError(f"{name} holds Python objects. Convert it to numbers or text.")
    location = workspace.shared / f"{uuid.uuid4().hex}.bin"
    digest, rows, size = hashlib.sha256(), 0, 0
    with location.open("wb") as file:
        for batch in batches:
            data = np.ascontiguousarray(batch, dtype).reshape(-1).view(np.uint8).data
            digest.update(data)
            file.write(data)
            rows, size = rows + len(batch), size + len(data)
    return BinaryArray(
        name=name,
        fingerprint=fingerprint(digest.hexdigest(), row_shape, np.dtype(dtype).str),
        shape=(rows, *row_shape),
        dtype=np.dtype(dtype),
        extent=Extent(location, name, 0, size),
    )


def staged_edges(records: FileArray) -> StagedEdges:
    """The edges in a staged array, whose positions are known to be in range."""
    check_limits(records.name, edges=records.shape[0])
    return StagedEdges(
        name=records.name,
        fingerprint=records.fingerprint,
        count=records.shape[0],
        weighted=records.width > 2,
        records=records,
    )


def stage_splits(
    splits: Sequence[Split], nodes: int, name: str, workspace: Workspace
) -> ArraySplits:
    """Splits given as node positions, which must be in range."""
    parts = []
    for role in zip(*splits, strict=True):
        masks = np.zeros((len(splits), nodes), bool)
        for mask, positions in zip(masks, role, strict=True):
            require_positions(positions, nodes, name)
            mask[positions] = True
        parts.append(stage(masks, name, workspace))
    return split_source(parts, nodes, name)


def require_positions(positions: NDArray[Any], nodes: int, name: str) -> None:
    if (wrong := positions[(positions < 0) | (positions >= nodes)]).size:
        raise InputError(f"{name} names node {wrong[0]}, and nodes are 0 to {nodes - 1:,}.")


def _slices(array: NDArray[Any]) -> Iterable[NDArray[Any]]:
    step = max(1, BATCH_BYTES // max(1, array[:1].nbytes))
    return (array[start : start + step] for start in range(0, len(array), step))
