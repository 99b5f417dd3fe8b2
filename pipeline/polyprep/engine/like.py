"""`precompute --like RUN`: a store of new inputs, made exactly as the run's own was made.

Nothing is fitted again. Columns are encoded and scaled as they were in training, and the spectral
view follows the training store's recurrence. So a node's vectors depend on its own part of the
graph alone, whatever has been added elsewhere.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.events import Notice
from polyprep.core.files import fingerprint
from polyprep.core.sizes import counted
from polyprep.engine.carried_split import RunSplit
from polyprep.engine.ingest.features import channel_label
from polyprep.inputs.streams import EdgeBatch, EdgeStream, Relation, Source
from polyprep.inputs.transforms import Floats
from polyprep.runs.figures import SavedEvaluation
from polyprep.runs.reader import open_run, read_blueprint
from polyprep.settings.base import flag_name
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.contents import FEATURES, LABELS, Contents
from polyprep.views.signals.catalog import SIGNALS

_FIXED = "order", "basis", "dtype", "precision", "self_loops", "duplicates", "reorthogonalize"
_REFUSED = "signals", "paths", "views", "gamma", "sqrt_beta", "from_run"
# How the inputs were read. These carry over unless they are given again.
_READING = (
    *("source_column", "target_column", "weight_column", "edge_type_column", "time_column"),
    *("id_column", "first_id", "unknown_ids", "separator", "header", "decimal", "encoding"),
    *("feature_width", "feature_dtype"),
)
_MOVED_DEVIATIONS, _MOVED_RATIO = 0.25, 1.5
_MOST_NAMED = 5
_MOST_FLOAT16_GROWTH = 1000


@dataclass(frozen=True, kw_only=True)
class _NoEdges(EdgeStream):
    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        return iter(())


@dataclass(frozen=True)
class Likeness:
    """A run's blueprint, which `Store.blueprint` made, and its split if it reads label views."""

    blueprint: dict[str, Any]
    split: RunSplit | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "Likeness":
        likeness, run = cls(read_blueprint(path)), open_run(path)
        if not likeness._reads_labels or (kept := run.evaluation(run.record.seeds[0])) is None:
            return likeness
        was_drawn = not likeness.blueprint["splits"] or run.record.settings["split"] != "default"
        return replace(likeness, split=RunSplit(SavedEvaluation(kept), was_drawn))

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.blueprint, self.split and self.split.fingerprint)

    @property
    def views(self) -> list[str]:
        return list(self.blueprint["views"])

    @property
    def encodings(self) -> dict[str, dict[str, Any]]:
        return {s["node_type"]: s["encoding"] for s in self._signals(FEATURES) if s["encoding"]}

    @property
    def recurrences(self) -> dict[str, Floats]:
        views = self.blueprint["views"].items()
        return {name: np.array(view["recurrence"]) for name, view in views if "recurrence" in view}

    def settings(self, given: PrecomputeSettings) -> PrecomputeSettings:
        """`given`, with all that the run decides."""
        request, defaults = self.blueprint["request"], {s.name: s.default for s in fields(given)}
        fixed = {name: self.blueprint[name] for name in _FIXED}
        fixed |= {"transform": request["--transform"], "directed": "--directed" in request}
        if given.precision == "single":  # more exact than the run's own store is always safe
            fixed |= {"precision": "single", "dtype": given.dtype or "float32"}
        for name, value in (fixed | dict.fromkeys(_REFUSED)).items():
            if getattr(given, name) not in (defaults[name], value):
                raise InputError(f"--like takes {flag_name(name)} from the run. Leave it out.")
        names = list(_READING)
        names += ["label_column", "unlabeled"] * (given.labels is not None or self._reads_labels)
        names += ["split_column"] * (given.splits is not None)
        for name in names:
            if (text := request.get(flag_name(name))) and getattr(given, name) == defaults[name]:
                fixed[name] = int(text) if name in ("first_id", "feature_width") else text
        return replace(given, **fixed)

    def conform(self, source: Source) -> Source:
        """`source` with the run's node types and relations, in the run's order."""
        types, wanted = {kind.name: kind for kind in source.types}, self.blueprint["node_types"]
        if types.keys() != wanted.keys() or source.target.name != self.blueprint["target"]:
            raise InputError(
                f"The run's graph has the node types {', '.join(wanted)}, and this one has "
                f"{', '.join(types)}. They must be the same, with the same target."
            )
        if self._reads_labels and source.labels is None:
            raise InputError("The run reads label views. Give the --labels that are known so far.")
        found, notes = {each.name: each for each in source.relations}, list(source.notes)
        relations = [
            self._relation(name, found.pop(name, None)) for name in self.blueprint["relations"]
        ]
        if found and not any(relation.edges.count for relation in relations):
            raise InputError(
                f"The run's graph has the relations {', '.join(self.blueprint['relations'])}, and "
                f"this one has only {', '.join(found)}."
            )
        notes += [
            f"No edge is of the run's relation {r.name}." for r in relations if not r.edges.count
        ]
        notes += [
            f"Left out {each.edges.count:,} edges of {name}, a relation that the run never saw."
            for name, each in found.items()
        ]
        if self.split is not None and source.splits is None:
            source = replace(source, splits=self.split.on(source))
            later = "draws one from its id" if self.split.was_drawn else "needs --splits to be used"
            notes.append(f"Labelled nodes keep their roles in the run's split. A new one {later}.")
        ordered = tuple(types[name] for name in wanted)
        return replace(source, types=ordered, relations=tuple(relations), notes=tuple(notes))

    def with_signals(self, contents: Contents) -> Contents:
        """`contents` with the run's signals, each as wide and as scaled as it was in training."""
        for name, old in self.blueprint["signals"].items():
            if old["kind"] == FEATURES:
                _require_same_columns(name, old, contents)
            else:
                contents = SIGNALS[old["kind"]].declare(contents, old["node_type"])
            fixed = {key: old[key] for key in ("channels", "channel_names", "scaling")}
            signal = replace(contents.signals[name], **fixed)
            contents = replace(contents, signals=contents.signals | {name: signal})
        return contents

    def require_labeled_rows(self, left_out: int) -> None:
        if left_out and self._reads_labels:
            raise InputError(
                f"The run reads label views, which come from the kept rows, and --nodes leaves out "
                f"{counted(left_out, 'labelled node')}. Use --nodes all, and give the list to "
                "`predict --nodes`."
            )

    def require_float16_range(self, contents: Contents) -> None:
        """Beside values that dwarf those of training, float16 would round the others to zero."""
        for name, old in self.blueprint["signals"].items():
            signal = contents.signals[name]
            if contents.dtype != "float16" or not (old["statistics"] and signal.statistics):
                continue
            offset = np.array(signal.scaling or [[0.0]])[0]
            before, now = (
                np.hypot(np.array(mean) - offset, deviation)
                for mean, deviation in (old["statistics"], signal.statistics)
            )
            growth = np.divide(now, before, out=np.zeros_like(now), where=before > 0)
            if growth.max() > _MOST_FLOAT16_GROWTH:
                raise InputError(
                    f"Column {channel_label(signal, int(growth.argmax()))} of {name} is "
                    f"{growth.max():.3g} times as large as in training, and in float16 that would "
                    "drown its ordinary values. Mend the outliers, or add --precision single."
                )

    def drift(self, contents: Contents) -> Iterator[Notice]:
        """How the finished store's columns and degrees differ from those in training."""
        for name, old in self.blueprint["signals"].items():
            if old["statistics"] and contents.signals[name].statistics:
                yield _column_drift(name, old, contents)
        before, now = self.blueprint["node_types"], contents.node_types
        for step in (None, *contents.steps):
            stage = contents.graph_stage(step)
            if stage not in contents.entries or stage not in self.blueprint["entries"]:
                continue
            if step is not None and contents.is_plain:
                continue
            types = now if step is None else [contents.steps[step].receiver]
            old_mean = self.blueprint["entries"][stage] / sum(before[t]["nodes"] for t in types)
            mean = contents.entries[stage] / sum(now[t].nodes for t in types)
            degree = f"mean degree along {step}" if step else "mean degree"
            text = f"Drift: the {degree} is {mean:.3g}, and was {old_mean:.3g} in training."
            yield Notice(text, warning=max(mean, old_mean) > _MOVED_RATIO * min(mean, old_mean))

    @property
    def _reads_labels(self) -> bool:
        return bool(self._signals(LABELS))

    def _signals(self, kind: str) -> list[dict[str, Any]]:
        return [signal for signal in self.blueprint["signals"].values() if signal["kind"] == kind]

    def _relation(self, name: str, found: Relation | None) -> Relation:
        old = self.blueprint["relations"][name]
        ends = {key: old[key] for key in ("source", "target", "directed")}
        if found is None:
            none = _NoEdges(name=name, fingerprint="none", count=0, weighted=old["weighted"])
            return Relation(name=name, edges=none, **ends)
        if (found.source, found.target) != (old["source"], old["target"]):
            raise InputError(
                f"In the run's graph, {name} goes from {old['source']} to {old['target']}."
            )
        # Format 1 did not tell given weights from repeats that add up.
        adds_up = self.blueprint["duplicates"] == "sum" and self.blueprint["kept"] is None
        if found.edges.weighted != old["weighted"] and not adds_up:
            had, has = ("had", "has none") if old["weighted"] else ("had no", "has some")
            raise InputError(
                f"In the run's graph {name} {had} weights, and {found.edges.name} {has}."
            )
        return replace(found, **ends)


def _require_same_columns(name: str, old: dict[str, Any], contents: Contents) -> None:
    new = contents.signals.get(name)
    if new is None or new.channels != old["channels"]:
        raise InputError(
            f"The run was trained on {old['channels']:,} channels of {name}, and this input has "
            f"{new.channels if new else 0:,}. Give --features with the same columns."
        )
    names = zip(new.channel_names or (), old["channel_names"] or (), strict=False)
    for place, (now, before) in enumerate(names, 1):
        if now.casefold() != before.casefold():
            raise InputError(
                f"Column {place} of {name} is {now!r}, and was {before!r} in training."
            )


def _column_drift(name: str, old: dict[str, Any], contents: Contents) -> Notice:
    signal = contents.signals[name]
    (old_mean, old_deviation), (mean, deviation) = np.array([old["statistics"], signal.statistics])
    spread = np.maximum(old_deviation, 1e-6 * abs(old_mean) + 1e-30)
    shift, growth = abs(mean - old_mean) / spread, deviation / spread
    # A rare flag's deviation swings with a handful of rows, so its growth alone is no drift.
    widened = (growth > _MOVED_RATIO) & (deviation > 0.1 * np.maximum(spread, abs(mean) ** 0.5))
    moved = np.flatnonzero((shift > _MOVED_DEVIATIONS) | widened)
    if not len(moved):
        return Notice(f"Drift: all {signal.channels:,} channels of {name} are as in training.")
    worst = moved[np.argsort(-np.maximum(shift, growth - 1)[moved], kind="stable")][:_MOST_NAMED]
    each = (
        f"{channel_label(signal, c)} is {mean[c]:.3g} ± {deviation[c]:.3g} and was "
        f"{old_mean[c]:.3g} ± {old_deviation[c]:.3g}"
        for c in worst
    )
    text = f"Drift in {len(moved):,} of {signal.channels:,} channels of {name}: {'; '.join(each)}."
    return Notice(text, warning=True)
