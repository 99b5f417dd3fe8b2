"""Reads a graph's parts in the order that they depend on each other: nodes, edges, then labels.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.inputs.arrays.sparse import sparse_rows
from polyprep.inputs.arrays.streams import ArrayFeatures, feature_stream, require_rows
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.memory_budget import index_bytes
from polyprep.inputs.streams import (
    LONE_TYPE,
    FeatureStream,
    LabelStream,
    NodeType,
    NoLabelsError,
    Relation,
    Source,
    Workspace,
)
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import GraphLayout
from polyprep.inputs.user.reading import coverage
from polyprep.inputs.user.reading.node_times import NodeTimes
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.reading.relations import OnTimes, RelationReader
from polyprep.inputs.user.survey.findings import NodeSurvey, Survey

_ROWS = "rows"  # in `Source.inferred`, if the label table was read as dated rows


class GraphReader:
    def __init__(self, layout: GraphLayout, survey: Survey, workspace: Workspace) -> None:
        if workspace.labels is not None:  # An earlier run is being followed.
            has_rows = _ROWS in workspace.inferred and bool(survey.row_ends)
            survey = replace(survey, has_rows=has_rows)
        self._survey, self._workspace, self._has_tables = survey, workspace, layout.has_tables
        self._target, self._parts = survey.target.section, survey.target.parts
        self._clock = Clock(survey.until, workspace.inferred)
        self._nodes: dict[str, KnownNodes] = {}
        self._edges = [
            RelationReader(edges, survey, self._nodes, self._clock, workspace)
            for edges in survey.edges
        ]
        self._edge_times: NodeTimes | None = None
        self._notes = list(layout.notes)
        surveyed = (warning for nodes in survey.nodes.values() for warning in nodes.warnings)
        self._warn(*layout.warnings, *dict.fromkeys(survey.warnings), *surveyed)

    def own_graph(self) -> Source:
        source = Source(types=self._types(), relations=(), until=self._survey.until)
        if self._survey.has_rows:
            source = self._with_rows(source)
        else:
            source = self._with_labels(replace(source, relations=self._relations(None)))
        self._clock.require_one_scale()
        if self._has_tables:
            from polyprep.inputs.user.reading.later_dates import refuse_later_dates

            refuse_later_dates(source, self._survey)
        tables = [r for each in self._edges if each.survey.table for r in each.relations]
        self._warn(*coverage.doubts(source, self._nodes, tables))
        inferred = self._clock.inferred | ({_ROWS: "dated"} if source.rows else {})
        inferred |= {name: value for each in self._edges for name, value in each.inferred.items()}
        return replace(source, inferred=inferred, times_are_dates=self._clock.has_dates)

    def over_named_set(self, base: Source) -> Source:
        """`base`, with the user's parts in place of its own."""
        settings = self._target.settings
        nodes = KnownNodes(base.nodes, settings.dataset or "the graph", settings.first_id)
        self._nodes[self._target.name] = nodes
        source = replace(
            base, types=(replace(base.target, ids=nodes.ids or base.ids), *base.types[1:])
        )
        if "features" in self._parts:
            source = source.with_features(self._replaced_features(nodes, base.target.name))
        return self._with_labels(source)

    def _types(self) -> tuple[NodeType, ...]:
        """Those with files of their own come first, since they help to find the edges' headers."""
        features: dict[str, FeatureStream | None] = {}
        types = self._survey.nodes
        for name in sorted(types, key=lambda name: "features" not in types[name].parts):
            with types[name].section.explaining():
                first_note = len(self._notes)
                self._nodes[name], features[name] = self._define(types[name])
            if len(types) > 1 and name != LONE_TYPE:
                self._notes[first_note:] = [f"[{name}] {n}" for n in self._notes[first_note:]]
        return tuple(
            NodeType(name=name, count=nodes.count, features=features[name], ids=nodes.ids)
            for name, nodes in ((name, self._nodes[name]) for name in types)
        )

    def _define(self, survey: NodeSurvey) -> tuple[KnownNodes, FeatureStream | None]:
        """The features say which nodes there are. Without them, the labels and the edges do."""
        given, first_id = survey.parts.get("features"), survey.section.settings.first_id
        if given is not None and given.form != "table":
            features = _array_features(given, self._workspace)
            if len(self._survey.nodes) > 1:
                self._notes.append(f"Nodes: the {features.array.shape[0]:,} rows of {given.name}.")
            return KnownNodes(features.array.shape[0], given.name, first_id), features
        if given is None and (stated := self._stated_count(survey)) is not None:
            self._notes.append(f"Nodes: {stated[0]:,}, as in {stated[1]}.")
            return KnownNodes(*stated, first_id), None
        from polyprep.inputs.user.reading.node_tables import NodeTableReader

        memory = index_bytes(self._workspace) // len(self._survey.nodes)
        reader = NodeTableReader(self._workspace, memory, self._notes)
        if given is None:
            return reader.named(survey.section.name, self._survey, self._edges), None
        table = survey.tables["features"]
        return reader.rows(table, survey.not_features, given.description, self._clock)

    def _stated_count(self, survey: NodeSurvey) -> tuple[int, str] | None:
        """The number of nodes, and where it stands, if some part has a row for each of them."""
        if survey.section.count is not None:
            return survey.section.count, "the PyG graph"
        if (labels := survey.parts.get("labels")) is not None and labels.form == "array":
            return labels.array(self._workspace).shape[0], labels.name
        for edges in self._edges:
            if (count := edges.stated_count(survey.section.name)) is not None:
                return count, edges.survey.given.name
        if "labels" in survey.tables:
            from polyprep.inputs.tables.numbered import NumberedTable

            if isinstance(table := survey.tables["labels"], NumberedTable):
                return table.count_rows(), table.name
        return None

    def _relations(self, training_end: float | None) -> tuple[Relation, ...]:
        are_several = len(self._edges) > 1
        for edges in self._edges:
            with edges.section.explaining():
                edges.read(are_several, self._on_times(edges), training_end)
            self._notes += [f"[{edges.section.name}] " * are_several + n for n in edges.notes]
        relations = tuple(relation for edges in self._edges for relation in edges.relations)
        for name, uses in Counter(relation.name for relation in relations).items():
            if uses > 1:
                raise InputError(f"Two relations are named {name}. Rename one.")
        if are_several and not any(relation.edges.count for relation in relations):
            raise InputError(f"No relation has any edges. {' '.join(self._notes[-2:])}")
        return relations

    def _on_times(self, edges: RelationReader) -> OnTimes | None:
        """Keeps each node's first edge as its time, or else its last, to compare with its time."""
        ends = [end for end, name in enumerate(edges.section.types) if name == self._target.name]
        is_timed = edges.survey.has_own_time or edges.survey.given.description.time_from
        if self._survey.has_rows or _ROWS in self._workspace.inferred or not (ends and is_timed):
            return None
        if "times" in self._parts and not self._may_date_labels:
            return None
        count = self._nodes[self._target.name].count
        self._edge_times = self._edge_times or NodeTimes(count, self._workspace)
        return partial(
            self._edge_times.add_edges, np.fmax if "times" in self._parts else np.fmin, ends
        )

    @property
    def _may_date_labels(self) -> bool:
        """Whether the nodes' times may as well be those of the labels in their feature table."""
        given = self._parts.get("labels")
        if given is None or not self._survey.target.is_feature_file(given):
            return False
        return self._survey.until is None and given.description.time_is_shared

    def _with_rows(self, source: Source) -> Source:
        """The rows come before the edges, since their split says which events may be fitted."""
        from polyprep.inputs.user.reading.dated_rows import RowReader

        target, ends = self._survey.target, self._survey.row_ends
        reader = RowReader(target, ends, self._nodes, self._clock, self._workspace)
        with self._target.explaining():
            rows = reader.read()
        relations = self._relations(rows.training_end)
        self._notes += reader.notes
        source = replace(source, rows=rows.table, labels=rows.labels, splits=rows.splits)
        return self._with_selection(replace(source, relations=relations), self._part_reader())

    def _with_labels(self, source: Source) -> Source:
        """And with the splits, the times and the choice of nodes."""
        parts, reader, changes = self._parts, self._part_reader(), dict[str, Any]()
        times = self._edge_times
        with self._target.explaining():
            if "labels" in parts:
                changes["labels"] = self._labels(reader)
            changes["splits"] = reader.any_splits(parts) or source.splits
            if "times" in parts:
                times = NodeTimes(self._nodes[self._target.name].count, self._workspace)
                times.add_table(
                    reader.node_join(parts["times"]), parts["times"].description, self._clock
                )
                if self._edge_times is not None and changes.get("labels"):
                    times.refuse_later_edges(self._edge_times, changes["labels"])
        if times is not None:
            changes["times"], note = times.finish()
            reader.notes.append(note)
        return self._with_selection(replace(source, **changes), reader)

    def _with_selection(self, source: Source, reader: PartReader) -> Source:
        """And with the notes."""
        if "nodes" in self._parts:
            source = replace(source, selection=reader.selection(self._parts["nodes"]))
        notes = tuple(dict.fromkeys([*source.notes, *self._notes, *reader.notes]))
        return replace(source, notes=notes)

    def _part_reader(self) -> PartReader:
        return PartReader(self._nodes[self._target.name], self._workspace)

    def _labels(self, reader: PartReader) -> LabelStream | None:
        """A blank column that nobody asked for is no fault: new nodes have no labels yet."""
        try:
            return reader.labels(self._parts["labels"])
        except NoLabelsError as error:
            if "labels" in self._target.parts or self._target.settings.label_column is not None:
                raise
            self._warn(f"{error} Going on without labels.")
            return None

    def _replaced_features(self, nodes: KnownNodes, node_type: str) -> ArrayFeatures:
        given, parts = self._parts["features"], PartReader(nodes, self._workspace)
        if given.form != "table":
            features = _array_features(given, self._workspace)
            require_rows(features.array, nodes.count)
            return features
        from polyprep.inputs.tables.features import FeatureReader, no_features_error

        join, survey = parts.node_join(given), self._survey.target
        description = replace(given.description, node_type=node_type)
        reader = FeatureReader(
            join.table, survey.not_features, description, self._workspace.encodings
        )
        if not reader.columns:
            raise no_features_error(join.table, "Leave out --features to use the set's own.")
        features = reader.for_nodes(join, self._workspace)
        self._notes += [*parts.notes, *reader.notes]
        return features

    def _warn(self, *warnings: str) -> None:
        for warning in warnings:
            self._workspace.progress(Notice(warning, warning=True))


def _array_features(given: Argument, workspace: Workspace) -> ArrayFeatures:
    given.require(("array", "sparse"), "Features are one array, a sparse matrix or a table.")
    return feature_stream(
        sparse_rows(given, workspace) if given.form == "sparse" else given.array(workspace)
    )
