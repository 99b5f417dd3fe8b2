"""Nodes with ids of their own: the rows of a node table, or all that the edges name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, quiet
from polyprep.core.limits import check_limits
from polyprep.inputs.description import Description
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.events.until import EarlierRows, earlier_node_rows
from polyprep.inputs.ids.collector import IdCollector, KeyFile, stage_ids
from polyprep.inputs.ids.distinct import distinct_ids
from polyprep.inputs.ids.doubts import id_doubts
from polyprep.inputs.ids.links import LinkTable
from polyprep.inputs.streams import FeatureStream, Workspace
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.features import open_features
from polyprep.inputs.tables.join import repeat_error
from polyprep.inputs.tables.numbered import NumberedTable
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.reading.relations import RelationReader
from polyprep.inputs.user.survey.findings import Survey


@dataclass
class NodeTableReader:
    """`memory` is what this type's ids may fill. Beyond it they spill to the disk."""

    workspace: Workspace
    memory: int
    notes: list[str] = field(default_factory=list)

    def rows(
        self, table: Table, not_features: list[int], description: Description, clock: Clock
    ) -> tuple[KnownNodes, FeatureStream | None]:
        """The nodes are the table's rows, in order."""
        is_numbered = isinstance(table, NumberedTable)
        column = columns.id_column(table, description)
        early = earlier_node_rows(table, description, clock)
        collector = IdCollector(self.workspace.scratch)
        try:
            features, notes = self._features(early or table, not_features, description, collector)
        except InputError:
            if early is not None and early.left_out and not early.kept:
                raise early.range_error() from None
            raise
        count = collector.count
        if early is not None:
            notes.append(early.note)
            for doubt in early.doubts:
                self.workspace.progress(Notice(doubt, warning=True))
            for ids in early.later(column):
                collector.add(ids)
        keys = collector.finish(table.name)
        where = "the index" if column == table.index_column else f"column {table.title(column)}"
        self.notes += [*table.notes, _note(count, keys, f"in {where} of {table.name}"), *notes]
        if is_numbered and count == keys.count:
            return KnownNodes(count, table.name, description.first_id), features
        origin = f"The ids are those in {where} of {table.name} (see --id-column)."
        if not columns.evident_ids(table, description):
            origin += " If that table has no ids, pass --id-column none."
        nodes = self._indexed(keys, count, table.name, origin)
        if nodes.own_ids is not None and (repeat := nodes.own_ids.repeat) is not None:
            raise repeat_error(_places(early or table, column, repeat))
        return self._staged(nodes, keys), features

    def named(self, node_type: str, survey: Survey, edges: Sequence[RelationReader]) -> KnownNodes:
        """The nodes are all that the edges, the labels and the splits name, in ascending order."""
        edges = [reader for reader in edges if node_type in reader.section.types]
        own = survey.nodes[node_type]
        listing = {own.parts[part].name: part for part in own.tables}.values()
        id_columns = [
            (table, [columns.id_column(table, own.parts[part].description)])
            for part in listing
            if not isinstance(table := own.tables[part], NumberedTable)
        ]
        if others := [at for at, name in [*survey.row_ends.items()][1:] if name == node_type]:
            id_columns.append((survey.target.tables["labels"], others))
        for reader in edges:
            reader.some_ids.update(*(columns.first_values(*pair) for pair in id_columns))
        id_columns = [*(reader.id_columns(node_type) for reader in edges), *id_columns]
        if not id_columns:
            raise InputError(f"The node type {node_type} has no file, and no relation names it.")

        def cells() -> Iterator[Cells]:
            for table, chosen in id_columns:
                for batch in table.batches(chosen, self.workspace.progress):
                    yield from batch

        names = ", ".join(dict.fromkeys(table.name for table, _ in id_columns))
        keys = distinct_ids(cells, self.memory, self.workspace.scratch)
        if not keys.count:
            for table, _ in id_columns:
                if isinstance(table, EarlierRows) and table.left_out:
                    raise table.range_error()
            raise InputError(f"There are no nodes: {names} has no rows.")
        check_limits(names, nodes=keys.count)
        self.notes.append(_note(keys.count, keys, f"named in {names}"))
        nodes = self._indexed(keys, keys.count, names, f"The ids are those in {names}.")
        headers = (_header_doubts(*pair, nodes) for pair in id_columns if keys.dtype == "str")
        for doubt in chain(id_doubts(keys, nodes.index, names), *headers):
            self.workspace.progress(Notice(doubt, warning=True))
        return replace(self._staged(nodes, keys), has_rows=False)

    def _indexed(self, keys: KeyFile, count: int, name: str, origin: str) -> KnownNodes:
        """The first `count` of `keys` are nodes. Any others are those that --until left out."""
        if count == keys.count and keys.counts_from(0):
            return KnownNodes(count, name)
        from polyprep.inputs.ids.spilled import build_index

        index = build_index(keys, count, origin, self.memory, self.workspace.scratch)
        return KnownNodes(count, name, own_ids=index)

    def _staged(self, nodes: KnownNodes, keys: KeyFile) -> KnownNodes:
        if nodes.own_ids is None:
            return nodes
        return replace(nodes, staged_ids=stage_ids(keys, nodes.count, nodes.origin, self.workspace))

    def _features(
        self,
        table: Table,
        not_features: list[int],
        description: Description,
        collector: IdCollector,
    ) -> tuple[FeatureStream | None, list[str]]:
        def collect(ids: Cells) -> None:
            collector.add(ids)
            check_limits(table.name, nodes=collector.count)

        workspace = self.workspace
        if reader := open_features(table, not_features, description, workspace.encodings):
            return reader.in_row_order(collect, workspace), reader.notes
        for (ids,) in table.batches([columns.id_column(table, description)], workspace.progress):
            collect(ids)
        if not collector.count:
            raise InputError(f"{table.name} has no rows.")
        return None, [f"Features: none in {table.name}."]


def _header_doubts(table: Table, ends: list[int], nodes: KnownNodes) -> Iterator[str]:
    """Joined files leave their headers among the rows, perhaps after a byte-order mark."""
    names = [table.columns[column] for column in ends]
    is_named = all(names) and not any(map(str.isdecimal, names))
    if not (table.is_text and is_named) or isinstance(table, LinkTable):
        return
    if all(nodes.index.has(name) or nodes.index.has(f"\ufeff{name}") for name in names):
        yield (
            f"A node is named {table.title(ends[-1])}, like a column of {table.name}. If the "
            "header is repeated among the rows, remove those lines."
        )


def _note(count: int, keys: KeyFile, where: str) -> str:
    return f"Nodes: {count:,} {'text' if keys.dtype == 'str' else 'integer'} ids {where}."


def _places(table: Table, column: int, positions: Iterable[int]) -> Iterator[tuple[Cells, int]]:
    """Where the ids at `positions` stand, in the order in which they were collected."""
    start = 0
    batches = [(ids for (ids,) in table.batches([column], quiet))]
    for batch in *batches, *([table.later(column)] if isinstance(table, EarlierRows) else []):
        for ids in batch:
            yield from ((ids, at - start) for at in positions if 0 <= at - start < len(ids))
            start += len(ids)
