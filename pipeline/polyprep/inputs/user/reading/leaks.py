"""Refuses feature columns that give the answer away: the label itself, or a date that is later."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.encoding.dates import DateEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.events.clock import as_time
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.streams import FeatureStream, LabelStream, NodeType, Source
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.features import TableFeatures
from polyprep.inputs.user.reading.coverage import edge_ends
from polyprep.inputs.user.reading.label_copies import LEAST_LABELS, SAMPLE_VALUES, label_copies
from polyprep.inputs.user.survey.findings import Survey
from polyprep.settings.inputs import listed


def refuse_leaks(source: Source, survey: Survey, is_new: bool) -> None:
    """Labels are compared with the features only where no earlier run is being followed."""
    for kind in source.types:
        given = survey.nodes[kind.name].parts.get("features")
        if isinstance(kind.features, TableFeatures) and given and not given.description.is_static:
            with survey.nodes[kind.name].section.explaining():
                _refuse_later_dates(source, kind, kind.features)
    if source.labels is None or not is_new:
        return
    meant, rows = listed(survey.target.section.settings.feature_columns), source.rows
    way = "Leave it out with --exclude-columns or, if it is meant, list it in --feature-columns."
    nodes = None if rows is None else rows.nodes()[:, 0]
    _refuse_label_copy(source.target.features, source.labels, nodes, meant, way)
    if rows is not None:
        _refuse_label_copy(rows.features, source.labels, None, [], "Leave it out of --row-columns.")


def _refuse_later_dates(source: Source, kind: NodeType, features: TableFeatures) -> None:
    spans = Encoding.from_json(features.encoding or {}).spans()
    dates = {
        span.start: encoder.name for encoder, span in spans if isinstance(encoder, DateEncoder)
    }
    if not dates or (source.until is None and source.rows is None):
        return
    seen_at, start = _first_seen(source, kind), 0
    for parsed in features.array.rows(0, kind.count):
        times, own = parsed[:, [*dates]], seen_at[start : (start := start + len(parsed))]
        for row, at in np.argwhere(times > own[:, None])[:1]:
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
            batches = map(is_labeled, source.labels.batches(0, kind.count))
            seen_at[np.concatenate(list(batches))] = source.until
    if rows is not None and (times := rows.times()) is not None:
        for nodes, name in zip(rows.nodes().T, rows.ends.values(), strict=True):
            if name == kind.name:
                np.minimum.at(seen_at, nodes, times)
    return seen_at


def _refuse_label_copy(
    features: FeatureStream | None,
    labels: LabelStream,
    nodes: NDArray[np.integer[Any]] | None,
    meant: Sequence[str],
    way: str,
) -> None:
    """Judged by the first rows of `features`. The user has said that `meant` are features.

    `nodes` has each label's row among the features, unless the two have the same rows.
    """
    if not isinstance(features, TableFeatures) or features.encoding is None:
        return
    most = SAMPLE_VALUES // features.channels
    values = np.concatenate(list(features.batches(0, min(features.array.shape[0], most), Path())))
    codes = np.concatenate(list(labels.batches(0, len(values if nodes is None else nodes))))
    if nodes is not None:
        sample = np.flatnonzero(nodes < len(values))[:most]
        values, codes = values[nodes[sample]], codes[sample]
        if len(np.unique(nodes[sample][is_labeled(codes)])) < LEAST_LABELS:
            return
    owners = [column for _, column in Encoding.from_json(features.encoding).channels()]
    for column in label_copies(values, owners, codes, labels.info):
        if key(column) not in map(key, meant):
            raise InputError(
                f"Column {column!r} of {features.name} says the same as the label, row for row, so "
                f"a model would read off the answer. {way}"
            )
