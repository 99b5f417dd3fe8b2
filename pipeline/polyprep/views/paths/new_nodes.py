"""A new node's path views, from its neighbours' views of one step fewer.

Those were made without the new node. Where a neighbour would now receive from it, the new node's
own value is added to that neighbour's mean.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats
from polyprep.views.operators.new_nodes import (
    UNSEEN,
    KnownNodes,
    NewNodes,
    Table,
    WantedView,
    at_edges,
    edge_nodes,
    has_loops,
    pieces,
    reverse,
    reweighted,
    summed,
)
from polyprep.views.paths.steps import MAX
from polyprep.views.signals.catalog import open_signal


class NewPaths(ABC):
    """The walk along a path. A subclass says what sets out on it."""

    def __init__(self, wanted: WantedView, known: KnownNodes) -> None:
        self._view, self._contents = wanted.view, known.store.contents
        self._steps = steps = [self._contents.steps[name] for name in wanted.view.steps]
        target = self._contents.target
        # Both go by how many steps the signal has taken before one that can reach a new node.
        self._tables = {
            done: self._table(wanted, known, done)
            for done, step in enumerate(steps)
            if step.receiver == target
        }
        self._degrees = {
            done: known.degrees(steps[done - 1].name, steps[done].sender)
            for done in self._tables
            if done and steps[done - 1].sender == target
        }

    def __call__(self, nodes: NewNodes) -> Floats:
        own = [self._start(nodes)]  # after each step
        for done, step in enumerate(self._steps):
            loop = has_loops(self._contents, step)
            if done not in self._tables:
                own.append(np.zeros_like(own[0]))
            elif self._view.operator == MAX and done == len(self._steps) - 1:
                own.append(self._largest(done, nodes, own[-1] if loop else None))
            else:
                weight = nodes.by_step[step].sum(axis=1) + loop
                total = self._total(done, nodes, own) + loop * own[-1]
                own.append(total / np.where(weight > 0, weight, 1)[:, None])
        return own[-1][:, None]

    @abstractmethod
    def _table(self, wanted: WantedView, known: KnownNodes, done: int) -> Table:
        """What known nodes hold after `done` steps."""

    def _start(self, nodes: NewNodes) -> Floats:
        """What the new nodes hold before the first step."""
        return np.zeros((nodes.count, self._view.channels))

    def _total(self, done: int, nodes: NewNodes, own: list[Floats]) -> Floats:
        """The weighted sum of what the neighbours hold after `done` steps, once the node joins."""
        table, step = self._tables[done], self._steps[done]
        edges, rows = nodes.by_step[step], nodes.rows[step.sender]
        if done not in self._degrees:
            return summed(edges, rows, table)[:, 0]
        sent = at_edges(nodes.by_step[reverse(self._contents, self._steps[done - 1])], edges)
        before = self._degrees[done].read(rows)[edges.indices]
        share = np.divide(sent, before + sent, out=np.zeros(edges.nnz), where=sent > 0)
        kept = summed(reweighted(edges, edges.data * (1 - share)), rows, table)[:, 0]
        echo = reweighted(edges, edges.data * share).sum(axis=1)[:, None] * own[-2]
        return np.asarray(kept + echo)

    def _largest(self, done: int, nodes: NewNodes, own: Floats | None) -> Floats:
        table, step = self._tables[done], self._steps[done]
        edges, shape = nodes.by_step[step], (nodes.count, self._view.channels)
        largest = np.full(shape, -np.inf) if own is None else own.copy()
        receivers, rows = edge_nodes(edges), nodes.rows[step.sender][edges.indices]
        receivers, rows = receivers[rows != UNSEEN], rows[rows != UNSEEN]
        for piece in pieces(len(rows), table):
            np.maximum.at(largest, receivers[piece], table.read(rows[piece])[:, 0])
        return np.where(np.isfinite(largest), largest, 0)


class SignalPaths(NewPaths):
    """The path operator's rule for new nodes."""

    def __init__(self, wanted: WantedView, known: KnownNodes) -> None:
        self._signal = open_signal(known.store, wanted.view.signal)
        super().__init__(wanted, known)

    def _table(self, wanted: WantedView, known: KnownNodes, done: int) -> Table:
        view, node_type = wanted.view, self._steps[done].sender
        if done:
            return known.view(wanted, node_type, done)

        def source(rows: slice) -> NDArray[Any]:
            known.store.input_folder(self._contents.graph_stage(view.steps[0]))  # unless cleaned
            return self._signal.at(known.positions(rows, node_type)).astype(np.float32)[:, None]

        like, record = np.empty((1, view.channels), np.float32), self._signal.record
        about = record.transform, record.scaling
        return known.table([view.signal], about, node_type, like, source)

    def _start(self, nodes: NewNodes) -> Floats:
        if self._view.node_type != self._contents.target:
            return super()._start(nodes)
        return self._signal.at_new_nodes(nodes)

    def _total(self, done: int, nodes: NewNodes, own: list[Floats]) -> Floats:
        if done:
            return super()._total(done, nodes, own)
        return self._signal.sent_to(nodes, self._steps[0], self._tables[0])
