"""Reads a graph's parts in the order that they depend on each other: nodes, edges, then labels.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.inputs.arrays.sparse import sparse_rows
from polyprep.inputs.arrays.streams import ArrayFeatures, feature_stream, require_rows
from polyprep.inputs.labels import ROLES
from polyprep.inputs.memory_budget import index_bytes
from polyprep.inputs.streams import (
    FeatureStream,
    LabelStream,
    NodeType,
    NoLabelsError,
    Relation,
    Source,
    Workspace,
)
from polyprep.inputs.user import coverage
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.checks import CheckedLayout
from polyprep.inputs.user.layout import GraphLayout, NodeSection
from polyprep.inputs.user.node_times import NodeTimes
from polyprep.inputs.user.nodes import KnownNodes
from polyprep.inputs.user.readers import PartReader
from polyprep.inputs.user.relations import RelationReader


class GraphReader:
    def __init__(self, layout: GraphLayout, checked: CheckedLayout, workspace: Workspace) -> None:
        self._layout, self._checked, self._workspace = layout, checked, workspace
        self._target = layout.types[0]
        self._parts = checked.surveys[self._target.name].parts
        self._nodes: dict[str, KnownNodes] = {}
        self._edges = [
            RelationReader(section, self._nodes, checked.until, workspace)
            for section in layout.relations
        ]
        self._times: NodeTimes | None = None
        self._notes = list(layout.notes)
        surveyed = (warning for survey in checked.surveys.values() for warning in survey.warnings)
        self._warn(*layout.warnings, *surveyed)

    def own_graph(self) -> Source:
        types = self._types()
        source = self._with_labels(Source(types=types, relations=self._relations()))
        tables = {
            edges.name for edges in self._layout.relations if edges.parts["edges"].form == "table"
        }
        from_tables = [
            relation
            for edges in self._edges
            if edges.section.name in tables
            for relation in edges.relations
        ]
        self._warn(*coverage.doubts(source, self._nodes, from_tables))
        return source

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
        for section in sorted(self._layout.types, key=lambda kind: "features" not in kind.parts):
            with section.explaining():
                first_note = len(self._notes)
                self._nodes[section.name], features[section.name] = self._define(section)
            if len(self._layout.types) > 1:
                self._notes[first_note:] = [
                    f"[{section.name}] {n}" for n in self._notes[first_note:]
                ]
        return tuple(
            NodeType(name=name, count=nodes.count, features=features[name], ids=nodes.ids)
            for name, nodes in ((kind.name, self._nodes[kind.name]) for kind in self._layout.types)
        )

    def _define(self, section: NodeSection) -> tuple[KnownNodes, FeatureStream | None]:
        """The features say which nodes there are. Without them, the labels and the edges do."""
        survey = self._checked.surveys[section.name]
        given, first_id = survey.parts.get("features"), section.settings.first_id
        if given is not None and given.form != "table":
            features = _array_features(given, self._workspace)
            if len(self._layout.types) > 1:
                self._notes.append(f"Nodes: the {features.array.shape[0]:,} rows of {given.name}.")
            return KnownNodes(features.array.shape[0], given.name, first_id), features
        if given is None and (stated := self._stated_count(section)) is not None:
            self._notes.append(f"Nodes: {stated[0]:,}, as in {stated[1]}.")
            return KnownNodes(*stated, first_id), None
        from polyprep.inputs.user.node_tables import NodeTableReader

        memory = index_bytes(self._workspace) // len(self._layout.types)
        reader = NodeTableReader(self._workspace, memory, self._notes)
        if given is None:
            return reader.named(section.name, survey, self._edges), None
        table, until = survey.tables["features"], self._checked.until
        return reader.rows(table, survey.not_features, given.description, until)

    def _stated_count(self, section: NodeSection) -> tuple[int, str] | None:
        """The number of nodes, and where it stands, if some part has a row for each of them."""
        survey = self._checked.surveys[section.name]
        if section.count is not None:
            return section.count, "the PyG graph"
        if (labels := survey.parts.get("labels")) is not None and labels.form == "array":
            return labels.array(self._workspace).shape[0], labels.name
        for edges in self._edges:
            if (count := edges.stated_count(section.name)) is not None:
                return count, edges.section.parts["edges"].name
        if "labels" in survey.tables:
            from polyprep.inputs.tables.numbered import NumberedTable

            if isinstance(table := survey.tables["labels"], NumberedTable):
                return table.count_rows(), table.name
        return None

    def _relations(self) -> tuple[Relation, ...]:
        for edges in self._edges:
            section, name = edges.section, self._target.name
            ends = [
                end for end, kind in enumerate((section.source, section.target)) if kind == name
            ]
            if (
                ends
                and section.name in self._checked.timed_relations
                and "times" not in self._parts
            ):
                self._times = self._times or NodeTimes(self._nodes[name].count, self._workspace)
                edges.on_times = partial(self._times.add_edges, ends)
            with section.explaining():
                edges.read(may_be_empty=len(self._edges) > 1)
            self._notes += [f"[{section.name}] " * (len(self._edges) > 1) + n for n in edges.notes]
        relations = tuple(relation for edges in self._edges for relation in edges.relations)
        for names in [each.name for each in self._layout.types], [each.name for each in relations]:
            for name in [name for name, uses in Counter(names).items() if uses > 1]:
                raise InputError(f"Two relations or node types are named {name}. Rename one.")
        if len(self._edges) > 1 and not any(relation.edges.count for relation in relations):
            raise InputError(f"No relation has any edges. {' '.join(self._notes[-2:])}")
        return relations

    def _with_labels(self, source: Source) -> Source:
        """And with the splits, the times and the choice of nodes."""
        parts, nodes = self._parts, self._nodes[self._target.name]
        reader, changes = PartReader(nodes, self._workspace), dict[str, Any]()
        with self._target.explaining():
            if "labels" in parts:
                changes["labels"] = self._labels(reader)
            if "splits" in parts:
                changes["splits"] = reader.splits(parts["splits"])
            elif files := {role: parts[role] for role in ROLES if role in parts}:
                changes["splits"] = reader.split_files(files)
            if "nodes" in parts:
                changes["selection"] = reader.selection(parts["nodes"])
            if "times" in parts:
                self._times = NodeTimes(nodes.count, self._workspace)
                self._times.add_table(reader.node_join(parts["times"]), parts["times"].description)
        if self._times is not None:
            changes["times"], note = self._times.finish()
            reader.notes.append(note)
        notes = tuple(dict.fromkeys([*source.notes, *self._notes, *reader.notes]))
        return replace(source, notes=notes, **changes)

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

        join, survey = parts.node_join(given), self._checked.surveys[self._target.name]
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
