"""Reads a label table as dated rows, with their labels, their splits and their own columns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, quiet
from polyprep.core.files import Location
from polyprep.core.sizes import counted
from polyprep.inputs.events.clock import Clock
from polyprep.inputs.events.rows import RowKeys, match_rows, training_period
from polyprep.inputs.labels import is_labeled
from polyprep.inputs.roles import split_roles
from polyprep.inputs.streams import (
    ROWS_KEY,
    FeatureStream,
    LabelStream,
    NoLabelsError,
    RowTable,
    SplitSource,
    Workspace,
)
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.features import FeatureReader
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.splits import roles_note, split_columns, stage_roles
from polyprep.inputs.tables.table import Table
from polyprep.inputs.user.argument import Argument
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.survey.findings import NodeSurvey
from polyprep.settings.inputs import listed


@dataclass(frozen=True)
class DatedRows:
    table: RowTable
    labels: LabelStream | None
    splits: SplitSource | None
    training_end: float | None


class RowReader:
    """`ends` has the label table's id columns, each with its node type."""

    def __init__(
        self,
        survey: NodeSurvey,
        ends: dict[int, str],
        nodes: dict[str, KnownNodes],
        clock: Clock,
        workspace: Workspace,
    ) -> None:
        self._survey, self._ends, self._clock, self._workspace = survey, ends, clock, workspace
        self._nodes = [nodes[name] for name in ends.values()]
        self._given, self._table = survey.parts["labels"], survey.tables["labels"]
        self._time = columns.time_column(self._table, self._given.description, optional=True)
        self._parts = PartReader(self._nodes[0], workspace)
        self.notes = self._parts.notes

    def read(self) -> DatedRows:
        table, description = self._table, self._given.description
        rows = self._before_until(self._keys(self._given, table, [*self._ends], self._time))
        self._describe(rows)
        labels, taken = self._labels(rows)
        roles, splits = self._roles(rows), None
        if roles is not None:
            given = self._survey.parts.get("splits") or self._survey.parts["train"]
            splits = stage_roles(roles, given.name, self._workspace)
            taken += split_columns(table, description) if given.is_same(self._given) else []
        batches = labels.batches(0, len(rows)) if labels else [np.zeros((len(rows), 1))]
        labelled = np.concatenate(list(map(is_labeled, batches)))
        end, fitted = training_period(rows.times, None if roles is None else roles[0], labelled)
        features = self._features(rows, fitted, taken)
        ends = {table.label(column): name for column, name in self._ends.items()}
        time_name = None if self._time is None else table.label(self._time)
        return DatedRows(
            rows.staged(ends, time_name, features, self._workspace), labels, splits, end
        )

    def _keys(self, given: Argument, table: Table, ids: list[int], time: int | None) -> RowKeys:
        first, *others = (nodes.index for nodes in self._nodes)
        join = Join(table, first, given.description, self._workspace.progress, *others)
        part = "the labels" if given is self._given else "the splits"
        times = None if time is None else self._clock.column(table, time, part)
        keys = RowKeys.read(join, ids, times, self._workspace)
        self.notes += [*table.notes, *join.notes]
        for doubt in table.warnings:
            self._workspace.progress(Notice(doubt, warning=True))
        return keys

    def _before_until(self, rows: RowKeys) -> RowKeys:
        """Rows that all come later are those to be scored as of that time."""
        if rows.times is None or (until := self._clock.until) is None:
            return rows
        if not 0 < (count := int((rows.times >= until).sum())) < len(rows):
            return rows
        self.notes.append(
            f"Time: left out {count:,} of {counted(len(rows), 'row')} of {rows.table.name}, "
            "which are dated from --until on."
        )
        return rows.part(rows.times < until)

    def _describe(self, rows: RowKeys) -> None:
        table = self._table
        note = f"Rows: {len(rows):,} of {table.name}, about {table.titles([*self._ends])}"
        if rows.times is not None and self._time is not None:
            shown = self._clock.column(table, self._time, "the labels").shown
            note += (
                f", dated by {table.title(self._time)} from {shown(rows.times.min())} to "
                f"{shown(rows.times.max())}"
            )
        self.notes.append(f"{note}.")

    def _labels(self, rows: RowKeys) -> tuple[LabelStream | None, list[int]]:
        """And their columns. Rows that an earlier run is to score need none."""
        table, known, description = self._table, self._workspace.labels, self._given.description
        if known is not None and table.has_header:
            names = {
                *map(columns.key, (*known.columns, *listed(description.label_column))),
                "label",
            }
            if not columns.usual(table, names):
                return None, []
        try:
            return self._parts.row_labels(rows, description)
        except NoLabelsError:
            if known is None:
                raise
            return None, []

    def _roles(self, rows: RowKeys) -> NDArray[np.int8] | None:
        """As (splits, rows). Splits that name nodes, and no times, serve all of a node's rows."""
        parts, table = self._survey.parts, self._survey.tables.get("splits")
        if (given := parts.get("splits")) is not None and table is not None:
            own = rows if given.is_same(self._given) else self._split_keys(given, table)
            if own is not None:
                return self._matched_roles(given, own, rows)
        if (splits := self._parts.any_splits(parts)) is None:
            return None
        return split_roles(splits, self._nodes[0].count)[rows.nodes[:, 0]].T

    def _split_keys(self, given: Argument, table: Table) -> RowKeys | None:
        """None for a table with a row for each node."""
        time = columns.time_column(table, given.description, optional=True)
        if time is None and self._time is not None:
            time = next(
                iter(columns.usual(table, [columns.key(self._table.label(self._time))])), None
            )
        if len(self._ends) == 1:
            ids = [columns.id_column(table, given.description)]
            return (
                None if time is None or self._time is None else self._keys(given, table, ids, time)
            )
        ids = columns.chosen(table, list(map(self._table.label, self._ends)), "--row-ids")
        if time is None and self._time is not None:
            raise InputError(
                f"{table.name} has no time column, so its rows cannot be matched with those of "
                f"{self._table.name}. Add it, or put the splits in a column of that table."
            )
        return self._keys(given, table, ids, None if self._time is None else time)

    def _matched_roles(self, given: Argument, own: RowKeys, rows: RowKeys) -> NDArray[np.int8]:
        table, roles = own.table, self._parts.row_roles(own, given.description)
        if own is not rows:
            if (wrong := roles[:, match_rows(own.keys(), own.keys())] != roles).any():
                place = table.place(int(own.numbers[wrong.any(axis=0).argmax()]))
                raise InputError(
                    f"{place}: another row has the same id and time, and another split."
                )
            if ((found := match_rows(rows.keys(), own.keys())) < 0).all():
                raise InputError(
                    f"No row of {table.name} has the id and the time of a row of "
                    f"{self._table.name}. Write them alike in both."
                )
            roles = roles[:, found] * (found >= 0)
        self.notes.append(roles_note(roles, table, given.description))
        return roles

    def _features(
        self, rows: RowKeys, fitted: NDArray[np.bool_], barred: list[int]
    ) -> FeatureStream | None:
        """Categories and fills are fitted in a first pass, over the training rows alone."""
        table, description, workspace = self._table, self._given.description, self._workspace
        if not (chosen := columns.chosen(table, description.row_columns, "--row-columns")):
            return None
        names = {*map(columns.key, listed(description.row_columns))}
        for column in {*barred}.intersection(columns.usual(table, names)):
            raise InputError(
                f"Column {table.title(column)} of {table.name} holds labels or splits, so it "
                "cannot be in --row-columns."
            )
        settings = replace(description.feature_settings, feature_columns=description.row_columns)
        description = replace(description, feature_settings=settings)
        # A pattern such as * takes neither the ids nor the time.
        keys = {*self._ends, self._time} - {*columns.usual(table, names)}
        barred = barred + [at for at in range(len(table.columns)) if at not in chosen or at in keys]
        recorded = workspace.encodings.get(ROWS_KEY)

        def features(rows: RowKeys, workspace: Workspace) -> tuple[FeatureStream, list[str]]:
            join, described = rows.as_nodes(description, workspace)
            encodings = {description.node_type: recorded} if recorded else {}
            reader = FeatureReader(join.table, barred, described, encodings)
            return reader.in_row_order(lambda _: None, workspace), reader.notes[1:]

        if recorded:
            stream, notes = features(rows, workspace)
        else:
            private = replace(workspace, shared=Location.of(workspace.scratch), progress=quiet)
            first, notes = features(rows.part(fitted), private)
            recorded = first.encoding
            stream, _ = features(rows, workspace)
        used = table.titles([column for column in chosen if column not in barred])
        self.notes += [f"Row columns: {counted(stream.channels, 'channel')} from {used}.", *notes]
        return stream
