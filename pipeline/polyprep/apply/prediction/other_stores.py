"""What it takes to score a store that a run was not trained on, as the run would have."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from polyprep.apply.prediction.seeds import SeedSplits
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.files import Location
from polyprep.inputs.labels import TEST, VALID
from polyprep.runs.compatibility import has_training_label_views
from polyprep.runs.files import BLUEPRINT, LABEL_VIEWS
from polyprep.runs.reader import RunFolder
from polyprep.settings.resources import Resources
from polyprep.store.folder import StoreFolder
from polyprep.store.records import SignalRecord
from polyprep.views.signals.labels import TrainingLabels, own_training_labels

_SAME = 1e-4  # of a spread. The same rows in another order give other last digits


def is_writable(folder: Location) -> bool:
    return not folder.is_local or os.access(folder.url, os.W_OK)


def check_refitting(
    run: RunFolder, store: StoreFolder, splits: SeedSplits, is_named: bool, progress: Progress
) -> None:
    """A store that was made without --like may have fitted afresh what the run had fitted.

    That may be meant if the user named the store, as for another graph altogether.
    """
    if (change := next(_refitted(run, store, splits), None)) is None:
        return
    fault = f"{change}, which moves the scores of unchanged nodes too"
    like = f"`polyprep precompute --like {run.path}`"
    if not is_named:
        raise InputError(
            f"{store.path} was overwritten after training, and now {fault}. Make a store of the "
            f"new data with {like} and give it as --store, or train again."
        )
    text = f"{store.path} {fault}. Make it with {like}, which also reports drift."
    progress(Notice(text, warning=True))


def _refitted(run: RunFolder, store: StoreFolder, splits: SeedSplits) -> Iterator[str]:
    trained = run.blueprint().signals if BLUEPRINT in run.saved["files"] else {}
    for name in dict.fromkeys(store.view(view.name).signal for view in run.record.views):
        old, new = trained.get(name), store.contents.signals[name]
        if new.transform in ("standardize", "log") and not _is_scaled_as(store, new, old):
            yield "is standardised by other means and spreads than the run's"
        if old and old.encoding and new.encoding:
            yield from _refitted_columns(old.encoding, new.encoding)
    if not has_training_label_views(run.record, store) and _has_other_split(run, store, splits):
        yield "has label views from another split than the run's"


def _has_other_split(run: RunFolder, store: StoreFolder, splits: SeedSplits) -> bool:
    """Whether a seed would read labels that it held out, by a split that nobody chose for it."""
    contents = store.contents
    is_chosen = run.record.settings["split"] == "default" or "--splits" in contents.request
    if contents.splits and is_chosen:
        return False
    for place, seed in enumerate(splits.seeds):
        rows = own_training_labels(store, _split_of(seed, store)).rows
        if np.isin(splits.roles(store.row_keys(rows))[place], (VALID, TEST)).any():
            return True
    return False


def _is_scaled_as(store: StoreFolder, new: SignalRecord, old: SignalRecord | None) -> bool:
    if old is None or old.scaling is None:
        return False
    (offset, scale), (old_offset, old_scale) = store.scaling(new.node_type), np.array(old.scaling)
    is_centred = abs(offset - old_offset) * old_scale <= _SAME
    return bool(is_centred.all() and np.allclose(scale, old_scale, _SAME, 0))


def _refitted_columns(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for before, now in zip(old["columns"], new["columns"], strict=False):
        if now.get("origin") != before.get("origin"):
            yield f"counts the dates in {now['name']!r} from another day than the run did"
        if new["missing"] != "error":
            fills = _fills(new, now), _fills(old, before)
            if not np.allclose(*fills, _SAME, 0):
                yield f"fills the gaps in {now['name']!r} with another value than the run did"


def _fills(encoding: dict[str, Any], column: dict[str, Any]) -> list[float]:
    return [0.0] if encoding["missing"] == "zero" else column.get("means") or [0.0]


def with_labels_of_seed(
    run: RunFolder, store: StoreFolder, seed: int, resources: Resources, progress: Progress
) -> tuple[StoreFolder, TrainingLabels | None]:
    """`store` with this seed's label views, and their labels if not the store's own."""
    if not (split := _split_of(seed, store)):
        return store, None
    from polyprep.engine.label_views import split_folder, with_training_labels

    training, folder = own_training_labels(store, split), split_folder(store, split)
    if not (folder.exists() or is_writable(store.root)):
        folder = Location.of(run.path / LABEL_VIEWS)
    return with_training_labels(store, *training, folder.url, resources, progress), training


def _split_of(seed: int, store: StoreFolder) -> int:
    """Seeds take a store's splits in turn, as in training. Its own views are the first one's."""
    return seed % max(store.contents.splits, 1)
