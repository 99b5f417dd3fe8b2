"""The signal `degree`: log(1 + count) of a node's edges, for each relation and direction."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.files import fingerprint
from polyprep.store.blueprint import PathStep
from polyprep.store.contents import Contents
from polyprep.store.matrices import GraphArrays
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.records import SignalRecord
from polyprep.views.operators.new_nodes import (
    Edges,
    NewNodes,
    Table,
    at_edges,
    edge_nodes,
    has_loops,
    reverse,
)
from polyprep.views.signals.signal import Signal, SignalKind

DEGREE = "degree"


def _steps_into(contents: Contents, node_type: str) -> list[str]:
    return [step.name for step in contents.steps.values() if step.receiver == node_type]


class _Degrees(Signal):
    @cached_property
    def _matrices(self) -> list[tuple[GraphArrays, bool]]:
        """Each channel's matrix, and whether its weights are counts of repeated edges."""
        contents, found = self.store.contents, []
        for step in _steps_into(contents, self.record.node_type):
            given = contents.relations[contents.steps[step].relation].weighted
            found.append((self.store.matrix(step), contents.is_weighted(step) and not given))
        return found

    @property
    def span_rows(self) -> int:
        return min(self._matrices[0][0].offsets.chunks[0], 2**20 // min(self.record.channels, 128))

    def raw(self, rows: slice, channels: slice) -> NDArray[Any]:
        return self._logarithms(rows, slice(rows.start + 1, rows.stop + 1), channels)

    def raw_rows(self, nodes: Positions) -> NDArray[Any]:
        return self._logarithms(nodes, nodes + 1, slice(None))

    def at_new_nodes(self, nodes: NewNodes) -> Floats:
        contents = self.store.contents
        steps = [contents.steps[name] for name in _steps_into(contents, contents.target)]
        counts = [self._added(nodes, s).sum(axis=1) + has_loops(contents, s) for s in steps]
        return np.asarray(np.log1p(np.stack(counts, axis=1)))

    def sent_to(self, nodes: NewNodes, step: PathStep, stored: Table) -> Floats:
        """A new node's edges raise its neighbours' degrees."""
        contents, edges = self.store.contents, nodes.by_step[step]
        counts = np.expm1(stored.read(nodes.rows[step.sender])[edges.indices, 0], dtype=float)
        for channel, name in enumerate(_steps_into(contents, step.sender)):
            if (inward := contents.steps[name]).sender == contents.target:
                counts[:, channel] += at_edges(self._added(nodes, reverse(contents, inward)), edges)
        total = np.zeros((nodes.count, self.record.channels))
        np.add.at(total, edge_nodes(edges), edges.data[:, None] * np.log1p(counts))
        return total

    def _added(self, nodes: NewNodes, step: PathStep) -> Edges:
        """What each new edge along `step` adds to a degree. Given weights add nothing more."""
        edges = nodes.by_step[step]
        return edges.sign() if self.store.contents.relations[step.relation].weighted else edges

    def _logarithms(self, nodes: Any, following: Any, channels: slice) -> Singles:
        counts = [
            matrix.degrees.read(nodes)
            if matrix.degrees is not None and repeats
            else matrix.offsets.read(following) - matrix.offsets.read(nodes)
            for matrix, repeats in self._matrices[channels]
        ]
        return np.asarray(np.log1p(np.stack(counts, axis=1), dtype=np.float64), np.float32)


def _declare(contents: Contents, node_type: str) -> Contents:
    steps = _steps_into(contents, node_type)
    for step in steps:
        contents = with_matrix(contents, step)
    matrices = [contents.fingerprint_of(contents.graph_stage(step)) for step in steps]
    record = SignalRecord(
        kind=DEGREE,
        node_type=node_type,
        channels=len(steps),
        channel_names=[f"{DEGREE}:{step}" for step in steps],
        fingerprint=fingerprint(DEGREE, matrices),
    )
    return contents.with_signal(record)


KIND = SignalKind(
    name=DEGREE,
    declare=_declare,
    open=_Degrees,
    exists=lambda contents, node_type: bool(_steps_into(contents, node_type)),
    bare_operator="mean",
)
