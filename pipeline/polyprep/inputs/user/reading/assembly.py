"""Reads a graph's parts in the order that they depend on each other: nodes, edges, then labels.

The table readers are imported where they are used, so that arrays alone never load pyarrow.
"""

from collections import Counter
from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.streams import ArrayFeatures, feature_stream, require_rows
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.formats.sparse import sparse_rows, sparse_shape
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.source import LONE_TYPE, NodeType, Relation, Source
from polyprep.inputs.streams import FeatureStream, NoLabelsError
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.layout import Layout, NodeSection
from polyprep.inputs.user.reading.coverage import first_id_doubts, spelling_doubts
from polyprep.inputs.user.reading.node_times import NodeTimes
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.reading.relations import RelationReader
from polyprep.inputs.user.reading.state import Reading
from polyprep.inputs.workspace import Workspace

_ROWS = "rows"  # in `Source.inferred`, if the label table was read as dated rows


def read_graph(layout: Layout, workspace: Workspace) -> Source:
    """`layout` has been surveyed."""
    if workspace.labels is not None:  # An earlier run is being followed.
        layout.has_rows = _ROWS in workspace.inferred and bool(layout.row_ends)
    reading = _start(layout, workspace)
    edges = [RelationReader(section, reading) for section in layout.edges]
    source = Source(types=_read_types(reading, edges), relations=(), until=layout.until)
    parts = PartReader(reading.nodes[layout.target.name], workspace)
    if layout.has_rows:
        from polyprep.inputs.user.reading.dated_rows import with_dated_rows

        # The rows come before the edges, since their split says which events may be fitted.
        with layout.target.explaining():
            source, training_end = with_dated_rows(source, reading, parts)
        source = replace(source, relations=_read_relations(reading, edges, None, training_end))
        reading.inferred[_ROWS] = "dated"
    else:
        times = NodeTimes(reading)
        relations = _read_relations(reading, edges, None if _ROWS in workspace.inferred else times)
        source = _with_labels(replace(source, relations=relations), reading, parts, times)
    source = _finished(source, reading, parts)
    reading.clock.require_one_scale()
    if layout.has_tables:
        from polyprep.inputs.user.reading.later_dates import refuse_later_dates

        refuse_later_dates(source, layout)
    from_tables = [relation for each in edges if each.section.table for relation in each.relations]
    workspace.warn(*first_id_doubts(reading.nodes, from_tables))
    if not parts.nodes.has_rows:  # A table of nodes would have refused an id that it lacks.
        workspace.warn(*spelling_doubts(source))
    inferred = reading.clock.inferred | reading.inferred
    return replace(source, inferred=inferred, times_are_dates=reading.clock.has_dates)


def read_over_named_set(source: Source, layout: Layout, workspace: Workspace) -> Source:
    """A named data set's `source`, with the user's parts in place of its own."""
    reading, settings, own = _start(layout, workspace), layout.settings, source.target
    nodes = NodeIndex(own.count, settings.dataset or "the graph", settings.first_id)
    reading.nodes[layout.target.name], parts = nodes, PartReader(nodes, workspace)
    if "features" in layout.target.parts:
        own = replace(own, features=_replaced_features(layout.target, own.name, parts))
    source = replace(source, types=(replace(own, ids=nodes.ids or own.ids), *source.types[1:]))
    return _finished(_with_labels(source, reading, parts, NodeTimes(reading)), reading, parts)


def _start(layout: Layout, workspace: Workspace) -> Reading:
    workspace.warn(*dict.fromkeys(layout.warnings))
    return Reading(
        layout, workspace, Clock(layout.until, workspace.inferred), notes=[*layout.notes]
    )


def _read_types(reading: Reading, edges: list[RelationReader]) -> tuple[NodeType, ...]:
    """Those with files of their own are read first, since they help to find the edges' headers."""
    sections, types = reading.layout.nodes, {}
    for section in sorted(sections.values(), key=lambda each: "features" not in each.parts):
        name = section.name
        with reading.section(section, len(sections) > 1 and name != LONE_TYPE):
            nodes, features = _read_nodes(section, reading, edges)
        reading.nodes[name] = nodes
        types[name] = NodeType(name=name, count=nodes.count, features=features, ids=nodes.ids)
    return tuple(types[name] for name in sections)


def _read_nodes(
    section: NodeSection, reading: Reading, edges: list[RelationReader]
) -> tuple[NodeIndex, FeatureStream | None]:
    """The features say which nodes there are. Without them, the labels and the edges do."""
    given, first_id = section.parts.get("features"), section.settings.first_id
    if given is not None and given.form != "table":
        features = _array_features(given, reading.workspace)
        count = features.array.shape[0]
        if len(reading.layout.nodes) > 1:
            reading.notes.append(f"Nodes: the {count:,} rows of {given.name}.")
        return NodeIndex(count, given.name, first_id), features
    if given is None and (stated := _stated_count(section, reading)) is not None:
        reading.notes.append(f"Nodes: {stated[0]:,}, as in {stated[1]}.")
        nodes = NodeIndex(*stated, first_id)
        if "labels" in section.tables and stated[1] == section.tables["labels"].name:
            nodes.origin += " If that table has an id column, name it with --id-column."
        return nodes, None
    from polyprep.inputs.user.reading.node_tables import nodes_by_name, nodes_by_row

    if given is None:
        return nodes_by_name(section, reading, edges), None
    return nodes_by_row(section, reading)


def _stated_count(section: NodeSection, reading: Reading) -> tuple[int, str] | None:
    """The number of nodes, and where it stands, if some part has a row for each of them."""
    if section.count is not None:
        return section.count, "the PyG graph"
    if (labels := section.parts.get("labels")) is not None and labels.form == "array":
        return labels.array(reading.workspace).shape[0], labels.name
    for edges in reading.layout.edges:
        if edges.given.form == "sparse" and section.name in edges.types:
            shape = sparse_shape(edges.given.member, edges.given.name)
            return shape[edges.types.index(section.name)], edges.given.name
    if "labels" in section.tables:
        from polyprep.inputs.tables.numbered import NumberedTable

        if isinstance(table := section.tables["labels"], NumberedTable):
            return table.count_rows(), table.name
    return None


def _read_relations(
    reading: Reading,
    edges: list[RelationReader],
    times: NodeTimes | None,
    training_end: float | None = None,
) -> tuple[Relation, ...]:
    for each in edges:
        with reading.section(each.section, len(edges) > 1):
            each.read(times.listener(each.section) if times else None, training_end)
    relations = tuple(relation for each in edges for relation in each.relations)
    for name, uses in Counter(relation.name for relation in relations).items():
        if uses > 1:
            raise InputError(f"Two relations are named {name}. Rename one.")
    if len(edges) > 1 and not any(relation.edges.count for relation in relations):
        raise InputError(f"No relation has any edges. {' '.join(reading.notes[-2:])}")
    return relations


def _with_labels(source: Source, reading: Reading, parts: PartReader, times: NodeTimes) -> Source:
    """And with the splits and the nodes' times."""
    target = reading.layout.target
    with target.explaining():
        if "labels" in target.parts:
            try:
                source = replace(source, labels=parts.labels(target.parts["labels"]))
            except NoLabelsError as error:
                # New nodes have no labels yet, so a blank column is a fault only if it was asked
                # for, and no earlier run is to score them.
                if reading.workspace.labels is None:
                    if target.is_given("labels") or target.settings.label_column is not None:
                        raise
                    reading.workspace.warn(f"{error} Going on without labels.")
                source = replace(source, labels=None)
        splits = parts.any_splits(target.parts) or source.splits
        return replace(
            source, splits=splits, times=times.read(parts, source.labels) or source.times
        )


def _finished(source: Source, reading: Reading, parts: PartReader) -> Source:
    """With the choice of nodes, and the notes."""
    if (given := reading.layout.target.parts.get("nodes")) is not None:
        source = replace(source, selection=parts.selection(given))
    return replace(
        source, notes=tuple(dict.fromkeys([*source.notes, *reading.notes, *parts.notes]))
    )


def _replaced_features(section: NodeSection, node_type: str, parts: PartReader) -> ArrayFeatures:
    given, workspace = section.parts["features"], parts.workspace
    if given.form != "table":
        features = _array_features(given, workspace)
        require_rows(features.array, parts.nodes.count)
        return features
    from polyprep.inputs.tables.features import FeatureReader, no_features_error

    join, description = parts.node_join(given), replace(given.description, node_type=node_type)
    reader = FeatureReader(join.table, section.not_features, description, workspace.encodings)
    if not reader.columns:
        raise no_features_error(join.table, "Leave out --features to use the set's own.")
    features = reader.for_nodes(join, workspace)
    parts.notes += reader.notes
    return features


def _array_features(given: Argument, workspace: Workspace) -> ArrayFeatures:
    given.require(("array", "sparse"), "Features are one array, a sparse matrix or a table.")
    if given.form == "sparse":
        return feature_stream(sparse_rows(given.member, given.name, workspace))
    return feature_stream(given.array(workspace))
