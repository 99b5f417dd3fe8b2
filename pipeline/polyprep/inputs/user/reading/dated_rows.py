"""Reads a label table as dated rows, with their labels, their splits and their own columns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, quiet
from polyprep.core.files import Location
from polyprep.core.sizes import counted
from polyprep.inputs.description import Description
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
from polyprep.inputs.user.reading.nodes import KnownNodes
from polyprep.inputs.user.reading.parts import PartReader
from polyprep.inputs.user.reading.row_keys import read_row_keys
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
        self._given, self._table = survey.parts["labels"], survey.tables["labels"]
        self._nodes = {self._table.label(column): nodes[name] for column, name in ends.items()}
        self._time = columns.time_column(self._table, self._given.description, optional=True)
        self._time_name = None if self._time is None else self._table.label(self._time)
        self._parts = PartReader(nodes[survey.section.name], workspace)
        self.notes = self._parts.notes

    def read(self) -> DatedRows:
        table, description, workspace = self._table, self._given.description, self._workspace
        rows = self._before_until(self._keys())
        labels, taken = self._labels(rows)
        roles, splits = self._roles(rows), None
        if roles is not None:
            given = self._survey.parts.get("splits") or self._survey.parts["train"]
            splits = stage_roles(roles, given.name, workspace)
            taken += split_columns(table, description) if given.is_same(self._given) else []
        batches = labels.batches(0, len(rows)) if labels else [np.zeros((len(rows), 1))]
        labelled = np.concatenate(list(map(is_labeled, batches)))
        end, fitted = training_period(rows.times, None if roles is None else roles[0], labelled)
        ends = dict(zip(self._nodes, self._ends.values(), strict=True))
        staged = rows.staged(ends, self._time_name, self._features(rows, fitted, taken), workspace)
        return DatedRows(staged, labels, splits, end)

    def _keys(self) -> RowKeys:
        table, progress = self._table, self._workspace.progress
        first, *others = (nodes.index for nodes in self._nodes.values())
        join = Join(table, first, self._given.description, progress, *others)
        times = None if self._time is None else self._clock.column(table, self._time, "the labels")
        keys = RowKeys.read(join, [*self._ends], times, self._workspace)
        note = f"Rows: {len(keys):,} of {table.name}, about {table.titles([*self._ends])}"
        if times is not None:
            span = f"from {times.shown(times.first)} to {times.shown(times.last)}"
            note += f", dated by {table.title(times.column)} {span}"
        self.notes += [*table.notes, f"{note}.", *join.notes]
        for doubt in table.warnings:
            progress(Notice(doubt, warning=True))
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

    def _labels(self, rows: RowKeys) -> tuple[LabelStream | None, list[int]]:
        """And their columns. Rows that an earlier run is to score need none."""
        table, known, description = self._table, self._workspace.labels, self._given.description
        if known is not None and table.has_header:
            names = ("label", *known.columns, *listed(description.label_column))
            if not columns.usual(table, {*map(columns.key, names)}):
                return None, []
        try:
            return self._parts.row_labels(rows, description)
        except NoLabelsError:
            if known is None:
                raise
            return None, []

    def _roles(self, rows: RowKeys) -> NDArray[np.int8] | None:
        """As (splits, rows). Splits that name nodes, and no times, serve all of a node's rows."""
        parts, clock = self._survey.parts, self._clock
        if "splits" in self._survey.tables:
            if (given := parts["splits"]).is_same(self._given):
                return self._matched_roles(rows, given.description, rows)
            if own := read_row_keys(given, self._nodes, self._time_name, clock, self._workspace):
                return self._matched_roles(*own, rows)
        if (splits := self._parts.any_splits(parts)) is None:
            return None
        return split_roles(splits, self._parts.nodes.count)[rows.nodes[:, 0]].T

    def _matched_roles(
        self, own: RowKeys, description: Description, rows: RowKeys
    ) -> NDArray[np.int8]:
        table, roles, keys = own.table, self._parts.row_roles(own, description), own.keys()
        if own is not rows:
            if (wrong := roles[:, match_rows(keys, keys)] != roles).any():
                place = table.place(int(own.numbers[wrong.any(axis=0).argmax()]))
                raise InputError(
                    f"{place}: another row has the same id and time, and another split."
                )
            if ((found := match_rows(rows.keys()[: len(keys)], keys)) < 0).all():
                raise InputError(
                    f"No row of {table.name} has the id and the time of a row of "
                    f"{self._table.name}. Write them alike in both."
                )
            roles = roles[:, found] * (found >= 0)
        self.notes.append(roles_note(roles, table, description))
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
