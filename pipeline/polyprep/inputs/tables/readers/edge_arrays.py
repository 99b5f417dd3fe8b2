"""Arrays of edges as tables, so that they can be joined on ids, cut by time or split by type."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.npy import BinaryArray, RowReader
from polyprep.inputs.formats.member_names import per_edge
from polyprep.inputs.formats.members import Member, Members
from polyprep.inputs.streams import EdgeStream
from polyprep.inputs.tables.readers.in_memory import batch_rows, plain_values
from polyprep.inputs.tables.table import Batches, Table
from polyprep.inputs.tables.vectors import item_names


class EdgeStreamTable(Table):
    """Edges from an array, whose numbers are ids that have yet to be joined."""

    def __init__(self, edges: EdgeStream) -> None:
        self.name, self._edges = edges.name, edges
        self.columns = ("source", "target", "weight")[: 2 + edges.weighted]

    def row_count(self) -> int:
        return self._edges.count

    def read(self, columns: Sequence[int]) -> Batches:
        first = 1
        for batch in self._edges.batches(0, self._edges.count):
            rows = np.arange(first, first := first + len(batch.sources))
            yield rows, [pa.array(batch[column]) for column in columns]


class EdgeArrayTable(Table):
    """A file's array of edges, and the arrays beside it, such as their times.

    An array with several values for each edge gives the columns `edge_attr_0` and so on.
    """

    def __init__(self, members: Members, key: str, name: str) -> None:
        self.name, self._members, self._key = name, members, key
        if len(shape := members[key].shape) != 2 or 2 not in shape:
            raise InputError(f"{name} has shape {shape}. Edges are (2, E) or (E, 2).")
        self._rows = shape[1] if shape[0] == 2 else shape[0]
        places = {"source": (key, 0), "target": (key, 1)}
        for other in per_edge(members, members[key]):
            names = item_names(other, math.prod(members[other].shape[1:]))
            places |= {title: (other, at) for at, title in enumerate(names)}
        self.columns, self._places = tuple(places), list(places.values())

    def row_count(self) -> int:
        return self._rows

    def read(self, columns: Sequence[int]) -> Batches:
        places, step = [self._places[column] for column in columns], batch_rows(8 * len(columns))
        pieces = {key: _pieces(self._members[key], key == self._key, step) for key, _ in places}
        for start in range(0, self._rows, step):
            rows = 1 + np.arange(start, min(start + step, self._rows))
            held = {key: next(piece).reshape(len(rows), -1) for key, piece in pieces.items()}
            yield rows, [plain_values(pa.array(held[key][:, at])) for key, at in places]


def _pieces(member: Member, are_pairs: bool, step: int) -> Iterator[NDArray[Any]]:
    """`step` rows at a time, whatever the size of the member's own batches."""
    is_turned = are_pairs and member.shape[0] == 2
    count = member.shape[is_turned]
    if isinstance(member, BinaryArray):
        reader = RowReader(member.transposed() if is_turned else member)
        return (reader.take(min(step, count - at)) for at in range(0, count, step))
    whole = member.loader().T if is_turned else member.loader()
    return (whole[at : at + step] for at in range(0, count, step))
