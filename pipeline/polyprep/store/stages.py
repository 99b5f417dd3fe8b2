"""Opening the arrays of a store's finished stages."""

from dataclasses import dataclass, field
from typing import Literal

from polyprep.core.files import Location
from polyprep.store.arrays import StoredArray
from polyprep.store.contents import NODES, Contents
from polyprep.store.markers import Markers
from polyprep.store.matrices import GraphArrays


@dataclass(frozen=True)
class StoredStages:
    """The stages that `contents` names, in the store at `root`."""

    root: Location
    contents: Contents
    elsewhere: dict[str, Location] = field(default_factory=dict)  # stages outside the store
    # For views that are made at other nodes than the store's own: those nodes' positions.
    other_nodes: StoredArray | Literal["all"] | None = None
    _opened: dict[tuple[str, str], StoredArray] = field(default_factory=dict, init=False)

    def markers(self, stage: str) -> Markers:
        return Markers(self.elsewhere.get(stage) or self.root / self.contents.paths[stage])

    def is_finished(self, stage: str) -> bool:
        return self.markers(stage).finished() is not None

    def array(self, stage: str, name: str) -> StoredArray:
        if (stage, name) not in self._opened:
            self._opened[stage, name] = self.markers(stage).open(name)
        return self._opened[stage, name]

    def matrix(self, step: str | None) -> GraphArrays:
        """The matrix of one step along a relation, or for None the undirected graph."""
        contents, senders = self.contents, None
        if step is not None:
            senders = contents.node_types[contents.steps[step].sender].nodes
        folder = self.markers(contents.graph_stage(step)).folder
        return GraphArrays.open(folder, contents.is_weighted(step), senders)

    def index(self) -> StoredArray | None:
        """The kept nodes' positions, or None if every node of the target type is kept."""
        if self.other_nodes is not None:
            return None if self.other_nodes == "all" else self.other_nodes
        contents = self.contents
        keeps_all = contents.row_table is None and contents.rows == contents.target_nodes
        return None if keeps_all else self.array(NODES, "index")
