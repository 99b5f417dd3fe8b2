"""What the stages see of any input: streams of edges, feature rows and node attributes.

A stream travels to the workers, so it is a small picklable object that holds paths and numbers,
never data. Its `fingerprint` changes whenever what it yields could change, and not when its file
is only moved.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.times import DAY
from polyprep.inputs.labels import ROLES, UNUSED, LabelInfo, is_labeled

if TYPE_CHECKING:
    from polyprep.inputs.arrays.npy import FileArray

# No batch is larger than this, and a stream holds no more than a few batches at once.
BATCH_BYTES = 16 * 2**20


class NoLabelsError(InputError):
    """A label column in which every cell is blank."""


class EdgeBatch(NamedTuple):
    """Edges as the input has them, in any integer type. The graph stage checks their range."""

    sources: NDArray[np.integer[Any]]
    targets: NDArray[np.integer[Any]]
    weights: NDArray[np.float32] | None = None


class EventBatch(NamedTuple):
    """Edges with what their table says of each, in the input's order and with its repeats."""

    sources: NDArray[np.integer[Any]]
    targets: NDArray[np.integer[Any]]
    times: NDArray[np.float64] | None  # seconds since 1970, or the user's own steps. Never NaN
    values: NDArray[np.float32]  # (events, columns), and NaN for a blank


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
class EventStream(Stream, ABC):
    """A relation's edges as events, which is what histories are made of."""

    count: int
    dated: bool
    columns: tuple[str, ...] = ()  # such as "amount", or "status=late" for one category
    flags: tuple[bool, ...] = ()  # for each column, whether it is a category or a boolean
    encoding: dict[str, Any] | None = None  # as JSON, how the table's columns became those

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[EventBatch]:
        """Events `start` to `stop`, in order."""

    def time_batches(self) -> Iterator[NDArray[np.float64]]:
        """The times alone, which some streams can give without decoding the columns."""
        return (batch.times for batch in self.batches(0, self.count) if batch.times is not None)

    @cached_property
    def time_range(self) -> tuple[float, float, bool]:
        """The first time, the last, and whether all are midnights. They take one pass to find.

        With no times, the first is infinity and the last is minus infinity.
        """
        first, last, whole_days = np.inf, -np.inf, True
        for times in self.time_batches():
            first, last = float(times.min(initial=first)), float(times.max(initial=last))
            whole_days = whole_days and not (times % DAY).any()
        return first, last, whole_days


@dataclass(frozen=True, kw_only=True)
class FeatureStream(Stream, ABC):
    channels: int
    dtype: str  # float16, float32 or float64
    channel_names: tuple[str, ...] | None = None
    scratch_bytes: int = 0  # what `batches` needs in its scratch folder
    encoding: dict[str, Any] | None = None  # as JSON, how a table's columns became channels

    @abstractmethod
    def batches(self, start: int, stop: int, scratch: Path) -> Iterator[NDArray[Any]]:
        """Rows `start` to `stop` as (rows, channels). The features stage refuses NaN in them."""


@dataclass(frozen=True, kw_only=True)
class LabelStream(Stream, ABC):
    info: LabelInfo
    dtype: str = "float32"  # or float64, for targets that float32 would round

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """The labels of nodes `start` to `stop` as (rows, columns), coded as `info` says."""

    def read(self, count: int) -> NDArray[Any]:
        """The labels of all `count` nodes."""
        return np.concatenate(list(self.batches(0, count)))

    def are_known(self, count: int) -> NDArray[np.bool_]:
        """Which of all `count` nodes have a label."""
        return np.concatenate([is_labeled(batch) for batch in self.batches(0, count)])


@dataclass(frozen=True, kw_only=True)
class IdStream(Stream, ABC):
    dtype: str  # int64, uint64 or str

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        """The user's own ids of nodes `start` to `stop`; strings come as an object array."""


@dataclass(frozen=True, kw_only=True)
class TimeStream(Stream):
    array: "FileArray"
    are_years: bool = False  # if so, a time is the start of its year

    def batches(self, start: int, stop: int) -> Iterator[NDArray[np.float64]]:
        """When nodes `start` to `stop` appeared, as (rows,) seconds since 1970. NaN is unknown."""
        for times in (batch[:, 0] for batch in self.array.rows(start, stop)):
            if self.are_years:
                years = (times.astype(np.int64) - 1970).astype("datetime64[Y]")
                times = years.astype("datetime64[s]").astype(np.float64)
            yield times


@dataclass(frozen=True, kw_only=True)
class SplitSource(Stream, ABC):
    count: int

    @abstractmethod
    def read(self, index: int) -> Split:
        """Split number `index`. Number 0 is the data set's main one."""

    def roles(self, index: int, nodes: int) -> NDArray[np.int8]:
        """That split as a role for each node. A node out of range, or in two roles, is refused."""
        roles, names = np.zeros(nodes, np.int8), {role: name for name, role in ROLES.items()}
        for name, members in self.read(index)._asdict().items():
            if len(outside := members[(members < 0) | (members >= nodes)]):
                raise InputError(
                    f"{self.name} has the node id {outside[0]} in {name}. There are {nodes:,} "
                    f"nodes, so ids must run from 0 to {nodes - 1}."
                )
            if len(shared := members[roles[members] != UNUSED]):
                raise InputError(
                    f"{self.name} puts node {shared[0]} in both {names[roles[shared[0]]]} and "
                    f"{name} ({len(shared):,} such nodes). A node can have only one role in a "
                    "split."
                )
            roles[members] = ROLES[name]
        return roles

    def all_roles(self, nodes: int) -> NDArray[np.int8]:
        """As (nodes, splits)."""
        return np.stack([self.roles(index, nodes) for index in range(self.count)], axis=1)


@dataclass(frozen=True, kw_only=True)
class Selection(Stream, ABC):
    """The nodes that `--nodes FILE` names."""

    @abstractmethod
    def read(self) -> NDArray[np.int64]:
        """Their positions, ascending and distinct."""


@dataclass(frozen=True, kw_only=True)
class RowTable(Stream, ABC):
    """A label table whose rows are moments or events, and not nodes: it may name a node often.

    The source's labels and splits then count these rows, in this order, in place of nodes.
    """

    count: int
    ends: dict[str, str]  # from each id column to its node type. The first is of the target type
    time_name: str | None  # the time column, or None if rows have no time
    features: FeatureStream | None = None  # the table's own columns, with a row for each row

    @abstractmethod
    def nodes(self) -> NDArray[np.integer[Any]]:
        """Each row's nodes, as (count, ends) positions."""

    @abstractmethod
    def times(self) -> NDArray[np.float64] | None:
        """Each row's time, on the events' scale. Never NaN."""
