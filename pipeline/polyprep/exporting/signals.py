"""What an export holds for each row: a basis's terms, or filtered features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.errors import InputError
from polyprep.events import Notice, Progress
from polyprep.exporting import fixed
from polyprep.runs.filters import Filter, personalised_pagerank
from polyprep.runs.reader import open_run
from polyprep.settings.base import flag_name
from polyprep.settings.export import ExportSettings
from polyprep.store.reader import Store

_BASIS_PARAMETERS = "a", "b", "gamma", "sqrt_beta"
_POOR_FIT = 0.01


@dataclass(frozen=True)
class Signal:
    description: str
    row_shape: tuple[int, ...]  # (terms, channels) or (channels,)
    read: Callable[[slice], NDArray[np.float32]]
    fitting_error: float | None = None


def choose_signal(store: Store, settings: ExportSettings, progress: Progress) -> Signal:
    _refuse_unused(settings)
    order = store.order if settings.order is None else settings.order
    if settings.run is not None:
        return _learned(store, settings.run, settings.seed)
    if settings.response is not None:
        if not callable(settings.response):
            raise InputError("response must be a Python function of λ.")
        return _interpolated(store, "the given response", settings.response, order, progress)
    if settings.filter == "heat":
        time = 1.0 if settings.time is None else settings.time
        name = f"the heat kernel with t = {time:g}"
        return _interpolated(store, name, lambda at: math.exp(-time * at), order, progress)
    if settings.filter == "ppr":
        teleport = 0.1 if settings.teleport is None else settings.teleport
        name = f"personalised PageRank with teleport {teleport:g}"
        return _fixed(store, name, personalised_pagerank(order, teleport))
    if settings.filter == "sgc":
        _require_self_loops(store)
        return _fixed(store, "SGC", fixed.sgc(order))
    return _terms(store, settings, order)


def _terms(store: Store, settings: ExportSettings, order: int) -> Signal:
    basis, parameters = settings.basis or store.basis, _given(settings, *_BASIS_PARAMETERS)
    store.change_of_basis(basis, order, **parameters)  # refuses before anything is written
    return Signal(
        f"the {basis} terms 0 to {order}",
        (order + 1, store.channels),
        lambda rows: store.read(basis, order, rows, **parameters),
    )


def _learned(store: Store, path: str, seed: int | None) -> Signal:
    run = open_run(path)
    seeds, seed = run.record.seeds, run.best_seed() if seed is None else seed
    if seed not in seeds:
        raise InputError(f"{path} has no seed {seed}. It has: {', '.join(map(str, seeds))}.")
    weights = run.weights(store)[seeds.index(seed)]
    return _weighted(store, f"the filter of {run.path.name}, seed {seed}", weights)


def _interpolated(
    store: Store, name: str, response: fixed.Response, order: int, progress: Progress
) -> Signal:
    found, error, largest = fixed.interpolate(response, order)
    if error > _POOR_FIT * largest:
        problem = f"A polynomial of order {order} misses {name} by up to {error:.2g}."
        progress(Notice(f"{problem} A higher order, or a smoother response, fits better.", True))
    return _fixed(store, name, found, error)


def _fixed(store: Store, name: str, found: Filter, error: float | None = None) -> Signal:
    shared = Filter(found.basis, found.alpha.repeat(store.channels, axis=1))
    return _weighted(store, f"{name}, at order {found.order}", shared.weights(store), error)


def _weighted(
    store: Store, name: str, weights: NDArray[np.float64], error: float | None = None
) -> Signal:
    def read(rows: slice) -> NDArray[np.float32]:
        stored = store.read_stored(rows, len(weights) - 1)
        return np.asarray(np.einsum("nkc,kc->nc", stored, weights), np.float32)

    return Signal(f"the features after {name}", (store.channels,), read, error)


def _require_self_loops(store: Store) -> None:
    if not store.self_loops:
        raise InputError(
            f"SGC propagates over a graph with self loops, and {store.path} was made without "
            "them. Precompute with --self-loops, or take powers of this graph with "
            "--basis monomial."
        )


def _refuse_unused(settings: ExportSettings) -> None:
    """A flag that would be ignored probably means that the user wanted another output."""
    if len(chosen := _given(settings, "basis", "filter", "run", "response")) > 1:
        raise InputError(
            f"{' and '.join(map(flag_name, chosen))} each choose what to write. Give one."
        )
    needs = {
        "teleport": (settings.filter == "ppr", "with --filter ppr"),
        "time": (settings.filter == "heat", "with --filter heat"),
        "seed": (settings.run is not None, "with --run"),
        "order": (settings.run is None, "without --run, which has its own order"),
        **dict.fromkeys(_BASIS_PARAMETERS, (set(chosen) <= {"basis"}, "with --basis")),
    }
    for name in _given(settings, *needs):
        if not needs[name][0]:
            raise InputError(f"{flag_name(name)} applies only {needs[name][1]}.")


def _given(settings: ExportSettings, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(settings, name)) is not None}
