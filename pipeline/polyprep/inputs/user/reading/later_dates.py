"""Refuses a date among the features that is later than the time as of which its node is seen."""

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.encoding.dates import DateEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.events.clock import as_time
from polyprep.inputs.source import NodeType, Source
from polyprep.inputs.tables.features import TableFeatures
from polyprep.inputs.user.layout import Layout
from polyprep.inputs.user.reading.coverage import edge_ends


def refuse_later_dates(source: Source, layout: Layout) -> None:
    if source.until is None and source.rows is None:
        return
    for kind, section in zip(source.types, layout.nodes.values(), strict=True):
        given = section.parts.get("features")
        if isinstance(kind.features, TableFeatures) and given and not given.description.is_static:
            with section.explaining():
                _refuse_later_dates(source, kind, kind.features)


def _refuse_later_dates(source: Source, kind: NodeType, features: TableFeatures) -> None:
    spans = Encoding.from_json(features.encoding or {}).spans()
    dates = {
        span.start: encoder.name for encoder, span in spans if isinstance(encoder, DateEncoder)
    }
    if not dates:
        return
    seen_at, start = _first_seen(source, kind), 0
    for parsed in features.array.rows(0, kind.count):
        times, own = parsed[:, [*dates]], seen_at[start : (start := start + len(parsed))]
        if len(later := np.argwhere(times > own[:, None])):
            row, at = later[0]
            cut = "--until" if own[row] == source.until else "that of a row about its node"
            raise InputError(
                f"Column {[*dates.values()][at]!r} of {features.name} has the date "
                f"{as_time(times[row, at])}, which is after {cut}, {as_time(own[row])}. A model "
                "would learn from the future. Leave the column out with --exclude-columns or, if "
                "its dates were set in advance, add features=none to --time-column."
            )


def _first_seen(source: Source, kind: NodeType) -> NDArray[np.float64]:
    """The earliest time as of which each node's features reach a labelled row, or infinity."""
    seen_at, rows = np.full(kind.count, np.inf), source.rows
    if source.until is not None:
        for ends in edge_ends(source.relations, kind.name):
            seen_at[ends] = source.until
        if source.labels and rows is None and kind is source.target:
            seen_at[source.labels.are_known(kind.count)] = source.until
    if rows is not None and (times := rows.times()) is not None:
        for nodes, name in zip(rows.nodes().T, rows.ends.values(), strict=True):
            if name == kind.name:
                np.minimum.at(seen_at, nodes, times)
    return seen_at
