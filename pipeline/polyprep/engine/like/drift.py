"""How the data of a `--like` store differs from the data that its run was trained on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyprep.core.events import Notice, Progress
from polyprep.engine.ingest.features import channel_label
from polyprep.store.blueprint import Blueprint
from polyprep.store.contents import Contents
from polyprep.store.records import SignalRecord

_MOVED_DEVIATIONS, _MOVED_RATIO = 0.25, 1.5
_MOST_NAMED = 5


def with_drift(trained: Blueprint, contents: Contents, progress: Progress) -> Contents:
    """`contents` with notes on its drift. A large change is also a warning."""
    notices = list(_drift(trained, contents))
    for notice in notices:
        if notice.warning:
            progress(notice)
    notes = dict.fromkeys([*contents.notes, *(notice.text for notice in notices)])
    return replace(contents, notes=list(notes))


def _drift(trained: Blueprint, contents: Contents) -> Iterator[Notice]:
    """A notice on each signal's columns and each matrix's mean degree."""
    for name, old in trained.signals.items():
        if old.statistics and (new := contents.signals[name]).statistics:
            yield _column_drift(name, old, new)
    for step in (None,) if contents.is_plain else (None, *contents.steps):
        stage = contents.graph_stage(step)
        if stage in contents.entries and stage in trained.entries:
            types = contents.node_types if step is None else [contents.steps[step].receiver]
            before, now = (
                each.entries[stage] / sum(each.node_types[name].nodes for name in types)
                for each in (trained, contents)
            )
            degree = f"mean degree along {step}" if step else "mean degree"
            text = f"Drift: the {degree} is {now:.3g}, and was {before:.3g} in training."
            yield Notice(text, warning=max(now, before) > _MOVED_RATIO * min(now, before))


def _column_drift(name: str, old: SignalRecord, signal: SignalRecord) -> Notice:
    (old_mean, old_deviation), (mean, deviation) = np.array([old.statistics, signal.statistics])
    spread = np.maximum(old_deviation, 1e-6 * abs(old_mean) + 1e-30)
    # A rare flag's deviation swings with a handful of rows, so only its share can drift.
    is_flag = np.isclose(deviation**2, mean * (1 - mean)) & (old_mean >= 0) & (old_mean <= 1)
    spread = np.where(is_flag, np.maximum(spread, deviation), spread)
    shift, growth = abs(mean - old_mean) / spread, deviation / spread
    widened = (growth > _MOVED_RATIO) & (deviation > 0.1 * abs(mean) ** 0.5)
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
