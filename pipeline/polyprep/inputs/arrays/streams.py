"""Edges, features and splits that are held in arrays."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.npy import BinaryArray, FileArray, RowReader, open_npz
from polyprep.inputs.labels import ROLES
from polyprep.inputs.streams import EdgeBatch, EdgeStream, FeatureStream, Split, SplitSource

SPLIT_KEY = re.compile(
    r"(?:idx_)?(train|val|test)(?:ing|id|idation)?(?:_(?:masks?|idx|ids|index))?"
)


@dataclass(frozen=True, kw_only=True)
class ArrayEdges(EdgeStream):
    pairs: FileArray
    weights: BinaryArray | None

    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        reader = self.weights and RowReader(self.weights, start, stop)
        for batch in self.pairs.rows(start, stop):
            pairs, weights = whole_numbers(batch, self.name), None
            if reader:
                weights = narrow_weights(reader.take(len(pairs)).reshape(-1), reader.name)
            yield EdgeBatch(pairs[:, 0], pairs[:, 1], weights)


def narrow_weights(values: NDArray[Any], name: str) -> NDArray[np.float32]:
    """Weights as float32, where one that is too small would silently remove its edge."""
    with np.errstate(over="ignore"):
        weights = values.astype(np.float32)
    if (lost := values[(weights == 0) & (values != 0)]).size:
        raise InputError(
            f"{name} has the weight {lost[0]:g}, which is too small for float32. Multiply all the "
            "weights by one large number."
        )
    return weights


def edge_stream(array: FileArray, weights: BinaryArray | None = None) -> ArrayEdges:
    """The edges in a (2, E) or (E, 2) array. As in PyG, a (2, 2) array has an edge per column."""
    _require_numbers(array, "iuf", "Edges are pairs of node positions")
    if len(array.shape) != 2 or 2 not in array.shape:
        raise InputError(
            f"{array.name} has shape {array.shape}. Edges are (2, E) or (E, 2). Save an adjacency "
            "matrix with scipy.sparse.save_npz, and edges with further columns as a table."
        )
    pairs = array.transposed() if isinstance(array, BinaryArray) and array.shape[0] == 2 else array
    count = pairs.shape[0]
    check_limits(array.name, edges=count)
    if weights is not None and (weights.shape[0], weights.width) != (count, 1):
        raise InputError(f"{weights.name} has shape {weights.shape}, for {count:,} edges.")
    return ArrayEdges(
        name=array.name,
        fingerprint=fingerprint(array.fingerprint, weights and weights.fingerprint),
        seekable=array.seekable,
        count=count,
        weighted=weights is not None,
        pairs=pairs,
        weights=weights,
    )


@dataclass(frozen=True, kw_only=True)
class ArrayFeatures(FeatureStream):
    array: FileArray

    def batches(self, start: int, stop: int, scratch: Path) -> Iterator[NDArray[Any]]:
        for batch in self.array.rows(start, stop, scratch):
            yield np.ascontiguousarray(batch, self.dtype)


def feature_stream(array: FileArray, channel_names: Sequence[str] | None = None) -> ArrayFeatures:
    """The features in an (N, d) or (N,) array. Integers become floats that are wide enough."""
    _require_numbers(array, "biuf", "Features are real numbers")
    if len(array.shape) > 2 or 0 in array.shape:
        raise InputError(f"{array.name} has shape {array.shape}. Features are (nodes, channels).")
    check_limits(array.name, nodes=array.shape[0], channels=array.width)
    floats = array.dtype if array.dtype.kind == "f" else np.result_type(array.dtype, np.float32)
    return ArrayFeatures(
        name=array.name,
        fingerprint=array.fingerprint,
        seekable=array.seekable,
        channels=array.width,
        dtype=f"float{8 * min(floats.itemsize, 8)}",
        channel_names=None if channel_names is None else tuple(channel_names),
        scratch_bytes=array.scratch_bytes,
        array=array,
    )


@dataclass(frozen=True, kw_only=True)
class ArraySplits(SplitSource):
    parts: tuple[FileArray, ...]  # train, valid and test
    nodes: int

    def read(self, index: int) -> Split:
        return Split(*(self._positions(part, index) for part in self.parts))

    def _positions(self, part: FileArray, index: int) -> NDArray[np.int64]:
        values = part.read()
        if _mask_count(part, self.nodes) > 1:
            return np.flatnonzero((values if part.width == self.nodes else values.T)[index])
        values = values.reshape(-1)
        # Distinct ids of three or more nodes cannot all be 0 or 1.
        flags = len(values) == self.nodes > 2 and bool(((values == 0) | (values == 1)).all())
        if values.dtype != bool and not flags:
            return whole_numbers(values, part.name).astype(np.int64, copy=False)
        if len(values) != self.nodes:
            raise InputError(f"{part.name} masks {len(values):,} nodes, not {self.nodes:,}.")
        return np.flatnonzero(values)


def split_source(parts: Sequence[FileArray], nodes: int, name: str) -> ArraySplits:
    """Splits from train, valid and test arrays: positions, a mask, or a mask for each split."""
    for part in parts:
        _require_numbers(part, "biuf", "A split is node positions or a mask")
    return ArraySplits(
        name=name,
        fingerprint=fingerprint([part.fingerprint for part in parts]),
        count=max(_mask_count(part, nodes) for part in parts),
        parts=tuple(parts),
        nodes=nodes,
    )


def split_arrays(location: Location) -> list[BinaryArray]:
    return split_parts(open_npz(location), str(location))


def split_parts(
    arrays: Mapping[str, BinaryArray], name: str, no_test: BinaryArray | None = None
) -> list[BinaryArray]:
    """The train, valid and test arrays, under any of their usual names.

    `no_test` stands in for the test array if the other two are all that there is.
    """
    roles = {key: match[1] for key in arrays if (match := SPLIT_KEY.fullmatch(key.lower()))}
    keys = [[key for key in roles if role.startswith(roles[key])] for role in ROLES]
    if no_test is not None and len(arrays) == 2 and all(keys[:2]):
        return [arrays[keys[0][0]], arrays[keys[1][0]], no_test]
    if any(len(candidates) != 1 for candidates in keys):
        raise InputError(
            f"{name} must hold one array each of train, valid and test. "
            f"It has: {', '.join(arrays)}."
            + ("" if keys[1] else " Set some of the training rows aside as valid.")
        )
    return [arrays[key] for (key,) in keys]


def require_rows(array: FileArray, nodes: int) -> None:
    if array.shape[0] != nodes:
        raise InputError(
            f"{array.name} has {array.shape[0]:,} rows, and the graph has {nodes:,} nodes. "
            "Give it one row for each node."
        )


def whole_numbers(values: NDArray[Any], name: str) -> NDArray[np.integer[Any]]:
    """Node positions as integers: np.loadtxt, for one, makes floats of them."""
    if values.dtype.kind != "f":
        return values
    exact = np.abs(values) <= 2.0 ** min(np.finfo(values.dtype).nmant + 1, 62)
    if (wrong := values[~exact | (values != np.rint(values))]).size:
        raise InputError(
            f"{name} holds {wrong[0]}, which as {values.dtype} is not an exact node position. "
            "Save positions as integers."
        )
    return values.astype(np.int64)


def _mask_count(part: FileArray, nodes: int) -> int:
    if part.width == 1 or part.shape[0] == 1:
        return 1
    if len(part.shape) > 2 or nodes not in part.shape:
        raise InputError(f"{part.name} has shape {part.shape}, for {nodes:,} nodes.")
    return part.shape[0] if part.width == nodes else part.width


def _require_numbers(array: FileArray, kinds: str, rule: str) -> None:
    if array.dtype.kind not in kinds:
        raise InputError(f"{array.name} holds {array.dtype} values. {rule}.")
