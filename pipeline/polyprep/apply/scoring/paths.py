"""A new node's path views, from its neighbours' views of one step fewer.

Those were made without the new node. Where a neighbour would now receive from it, the new node's
own value is added to that neighbour's mean.
"""

import numpy as np

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.scoring import signals
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import Edges, Joining, edge_nodes, pieces, reweighted, summed
from polyprep.store.contents import REVERSE, PathStep
from polyprep.store.polynomials import Floats
from polyprep.views.operators.paths import MAX


class NewPaths:
    """Makes the predictor's input `key`, which is a path view."""

    def __init__(self, applied: AppliedRun, key: str, lookup: Lookup) -> None:
        self._store, self._view = applied.store, applied.predictor.inputs[key].view
        self._target = target = self._store.contents.target
        self._steps = steps = [self._store.contents.steps[name] for name in self._view.steps]
        # Both go by how many steps the signal has taken before one that can reach a new node.
        self._known = {
            done: signals.at_known_nodes(applied, key, done, lookup)
            for done, step in enumerate(steps)
            if step.receiver == target
        }
        self._degrees = {
            done: lookup.degrees(steps[done - 1].name, steps[done].sender)
            for done in self._known
            if done and steps[done - 1].sender == target
        }

    def make(self, nodes: Joining) -> Floats:
        own = [signals.at_new_nodes(self._store, self._view, nodes)]  # after each step
        for done, step in enumerate(self._steps):
            loop = signals.has_loops(self._store, step)
            if done not in self._known:
                own.append(np.zeros_like(own[0]))
            elif self._view.operator == MAX and done == len(self._steps) - 1:
                own.append(self._largest(done, nodes, own[-1] if loop else None))
            else:
                weight = nodes.neighbors.by_step[step].sum(axis=1) + loop
                total = self._total(done, nodes, own) + loop * own[-1]
                own.append(total / np.where(weight > 0, weight, 1)[:, None])
        if signals.has_targets(self._view):
            totals, shares = own[-1][:, ::2], own[-1][:, 1::2]
            np.divide(totals, shares, out=totals, where=shares > 0)
        return own[-1][:, None]

    def _total(self, done: int, nodes: Joining, own: list[Floats]) -> Floats:
        """The weighted sum of what the neighbours hold after `done` steps, once the node joins."""
        (table, factor), step = self._known[done], self._steps[done]
        edges, rows = nodes.neighbors.by_step[step], nodes.neighbors.rows[step.sender]
        if not done and self._view.signal_kind == signals.DEGREE:
            return self._total_degrees(nodes)
        if done not in self._degrees:
            return summed(edges, rows, table)[:, 0] * factor
        sent = _at_edges(nodes.neighbors.by_step[self._reverse(self._steps[done - 1])], edges)
        before = self._degrees[done].read(rows)[edges.indices]
        share = np.divide(sent, before + sent, out=np.zeros(edges.nnz), where=sent > 0)
        kept = summed(reweighted(edges, edges.data * (1 - share)), rows, table)[:, 0]
        echo = reweighted(edges, edges.data * share).sum(axis=1)[:, None] * own[-2]
        return np.asarray(kept + echo)

    def _total_degrees(self, nodes: Joining) -> Floats:
        """The same for the degrees themselves, which the new edges raise."""
        first = self._steps[0]
        edges, rows = nodes.neighbors.by_step[first], nodes.neighbors.rows[first.sender]
        counts = np.expm1(self._known[0].table.read(rows)[edges.indices, 0], dtype=float)
        for channel, step in enumerate(signals.degree_steps(self._view)):
            if step.sender == self._target:
                gained = signals.edge_counts(self._store, self._reverse(step), nodes)
                counts[:, channel] += _at_edges(gained, edges)
        total = np.zeros((edges.shape[0], self._view.channels))
        np.add.at(total, edge_nodes(edges), edges.data[:, None] * np.log1p(counts))
        return total

    def _largest(self, done: int, nodes: Joining, own: Floats | None) -> Floats:
        (table, factor), step = self._known[done], self._steps[done]
        edges, shape = nodes.neighbors.by_step[step], (nodes.neighbors.count, self._view.channels)
        largest = np.full(shape, -np.inf) if own is None else own.copy()
        receivers, rows = edge_nodes(edges), nodes.neighbors.rows[step.sender][edges.indices]
        for piece in pieces(edges.nnz, table):
            np.maximum.at(largest, receivers[piece], table.read(rows[piece])[:, 0] * factor)
        return np.where(np.isfinite(largest), largest, 0)

    def _reverse(self, step: PathStep) -> PathStep:
        steps = self._store.contents.steps
        backwards = steps.get(REVERSE + step.name)
        return backwards or steps[step.relation]


def _at_edges(weights: Edges, edges: Edges) -> Floats:
    """The entries of `weights` at the places of `edges`, in the order of `edges.data`."""
    return np.asarray(weights[edge_nodes(edges), edges.indices] if edges.nnz else np.zeros(0))
