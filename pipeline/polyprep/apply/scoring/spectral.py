"""A new node's spectral vectors, from those that are stored for its neighbours.

The stored recurrence is run at the new node. Its neighbours' vectors feed it, but the new edges
also change those: the node's own values reach the neighbours and come back, and each neighbour's
other edges lose some weight to the new one. That change is followed outwards along a short chain,
which stands in for a tree with the graph's mean degree. Hops 0 to 2 are exact unless the
neighbours are joined to each other, and later hops are approximate.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.conversion import limits
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import (
    Joining,
    Neighbors,
    edge_nodes,
    reweighted,
    steps_to_target,
    summed,
)
from polyprep.store.contents import GRAPH
from polyprep.store.polynomials import Floats, Polynomials


class Star(NamedTuple):
    """New nodes and their edges. With w for an edge's entry of P, and c for the factor by which
    the new edge shrinks the neighbour's other entries, these are sums over each node's edges."""

    signal: Floats  # (nodes, channels)
    loop: Floats  # (nodes,) P's own entry, with --self-loops
    reach: Floats  # (nodes,) Σ w²
    onward: Floats  # (nodes,) Σ w²c²
    received: Floats  # (nodes, terms, channels) Σ w · (the neighbour's stored vectors)
    lost: Floats  # the same, with w(c - 1)


class NewVectors:
    """Makes the predictor's input `key`, which is a spectral view."""

    def __init__(self, applied: AppliedRun, key: str, lookup: Lookup) -> None:
        store, wanted = applied.store, applied.predictor.inputs[key]
        view, contents = store.spectral_view(wanted.name), store.contents
        self._polynomials, self._loop = view.polynomials.up_to(wanted.terms - 1), store.self_loops
        self._is_own = view.node_type == contents.target  # else the signal is zero at new nodes
        kinds = {step.sender for step in steps_to_target(contents)}
        self._vectors = {kind: lookup.vectors(view, wanted.terms, kind) for kind in kinds}
        self._degrees = {kind: lookup.degrees(None, kind) for kind in kinds}
        self._mean_degree = contents.entries[GRAPH] / contents.nodes
        is_capped_later = view.name in applied.predictor.conversions
        self._most = np.array(np.inf) if is_capped_later else limits(self._polynomials)

    def make(self, nodes: Joining) -> Floats:
        neighbors, channels = nodes.neighbors, self._polynomials.gamma.shape[1]
        own = np.sum([e.sum(axis=1) for e in neighbors.undirected.values()], axis=0) + self._loop
        each = (self._sums(kind, neighbors, own) for kind in neighbors.undirected)
        star = Star(
            nodes.features if self._is_own else np.zeros((neighbors.count, channels)),
            1 / own if self._loop else np.zeros(neighbors.count),
            *(np.sum(parts, axis=0) for parts in zip(*each, strict=True)),
        )
        vectors = _stored_vectors(star, self._polynomials, self._mean_degree)
        return np.asarray(vectors.clip(-self._most, self._most))

    def _sums(self, kind: str, neighbors: Neighbors, degrees: Floats) -> list[Floats]:
        """The sums of a `Star`, over the neighbours of one type. `degrees` are the new nodes'."""
        edges, rows = neighbors.undirected[kind], neighbors.rows[kind]
        before = self._degrees[kind].read(rows)[edges.indices].astype(float)
        after = before + edges.data
        entries = edges.data / np.sqrt(degrees[edge_nodes(edges)] * after)
        shrink = np.where(before > 0, np.sqrt(before / after), 1)
        both = sparse.vstack([reweighted(edges, entries * factor) for factor in (1, shrink - 1)])
        return [
            reweighted(edges, entries**2).sum(axis=1),
            reweighted(edges, entries**2 * before / after).sum(axis=1),
            *np.split(summed(both, rows, self._vectors[kind]), 2),
        ]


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
