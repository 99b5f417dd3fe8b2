"""Refusing features that already hold the answers, before anything is trained on them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.streams import Split
from polyprep.models.learning.examples import Examples, own_features
from polyprep.models.learning.inputs import Input
from polyprep.runs.figures import HIDDEN_LAYER_NAME, hidden_layer_name
from polyprep.store.views import View

_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**22
_LEAST_BITS = 64  # that the labels must hold, for a match with a feature not to be chance
_LEAST_STEPS = 24  # of a number that follows the label, for the same reason


def refuse_leaks(examples: Examples, views: list[str], splits: Iterable[Split]) -> None:
    """Refuse if a model that reads `views` would be handed the held-out labels of `splits`."""
    store = examples.store
    signals = {store.view(name).signal for name in views}
    for view in map(store.view, own_features(store, store.views)):
        if view.signal in signals:
            _refuse_label_as_feature(examples, view)
    _refuse_another_split(examples, splits)


def _refuse_label_as_feature(examples: Examples, view: View) -> None:
    """Refuse if the first term of `view` holds a label: under any name, as a number, as
    categories, or rescaled. A feature that only predicts the label well is no such copy."""
    labels = examples.labels
    sample = _sample(examples, min(_SAMPLE_ROWS, _SAMPLE_VALUES // view.channels + 2))
    values = Input(view, 1).read(examples.rows[sample])[:, 0].astype(np.float32)
    rounding = 4 * float(np.finfo(view.dtype).eps)  # a store's copies of one number may so differ
    # Dividing by a row's sum changes every value, and leaves only which of them are zero.
    values = np.sign(values) if view.transform == "row-normalize" else values
    for name, column in zip(examples.info.columns, labels[sample].T, strict=True):
        known = ~np.isnan(column)
        if copies := _copies(column[known], values[known], rounding):
            names = view.channel_names or [f"number {at}" for at in range(view.channels)]
            shown = ", ".join(names[at] for at in copies[:3]) + ", ..." * (len(copies) > 3)
            raise InputError(
                f"The label {name!r} is also a feature of {view.path} ({shown}), so a model would "
                "read off the answer. Precompute without that column: --exclude-columns leaves "
                "one out, and so does naming it in --label-column."
            )


def _refuse_another_split(examples: Examples, splits: Iterable[Split]) -> None:
    """Refuse if a feature is the hidden layer of a model that had other training rows."""
    store = examples.store
    channels = (name for view in store.views for name in store.view(view).channel_names or ())
    layers = {found[0] for name in channels if (found := HIDDEN_LAYER_NAME.match(name))}
    if not layers:
        return
    keys = id_keys(*examples.ids)
    if any(layers != {hidden_layer_name(keys[split.train])} for split in splits):
        raise InputError(
            f"The features {min(layers)} of {store.path} are an earlier model's hidden layer. It "
            "has learned the labels of other training rows than this run's, which would leak into "
            "the scores. Give the exported file as --splits, and no --split."
        )


def _sample(examples: Examples, count: int) -> Positions:
    """Rows from a few places, and some of the rarest class, which those might miss."""
    every = np.arange(len(examples.rows))
    groups = np.array_split(every, 4)
    if classes := len(examples.info.classes):
        codes = examples.labels[:, 0]
        rarest = np.bincount(codes.astype(np.int64), minlength=classes)
        groups.append(every[codes == np.where(rarest > 0, rarest, len(every)).argmin()])
    return np.unique(np.concatenate([group[: count // 4 + 1] for group in groups]))


def _copies(labels: NDArray[Any], values: NDArray[Any], rounding: float) -> list[int]:
    """The columns of `values` that are a function of `labels`, if they give the labels back."""

    def differences(these: NDArray[Any], those: NDArray[Any]) -> NDArray[Any]:
        return np.where(abs(these - those) > rounding * abs(these), these - those, 0)

    distinct, firsts, codes, counts = np.unique(labels, True, True, True)
    if -(counts * np.log2(counts / max(len(labels), 1))).sum() < _LEAST_BITS:
        return []
    by_label = values[firsts]
    if 2 * len(distinct) > len(labels):
        # Few labels repeat. So a copy is told by only rising with them, or only falling.
        steps = differences(by_label[1:], by_label[:-1])
        ups, downs = (steps > 0).sum(0), (steps < 0).sum(0)
        return np.flatnonzero((ups * downs == 0) & (ups + downs >= _LEAST_STEPS)).tolist()
    from_first = differences(by_label, by_label[0])
    found = from_first.any(0) & ~differences(values, by_label[codes]).any(0)
    # A column may rightly tell one class of many from the rest, as feathers tell birds.
    tells_all = found.any() and len(np.unique(from_first[:, found], axis=0)) == len(distinct)
    return np.flatnonzero(found).tolist() if tells_all else []
