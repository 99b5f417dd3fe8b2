"""A large data set as its publisher describes it, so that a job is planned before any download."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.streams import edge_stream, feature_stream
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.source import LONE_RELATION, LONE_TYPE, NodeType, Relation, Source
from polyprep.inputs.streams import (
    BATCH_BYTES,
    EdgeStream,
    FeatureStream,
    LabelStream,
    Split,
    SplitSource,
)


class EdgeType(NamedTuple):
    source: str
    name: str
    target: str

    def relation(self, edges: EdgeStream) -> Relation:
        return Relation(name=self.name, edges=edges, source=self.source, target=self.target)


ONLY_EDGES = EdgeType(LONE_TYPE, LONE_RELATION, LONE_TYPE)


@dataclass(frozen=True, kw_only=True)
class PublishedSizes:
    """The published counts. The first node type has the features and the labels."""

    nodes: dict[str, int]
    edges: dict[EdgeType, int]
    channels: int
    dtype: str = "float32"
    classes: int
    tasks: int = 1
    split: tuple[int, int, int]  # the labelled nodes in train, valid and test
    compressed: bool = True  # so that one core must read each file from its start

    @property
    def size(self) -> tuple[int, int, int]:
        return sum(self.nodes.values()), sum(self.edges.values()), self.channels

    def node_types(self, counts: dict[str, int], features: FeatureStream) -> tuple[NodeType, ...]:
        """The published types, with the counts that the files give."""
        return tuple(
            NodeType(name=name, count=int(counts[name]), features=None if place else features)
            for place, name in enumerate(self.nodes)
        )

    def source(self, name: str) -> Source:
        """A source of these sizes. Its labels are placeholders, and it has no edges to read."""
        state = fingerprint("outline", name)

        def absent(dtype: str, *shape: int) -> FileArray:
            return _AbsentArray(
                name=name,
                fingerprint=state,
                shape=shape,
                dtype=np.dtype(dtype),
                compressed=self.compressed,
            )

        features = absent(self.dtype, next(iter(self.nodes.values())), self.channels)
        info = LabelInfo("multiclass", classes=tuple(range(self.classes)))
        if self.tasks > 1:
            info = LabelInfo("multilabel", tuple(f"label_{i}" for i in range(self.tasks)))
        return Source(
            types=self.node_types(self.nodes, feature_stream(features)),
            relations=tuple(
                kind.relation(edge_stream(absent("int64", count, 2)))
                for kind, count in self.edges.items()
            ),
            labels=_FirstLabeled(name=name, fingerprint=state, info=info, labeled=sum(self.split)),
            splits=ConsecutiveSplit(name=name, fingerprint=state, sizes=self.split),
            notes=(f"{name} is not on disk, so it is planned from its published sizes.",),
        )


@dataclass(frozen=True, kw_only=True)
class ConsecutiveSplit(SplitSource):
    """The first nodes train, the next ones validate, and those after them test."""

    sizes: tuple[int, int, int]
    count: int = 1
    is_shuffled: bool = False  # if so, those nodes are first put in a fixed random order

    def read(self, index: int) -> Split:
        nodes = np.arange(sum(self.sizes))
        if self.is_shuffled:
            np.random.RandomState(0).shuffle(nodes)  # Unlike default_rng's, its stream is frozen.
        parts = np.split(nodes, np.cumsum(self.sizes[:2]))
        return Split(*(np.sort(part) if self.is_shuffled else part for part in parts))


@dataclass(frozen=True, kw_only=True)
class _FirstLabeled(LabelStream):
    labeled: int

    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float32]]:
        width = len(self.info.columns)
        step = BATCH_BYTES // (4 * width)
        for first in range(start, stop, step):
            batch = np.full((min(step, stop - first), width), np.nan, np.float32)
            batch[: max(self.labeled - first, 0)] = 0
            yield batch


@dataclass(frozen=True, kw_only=True)
class _AbsentArray(FileArray):
    compressed: bool

    @property
    def seekable(self) -> bool:
        return not self.compressed

    def rows(self, start: int, stop: int, scratch: Path | None = None) -> NoReturn:
        raise TypeError(f"The outline of {self.name} has no values to read.")
