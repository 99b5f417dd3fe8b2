"""What a signal is, and how a kind of signal declares itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions
from polyprep.inputs.transforms import column_scaling
from polyprep.store.blueprint import PathStep
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.store.grids import SPAN_ROWS
from polyprep.store.records import SignalRecord
from polyprep.views.operators.new_nodes import UNSEEN, NewNodes, Table, summed


class SignalRows(Protocol):
    """As much of a `Signal` as it takes to fill a block."""

    @property
    def spans(self) -> list[slice]: ...

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]: ...

    def transform(self, channels: slice) -> Floats: ...


@dataclass(frozen=True)
class Signal(ABC):
    """x = (raw - offset)·scale, for each node of one type. It travels to the workers."""

    store: StoreFolder
    record: SignalRecord

    @property
    def nodes(self) -> int:
        return self.store.contents.node_types[self.record.node_type].nodes

    @property
    def span_rows(self) -> int:
        return SPAN_ROWS // 8

    @property
    def spans(self) -> list[slice]:
        """The ranges of rows in which it is best read."""
        size = self.span_rows
        return [slice(at, min(at + size, self.nodes)) for at in range(0, self.nodes, size)]

    @abstractmethod
    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        """Rows within one of `spans`, for channels within one group or from the start of one."""

    @abstractmethod
    def raw_rows(self, nodes: Positions) -> NDArray[Any]:
        """Every channel of a few nodes."""

    def transform(self, channels: slice) -> Floats:
        """The offset and the scale."""
        return np.repeat([[0.0], [1.0]], channels.stop - channels.start, axis=1)

    def sizes(self, channels: slice) -> Floats:
        """Roughly each channel's root mean square, which keeps half precision in range."""
        return np.ones(channels.stop - channels.start)

    def at(self, nodes: Positions) -> Floats:
        """x at a few nodes."""
        offset, scale = self.transform(slice(0, self.record.channels))
        return np.asarray((self.raw_rows(nodes) - offset) * scale)

    def of_ids(self, ids: NDArray[Any]) -> Floats:
        """x at nodes of which nothing is known but their ids: its mean, if that was measured."""
        record, values = self.record, np.zeros((len(ids), self.record.channels))
        if record.statistics is not None:  # the record alone serves: the store may be cleaned
            fitted = column_scaling(record.transform, np.array(record.statistics))
            offset, scale = np.array(record.scaling or fitted)
            values += (record.statistics[0] - offset) * scale
        return values

    def at_new_nodes(self, nodes: NewNodes) -> Floats:
        """x at nodes that are joining the graph."""
        if self.record.kind in nodes.given:
            return nodes.given[self.record.kind]
        if nodes.ids is None:
            return np.zeros((nodes.count, self.record.channels))
        return self.of_ids(nodes.ids)

    def sent_to(self, nodes: NewNodes, step: PathStep, stored: Table) -> Floats:
        """The weighted sum of x over each new node's neighbours. `stored` has x at known nodes."""
        edges, rows = nodes.by_step[step], nodes.rows[step.sender]
        total = summed(edges, rows, stored)[:, 0]
        if len(unseen := np.flatnonzero(rows == UNSEEN)):
            total += edges[:, unseen] @ self.of_ids(nodes.neighbor_ids[step.sender][unseen])
        return total


@dataclass(frozen=True, kw_only=True)
class SignalKind:
    """A kind of signal, as `--signals` names it."""

    name: str
    # Adds a node type's signal, and the stages that it reads, unless they are there already.
    declare: Callable[[Contents, str], Contents]
    # Every path view takes a signal that can be opened. With None, only its own operators read it.
    open: Callable[[StoreFolder, SignalRecord], Signal] | None
    exists: Callable[[Contents, str], bool] = lambda contents, node_type: True
    bare_operator: str | None = None  # that of the view that has just its name, if there is one
    has_maximum: bool = False  # whether the neighbours' maximum is worth having
    node_bytes: int = 0  # the memory that it holds for each node while it is read


class SignalAt(NamedTuple):
    """A signal that a graph can have, whether or not its store has declared it."""

    name: str
    kind: SignalKind
    node_type: str

    def declare(self, contents: Contents) -> tuple[Contents, SignalRecord]:
        """`contents` with this signal and the stages that it reads, and its record."""
        contents = self.kind.declare(contents, self.node_type)
        return contents, contents.signals[self.name]
