"""Reads a label table as dated rows, with their labels, their splits and their own columns."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.core.sizes import counted
from polyprep.inputs.drawn_splits import TRAIN_SHARE
from polyprep.inputs.events.rows import RowKeys, match_rows
from polyprep.inputs.labels import TRAIN
from polyprep.inputs.source import ROWS_KEY, Source
from polyprep.inputs.streams import FeatureStream, LabelStream, NoLabelsError
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.features import FeatureReader
from polyprep.inputs.tables.labels import label_columns
from polyprep.inputs.tables.splits import roles_note, split_columns, stage_roles
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.reading.row_keys import read_row_keys, row_labels, row_roles
from polyprep.inputs.user.reading.state import Reading
from polyprep.inputs.user.unnamed_ids import refuse_unclear_index
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import listed


def with_dated_rows(
    source: Source, reading: Reading, parts: PartReader
) -> tuple[Source, float | None]:
    """`source` with its rows, labels and splits, and the time at which the training period ends."""
    target, workspace = reading.layout.target, reading.workspace
    table, time = target.tables["labels"], target.time_column("labels")
    ends = {table.label(column): name for column, name in reading.layout.row_ends.items()}
    time_name = None if time is None else table.label(time)
    rows = _read_keys(reading, parts)
    labels, roles = _read_labels(rows, parts), _read_roles(rows, ends, time_name, reading, parts)
    barred, splits = label_columns(table, rows.description) if labels else [], None
    if roles is not None:
        given = target.parts.get("splits") or target.parts["train"]
        splits = stage_roles(roles, given.name, workspace)
        if given.is_same(target.parts["labels"]):
            barred += split_columns(table, rows.description)
    labelled = labels.are_known(len(rows)) if labels else np.ones(len(rows), bool)
    end, fitted = _training_period(rows.times, None if roles is None else roles[0], labelled)
    features = _read_features(rows, fitted, barred, {*reading.layout.row_ends, time}, parts)
    staged = rows.staged(ends, time_name, features, workspace)
    return replace(source, rows=staged, labels=labels, splits=splits), end


def _read_keys(reading: Reading, parts: PartReader) -> RowKeys:
    """Those before --until. If all come later, they are the rows to be scored as of that time."""
    target, ends, until = reading.layout.target, reading.layout.row_ends, reading.layout.until
    table, time = target.tables["labels"], target.time_column("labels")
    times = None if time is None else reading.clock.column(table, time, "the labels")
    indexes = {column: reading.nodes[name] for column, name in ends.items()}
    rows = RowKeys.read(table, target.parts["labels"].description, indexes, times, parts.workspace)
    note = f"Rows: {len(rows):,} of {table.name}, about {table.titles([*ends])}"
    if times is not None:
        span = f"from {times.shown(times.first)} to {times.shown(times.last)}"
        note += f", dated by {table.title(times.column)} {span}"
    parts.notes += [*table.notes, f"{note}.", *rows.notes]
    parts.workspace.warn(*table.warnings)
    if rows.times is None or until is None:
        return rows
    if not 0 < (later := np.count_nonzero(rows.times >= until)) < len(rows):
        return rows
    parts.notes.append(
        f"Time: left out {later:,} of {counted(len(rows), 'row')} of {table.name}, which are "
        "dated from --until on."
    )
    return rows.part(rows.times < until)


def _read_labels(rows: RowKeys, parts: PartReader) -> LabelStream | None:
    """Rows that an earlier run is to score need none."""
    if (known := parts.workspace.labels) is None:
        return row_labels(rows, parts)
    names = ("label", *known.columns, *listed(rows.description.label_column))
    if rows.table.has_header and not columns.usual(rows.table, {*map(columns.key, names)}):
        refuse_unclear_index(rows.table, rows.description, is_list=True)
        return None
    try:
        return row_labels(rows, parts)
    except NoLabelsError:
        return None


def _read_roles(
    rows: RowKeys, ends: dict[str, str], time_name: str | None, reading: Reading, parts: PartReader
) -> NDArray[np.int8] | None:
    """As (splits, rows). Splits that name nodes, and no times, serve all of a node's rows."""
    target, workspace = reading.layout.target, reading.workspace
    if "splits" in target.tables:
        if (given := target.parts["splits"]).is_same(target.parts["labels"]):
            roles = row_roles(replace(rows, description=given.description), workspace)
            parts.notes.append(roles_note(roles, rows.table, given.description))
            return roles
        nodes = {column: reading.nodes[name] for column, name in ends.items()}
        if own := read_row_keys(given, nodes, time_name, reading.clock, workspace):
            roles = _matched_roles(own, rows, workspace)
            parts.notes.append(roles_note(roles, own.table, own.description))
            return roles
    if (splits := parts.any_splits(target.parts)) is None:
        return None
    return splits.all_roles(parts.nodes.count)[rows.nodes[:, 0]].T


def _matched_roles(own: RowKeys, rows: RowKeys, workspace: Workspace) -> NDArray[np.int8]:
    """The roles that a split table, whose keys are `own`, gives to `rows`."""
    roles, keys = row_roles(own, workspace), own.keys()
    if (wrong := roles[:, match_rows(keys, keys)] != roles).any():
        place = own.table.place(int(own.numbers[wrong.any(axis=0).argmax()]))
        raise InputError(f"{place}: another row has the same id and time, and another split.")
    if ((found := match_rows(rows.keys()[: len(keys)], keys)) < 0).all():
        raise InputError(
            f"No row of {own.table.name} has the id and the time of a row of {rows.table.name}. "
            "Write them alike in both."
        )
    return roles[:, found] * (found >= 0)


def _training_period(
    times: NDArray[np.float64] | None, roles: NDArray[np.int8] | None, labelled: NDArray[np.bool_]
) -> tuple[float | None, NDArray[np.bool_]]:
    """The time before which events may be fitted, and the rows that may be."""
    if roles is not None and (is_training := roles == TRAIN).any():
        if times is None:
            return None, is_training
        end = times[roles > TRAIN].min(initial=np.inf)
        # A split that is not by time has no first validation row to speak of.
        is_by_time = np.isfinite(end) and (times[is_training] < end).mean() > 0.5
        return float(end if is_by_time else times[is_training].max()), is_training
    usable = labelled if labelled.any() else np.ones(len(labelled), bool)
    if times is None:
        return None, usable
    end = float(np.quantile(times[usable], TRAIN_SHARE, method="lower"))
    return end, times < end if times.min() < end else times <= end


def _read_features(
    rows: RowKeys,
    fitted: NDArray[np.bool_],
    barred: list[int],
    keys: set[int | None],
    parts: PartReader,
) -> FeatureStream | None:
    """Those of --row-columns. `barred` hold labels or splits, and `keys` the ids and the time."""
    table, flag, workspace = rows.table, rows.description.row_columns, parts.workspace
    if not (chosen := columns.chosen(table, flag, "--row-columns")):
        if not workspace.labels and (others := columns.remaining(table, [*barred, *keys])):
            parts.notes.append(
                f"Not used of {table.name}: {table.titles(others)}. Name any that are known at "
                "the row's time with --row-columns."
            )
        return None
    named = columns.usual(table, {*map(columns.key, listed(flag))})
    if wrong := [column for column in named if column in barred]:
        raise InputError(
            f"Column {table.full_title(wrong[0])} holds labels or splits, so it cannot "
            "be in --row-columns."
        )
    # A pattern such as * takes neither the ids nor the time.
    used = [at for at in chosen if at not in barred and (at in named or at not in keys)]
    unused = [at for at in range(len(table.columns)) if at not in used]
    settings = replace(rows.description.feature_settings, feature_columns=flag)
    recorded = workspace.encodings.get(ROWS_KEY)

    def encode(rows: RowKeys, workspace: Workspace) -> tuple[FeatureStream, list[str]]:
        join, description = rows.as_nodes(workspace, feature_settings=settings)
        encodings = {description.node_type: recorded} if recorded else {}
        reader = FeatureReader(join.table, unused, description, encodings)
        return reader.in_row_order(lambda _: None, workspace), reader.notes[1:]

    if recorded:
        stream, notes = encode(rows, workspace)
    else:  # Categories and fills are fitted in a first pass, over the training rows alone.
        private = replace(workspace, shared=Location.of(workspace.scratch), progress=quiet)
        first, notes = encode(rows.part(fitted), private)
        recorded = first.encoding
        stream, _ = encode(rows, workspace)
    channels = counted(stream.channels, "channel")
    parts.notes += [f"Row columns: {channels} from {table.titles(used)}.", *notes]
    return stream
