"""What a store holds: its node types, relations, signals and views, and the stages behind them.

A stage is one folder of arrays. Its name is its kind, then what it is about where a store has
several of that kind: `graph`, `graph:~pays`, `features:author`, `basis`, `view:degree/pays`.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from polyprep.inputs.labels import LabelInfo
from polyprep.settings.names import Precision
from polyprep.store.grids import Grid

REVERSE = "~"
SPECTRAL, LABELS = "spectral", "labels"
GRAPH, FEATURES, NODES, BASIS, VIEW = "graph", "features", "nodes", "basis", "view"
# Each kind's parent folder. It holds one folder for each fingerprint.
STAGE_FOLDERS = {
    GRAPH: "graph",
    FEATURES: "features",
    NODES: "nodes",
    BASIS: "basis/features",
    VIEW: "views",
}
INPUT_KINDS = (GRAPH, FEATURES)  # what `clean` drops


def stage_kind(stage: str) -> str:
    return stage.partition(":")[0]


@dataclass(frozen=True, kw_only=True)
class ManifestRecord:
    """`unknown` holds the keys that a later release wrote, so that they survive a rewrite."""

    unknown: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class NodeTypeRecord(ManifestRecord):
    nodes: int
    first: int  # where its nodes start in the undirected graph of all types
    has_ids: bool
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class RelationRecord(ManifestRecord):
    source: str
    target: str
    directed: bool
    weighted: bool  # whether the input gives weights
    edges: int  # as the input has them
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class SignalRecord(ManifestRecord):
    kind: str
    node_type: str
    channels: int
    channel_names: list[str] | None = None
    fingerprint: str
    # The rest describes features.
    transform: str = "none"
    dtype: str = "float32"  # of the values after the row-wise part of the transform
    packed: bool = False  # whether their copy is float16, scaled chunk by chunk
    generated: str | None = None  # the generator that serves them, in place of a copy
    encoding: dict[str, Any] | None = None  # how a table's columns became channels
    statistics: list[list[float]] | None = None  # each channel's mean and standard deviation
    scaling: list[list[float]] | None = None  # an offset and a scale that were given, not fitted


@dataclass(frozen=True, kw_only=True)
class ViewRecord(ManifestRecord):
    signal: str
    operator: str
    steps: list[str]
    stage: str
    terms: int
    channels: int
    dtype: str
    fingerprint: str
    frozen: bool = False  # whether a spectral view follows the recurrence of an earlier store


class PathStep(NamedTuple):
    """One relation, followed in one direction."""

    name: str  # the relation's, after ~ if it is followed backwards
    relation: str
    sender: str
    receiver: str


@dataclass(frozen=True, kw_only=True)
class Contents(ManifestRecord):
    name: str
    dataset: str | None
    request: dict[str, str]  # the inputs and settings, under the names that the user gave them
    notes: list[str]
    target: str  # the node type that has the labels and the kept rows
    node_types: dict[str, NodeTypeRecord]
    relations: dict[str, RelationRecord]
    signals: dict[str, SignalRecord]
    views: dict[str, ViewRecord]
    paths: dict[str, str]  # each stage's folder, whose name is a fingerprint of what it depends on
    units: dict[str, int]
    grids: dict[str, Grid]
    entries: dict[str, int]  # of each graph stage, once it has been sorted
    rows: int
    kept: str | None  # a fingerprint of the kept nodes' positions; format 1 did not record it
    labels: dict[str, Any] | None
    splits: int
    has_times: bool
    self_loops: bool
    duplicates: str
    precision: Precision
    basis: str
    order: int
    dtype: str
    reorthogonalize: bool

    @cached_property
    def label_info(self) -> LabelInfo | None:
        if self.labels is None:
            return None
        known = {k: v for k, v in self.labels.items() if k in LabelInfo.__dataclass_fields__}
        known |= {key: tuple(known[key]) for key in ("columns", "classes")}
        return LabelInfo(**known)

    @property
    def nodes(self) -> int:
        """Of all types."""
        return sum(kind.nodes for kind in self.node_types.values())

    @property
    def target_nodes(self) -> int:
        return self.node_types[self.target].nodes

    @property
    def edges(self) -> int:
        return sum(relation.edges for relation in self.relations.values())

    @cached_property
    def steps(self) -> dict[str, PathStep]:
        """Every way to follow a relation."""
        found = []
        for name, relation in self.relations.items():
            found.append(PathStep(name, name, relation.source, relation.target))
            if relation.directed:
                found.append(PathStep(REVERSE + name, name, relation.target, relation.source))
        return {step.name: step for step in found}

    @property
    def is_plain(self) -> bool:
        """Whether the graph is one undirected relation on one type of node."""
        return len(self.steps) == len(self.node_types) == 1

    @property
    def default_view(self) -> str:
        spectral = (name for name, view in self.views.items() if view.operator == SPECTRAL)
        return next(spectral, next(iter(self.views)))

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

    def fingerprint_of(self, stage: str) -> str:
        return self.paths[stage].rpartition("/")[2]

    def signal_name(self, kind: str, node_type: str) -> str:
        return kind if len(self.node_types) == 1 else f"{node_type}.{kind}"

    def stage_for(self, kind: str, node_type: str) -> str:
        """The name of a node type's features, nodes or basis stage."""
        return kind if node_type == self.target else f"{kind}:{node_type}"

    def graph_stage(self, step: str | None) -> str:
        """The stage that holds a step's matrix, or for None the undirected graph of everything."""
        return GRAPH if step is None or self.is_plain else f"{GRAPH}:{step}"

    def is_weighted(self, step: str | None) -> bool:
        """Whether that matrix has weights. Repeats that add up give it some."""
        names = self.relations if step is None else [self.steps[step].relation]
        return self.duplicates == "sum" or any(self.relations[name].weighted for name in names)

    def with_signal(self, record: SignalRecord) -> Self:
        """These contents and one more signal, unless they have it."""
        name = self.signal_name(record.kind, record.node_type)
        return (
            self if name in self.signals else replace(self, signals=self.signals | {name: record})
        )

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
