"""What the stages see of any input: streams of edges, feature rows and node attributes.

A stream travels to the workers, so it is a small picklable object that holds paths and numbers,
never data. Its `fingerprint` changes whenever what it yields could change, and not when its file
is only moved.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.errors import InputError
from polyprep.events import Progress
from polyprep.files import Location
from polyprep.labels import LabelInfo
from polyprep.settings.precompute import Transform

# No batch is larger than this, and a stream holds no more than a few batches at once.
BATCH_BYTES = 16 * 2**20


class EdgeBatch(NamedTuple):
    """Edges as the input has them, in any integer type. The graph stage checks their range."""

    sources: NDArray[np.integer[Any]]
    targets: NDArray[np.integer[Any]]
    weights: NDArray[np.float32] | None = None


class Split(NamedTuple):
    """Node positions. The nodes stage checks their range, and that they do not overlap."""

    train: NDArray[np.int64]
    valid: NDArray[np.int64]
    test: NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Stream:
    name: str  # the file, for messages
    fingerprint: str
    seekable: bool = True  # if not, reaching `start` costs as much as reading up to it


@dataclass(frozen=True, kw_only=True)
class EdgeStream(Stream, ABC):
    count: int
    weighted: bool = False

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[EdgeBatch]:
        """Edges `start` to `stop`, in order."""

    def check_weights(self, weights: NDArray[np.float32], first: int) -> None:
        """Refuse a bad weight among those of the edges from `first` on."""
        if len(bad := np.flatnonzero(~np.isfinite(weights) | (weights < 0))):
            raise InputError(
                f"{self.name} has the weight {weights[bad[0]]} in edge {first + bad[0]:,}. "
                "Weights must be finite and not negative."
            )


@dataclass(frozen=True, kw_only=True)
class FeatureStream(Stream, ABC):
    channels: int
    dtype: str  # float16, float32 or float64
    channel_names: tuple[str, ...] | None = None
    scratch_bytes: int = 0  # what `batches` needs in its scratch folder

    @abstractmethod
    def batches(self, start: int, stop: int, scratch: Path) -> Iterator[NDArray[Any]]:
        """Rows `start` to `stop` as (rows, channels). The features stage refuses NaN in them."""


@dataclass(frozen=True, kw_only=True)
class LabelStream(Stream, ABC):
    info: LabelInfo

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float32]]:
        """The labels of nodes `start` to `stop` as (rows, columns), coded as `info` says."""


@dataclass(frozen=True, kw_only=True)
class IdStream(Stream, ABC):
    dtype: str  # int64, uint64 or str

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """The user's own ids of nodes `start` to `stop`; strings come as an object array."""


@dataclass(frozen=True, kw_only=True)
class SplitSource(Stream, ABC):
    count: int

    @abstractmethod
    def read(self, index: int) -> Split:
        """Split number `index`. Number 0 is the data set's main one."""


@dataclass(frozen=True, kw_only=True)
class Selection(Stream, ABC):
    """The nodes that `--nodes FILE` names."""

    @abstractmethod
    def read(self) -> NDArray[np.int64]:
        """Their positions, ascending and distinct."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """An opened input. Nodes are the positions 0 to `nodes` - 1, in the features' row order."""

    nodes: int
    edges: EdgeStream
    features: FeatureStream
    labels: LabelStream | None = None
    splits: SplitSource | None = None
    ids: IdStream | None = None  # None when a node's id is its position
    selection: Selection | None = None
    notes: tuple[str, ...] = ()  # for the summary: the columns used, what was dropped or filled


@dataclass(frozen=True)
class Workspace:
    """Where an input that cannot be streamed as it is may be converted. The caller deletes both."""

    shared: Location  # workers can read it; it may be a URL, so write each file front to back
    scratch: Path  # local and private
    memory_bytes: int  # for the whole process
    progress: Progress
    dry_run: bool = False  # only the shapes are wanted, so no large download may start


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """An input that has been found but not read, which is enough to tell whether it changed."""

    name: str  # the default store is stores/<name>.zarr
    identity: dict[str, str]  # from what the user would call each part ("--edges") to its state
    open: Callable[[Workspace], Source] = field(repr=False)
    dataset: str | None = None  # the canonical name, for a named data set
    transform: Transform = "none"  # the data set's published convention
