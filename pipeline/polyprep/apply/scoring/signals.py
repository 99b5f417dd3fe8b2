"""A signal on its way along a path: its values at new nodes, and at the known nodes beside them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.scoring.lookup import Lookup, Source
from polyprep.apply.scoring.neighbors import Edges, Joining, reweighted
from polyprep.apply.scoring.rows import RowTable
from polyprep.engine.remaking import Remake
from polyprep.store.contents import FEATURES, PathStep
from polyprep.store.polynomials import Floats
from polyprep.store.reader import Store
from polyprep.store.views import View
from polyprep.views.signals import sketch
from polyprep.views.signals.catalog import open_signal
from polyprep.views.signals.labels import TrainingLabels, own_training_labels

DEGREE, SKETCH = "degree", "sketch"


class Known(NamedTuple):
    """Values at known nodes: the table's first term, times the factor."""

    table: RowTable
    factor: Floats | float = 1.0


def at_new_nodes(store: Store, view: View, nodes: Joining) -> Floats:
    """Zeros stand for what is unknown: a new node's label, and its sketch if it has no id."""
    kind = view.signal_kind if view.node_type == store.contents.target else None
    if kind == FEATURES:
        return nodes.features
    if kind == DEGREE:
        counts = [
            edge_counts(store, step, nodes).sum(axis=1) + has_loops(store, step)
            for step in degree_steps(view)
        ]
        return np.asarray(np.log1p(np.stack(counts, axis=1)))
    if kind == SKETCH and nodes.ids is not None:
        return sketch.signs(sketch.keys_of(nodes.ids), slice(0, view.channels)).astype(float)
    return np.zeros((nodes.neighbors.count, view.channels))


def at_known_nodes(applied: AppliedRun, key: str, done: int, lookup: Lookup) -> Known:
    """The signal of the predictor's input `key`, where it has arrived after `done` steps."""
    store, inputs = applied.store, applied.predictor.inputs
    view, training = inputs[key].view, applied.predictor.training_labels(key)
    node_type = store.contents.steps[view.steps[done]].sender
    wanted = Remake(view, node_type, done, training=training)
    if done:
        return Known(_on_the_way(store, wanted, lookup))
    if (spectral := inputs.get(view.signal)) is not None and spectral.view.is_spectral:
        sizes = store.spectral_view(view.signal).polynomials.sizes[0]
        return Known(lookup.vectors(spectral.view, spectral.terms, node_type), sizes)
    source = _labels(store, view, training) if view.uses_labels else _values(store, view, lookup)
    like = np.empty((1, view.channels), np.float32)
    return Known(lookup.table([view.signal], wanted.record.fingerprint, node_type, like, source))


def has_targets(view: View) -> bool:
    """Whether its channels are pairs: the mean of a regression's target, and the share known."""
    names = view.channel_names or ()
    return view.uses_labels and names[1:2] == (f"{names[0]}:known",)


def degree_steps(view: View) -> list[PathStep]:
    """The step that each channel of a degree signal counts."""
    return [step for step in view.contents.steps.values() if step.receiver == view.node_type]


def edge_counts(store: Store, step: PathStep, nodes: Joining) -> Edges:
    """What each new edge along `step` adds to a degree. Given weights add nothing more."""
    edges = nodes.neighbors.by_step[step]
    is_weighted = store.relations[step.relation].weighted
    return reweighted(edges, np.ones(edges.nnz)) if is_weighted else edges


def has_loops(store: Store, step: PathStep) -> bool:
    return store.self_loops and step.sender == step.receiver


def _on_the_way(store: Store, wanted: Remake, lookup: Lookup) -> RowTable:
    """The first steps of a path: the store's own view of them, or else one that is made."""
    view, stored = wanted.view, store.contents.views.get(wanted.name)
    if stored and stored == view.contents.views.get(wanted.name) and not has_targets(view):
        return lookup.view(store.view(wanted.name), 1)
    owners = [view.signal, store.contents.graph_stage(view.steps[wanted.steps - 1])]
    return lookup.remade(owners, wanted, _as_totals if has_targets(view) else np.asarray)


def _as_totals(pairs: NDArray[Any]) -> NDArray[Any]:
    """A mean over the known labels cannot be averaged again. Times their share, it can."""
    pairs[..., ::2] *= pairs[..., 1::2]
    return pairs


def _values(store: Store, view: View, lookup: Lookup) -> Source:
    signal = cache(lambda: open_signal(store.stages, view.signal))

    def source(rows: slice) -> NDArray[Any]:
        store.matrix(view.steps[0])  # refuses a store that has been cleaned
        offset, scale = signal().transform(slice(0, view.channels))
        values = signal().raw_rows(lookup.positions(rows, view.node_type))
        return np.asarray((values - offset) * scale, np.float32)[:, None]

    return source


def _labels(store: Store, view: View, training: TrainingLabels | None) -> Source:
    loaded = cache(lambda: training or own_training_labels(store.stages))

    def source(rows: slice) -> NDArray[Any]:
        known, values, info = loaded()
        span = slice(*np.searchsorted(known, [rows.start, rows.stop]))
        part = TrainingLabels(known[span] - rows.start, values[span], info)
        names = list(view.channel_names or ())
        places, channels, cells = part.cells(names, slice(0, view.channels))
        found = np.zeros((rows.stop - rows.start, 1, view.channels), np.float32)
        found[part.rows[places], 0, channels] = cells
        return found

    return source
