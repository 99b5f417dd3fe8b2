"""What is known so far, while a graph is read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from polyprep.inputs.events.clock import Clock
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.user.layout import EdgeSection, Layout, NodeSection
from polyprep.inputs.workspace import Workspace


@dataclass
class Reading:
    """What the readers of one graph's files share."""

    layout: Layout
    workspace: Workspace
    clock: Clock
    nodes: dict[str, NodeIndex] = field(default_factory=dict)  # the types that have been read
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
