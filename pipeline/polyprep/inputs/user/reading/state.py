"""What is known so far while a graph is read: above all, which nodes there are.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.streams import BATCH_BYTES, IdStream
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.workspace import Workspace

if TYPE_CHECKING:
    from polyprep.inputs.ids.index import KeyedIndex, NodeIndex


@dataclass(frozen=True, kw_only=True)
class IdsFromOne(IdStream):
    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        step = BATCH_BYTES // 8
        return (1 + np.arange(at, min(at + step, stop)) for at in range(start, stop, step))


@dataclass(frozen=True)
class KnownNodes:
    """The nodes of one type. Without `own_ids`, a node's id is its row, counted from `first_id`."""

    count: int
    origin: str  # what says which nodes there are, for messages
    first_id: int | None = 0  # None if nothing says so, and 0 is assumed
    own_ids: "KeyedIndex | None" = None
    staged_ids: IdStream | None = None
    has_rows: bool = True  # False if no file gives the nodes an order that arrays could follow

    @property
    def ids(self) -> IdStream | None:
        if self.first_id == 1:
            return IdsFromOne(name=self.origin, fingerprint=fingerprint("from 1"), dtype="int64")
        return self.staged_ids

    @cached_property
    def index(self) -> "NodeIndex":
        from polyprep.inputs.ids.index import PositionIndex

        return self.own_ids or PositionIndex(self.count, self.origin, self.first_id)

    @cached_property
    def row_index(self) -> "NodeIndex":
        from polyprep.inputs.ids.index import PositionIndex

        return PositionIndex(self.count, self.origin, 0)

    @cached_property
    def numbers_are_ids(self) -> bool:
        """Beside ids that are words, numbers in an array can only be rows."""
        if (index := self.own_ids) is None:
            return self.first_id == 1
        return not (index.is_text and self.has_rows) or index.has("0") or index.has("1")

    @property
    def are_shuffled(self) -> bool:
        """Whether the ids are 0 to N-1, out of order."""
        return self.own_ids is not None and self.own_ids.is_permutation

    def follow_rows(self, name: str) -> list[str]:
        """The note for an array, `name`, that numbers the nodes by their rows."""
        if self.own_ids is None:
            return []
        if self.own_ids.left_out or not self.has_rows:
            reason = "--until left some out" if self.has_rows else "no feature table lists them"
            raise InputError(
                f"{name} follows the order of the nodes, but {reason}. Give it as a table of ids."
            )
        return [f"{name} numbers the nodes by their rows in {self.origin}."]


@dataclass
class Reading:
    """What the readers of one graph's files share."""

    layout: Layout
    workspace: Workspace
    clock: Clock
    nodes: dict[str, KnownNodes] = field(default_factory=dict)  # the types that have been read
    notes: list[str] = field(default_factory=list)  # for `Source.notes`
    inferred: dict[str, str] = field(default_factory=dict)  # for `Source.inferred`

    @property
    def index_bytes(self) -> int:
        """What one type's ids may fill. Beyond it they spill to the disk."""
        return self.workspace.index_bytes // len(self.layout.nodes)

    def wants_events(self, edges: EdgeSection) -> bool:
        has_columns = bool(edges.given.description.edge_columns)
        return self.workspace.histories or self.layout.has_rows or has_columns

    def borrows_times(self, edges: EdgeSection) -> bool:
        """Whether these edges need the times that other tables can give them."""
        if not edges.time_tables:
            return False
        if edges.given.description.time_from is not None or self.wants_events(edges):
            return True
        # --until leaves out a node table's later rows, and with them the edges that name those.
        is_pyg = any(nodes.is_given("times") for nodes in self.layout.nodes.values())
        are_cut = not is_pyg and all(each.pointer in edges.ends for each in edges.time_tables)
        return self.layout.until is not None and not are_cut

    @contextmanager
    def section(
        self, section: NodeSection | EdgeSection, is_one_of_several: bool
    ) -> Iterator[None]:
        """Errors and notes within this say which section they are about."""
        first = len(self.notes)
        with section.explaining():
            yield
        if is_one_of_several:
            self.notes[first:] = [f"[{section.name}] {note}" for note in self.notes[first:]]
