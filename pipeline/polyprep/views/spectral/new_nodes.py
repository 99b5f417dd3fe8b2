"""A new node's spectral vectors, from those that are stored for its neighbours.

The stored recurrence is run at the new node. Its neighbours' vectors feed it, but the new edges
also change those: the node's own values reach the neighbours and come back, and each neighbour's
other edges lose some weight to the new one. That change is followed outwards along a short chain,
which stands in for a tree with the graph's mean degree. Hops 0 to 2 are exact unless the
neighbours are joined to each other, and later hops are approximate.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.store.contents import GRAPH
from polyprep.store.polynomials import Polynomials
from polyprep.views.operators.new_nodes import (
    UNSEEN,
    KnownNodes,
    NewNodes,
    WantedView,
    edge_nodes,
    reweighted,
    steps_to_target,
    summed,
)
from polyprep.views.signals.catalog import open_signal


class Star(NamedTuple):
    """New nodes, and sums over each one's edges.

    w is an edge's entry of P, and c the factor by which it shrinks the neighbour's other entries.
    """

    signal: Floats  # (nodes, channels)
    loop: Floats  # (nodes,) P's own entry, with --self-loops
    reach: Floats  # (nodes,) Σ w²
    onward: Floats  # (nodes,) Σ w²c²
    received: Floats  # (nodes, terms, channels) Σ w · (the neighbour's stored vectors)
    lost: Floats  # the same, with w(c - 1)


class NewVectors:
    """The spectral operator's rule for new nodes."""

    def __init__(self, wanted: WantedView, known: KnownNodes) -> None:
        view, contents = known.store.spectral_view(wanted.view.name), known.store.contents
        self._polynomials = view.polynomials.up_to(wanted.terms - 1)
        self._loop = contents.self_loops
        self._mean_degree = contents.entries[GRAPH] / contents.nodes
        self._type, self._target = view.node_type, contents.target  # it is zero on other types
        self._signal = open_signal(known.store, view.signal)
        kinds = {step.sender for step in steps_to_target(contents)}
        self._vectors = {kind: known.view(wanted, kind) for kind in kinds}
        self._degrees = {kind: known.degrees(None, kind) for kind in kinds}
        # No stored value exceeds √N. A conversion caps the terms itself, by the training store's N.
        self._most = np.inf if wanted.is_converted else 1.01 * math.sqrt(view.nodes)

    def __call__(self, nodes: NewNodes) -> Floats:
        shape = nodes.count, self._polynomials.gamma.shape[1]
        own = nodes.degrees + self._loop
        each = (self._sums(kind, nodes, own) for kind in nodes.undirected)
        star = Star(
            self._signal.at_new_nodes(nodes) if self._type == self._target else np.zeros(shape),
            1 / own if self._loop else np.zeros(nodes.count),
            *(np.sum(parts, axis=0) for parts in zip(*each, strict=True)),
        )
        vectors = _stored_vectors(star, self._polynomials, self._mean_degree)
        vectors[:, 1:] = vectors[:, 1:].clip(-self._most, self._most)
        return vectors

    def _sums(self, kind: str, nodes: NewNodes, degrees: Floats) -> list[Floats]:
        """The sums of a `Star`, over the neighbours of one type. `degrees` are the new nodes'."""
        from scipy import sparse

        edges, rows = nodes.undirected[kind], nodes.rows[kind]
        before = self._degrees[kind].read(rows)[edges.indices].astype(float)
        after = before + edges.data
        entries = edges.data / np.sqrt(degrees[edge_nodes(edges)] * after)
        shrink = np.where(before > 0, np.sqrt(before / after), 1)
        both = sparse.vstack([reweighted(edges, entries * factor) for factor in (1, shrink - 1)])
        sums = summed(both, rows, self._vectors[kind])
        if kind == self._type and len(unseen := np.flatnonzero(rows == UNSEEN)):
            alone = self._alone(nodes.neighbor_ids[kind][unseen])
            sums += (both.tocsc()[:, unseen] @ alone.reshape(len(alone), -1)).reshape(sums.shape)
        return [
            reweighted(edges, entries**2).sum(axis=1),
            reweighted(edges, entries**2 * before / after).sum(axis=1),
            *np.split(sums, 2),
        ]

    def _alone(self, ids: NDArray[Any]) -> Floats:
        """The vectors that these nodes would have stored, had they been there without edges."""
        x, none = self._signal.of_ids(ids), np.zeros(len(ids))
        nothing = np.zeros((len(ids), *self._polynomials.gamma.shape))
        star = Star(x, none, none, none, nothing, nothing)
        return _stored_vectors(star, self._polynomials, self._mean_degree)


def _stored_vectors(star: Star, polynomials: Polynomials, mean_degree: float) -> Floats:
    """(nodes, terms, channels), scaled as the store's own are."""
    sizes, gamma, sqrt_beta = polynomials.sizes, *polynomials.rule.values()
    received, lost = star.received * sizes, star.lost * sizes
    degree = max(mean_degree, 1)
    first, further = degree**-0.5, math.sqrt(degree - 1) / degree
    shrunk = np.sqrt(star.onward / np.where(star.reach > 0, star.reach, 1))[:, None]
    # Place 0 is the new node, and place d the change at distance d, weighted by the edges to it.
    now = np.zeros((polynomials.order // 2 + 3, *star.signal.shape))
    now[0], before, terms = star.signal, np.zeros_like(now), [star.signal]
    for k in range(polynomials.order):
        moved = np.zeros_like(now)
        moved[0] = star.loop[:, None] * now[0] + received[:, k] + now[1]
        # P times a stored term is a sum of the terms beside it.
        moved[1] = sqrt_beta[k + 1] * lost[:, k + 1] + gamma[k] * lost[:, k]
        moved[1] += sqrt_beta[k] * lost[:, k - 1] if k else 0
        moved[1] += star.reach[:, None] * now[0] + first * shrunk * now[2]
        moved[2] = first * (shrunk * now[1] + lost[:, k])
        moved[2:-1] += further * now[3:]
        moved[3:] += further * now[2:-1]
        before, now = now, (moved - gamma[k] * now - sqrt_beta[k] * before) / sqrt_beta[k + 1]
        terms.append(now[0])
    return np.stack(terms, axis=1) * np.divide(1, sizes, out=np.zeros_like(sizes), where=sizes > 0)
