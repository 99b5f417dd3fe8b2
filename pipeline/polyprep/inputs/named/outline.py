"""A large data set as its publisher describes it, so that a job is planned before any download."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import fingerprint
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.streams import (
    BATCH_BYTES,
    LONE_RELATION,
    LONE_TYPE,
    EdgeStream,
    FeatureStream,
    LabelStream,
    NodeType,
    Relation,
    Source,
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

    def source(self, name: str) -> Source:
        """A source of these sizes. Its labels are placeholders, and it has no edges to read."""
        about: dict[str, Any] = {"name": name, "fingerprint": fingerprint("outline", name)}
        unread: dict[str, Any] = about | {"seekable": not self.compressed}
        features = _OutlinedFeatures(channels=self.channels, dtype=self.dtype, **unread)
        info = LabelInfo("multiclass", classes=tuple(range(self.classes)))
        if self.tasks > 1:
            info = LabelInfo("multilabel", tuple(f"label_{i}" for i in range(self.tasks)))
        return Source(
            types=tuple(
                NodeType(name=kind, count=count, features=None if place else features)
                for place, (kind, count) in enumerate(self.nodes.items())
            ),
            relations=tuple(
                kind.relation(_OutlinedEdges(count=count, **unread))
                for kind, count in self.edges.items()
            ),
            labels=_FirstLabeled(info=info, labeled=sum(self.split), **about),
            splits=ConsecutiveSplit(sizes=self.split, **about),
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
class _OutlinedEdges(EdgeStream):
    def batches(self, start: int, stop: int) -> NoReturn:
        raise TypeError(f"The outline of {self.name} has no edges to read.")


@dataclass(frozen=True, kw_only=True)
class _OutlinedFeatures(FeatureStream):
    def batches(self, start: int, stop: int, scratch: Path) -> NoReturn:
        raise TypeError(f"The outline of {self.name} has no features to read.")
