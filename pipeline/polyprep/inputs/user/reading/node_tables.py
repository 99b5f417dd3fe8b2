"""Nodes with ids of their own: the rows of a node table, or all that the edges name."""

from collections.abc import Iterable, Iterator, Sequence

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.core.limits import check_limits
from polyprep.inputs.events.until import EarlierRows, earlier_node_rows
from polyprep.inputs.ids.collector import IdCollector, IdFile, stage_ids
from polyprep.inputs.ids.distinct import distinct_ids
from polyprep.inputs.ids.doubts import IdColumns, id_doubts
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keyed import KeyedIndex, build_index
from polyprep.inputs.ids.links import LinkTable
from polyprep.inputs.source import ID_COLUMN
from polyprep.inputs.streams import FeatureStream
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.edge_columns import unused_time
from polyprep.inputs.tables.features import open_features
from polyprep.inputs.tables.join import repeat_error
from polyprep.inputs.tables.numbered import NumberedTable
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.user.layout import NodeSection
from polyprep.inputs.user.reading.relations import RelationReader
from polyprep.inputs.user.reading.state import Reading
from polyprep.inputs.workspace import Workspace

_AS_ROW_COLUMNS = (
    " If it has a row for each node and time, give it as --labels, and name its features with "
    "--row-columns."
)


def nodes_by_row(section: NodeSection, reading: Reading) -> tuple[NodeIndex, FeatureStream | None]:
    """The nodes are the feature table's rows, in order."""
    table, description = section.tables["features"], section.parts["features"].description
    column, workspace = section.id_column("features"), reading.workspace
    early = earlier_node_rows(table, description, reading.clock)
    collector = IdCollector(workspace.scratch)
    try:
        features, notes = _read_features(early or table, section, collector, workspace)
    except InputError:
        if early is not None and early.left_out and not early.kept:
            raise early.range_error() from None
        raise
    count = collector.count
    if early is not None:
        notes.append(early.note)
        workspace.warn(*early.doubts)
        for ids in early.later(column):
            collector.add(ids)
    keys = collector.finish()
    where = "the index" if column == table.index_column else f"column {table.title(column)}"
    reading.notes += [*table.notes, _note(count, keys, f"in {where} of {table.name}"), *notes]
    if isinstance(table, NumberedTable) and count == keys.count:
        return NodeIndex(count, table.name, description.first_id), features
    if section is reading.layout.target and table.columns[column]:
        reading.inferred[ID_COLUMN] = table.columns[column]
    nodes = _indexed(keys, count, table.name, reading)
    if isinstance(nodes, KeyedIndex):
        if nodes.repeat is not None:
            is_dated = section.time_column("features") is not None or unused_time(table, [column])
            advice = _AS_ROW_COLUMNS if is_dated else ""
            raise repeat_error(_places(early or table, column, nodes.repeat), advice)
        nodes.origin = f"The ids are those in {where} of {table.name} (see --id-column)."
        if not columns.evident_ids(table, description):
            nodes.origin += " If that table has no ids, pass --id-column none."
    return nodes, features


def nodes_by_name(
    section: NodeSection, reading: Reading, edges: Sequence[RelationReader]
) -> NodeIndex:
    """The nodes are all that the edges, the labels and the splits name, in ascending order."""
    id_columns, workspace = _id_columns(section, reading, edges), reading.workspace

    def cells() -> Iterator[Cells]:
        for table, chosen in id_columns:
            for batch in table.batches(chosen, workspace.progress):
                yield from batch

    files = ", ".join(dict.fromkeys(table.name for table, _ in id_columns))
    keys = distinct_ids(cells, reading.index_bytes, workspace.scratch)
    if not keys.count:
        for table, _ in id_columns:
            if isinstance(table, EarlierRows) and table.left_out:
                raise table.range_error()
        raise InputError(f"There are no nodes: {files} has no rows.")
    check_limits(files, nodes=keys.count)
    reading.notes.append(_note(keys.count, keys, f"named in {files}"))
    nodes = _indexed(keys, keys.count, files, reading)
    nodes.has_rows = False
    if keys.dtype == "str":
        workspace.warn(*id_doubts(keys, nodes, id_columns, files))
        for table, chosen in id_columns:
            workspace.warn(*_header_doubts(table, chosen, nodes))
    return nodes


def _id_columns(
    section: NodeSection, reading: Reading, edges: Sequence[RelationReader]
) -> list[IdColumns]:
    """Each table that names nodes of this type, with the columns that do."""
    layout, name = reading.layout, section.name
    one_part_a_file = {section.parts[part].name: part for part in section.tables}.values()
    found = [
        (section.tables[part], [section.id_column(part)])
        for part in one_part_a_file
        if not isinstance(section.tables[part], NumberedTable)
    ]
    if others := [column for column, kind in [*layout.row_ends.items()][1:] if kind == name]:
        found.append((layout.target.tables["labels"], others))
    some_ids = frozenset(text for pair in found for text in columns.first_values(*pair))
    own = [each.table(some_ids).id_columns(name) for each in edges if name in each.section.types]
    if not (own or found):
        raise InputError(f"The node type {name} has no file, and no relation names it.")
    return own + found


def _indexed(keys: IdFile, count: int, name: str, reading: Reading) -> NodeIndex:
    """The first `count` of `keys` are nodes. Any others are those that --until left out."""
    if count == keys.count and keys.are_positions():
        return NodeIndex(count, name)
    nodes = build_index(keys, count, name, reading.index_bytes)
    nodes.ids = stage_ids(keys, count, name, reading.workspace)
    return nodes


def _read_features(
    table: Table, section: NodeSection, collector: IdCollector, workspace: Workspace
) -> tuple[FeatureStream | None, list[str]]:
    """The features and their notes. The ids go to `collector` in the same pass."""

    def collect(ids: Cells) -> None:
        collector.add(ids)
        check_limits(table.name, nodes=collector.count)

    description = section.parts["features"].description
    if reader := open_features(table, section.not_features, description, workspace.encodings):
        return reader.in_row_order(collect, workspace), reader.notes
    for (ids,) in table.batches([columns.id_column(table, description)], workspace.progress):
        collect(ids)
    if not collector.count:
        raise InputError(f"{table.name} has no rows.")
    return None, [f"Features: none in {table.name}."]


def _header_doubts(table: Table, ends: list[int], nodes: NodeIndex) -> Iterator[str]:
    """Joined files leave their headers among the rows, perhaps after a byte-order mark."""
    names = [table.columns[column] for column in ends]
    is_named = all(names) and not any(map(str.isdecimal, names))
    if not (table.is_text and is_named) or isinstance(table, LinkTable):
        return
    if all(nodes.has(name) or nodes.has(f"\ufeff{name}") for name in names):
        yield (
            f"A node is named {table.title(ends[-1])}, like a column of {table.name}. If the "
            "header is repeated among the rows, remove those lines."
        )


def _note(count: int, keys: IdFile, where: str) -> str:
    return f"Nodes: {count:,} {'text' if keys.dtype == 'str' else 'integer'} ids {where}."


def _places(table: Table, column: int, positions: Iterable[int]) -> Iterator[tuple[Cells, int]]:
    """Where the ids at `positions` stand, in the order in which they were collected."""
    start = 0
    batches = [(ids for (ids,) in table.batches([column], quiet))]
    for batch in *batches, *([table.later(column)] if isinstance(table, EarlierRows) else []):
        for ids in batch:
            yield from ((ids, at - start) for at in positions if 0 <= at - start < len(ids))
            start += len(ids)
