"""What a store holds: its blueprint, its rows, and the stages behind its views.

A stage is one folder of arrays. Its name is its kind, then what it is about where a store has
several of that kind: `graph`, `graph:~pays`, `features:author`, `basis`, `view:degree/pays`.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from polyprep.store.blueprint import Blueprint
from polyprep.store.grids import Grid
from polyprep.store.records import FEATURES, LATER, ROW, SignalRecord, ViewRecord

GRAPH, EVENTS, NODES, BASIS, VIEW = "graph", "events", "nodes", "basis", "view"
# Each kind's parent folder. It holds one folder for each fingerprint.
STAGE_FOLDERS = {
    GRAPH: "graph",
    FEATURES: "features",
    EVENTS: "events",
    NODES: "nodes",
    BASIS: "basis/features",
    VIEW: "views",
}
INPUT_KINDS = (GRAPH, FEATURES, EVENTS)  # what `clean` drops


def stage_kind(stage: str) -> str:
    return stage.partition(":")[0]


@dataclass(frozen=True, kw_only=True)
class Contents(Blueprint):
    name: str
    dataset: str | None
    request: dict[str, str]  # the state of each input and setting, to tell the user what changed
    notes: list[str]
    paths: dict[str, str]  # each stage's folder, whose name is a fingerprint of what it depends on
    units: dict[str, int]
    grids: dict[str, Grid]
    rows: int
    kept: str | None  # a fingerprint of the kept nodes' positions, where that was recorded
    has_times: bool
    # The time as of which rows that have none of their own get their histories.
    as_of: float | None = field(default=None, metadata=LATER)

    @property
    def input_stages(self) -> list[str]:
        return [stage for stage in self.paths if stage_kind(stage) in INPUT_KINDS]

    @property
    def copied_stages(self) -> list[str]:
        """Those that are made from the input, and not from other stages."""
        return [stage for stage in self.paths if stage_kind(stage) in (*INPUT_KINDS, NODES)]

    @property
    def read_stages(self) -> list[str]:
        """What reading and training need."""
        return [stage for stage in self.paths if stage_kind(stage) not in INPUT_KINDS]

    @property
    def copied_features(self) -> dict[str, SignalRecord]:
        """The node types' features and the rows' own columns that a view needs, by stage."""
        columns = (each for each in self.signals.values() if each.kind in (FEATURES, ROW))
        return {stage: s for s in columns if (stage := self.features_stage(s)) in self.paths}

    def fingerprint_of(self, stage: str) -> str:
        return self.paths[stage].rpartition("/")[2]

    def stage_for(self, kind: str, node_type: str) -> str:
        """The name of a node type's features, nodes or basis stage."""
        return kind if node_type == self.target else f"{kind}:{node_type}"

    def features_stage(self, signal: SignalRecord) -> str:
        """The stage that holds the copy of a node type's features, or of the rows' own columns."""
        if signal.kind == ROW:
            return f"{FEATURES}:{ROW}:columns"
        return self.stage_for(FEATURES, signal.node_type)

    def feature_rows(self, signal: SignalRecord) -> int:
        """How many rows that copy has."""
        if self.row_table and signal.kind == ROW:
            return self.row_table.count
        return self.node_types[signal.node_type].nodes

    def graph_stage(self, step: str | None) -> str:
        """The stage that holds a step's matrix, or for None the undirected graph of everything."""
        return GRAPH if step is None or self.is_plain else f"{GRAPH}:{step}"

    def with_signal(self, record: SignalRecord) -> Self:
        """These contents and one more signal, unless they have it."""
        name = self.signal_name(record.kind, record.node_type)
        return (
            self if name in self.signals else replace(self, signals=self.signals | {name: record})
        )

    def with_view(self, name: str, view: ViewRecord, grid: Grid, units: int) -> Self:
        with_stage = self.with_stage(view.stage, view.fingerprint, grid, units)
        return replace(with_stage, views=self.views | {name: view})

    def with_stage(self, stage: str, fingerprint: str, grid: Grid, units: int) -> Self:
        """These contents and one more stage. One that they have keeps its folder and its grid."""
        if stage in self.paths:
            return self
        return replace(
            self,
            paths=self.paths | {stage: f"{STAGE_FOLDERS[stage_kind(stage)]}/{fingerprint}"},
            grids=self.grids | {stage: grid},
            units=self.units | {stage: units},
        )
