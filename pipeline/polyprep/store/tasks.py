"""The workers' side of a stage: a task makes some units, and each is marked as it is finished."""

import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

from polyprep.core.errors import PolyprepError
from polyprep.store.flushing import MarkerQueue
from polyprep.store.lease import LEASE_SECONDS, Lease
from polyprep.store.markers import Marker, Markers

Unit = TypeVar("Unit")
Error = TypeVar("Error", bound=Exception)
LOWER_MEMORY = "Run the command again with a lower --memory: it resumes."
MARKER_QUEUES: dict[str, MarkerQueue] = {}  # of this process's commands, by their lease's token
_REPORT_SECONDS = 0.25
_REMOTE_CHECK_SECONDS = 2.0


class Watch:
    """A running task's link to its command: it reports progress, and stops with the command."""

    def __init__(
        self, lease: Lease, report: Callable[[int, int, str], None], threads: int = 1
    ) -> None:
        """`report` takes the work done, the part of it that was restored, and `detail`."""
        self._lease, self._report, self._lock = lease, report, threading.Lock()
        self._period = _REPORT_SECONDS if lease.file.is_local else _REMOTE_CHECK_SECONDS
        self._done, self._restored, self._checked, self._stale_seconds = 0, 0, 0.0, 0.0
        self._expiry: float | None = None
        self.threads = threads  # for how many ordinary tasks this one has the memory and the cores
        self.detail = ""  # what the task is doing, where its count alone does not show that

    def advance(self, amount: int = 0) -> None:
        """Call this often, from any thread."""
        with self._lock:
            self._done += amount
            if time.monotonic() - self._checked > self._period:
                self.check()
                self._report(self._done, self._restored, self.detail)

    def restore(self, amount: int) -> None:
        """Count work that a checkpoint held."""
        with self._lock:
            self._done += amount
            self._restored += amount
            self._report(self._done, self._restored, self.detail)

    def check(self) -> None:
        # Staleness is judged by this machine's clock alone: the command's may be set differently.
        # A long gap between checks counts for little, since the command may have been paused too.
        try:
            expiry = self._lease.expiry()
        except OSError:
            if self._expiry is None or self._stale_seconds > LEASE_SECONDS / 2:
                raise
            expiry = self._expiry  # one failed read does not mean that the command has gone
        now = time.monotonic()
        self._stale_seconds += min(now - self._checked, LEASE_SECONDS / 10)
        if expiry != self._expiry:
            self._expiry, self._stale_seconds = expiry, 0.0
        if expiry is None or self._stale_seconds > LEASE_SECONDS:
            raise PolyprepError("This command no longer holds the store. Run it again to resume.")
        self._checked = now


class StageUnit(NamedTuple):
    """A finished unit, and its stage. One task may serve several, as when paths share a prefix."""

    stage: str
    markers: Markers
    marker: Marker


@dataclass(frozen=True)
class Task:
    """Work for one worker. `make` yields a marker for each unit as it finishes it."""

    size: int  # in its phase's measure
    make: Callable[[Watch], Iterator[Marker | StageUnit]]
    reads_stream: bool = False  # one that cannot be cut: it starts first, and gets several threads
    hands_on: bool = False  # whether the job may use its units before they are on the disk

    def threads(self, at_once: int) -> int:
        """How many of a worker's places it takes. Two streams share them: edges and features."""
        return max(1, at_once // 2) if self.reads_stream else 1


@dataclass(frozen=True)
class Phase:
    """The tasks of a stage that can run together. `total` includes what earlier commands did."""

    stage: str
    title: str
    measure: str
    total: int
    markers: Markers
    tasks: list[Task]


def share_out(units: Sequence[Unit], apart: bool) -> list[list[Unit]]:
    """A task for each unit, or one for all, as when a stream can only be read from its start."""
    if apart or not units:
        return [[unit] for unit in units]
    return [list(units)]


def execute(parcel: bytes) -> tuple[Counter[str], PolyprepError | OSError | None]:
    """Run the task that the command packed, on a worker, and count its units by stage.

    An expected error is returned, not raised, since Dask would log it with a traceback.
    """
    from distributed import get_worker

    task, stage, markers, lease, at_once, key = pickle.loads(parcel)
    worker, made = get_worker(), Counter[str]()
    threads = task.threads(at_once)
    queue = MARKER_QUEUES.get(lease.token) if task.hands_on else None
    watch = Watch(lease, lambda *counts: worker.log_event(lease.token, (key, counts)), threads)
    try:
        with _gate(at_once):
            watch.check()
            for unit in task.make(watch):
                done = unit if isinstance(unit, StageUnit) else StageUnit(stage, markers, unit)
                # Mark the unit last: a crash before this line only repeats work.
                watch.check()
                done.markers.write(done.marker, queue)
                made[done.stage] += 1
    except (PolyprepError, OSError) as error:
        return made, portable(error)
    except MemoryError:
        return made, PolyprepError(f"A worker ran out of memory. {LOWER_MEMORY}")
    return made, None


def portable(error: Error) -> Error:
    """Dask pickles an error with its causes, and a library's own error may not pickle."""
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)


@cache
def _gate(at_once: int) -> threading.Semaphore:
    """Limits a worker's tasks to the planned number, even if Dask adds those of a dead worker."""
    return threading.Semaphore(at_once)
