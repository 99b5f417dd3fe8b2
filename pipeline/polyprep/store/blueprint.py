"""How a store's views are made: all that was chosen by the user, or fitted to the data.

A store's contents are a blueprint and the stages that realise it. A run keeps the blueprint of the
views that it reads, and `precompute --like` follows it with new inputs.
"""

from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.times import TimeUnit
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.source import ID_COLUMN, ROWS_KEY, events_key
from polyprep.settings.names import Precision
from polyprep.store.records import (
    FEATURES,
    LABELS,
    LATER,
    ROW,
    SPECTRAL,
    EventsRecord,
    Json,
    ManifestRecord,
    NodeTypeRecord,
    RelationRecord,
    RowTableRecord,
    SignalRecord,
    ViewRecord,
)

REVERSE = "~"
_LABEL_KEYS = {key.name for key in fields(LabelInfo)}
Setting = str | int | float | bool | list[str]


class PathStep(NamedTuple):
    """One relation, followed in one direction."""

    name: str  # the relation's, after ~ if it is followed backwards
    relation: str
    sender: str
    receiver: str


@dataclass(frozen=True, kw_only=True)
class Blueprint(ManifestRecord):
    target: str  # the node type that has the labels and the kept rows
    node_types: dict[str, NodeTypeRecord]
    relations: dict[str, RelationRecord]
    signals: dict[str, SignalRecord]
    views: dict[str, ViewRecord]
    entries: dict[str, int]  # of each graph stage, once it has been sorted
    label_info: LabelInfo | None  # under the key `labels`
    splits: int
    reading: dict[str, Setting]  # the settings that said how to read the input, by name
    # What reading worked out, such as the order of a date.
    inferred: dict[str, str] = field(default_factory=dict, metadata=LATER)
    row_table: RowTableRecord | None = field(default=None, metadata=LATER)  # None: rows are nodes
    events: dict[str, EventsRecord] = field(default_factory=dict, metadata=LATER)
    time_unit: TimeUnit | None = field(default=None, metadata=LATER)
    until: float | None = field(default=None, metadata=LATER)  # nothing from this time on was read
    self_loops: bool
    duplicates: str
    precision: Precision
    basis: str
    order: int
    dtype: str
    reorthogonalize: bool

    @classmethod
    def from_json(cls, record: Json) -> Self:
        """The keys of `labels` that a later release wrote stay among the unknown ones."""
        labels, info = dict(record["labels"] or {}), None
        if labels:
            known = {key: labels.pop(key) for key in labels.keys() & _LABEL_KEYS}
            known |= {key: tuple(known[key]) for key in ("columns", "classes")}
            info = LabelInfo(**known)
        return super().from_json(record | {"label_info": info, "labels": labels})

    def to_json(self) -> Json:
        record = super().to_json()
        later = record.pop("labels", {})
        record["label_info"] = self.label_info and asdict(self.label_info) | later
        return {"labels" if key == "label_info" else key: each for key, each in record.items()}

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
    def id_column(self) -> str:
        """The name of the labelled type's id column, as given or as found. It may be empty."""
        return str(self.reading.get("id_column") or self.inferred.get(ID_COLUMN, ""))

    @property
    def encodings(self) -> dict[str, Json]:
        """How the columns of each table became numbers, as `Workspace.encodings` takes them."""
        found = {s.node_type: s.encoding for s in self.signals.values() if s.kind == FEATURES}
        found[ROWS_KEY] = next((s.encoding for s in self.signals.values() if s.kind == ROW), None)
        found |= {events_key(name): table.encoding for name, table in self.events.items()}
        return {key: encoding for key, encoding in found.items() if encoding}

    @property
    def ends(self) -> dict[str, str]:
        """The nodes that a row is about: from each id column to its node type."""
        return self.row_table.ends if self.row_table else {"id": self.target}

    @property
    def has_dated_rows(self) -> bool:
        return self.row_table is not None and self.row_table.time_name is not None

    @property
    def has_label_views(self) -> bool:
        return any(signal.kind == LABELS for signal in self.signals.values())

    @property
    def recurrences(self) -> dict[str, Floats]:
        """By view, the γ and √β that it must follow."""
        return {name: np.array(v.recurrence) for name, v in self.views.items() if v.recurrence}

    def signal_name(self, kind: str, node_type: str) -> str:
        return kind if len(self.node_types) == 1 else f"{node_type}.{kind}"

    def is_weighted(self, step: str | None) -> bool:
        """Whether a step's matrix, or for None the whole graph's, has weights or summed repeats."""
        names = self.relations if step is None else [self.steps[step].relation]
        return self.duplicates == "sum" or any(self.relations[name].weighted for name in names)
