"""What an export holds for each row: a basis's terms, filtered features, path views, or a run's
hidden layer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from polyprep.apply.exporting.fixed import fixed_filter
from polyprep.apply.prediction.batches import rows_of, steps
from polyprep.apply.prediction.seeds import chosen_seeds
from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.nn.bases import find_basis
from polyprep.runs.filters import Filter
from polyprep.runs.reader import RunFolder, open_run
from polyprep.settings.apply import PredictorSettings
from polyprep.settings.base import flag_name
from polyprep.settings.export import ExportSettings
from polyprep.store.blueprint import REVERSE
from polyprep.store.folder import StoreFolder
from polyprep.store.records import HISTORY, LABELS
from polyprep.store.views import SpectralView, View
from polyprep.views.rows.own import OWN

_BASIS_PARAMETERS = "a", "b", "gamma", "sqrt_beta"


@dataclass(frozen=True, kw_only=True)
class ExportPart:
    """Some terms of some channels. `read` takes ascending rows."""

    description: str
    channels: list[str]  # their names, which tell apart those of different signals
    given_names: tuple[str, ...] | None = None  # the channels' names in the store
    lists: list[str]  # for each term, its column in a table that is not flat
    endings: list[str]  # for each term, what follows a channel's name in a flat one
    has_term_axis: bool = True
    read: Callable[[Positions], NDArray[np.float32]]
    read_bytes: int  # for each row, as float32
    chunk_rows: int
    resident_bytes: int = 0  # what a model and its library take
    fitting_error: float | None = None
    uses_labels: bool = False  # whether it holds the training labels of the store's first split
    split: Callable[[Positions], NDArray[np.int8]] | None = None  # of the run that it came from


def choose_parts(
    store: StoreFolder, settings: ExportSettings, progress: Progress
) -> list[ExportPart]:
    _refuse_unused(settings)
    if settings.run is not None:
        run = open_run(settings.run)
        seed = run.best_seed() if settings.seed is None else settings.seed
        chosen_seeds(run, seed)  # refuses one that the run lacks
        if settings.hidden_layer:
            return [_hidden_layer(store, run, seed, settings, progress)]
        weights = run.weights(store)[run.record.seeds.index(seed)]
        view = store.spectral_view(run.record.views[0].name)
        return [_weighted(view, f"the filter of {run.path.name}, seed {seed}", weights)]
    everything = settings.flat and not _given(settings, "filter", "response")
    names = (
        store.match_views(settings.views) if everything or settings.views else [store.view().name]
    )
    if len(store.views) > 1 and not (settings.flat or settings.views):
        others = f"--flat or --views takes more of the store's {len(store.views):,}"
        progress(Notice(f"Exporting the view {names[0]} alone. {others}."))
    views = list(map(store.view, names))
    is_spectral = any(isinstance(view, SpectralView) for view in views)
    if not is_spectral and _given(settings, "basis", "order", "filter", "response"):
        store.spectral_view(names[0])  # refuses, and says why
    return [
        _spectral(view, settings, progress) if isinstance(view, SpectralView) else _path(view)
        for view in views
    ]


def _spectral(view: SpectralView, settings: ExportSettings, progress: Progress) -> ExportPart:
    order = view.order if settings.order is None else settings.order
    if _given(settings, "filter", "response"):
        name, found, error = fixed_filter(view, settings, order, progress)
        shared = Filter(found.basis, found.alpha.repeat(view.channels, axis=1))
        return _weighted(
            view, f"{name}, at order {order}", shared.weights_on(view.polynomials), error
        )
    # Powers are what people mean by hops, and unlike OptBasis they mean the same in every store.
    as_powers = settings.flat and find_basis(view.basis).adaptive
    basis = settings.basis or ("monomial" if as_powers else view.basis)
    parameters = _given(settings, *_BASIS_PARAMETERS)
    view.change_of_basis(basis, order, **parameters)  # refuses before anything is written
    return ExportPart(
        description=f"the {basis} terms 0 to {order}",
        channels=_channel_names(view),
        given_names=view.channel_names,
        lists=[f"{_type_prefix(view)}term_{k}" for k in range(order + 1)],
        endings=[f"_hop{k}" for k in range(order + 1)],
        read=lambda rows: view.read(basis, order, rows, **parameters),
        read_bytes=4 * (order + 1) * view.channels,
        chunk_rows=view.chunk_rows,
    )


def _weighted(
    view: SpectralView, name: str, weights: NDArray[np.float64], fitting_error: float | None = None
) -> ExportPart:
    def read(rows: Positions) -> NDArray[np.float32]:
        stored = view.read_stored(rows, len(weights) - 1)
        return np.asarray(np.einsum("nkc,kc->nc", stored, weights), np.float32)

    return ExportPart(
        description=f"the features after {name}",
        channels=_channel_names(view),
        given_names=view.channel_names,
        lists=[f"{_type_prefix(view)}features"],
        endings=["_filtered"],
        has_term_axis=False,
        read=read,
        read_bytes=4 * weights.size,
        chunk_rows=view.chunk_rows,
        fitting_error=fitting_error,
    )


def _path(view: View) -> ExportPart:
    """Its flat names say in words what its own name does, since SQL trips over `~` and `/`."""
    path = [step.replace(REVERSE, "rev_") for step in view.steps]
    suffixes = [word for word in re.split(r"[:@+]", view.name)[1:] if word != view.operator]
    operator = {LABELS: "mean", OWN: ""}.get(view.operator, view.operator)
    words = [operator * (bool(path) or operator != "mean"), *path, *suffixes]
    return ExportPart(
        description=f"the view {view.name}",
        channels=_channel_names(view),
        given_names=view.channel_names,
        lists=[view.name],
        endings=["".join(f"_{word}" for word in words if word)],
        read=lambda rows: view.read(rows=rows),
        read_bytes=4 * view.channels,
        uses_labels=view.uses_labels,
        chunk_rows=view.chunk_rows,
    )


def _hidden_layer(
    store: StoreFolder, run: RunFolder, seed: int, settings: ExportSettings, progress: Progress
) -> ExportPart:
    """That of the seed's MLP, or of the one with most weight in its blend."""
    from polyprep.apply.prediction.predictor import STEP_BYTES, Predictor  # which imports torch

    chosen = PredictorSettings(store=store.path, seed=seed, memory=settings.memory)
    predictor = Predictor(run.path, chosen, progress)
    if not (networks := [each for each in predictor.members[seed] if each.model.has_hidden_layer]):
        raise InputError("This model has no hidden layer. Train --model mlp.")
    network, step = max(networks, key=lambda each: each.weight), predictor.step_rows()

    def read(rows: Positions) -> NDArray[np.float32]:
        values = {key: each.read(rows) for key, each in predictor.inputs.items()}
        parts = (predictor.converted(rows_of(values, part)) for part in steps(len(rows), step))
        return np.concatenate([network.model.hidden(network.by_view(part)) for part in parts])

    width, splits = read(np.arange(1)).shape[1], predictor.splits
    name = splits.saved[0].hidden_layer_name if splits.saved else "hidden"
    if not splits.saved:
        text = f"{run.path} did not keep its split. Give a second round the same one, or it leaks."
        progress(Notice(text, warning=True))
    if store.rows < store.nodes:
        text = (
            f"{store.path} keeps {store.rows:,} of {store.nodes:,} nodes, and --features needs all."
        )
        progress(Notice(f"{text} For a second round, precompute with --nodes all.", warning=True))
    return ExportPart(
        description=f"the hidden layer of {run.path.name}, seed {seed}",
        channels=[f"{name}_{unit}" for unit in range(width)],
        lists=[name],
        endings=[""],
        has_term_axis=False,
        read=read,
        read_bytes=predictor.row_bytes + 4 * width,
        chunk_rows=store.view().chunk_rows,
        split=(lambda rows: splits.roles(store.row_keys(rows))[0]) if splits.saved else None,
        resident_bytes=psutil.Process().memory_info().rss + 2 * STEP_BYTES,
    )


def _channel_names(view: View) -> list[str]:
    kind, prefix = view.signal_kind, _type_prefix(view)
    unnamed = "x{}" if kind == "features" else "{}"
    names = list(view.channel_names or map(unnamed.format, range(view.channels)))
    if kind == HISTORY:  # from "mean amount (30d)"
        names = ["_".join(re.findall(r"[^\s()]+", name)) for name in names]
    elif kind != "features":
        names = [name.replace(REVERSE, "rev_") for name in names]
    prefix += "sketch_" * (kind == "sketch")
    return [prefix + name.replace(", hop ", "_hop") for name in names]


def _type_prefix(view: View) -> str:
    return "" if view.node_type == view.contents.target else f"{view.node_type}_"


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
        "hidden_layer": (settings.run is not None, "with --run"),
        "views": (settings.run is None, "without --run, which has its own views"),
        "order": (settings.run is None, "without --run, which has its own order"),
        **dict.fromkeys(_BASIS_PARAMETERS, (set(chosen) <= {"basis"}, "with --basis")),
    }
    for name in _given(settings, *needs):
        if not needs[name][0]:
            raise InputError(f"{flag_name(name)} applies only {needs[name][1]}.")


def _given(settings: ExportSettings, *names: str) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in names}
    return {name: each for name, each in values.items() if each is not None and each is not False}
