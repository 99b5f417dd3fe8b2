"""Seeded power-law graphs of any size, named like `generated:nodes=1e6,channels=128`.

A node's own features say little about its class, and its neighbours mostly share that class, so
the labels can be learned well only with the graph's help. Nothing is ever saved: any batch of
edges, or block of features, comes from the seed alone.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import check_limits
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.named import random_graph
from polyprep.inputs.source import Inputs, NodeType, Relation, Source
from polyprep.inputs.streams import (
    BATCH_BYTES,
    EdgeBatch,
    EdgeStream,
    FeatureStream,
    LabelStream,
    Split,
    SplitSource,
)
from polyprep.settings.names import TaskName

_EDGES_PER_NODE = 14.5  # as in ogbn-papers100M
_SIGNAL = 0.7  # the length of a class's mean, beside unit noise in every channel
_BATCH = BATCH_BYTES // 16


@dataclass(frozen=True)
class GeneratedGraph:
    nodes: int = 100_000
    edges: int = 0
    channels: int = 128
    classes: int = 8
    labeled: float = 1.0
    seed: int = 0

    @classmethod
    def parse(cls, name: str) -> "GeneratedGraph":
        kinds = {name: type(value) for name, value in asdict(cls()).items()}
        family, _, given = name.lower().partition(":")
        try:
            pairs = [part.split("=") for part in given.split(",") if part.strip()]
            graph = cls(**{key.strip(): kinds[key.strip()](float(value)) for key, value in pairs})
        except (KeyError, ValueError, OverflowError):
            graph = None
        if graph is None or family != "generated" or not graph._is_possible():
            raise InputError(
                f"Cannot make {name!r}. Write it like generated:nodes=1e6,edges=14.5e6,"
                "channels=128,classes=8,labeled=0.1,seed=0, with 2 to 1,024 classes, at least as "
                "many nodes, and a labeled share above 0 and up to 1."
            )
        graph = replace(graph, edges=graph.edges or round(_EDGES_PER_NODE * graph.nodes))
        check_limits(name, nodes=graph.nodes, edges=graph.edges, channels=graph.channels)
        return graph

    def _is_possible(self) -> bool:
        sizes = 2 <= self.classes <= min(self.nodes, 1024) and self.channels > 0
        return sizes and 0 < self.labeled <= 1 and min(self.edges, self.seed) >= 0

    @property
    def name(self) -> str:
        return "generated:" + ",".join(f"{key}={value}" for key, value in asdict(self).items())

    def key(self, purpose: str) -> int:
        return int(fingerprint(self.seed, purpose), 16) >> 1

    @cached_property
    def to_id(self) -> int:
        """A multiplier near the golden section of N, which spreads consecutive ranks evenly."""
        start = int(self.nodes * 0.6180339887)
        return next(m for m in range(start, 2 * self.nodes) if math.gcd(m, self.nodes) == 1)

    @cached_property
    def to_rank(self) -> int:
        return pow(self.to_id, -1, self.nodes)

    def labeled_nodes(self, start: int, stop: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The labelled nodes in a range, and a uniform number for each that picks its split."""
        draws = np.empty(stop - start)
        random_graph.fill_draws(draws, start, self.key("labels"))
        chosen = np.flatnonzero(draws < self.labeled)
        return chosen + start, draws[chosen] / self.labeled

    def _about(self, depends_on: float) -> dict[str, Any]:
        """The fields that all its streams have."""
        state = fingerprint("generated", self.nodes, self.classes, self.seed, depends_on)
        return {"name": self.name, "fingerprint": state, "graph": self}

    def features(self) -> "GeneratedFeatures":
        about = self._about(self.channels)
        return GeneratedFeatures(channels=self.channels, dtype="float32", **about)

    def source(self) -> Source:
        task: TaskName = "binary" if self.classes == 2 else "multiclass"
        info = LabelInfo(task, classes=tuple(range(self.classes)), metric="accuracy")
        return Source(
            types=(NodeType(count=self.nodes, features=self.features()),),
            relations=(Relation(edges=_Edges(count=self.edges, **self._about(self.edges))),),
            labels=_Labels(info=info, **self._about(self.labeled)),
            splits=_Splits(count=1, **self._about(self.labeled)),
        )


def locate_generated(name: str) -> Inputs:
    graph = GeneratedGraph.parse(name)
    return Inputs(
        name="generated",
        identity={"--dataset": graph.name},
        open=lambda _: graph.source(),
        dataset=graph.name,
    )


def _spans(start: int, stop: int, size: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + size, stop)) for first in range(start, stop, size))


@dataclass(frozen=True, kw_only=True)
class _Edges(EdgeStream):
    graph: GeneratedGraph

    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        g = self.graph
        for first, last in _spans(start, stop, _BATCH):
            ends = np.empty((2, last - first), np.int64)
            random_graph.fill_edges(ends, first, g.key("edges"), g.nodes, g.classes, g.to_id)
            yield EdgeBatch(ends[0], ends[1])


@dataclass(frozen=True, kw_only=True)
class GeneratedFeatures(FeatureStream):
    graph: GeneratedGraph

    def batches(self, start: int, stop: int, scratch: Path) -> Iterator[NDArray[np.float32]]:
        for first, last in _spans(start, stop, BATCH_BYTES // (4 * self.channels)):
            yield self.block(slice(first, last), slice(0, self.channels))

    def block(self, rows: slice, channels: slice) -> NDArray[np.float32]:
        """Any rows of any channels, which is why these features need no copy in a store."""
        g, (key, means) = self.graph, self._key_and_means
        own = np.ascontiguousarray(means[:, channels])
        out = np.empty((rows.stop - rows.start, own.shape[1]), np.float32)
        random_graph.fill_features(out, rows.start, channels.start, key, own, g.nodes, g.to_rank)
        return out

    @cached_property
    def _key_and_means(self) -> tuple[int, NDArray[np.float32]]:
        """The noise's seed, and each class's mean."""
        g = self.graph
        draws = np.empty((g.channels, g.classes))
        random_graph.fill_draws(draws.reshape(-1), 0, g.key("means"))
        means = (2 * draws.T - 1) * _SIGNAL * math.sqrt(3 / g.channels)
        return g.key("features"), np.ascontiguousarray(means, np.float32)


@dataclass(frozen=True, kw_only=True)
class _Labels(LabelStream):
    graph: GeneratedGraph

    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float32]]:
        g = self.graph
        for first, last in _spans(start, stop, _BATCH):
            labels = np.full((last - first, 1), np.nan, np.float32)
            nodes, _ = g.labeled_nodes(first, last)
            ranks = nodes.astype(np.uint64) * np.uint64(g.to_rank) % np.uint64(g.nodes)
            labels[nodes - first, 0] = ranks % np.uint64(g.classes)
            yield labels


@dataclass(frozen=True, kw_only=True)
class _Splits(SplitSource):
    """78% train, 8% valid and 14% test, as in ogbn-papers100M."""

    graph: GeneratedGraph

    def read(self, index: int) -> Split:
        parts: list[list[NDArray[np.int64]]] = [[], [], []]
        for span in _spans(0, self.graph.nodes, _BATCH):
            nodes, draws = self.graph.labeled_nodes(*span)
            roles = np.digitize(draws, [0.78, 0.86])
            for role, part in enumerate(parts):
                part.append(nodes[roles == role])
        return Split(*map(np.concatenate, parts))
