"""The signal `history`, and the views that a graph's tables of events offer."""

from itertools import permutations
from typing import NamedTuple

from polyprep.store.blueprint import REVERSE, Blueprint
from polyprep.store.contents import Contents
from polyprep.store.events import KeyedBy
from polyprep.store.records import HISTORY, LABELS, SignalRecord
from polyprep.views.signals.signal import SignalKind


class History(NamedTuple):
    """The events of `table` that belong to a row's node, or to its pair of nodes."""

    signal: str
    table: str
    keyed_by: KeyedBy
    ends: tuple[int, ...]  # which of the row's nodes
    steps: tuple[str, ...]  # the one along which they came, or none for the label table's rows


def edge_labels_table(relation: str) -> str:
    return f"{relation}:{LABELS}"


def row_label_tables(ends: list[str]) -> dict[str, tuple[int, ...]]:
    """The label table's own rows are events of each of their nodes, and of each pair of those."""
    places = range(len(ends))
    groups = [*permutations(places, 1), *(p for p in permutations(places, 2) if p[0] < p[1])]
    return {f":{LABELS}{_suffix(ends, group)}": group for group in groups}


def histories(blueprint: Blueprint) -> dict[str, History]:
    """Every history that the rows can have, by the name of its view."""
    ends, types = list(blueprint.ends), list(blueprint.ends.values())
    found: dict[str, History] = {}

    def add(
        table: str, keyed_by: KeyedBy, group: tuple[int, ...], suffix: str, *steps: str
    ) -> None:
        signal = blueprint.signal_name(HISTORY, types[group[0]])
        if table in blueprint.events:
            name = "/".join([signal, *steps]) + suffix
            found[name] = History(signal, table, keyed_by, group, steps)

    for step in blueprint.steps.values():
        relation, is_reverse = blueprint.relations[step.relation], step.name.startswith(REVERSE)
        side: KeyedBy = "source" if is_reverse else "target" if relation.directed else "both"
        groups: list[tuple[KeyedBy, tuple[int, ...]]] = [
            (side, (end,)) for end, kind in enumerate(types) if kind == step.receiver
        ]
        groups += [
            ("pair", (first, second))
            for first, second in permutations(range(len(ends)), 2)
            if not is_reverse and (types[first], types[second]) == (step.sender, step.receiver)
        ]
        for table, mark in (step.relation, ""), (edge_labels_table(step.relation), f":{LABELS}"):
            for keyed_by, group in groups:
                add(table, keyed_by, group, mark + _suffix(ends, group), step.name)
    for table, group in row_label_tables(ends).items():
        add(table, "pair" if len(group) == 2 else "source", group, table)
    return found


def _suffix(ends: list[str], group: tuple[int, ...]) -> str:
    return ":" + "+".join(ends[end] for end in group) if len(ends) > 1 else ""


def _declare(contents: Contents, node_type: str) -> Contents:
    """Each view has channels of its own, so the record only names the signal."""
    record = SignalRecord(kind=HISTORY, node_type=node_type, channels=0, fingerprint=HISTORY)
    return contents.with_signal(record)


KIND = SignalKind(
    name=HISTORY,
    declare=_declare,
    open=None,
    exists=lambda contents, node_type: (
        bool(contents.events) and node_type in contents.ends.values()
    ),
)
