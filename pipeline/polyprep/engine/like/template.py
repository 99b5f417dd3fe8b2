"""What a new store takes from the run that it is made like.

Nothing is fitted again. Columns are encoded and scaled as they were in training, and the spectral
view follows the training store's recurrence. So a node's vectors depend on its own part of the
graph alone, whatever has been added elsewhere.
"""

import os
from dataclasses import dataclass, fields, replace
from datetime import timedelta
from typing import Any, Self

from polyprep.core.arrays import digest
from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.sizes import counted
from polyprep.engine.like.conforming import conform_events, conform_graph, conform_rows
from polyprep.engine.like.split import carried_splits
from polyprep.engine.request.event_tables import EventTables, event_tables
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.source import Inputs, Source
from polyprep.inputs.workspace import Workspace
from polyprep.runs.figures import SavedEvaluation
from polyprep.runs.reader import RunFolder, open_run
from polyprep.settings.base import flag_name
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import PART_SETTINGS, InputSettings, listed
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.blueprint import Blueprint, Setting
from polyprep.store.contents import Contents
from polyprep.store.records import FEATURES, LABELS, ROW, SignalRecord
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
_NEEDS_LABELS = (
    "The run reads label views, which are made of the neighbours' labels. Give the --labels that "
    "are known so far, and keep those nodes in the graph. New nodes need no label."
)


@dataclass(frozen=True)
class Template:
    blueprint: Blueprint
    labels: LabelInfo  # as the run read them, which `train --task` may have changed
    splits: list[SavedEvaluation]  # only if the run reads label views
    split_was_drawn: bool
    ignored_own_splits: bool  # whether its data had splits, and it trained on others
    fingerprint: str

    @classmethod
    def of_run(cls, path: str | os.PathLike[str]) -> Self:
        run = open_run(path)
        blueprint = run.blueprint()
        record, splits = run.record, _splits(run) if blueprint.has_label_views else []
        roles = [each.arrays[name] for each in splits for name in ("keys", "roles")]
        was_drawn = record.settings["split"] != "default" or not record.inputs["the splits"]
        ignored = bool(blueprint.splits) and (was_drawn or "splits" in (record.label_files or {}))
        state = fingerprint(run.saved_blueprint(), digest(*roles)[:16] if roles else None)
        return cls(blueprint, record.labels, splits, was_drawn, ignored, state)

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

    def check_first_rows(self, inputs: Inputs) -> None:
        try:
            inputs.check(self.blueprint.encodings, self.blueprint.inferred)
        except InputError as error:
            if self.blueprint.has_label_views and "--label-column" in str(error):
                raise InputError(f"{error} {_NEEDS_LABELS}") from None
            raise

    def read(
        self, inputs: Inputs, workspace: Workspace, with_labels: bool
    ) -> tuple[Source, EventTables]:
        """Open the input with all that the run fitted, and put it into the run's form."""
        run = self.blueprint
        fitted = replace(workspace, encodings=run.encodings, inferred=run.inferred)
        source = conform_graph(inputs.open(replace(fitted, labels=self.labels)), run)
        if run.has_label_views:
            source = self._with_splits(source, "--splits" in inputs.identity)
        events = conform_events(event_tables(source, with_labels), run)
        return conform_rows(source, run), events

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

    def _with_splits(self, source: Source, are_given: bool) -> Source:
        if source.labels is None:
            raise InputError(_NEEDS_LABELS)
        if not self.splits or (source.splits and (are_given or not self.ignored_own_splits)):
            return source
        later = "draws one from its id" if self.split_was_drawn else "needs --splits to be used"
        note = f"Labelled nodes keep their roles in the run's split. A new one {later}."
        splits = carried_splits(source, self.splits, self.split_was_drawn)
        return replace(source, splits=splits, notes=(*source.notes, note))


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


def _splits(run: RunFolder) -> list[SavedEvaluation]:
    """The seeds' one split, or else each one's, in the order in which seeds take a store's."""
    seeds = sorted(run.record.seeds, key=lambda seed: seed % len(run.record.seeds))
    saved = [kept for seed in seeds if (kept := run.seed(seed).evaluation())]
    return saved[:1] if all(each.has_split_of(saved[0]) for each in saved) else saved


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
