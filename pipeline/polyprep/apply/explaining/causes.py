"""What a contribution is put down to: one of the user's columns, at one hop of one view."""

import re
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.inputs.encoding.rows import channel_columns
from polyprep.models.learning.inputs import Input, ViewValues
from polyprep.nn.bases import find_basis
from polyprep.store.folder import StoreFolder
from polyprep.store.records import HISTORY
from polyprep.store.views import View
from polyprep.views.rows.snapshots import SNAPSHOT

OTHERS = "(all others)"
_HOP = ", hop "
_DIGITS = 6  # of a value. Later ones are what scaling and float32 did to it


class Causes:
    """Numbers the causes. The channels of one column, such as a category's, count as one."""

    def __init__(self, store: StoreFolder, inputs: Mapping[str, Input]) -> None:
        self._views = {key: each.view for key, each in inputs.items()}
        self._powers = {key: _powers(each) for key, each in inputs.items()}
        self._scalings = {key: _scaling(store, each.view) for key, each in inputs.items()}
        numbers: dict[tuple[str, int | None, str], int] = {}
        cells = []  # for each value that is read: its cause, its channel, and whether it is one-hot
        for each in inputs.values():
            channels = _channels(each.view)
            one_hot = {column for column, name, _ in channels if name.startswith(f"{column}=")}
            for term, (column, name, hop) in product(range(each.terms), channels):
                cause = column, None if hop is None else hop + term, each.name
                cells.append((numbers.setdefault(cause, len(numbers)), name, column in one_hot))
        causes, names, is_one_hot = map(np.array, zip(*cells, strict=True))
        self._order = order = np.argsort(causes, kind="stable")  # puts each cause's values together
        self._causes, self._is_one_hot = causes[order], is_one_hot[order]
        self._starts = np.searchsorted(self._causes, np.arange(len(numbers)))
        self._channels = pa.array(names[order], pa.string())
        columns, hops, views = zip(*numbers, (OTHERS, None, None), strict=True)
        self._columns = {"column": pa.array(columns), "hop": pa.array(hops, pa.int64())}
        self._columns["view"] = pa.array(views)

    def totals(self, parts: Mapping[str, Floats]) -> Floats:
        """From each input's (rows, terms, channels) to (rows, causes)."""
        return np.add.reduceat(self._flat(parts), self._starts, axis=1)

    def columns(
        self, causes: NDArray[np.int64], values: ViewValues, parts: Mapping[str, Floats]
    ) -> dict[str, Any]:
        """The names and values of each row's `causes`. The number after the last is all others.

        A cause of several channels shows one: the commonest category, or else the channel that
        contributed most.
        """
        readable = self._flat({key: self._in_own_units(key, values[key]) for key in values})
        merit = np.where(self._is_one_hot, np.nan_to_num(readable), np.abs(self._flat(parts)))
        is_best = merit == np.maximum.reduceat(merit, self._starts, axis=1)[:, self._causes]
        best = np.maximum.reduceat(is_best * np.arange(merit.shape[1]), self._starts, axis=1)
        is_rest = (causes == len(self._starts)).ravel()
        shown = np.take_along_axis(best, causes.clip(max=len(self._starts) - 1), axis=1)
        value = np.take_along_axis(readable, shown, axis=1).ravel().astype(np.float32)
        return {name: each.take(causes.ravel()) for name, each in self._columns.items()} | {
            "channel": self._channels.take(pa.array(shown.ravel(), mask=is_rest)),
            "value": pa.array(value, mask=is_rest | np.isnan(value)),
        }

    def _flat(self, arrays: Mapping[str, Floats]) -> Floats:
        flat = [arrays[key].reshape(len(arrays[key]), -1) for key in self._views]
        return np.hstack(flat)[:, self._order]

    def _in_own_units(self, key: str, values: NDArray[Any]) -> Floats:
        """What a model reads of one input, as the user's table would have it. NaN is unknown."""
        view, (offset, scale), values = self._views[key], self._scalings[key], values.astype(float)
        if (powers := self._powers[key]) is not None:
            values = np.einsum("njc,kjc->nkc", values, powers)
        # A node with no neighbours has zeros, which would read as each column's mean.
        is_empty = ~values.any(axis=2, keepdims=True) & np.any(offset)
        spread = np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)
        values = np.where(is_empty, np.nan, values * spread + offset)
        if view.transform == "log" or view.signal_kind == "degree":
            values = np.copysign(np.expm1(np.abs(values).clip(max=80)), values)
        size = np.fmax(np.abs(values), np.abs(offset) + 1e-30)
        step = 10 ** (np.floor(np.log10(size)) + 1 - _DIGITS)
        return np.asarray(np.round(values / step) * step + 0.0)


def _powers(source: Input) -> Floats | None:
    """The change from a spectral view's stored vectors to Pᵏx. None for any other view."""
    if source.view.polynomials is None:
        return None
    stored = source.view.polynomials.up_to(source.terms - 1)
    if find_basis(stored.basis).adaptive:
        return stored.coordinates("monomial")
    powers = np.full((source.terms, *source.row_shape), np.nan)  # a Favard store gives only x
    powers[0] = np.eye(source.terms)[0][:, None] * stored.sizes[0]
    return powers


def _scaling(store: StoreFolder, view: View) -> Floats:
    """The offset and the scale that the view's signal was given."""
    if _has_hops_as_channels(view):  # they are Chebyshev's terms, which have no such units
        return np.array([[np.nan], [1.0]])
    is_scaled = view.signal_kind == "features"
    return store.scaling(view.node_type) if is_scaled else np.array([[0.0], [1.0]])


def _channels(view: View) -> list[tuple[str, str, int | None]]:
    """For each channel: the column that it counts towards, its own name, and its first hop."""
    signal, hop = view.contents.signals[view.signal], len(view.steps)
    names = list(view.channel_names or map(str, range(view.channels)))
    if view.signal_kind == "sketch":
        columns = dict.fromkeys(names, "sketch")  # a random channel means nothing alone
    elif view.signal_kind == HISTORY:  # the half-lives of "mean amount (30d)" count as one
        lives = "|".join(map(re.escape, view.contents.views[view.name].parameters))
        columns = {name: re.sub(rf" \(({lives})\)$", "", name) for name in names}
    else:
        given = channel_columns(signal.encoding, signal.channel_names, signal.channels)
        columns = dict(zip(signal.channel_names or names, given, strict=False))
    if view.uses_labels and not view.steps:  # far labels, which mix every hop but 0
        return [(name, name, None) for name in names]
    if _has_hops_as_channels(view):
        parts = (name.rpartition(_HOP) for name in names)
        return [(columns.get(name, name), name, int(k)) for name, _, k in parts]
    return [(columns.get(name, name), name, hop) for name in names]


def _has_hops_as_channels(view: View) -> bool:
    """A snapshot of a spectral view has, with names such as "age, hop 2"."""
    return view.operator == SNAPSHOT and all(_HOP in name for name in view.channel_names or ())
