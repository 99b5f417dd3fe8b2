"""What a new store takes from the run that it is made like.

Nothing is fitted again. Columns are encoded and scaled as they were in training, and the spectral
view follows the training store's recurrence. So a node's vectors depend on its own part of the
graph alone, whatever has been added elsewhere.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any, Self

from polyprep.core.arrays import digest
from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.sizes import counted
from polyprep.core.times import TimeUnit
from polyprep.engine.like.split import carried_split
from polyprep.engine.request.event_tables import (
    EventTables,
    as_of,
    no_events,
    time_unit,
    with_row_for_each_node,
)
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.streams import ROWS_KEY, EdgeBatch, EdgeStream, Relation, Source
from polyprep.inputs.workspace import Workspace
from polyprep.runs.figures import SavedEvaluation
from polyprep.runs.reader import open_run
from polyprep.settings.base import flag_name
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import PART_SETTINGS, InputSettings, listed
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.blueprint import Blueprint, Setting
from polyprep.store.contents import Contents
from polyprep.store.events import is_of_labels
from polyprep.store.records import FEATURES, LABELS, ROW, SignalRecord
from polyprep.views.history.signal import histories
from polyprep.views.signals.catalog import SIGNALS
from polyprep.views.signals.labels import label_channels

_FIXED = "order", "basis", "dtype", "precision", "self_loops", "duplicates", "reorthogonalize"
_FIXED_READING = "transform", "directed", "label_delay", "snapshots"
# These name the input, or are recorded in the encodings that they lead to.
_NOT_READING = {
    *("dataset", "data_dir", "graph", "until", "time_from", *PART_SETTINGS),
    *(setting.name for setting in fields(ColumnSettings)),
} - {"feature_width", "feature_dtype"}
_REFUSED = "signals", "paths", "views", "gamma", "sqrt_beta", "from_run"


@dataclass(frozen=True, kw_only=True)
class _NoEdges(EdgeStream):
    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        return iter(())


@dataclass(frozen=True)
class Template:
    blueprint: Blueprint
    labels: LabelInfo  # as the run read them, which `train --task` may have changed
    split: SavedEvaluation | None  # only if the run reads label views
    split_was_drawn: bool
    fingerprint: str

    @classmethod
    def of_run(cls, path: str | os.PathLike[str]) -> Self:
        run = open_run(path)
        blueprint = run.blueprint()
        split = run.seed(run.record.seeds[0]).evaluation() if blueprint.has_label_views else None
        roles = split and digest(split.arrays["keys"], split.arrays["roles"])[:16]
        was_drawn = not blueprint.splits or run.record.settings["split"] != "default"
        state = fingerprint(run.saved_blueprint(), roles)
        return cls(blueprint, run.record.labels, split, was_drawn, state)

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """The `given` settings, and the run's for the rest. Those that shape a view must agree."""
        inherited: dict[str, Any] = dict(self.blueprint.reading)
        fixed = {name: getattr(self.blueprint, name) for name in _FIXED}
        fixed |= {name: inherited.get(name) for name in _FIXED_READING} | dict.fromkeys(_REFUSED)
        if given.get("precision") == "single":  # more exact than the run's own store is always safe
            fixed |= {"precision": "single", "dtype": given.get("dtype", "float32")}
        for name, value in fixed.items():
            if name in given and given[name] != value:
                has = "" if value is None else f", where it is {str(value).lower()}"
                raise InputError(f"--like takes {flag_name(name)} from the run{has}. Leave it out.")
        unread = [] if "splits" in given else ["split_column"]
        if "labels" not in given and not (self.blueprint.has_label_views or self.blueprint.events):
            unread += ["label_column", "unlabeled"]
        inherited = {name: value for name, value in inherited.items() if name not in unread}
        return inherited | {k: v for k, v in fixed.items() if v is not None} | given

    def with_fitted(self, workspace: Workspace) -> Workspace:
        """`workspace`, in which readers find all that they would otherwise fit or work out."""
        encodings, inferred = self.blueprint.encodings, self.blueprint.inferred
        return replace(workspace, encodings=encodings, inferred=inferred, labels=self.labels)

    def conform(self, source: Source) -> Source:
        """`source` with the run's node types, relations and split, in the run's order."""
        types, wanted = {kind.name: kind for kind in source.types}, self.blueprint.node_types
        if types.keys() != wanted.keys() or source.target.name != self.blueprint.target:
            raise InputError(
                f"The run's graph has the node types {', '.join(wanted)}, and this one has "
                f"{', '.join(types)}. They must be the same, with the same target."
            )
        source = replace(source, types=tuple(types[name] for name in wanted))
        source = self._with_relations(source)
        return self._with_split(source) if self.blueprint.has_label_views else source

    def time_unit(self, source: Source) -> TimeUnit | None:
        before, now = self.blueprint.time_unit, time_unit(source)
        if before and now and before != now:
            raise InputError(
                f"The run's times were {before}s, and these are {now}s. Write them as they were "
                "written in training."
            )
        return before or now

    def conform_events(self, tables: EventTables) -> EventTables:
        """The run's tables of events. One of a relation that has no edges now is empty."""
        found, every = {}, histories(self.blueprint)
        read = {every[name].table for name in self.blueprint.views if name in every}
        for name, old in self.blueprint.events.items():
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

    def conform_rows(self, source: Source) -> Source:
        """A run on dated rows scores every node as of --until, or else the rows that are given."""
        table, rows = self.blueprint.row_table, source.rows
        if table is None:
            return source
        are_events = len(table.ends) > 1 or ROWS_KEY in self.blueprint.encodings
        if not are_events and (rows is None or source.until is not None):
            if (time := as_of(source)) is None:
                raise InputError("The run scores nodes as of some time. Give it as --until.")
            return with_row_for_each_node(source, table, time)
        if rows is None or list(rows.ends.values()) != list(table.ends.values()):
            raise InputError(
                f"The run scores rows of {', '.join(table.ends)}. Give a table of them as "
                "--labels. It needs no label column."
            )
        # The views are named after the id columns, whose letter case may have changed.
        return replace(source, rows=replace(rows, ends=table.ends))

    def with_signals(self, contents: Contents) -> Contents:
        """`contents` with the run's signals, each as wide and as scaled as it was in training."""
        for name, old in self.blueprint.signals.items():
            if self.blueprint.row_table is not None and old.kind not in (FEATURES, ROW):
                continue  # a row view declares its own
            names = old.channel_names
            if old.kind in (FEATURES, ROW):
                _require_same_columns(name, old, contents.signals.get(name))
            else:
                contents = SIGNALS[old.kind].declare(contents, old.node_type)
            if old.kind == LABELS:
                names = label_channels(self.labels)
            channels = old.channels if names is None else len(names)
            signal = replace(
                contents.signals[name], channels=channels, channel_names=names, scaling=old.scaling
            )
            contents = replace(contents, signals=contents.signals | {name: signal})
        return contents

    def require_labeled_rows(self, left_out: int) -> None:
        if left_out and self.blueprint.has_label_views:
            raise InputError(
                f"The run reads label views, which come from the kept rows, and --nodes leaves out "
                f"{counted(left_out, 'labelled node')}. Use --nodes all, and give the list to "
                "`predict --nodes`."
            )

    def _with_split(self, source: Source) -> Source:
        if source.labels is None:
            raise InputError("The run reads label views. Give the --labels that are known so far.")
        if self.split is None or source.splits is not None:
            return source
        later = "draws one from its id" if self.split_was_drawn else "needs --splits to be used"
        note = f"Labelled nodes keep their roles in the run's split. A new one {later}."
        splits = carried_split(source, self.split, self.split_was_drawn)
        return replace(source, splits=splits, notes=(*source.notes, note))

    def _with_relations(self, source: Source) -> Source:
        found, wanted = {each.name: each for each in source.relations}, self.blueprint.relations
        relations = tuple(self._relation(name, found.pop(name, None)) for name in wanted)
        if found and not any(relation.edges.count for relation in relations):
            raise InputError(
                f"The run's graph has the relations {', '.join(wanted)}, and this one has only "
                f"{', '.join(found)}."
            )
        notes = [
            f"No edge is of the run's relation {r.name}." for r in relations if not r.edges.count
        ]
        notes += [
            f"Left out {each.edges.count:,} edges of {name}, a relation that the run never saw."
            for name, each in found.items()
        ]
        return replace(source, relations=relations, notes=(*source.notes, *notes))

    def _relation(self, name: str, found: Relation | None) -> Relation:
        old = self.blueprint.relations[name]
        if found is None:
            none = _NoEdges(name=name, fingerprint="none", count=0, weighted=bool(old.weighted))
            found = Relation(name=name, edges=none, source=old.source, target=old.target)
        if (found.source, found.target) != (old.source, old.target):
            raise InputError(f"In the run's graph, {name} goes from {old.source} to {old.target}.")
        if old.weighted is not None and found.edges.weighted != old.weighted:
            had, has = ("had", "has none") if old.weighted else ("had no", "has some")
            raise InputError(
                f"In the run's graph {name} {had} weights, and {found.edges.name} {has}."
            )
        return replace(found, directed=old.directed, is_link=old.is_link)


def reading_settings(settings: PrecomputeSettings, transform: str) -> dict[str, Setting]:
    """What a store records of its settings, so that a later one reads its input in the same way."""
    reading: dict[str, Setting] = {"transform": transform, "directed": settings.directed}
    for name in sorted(
        {each.name for each in fields(InputSettings)} - _NOT_READING | {"snapshots"}
    ):
        value = getattr(settings, name)
        if isinstance(value, timedelta):
            reading[name] = f"{value.total_seconds():f}s"
        elif value is not None and str(value) != str(getattr(PrecomputeSettings, name)):
            reading[name] = value if isinstance(value, str | int | float) else listed(value)
    return reading


def _described(dated: bool, columns: Sequence[str]) -> str:
    return f"{'times' if dated else 'no times'} and the columns {', '.join(columns) or '(none)'}"


def _require_same_columns(name: str, old: SignalRecord, new: SignalRecord | None) -> None:
    if new is None or new.channels != old.channels:
        raise InputError(
            f"The run was trained on {old.channels:,} channels of {name}, and this input has "
            f"{new.channels if new else 0:,}. Give --features with the same columns."
        )
    names = zip(new.channel_names or (), old.channel_names or (), strict=False)
    for place, (now, before) in enumerate(names, 1):
        if now.casefold() != before.casefold():
            raise InputError(
                f"Column {place} of {name} is {now!r}, and was {before!r} in training."
            )
