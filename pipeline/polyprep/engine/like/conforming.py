"""Putting a new input into the form of the one that a run was trained on, or refusing it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyprep.core.arrays import Floats, Positions
from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.times import TimeUnit
from polyprep.engine.request.event_tables import EventTables, as_of, no_events, time_unit
from polyprep.inputs.source import ROWS_KEY, Relation, Source
from polyprep.inputs.streams import EdgeBatch, EdgeStream, RowTable
from polyprep.store.blueprint import Blueprint
from polyprep.store.events import is_of_labels
from polyprep.store.records import RelationRecord, RowTableRecord
from polyprep.views.history.signal import histories


def conform_graph(source: Source, run: Blueprint) -> Source:
    """`source` with the run's node types and relations, in the run's order."""
    types, wanted = {kind.name: kind for kind in source.types}, run.node_types
    if types.keys() != wanted.keys() or source.target.name != run.target:
        raise InputError(
            f"The run's graph has the node types {', '.join(wanted)}, and this one has "
            f"{', '.join(types)}. They must be the same, with the same target."
        )
    return _with_relations(replace(source, types=tuple(types[name] for name in wanted)), run)


def conform_time_unit(source: Source, run: Blueprint) -> TimeUnit | None:
    before, now = run.time_unit, time_unit(source)
    if before and now and before != now:
        raise InputError(
            f"The run's times were {before}s, and these are {now}s. Write them as they were "
            "written in training."
        )
    return before or now


def conform_events(tables: EventTables, run: Blueprint) -> EventTables:
    """The run's tables of events. One of a relation that has no edges now is empty."""
    found, every = {}, histories(run)
    read = {every[name].table for name in run.views if name in every}
    for name, old in run.events.items():
        if is_of_labels(name) and name not in read:
            continue
        if is_of_labels(name) and name not in tables:
            raise InputError(
                "The run reads earlier labels. Give the --labels that are known so far. Rows "
                "that are to be scored go in the same table, with their labels blank."
            )
        table = tables.get(name)
        found[name] = table = table if table and table.count else no_events(name, old)
        now, before = ([c.casefold() for c in each.columns] for each in (table, old))
        if (table.dated, now) != (old.dated, before):
            raise InputError(
                f"The run's events of {name} have {_described(old.dated, old.columns)}, and "
                f"{table.name} has {_described(table.dated, table.columns)}."
            )
    return found


def conform_rows(source: Source, run: Blueprint) -> Source:
    """A run on dated rows scores every node as of --until, or else the rows that are given."""
    table, rows = run.row_table, source.rows
    if table is None:
        return source
    are_events = len(table.ends) > 1 or ROWS_KEY in run.encodings
    if not are_events and (rows is None or source.until is not None):
        if (time := as_of(source)) is None:
            raise InputError("The run scores nodes as of some time. Give it as --until.")
        return _with_row_for_each_node(source, table, time)
    if rows is None or list(rows.ends.values()) != list(table.ends.values()):
        raise InputError(
            f"The run scores rows of {', '.join(table.ends)}. Give a table of them as "
            "--labels. It needs no label column."
        )
    # The views are named after the id columns, whose letter case may have changed.
    return replace(source, rows=replace(rows, ends=table.ends))


def _with_relations(source: Source, run: Blueprint) -> Source:
    found, wanted = {each.name: each for each in source.relations}, run.relations
    relations = tuple(_relation(name, found.pop(name, None), wanted[name]) for name in wanted)
    if found and not any(relation.edges.count for relation in relations):
        raise InputError(
            f"The run's graph has the relations {', '.join(wanted)}, and this one has only "
            f"{', '.join(found)}."
        )
    notes = [f"No edge is of the run's relation {r.name}." for r in relations if not r.edges.count]
    notes += [
        f"Left out {each.edges.count:,} edges of {name}, a relation that the run never saw."
        for name, each in found.items()
    ]
    return replace(source, relations=relations, notes=(*source.notes, *notes))


def _relation(name: str, found: Relation | None, old: RelationRecord) -> Relation:
    if found is None:
        none = _NoEdges(name=name, fingerprint="none", count=0, weighted=bool(old.weighted))
        found = Relation(name=name, edges=none, source=old.source, target=old.target)
    if (found.source, found.target) != (old.source, old.target):
        raise InputError(f"In the run's graph, {name} goes from {old.source} to {old.target}.")
    if old.weighted is not None and found.edges.weighted != old.weighted:
        had, has = ("had", "has none") if old.weighted else ("had no", "has some")
        raise InputError(f"In the run's graph {name} {had} weights, and {found.edges.name} {has}.")
    return replace(found, directed=old.directed, is_link=old.is_link)


def _described(dated: bool, columns: Sequence[str]) -> str:
    return f"{'times' if dated else 'no times'} and the columns {', '.join(columns) or '(none)'}"


def _with_row_for_each_node(source: Source, like: RowTableRecord, time: float) -> Source:
    """`source`, with one unlabelled row at `time` for every node of the target type."""
    rows = _EveryNode(
        name="--until",
        fingerprint=fingerprint(source.nodes, time),
        count=source.nodes,
        ends=like.ends,
        time_name=like.time_name,
        time=time,
    )
    return replace(source, rows=rows, labels=None, splits=None, times=None)


@dataclass(frozen=True, kw_only=True)
class _EveryNode(RowTable):
    time: float

    def nodes(self) -> Positions:
        return np.arange(self.count)[:, None]

    def times(self) -> Floats:
        return np.full(self.count, self.time)


@dataclass(frozen=True, kw_only=True)
class _NoEdges(EdgeStream):
    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        return iter(())
