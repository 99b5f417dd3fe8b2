"""The command's side of a stage: feeding its tasks to the workers, as fast as the plan allows."""

import math
import pickle
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any, TypeVar

import distributed

from polyprep.core.errors import DamagedStoreError, InputError, PolyprepError
from polyprep.core.events import Advance, Progress
from polyprep.core.files import Location
from polyprep.core.machine import Machine, return_freed_memory
from polyprep.engine.execution.workers import Workers, connect, local_machine, reaching
from polyprep.settings.resources import Resources
from polyprep.store.flushing import MarkerQueue, cancel_flushes
from polyprep.store.lease import Lease, give_up
from polyprep.store.tasks import LOWER_MEMORY, MARKER_QUEUES, Phase, Task, execute

Answer = TypeVar("Answer")
_POLL_SECONDS = 0.2
_STOP_SECONDS = 10


class _ActivePhase:
    """A phase under way, and its stage's later phases."""

    def __init__(self, phase: Phase, later: Iterator[Phase]) -> None:
        self.phase, self.later = phase, later
        self.waiting, self.unfinished = deque(phase.tasks), len(phase.tasks)
        self.done = phase.total - sum(task.size for task in phase.tasks)
        self.keys: list[str] = []  # of the tasks handed out


def _next_phase(phases: Iterator[Phase]) -> _ActivePhase | None:
    return next((_ActivePhase(phase, phases) for phase in phases if phase.tasks), None)


class Cluster:
    """A Dask client, and what has been run through it."""

    def __init__(self, client: Any, resources: Resources, lease: Lease, progress: Progress) -> None:
        self._client, self._resources = client, resources
        self._lease, self._progress = lease, progress
        self._local = local_machine(resources) if resources.scheduler is None else None
        self._workers = Workers(client, progress)
        # The local worker never changes, and asking for it would delay every task.
        self._local_threads = None if self._local is None else dict(client.nthreads())
        self._running: dict[Any, tuple[_ActivePhase, Task, str]] = {}  # by future, with the worker
        self._finished = threading.Event()
        self._reported: dict[str, tuple[int, int, str]] = {}  # by each task's `Watch`
        self._markers = MarkerQueue()
        if self._local is not None and self._local.hands_on and lease.file.is_local:
            MARKER_QUEUES[lease.token] = self._markers
        self.made: Counter[str] = Counter()
        self.seconds: dict[str, float] = defaultdict(float)
        client.subscribe_topic(lease.token, lambda event: self._reported.update([event[1]]))

    def machine(self) -> Machine:
        """The smallest worker, and how many there are now."""
        return self._local or self._workers.smallest(self._resources)

    def shares(self, folder: Location) -> bool:
        """Whether every worker sees the files that this process writes to `folder`."""
        if self._local is not None:
            return True
        probe = folder / f"probe-{self._lease.token}"
        probe.write(b"", durable=False)
        try:
            answers = self._workers.answers(Location.exists, probe)
        finally:
            probe.remove()
        if missing := next((a for a in answers if isinstance(a, ImportError)), None):
            raise InputError(f"Install this version of polyprep on the workers: {missing}")
        return all(answer is True for answer in answers)

    def ask(self, function: Callable[..., Answer], *arguments: Any) -> list[Answer]:
        """What `function` returns on each worker. An error on any of them is raised here."""
        if self._local is not None:
            return [function(*arguments)]
        return self._workers.ask(function, *arguments)

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call `function` here, and on any other machine's workers."""
        function(*arguments)
        if self._local is None:
            self._workers.call(function, *arguments)

    def run(self, stages: Iterable[Iterator[Phase]], at_once: int, hands_on: bool = False) -> None:
        """Finish the stages side by side, with at most `at_once` tasks on a worker.

        A stage yields the phases that it has left, and is asked for one only when the last has run.
        With `hands_on`, their last units may still be on their way to the disk, until the next call
        without it returns.
        """
        active = [state for phases in stages if (state := _next_phase(phases))]
        try:
            while active:
                self._hand_out(active, at_once)
                self._collect()
                for state in active:
                    self._show(state)
                moved_on = (
                    state if state.unfinished else _next_phase(state.later) for state in active
                )
                active = [state for state in moved_on if state]
        except DamagedStoreError:
            self._drain()  # the repair may hand out the running tasks' units again
            self._markers.finish()
            raise
        return_freed_memory()
        if not hands_on:
            self._markers.finish()

    def _hand_out(self, active: list[_ActivePhase], at_once: int) -> None:
        """Give each waiting task to the emptiest worker that has room for it."""
        threads = self._local_threads or self._workers.threads()
        busy = Counter[str]()
        for _, task, worker in self._running.values():
            busy[worker] += task.threads(at_once)
        waiting = [state for state in active if state.waiting]
        # Tasks that wait at the local worker start without a round trip through the scheduler. Its
        # gate counts them as equals, so none may wait beside a stream.
        tasks = chain(
            (task for _, task, _ in self._running.values()), *(s.waiting for s in waiting)
        )
        has_stream = any(task.reads_stream for task in tasks)
        queued = 0 if self._local is None or has_stream else at_once // 2
        for state in sorted(waiting, key=lambda state: not state.waiting[0].reads_stream):
            while state.waiting:
                task = state.waiting[0]
                room = at_once - task.threads(at_once)
                free = [w for w in threads if busy[w] - queued <= min(room, threads[w] - 1)]
                if not free:
                    break
                worker = min(free, key=busy.__getitem__)
                future = self._submit(state.phase, state.waiting.popleft(), worker, at_once)
                self._running[future] = state, task, worker
                state.keys.append(future.key)
                busy[worker] += task.threads(at_once)

    def _collect(self) -> None:
        for future in self._wait():
            state, task, _ = self._running.pop(future)
            made, error = self._outcome(future)
            self.made += made
            if error is not None:
                raise error
            state.unfinished -= 1
            state.done += task.size

    def stop_tasks(self) -> None:
        """Make the running tasks stop, and wait for them. No task can run afterwards."""
        give_up(self._lease)
        self._drain(_STOP_SECONDS)
        with suppress(OSError):  # what stopped the job matters more
            self._markers.finish(_STOP_SECONDS)
        cancel_flushes()

    def _drain(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while self._running and time.monotonic() < deadline:
            for future in self._wait():
                del self._running[future]

    def _submit(self, phase: Phase, task: Task, worker: str, at_once: int) -> Any:
        key = f"{phase.stage}-{uuid.uuid4().hex}"
        # As bytes, so that the scheduler does not load the kernels in order to pass the task on.
        parcel = pickle.dumps((task, phase.stage, phase.markers, self._lease, at_once, key))
        with reaching(self._client):
            future = self._client.submit(
                execute, parcel, key=key, workers=[worker], allow_other_workers=True
            )
        future.add_done_callback(lambda _: self._finished.set())
        return future

    def _wait(self) -> list[Any]:
        started, running = time.perf_counter(), self._running
        self._finished.wait(_POLL_SECONDS)
        self._finished.clear()
        for stage in {state.phase.stage for state, _, _ in running.values()}:
            self.seconds[stage] += time.perf_counter() - started
        return [future for future in running if future.done()]

    def _outcome(self, future: Any) -> tuple[Counter[str], Exception | None]:
        try:
            with reaching(self._client):
                made, failure = future.result()
        except distributed.KilledWorker:
            raise PolyprepError(
                "Several workers died on the same task, most likely for lack of memory. "
                + LOWER_MEMORY
            ) from None
        return made, failure

    def _show(self, state: _ActivePhase) -> None:
        phase, done, detail = state.phase, state.done, ""
        if not state.keys:
            return  # it is queued behind another stage, and would look stuck
        for future, (owner, task, _) in self._running.items():
            if owner is state and (report := self._reported.get(future.key)):
                done, detail = done + min(report[0], max(task.size - 1, 0)), detail or report[2]
        restored = sum(self._reported[key][1] for key in state.keys if key in self._reported)
        self._progress(Advance(phase.title, done, phase.total, phase.measure, detail, restored))


@contextmanager
def open_cluster(resources: Resources, lease: Lease, progress: Progress) -> Iterator[Cluster]:
    with ExitStack() as stack:
        client = connect(resources, stack)
        cluster = Cluster(client, resources, lease, progress)
        try:
            yield cluster
            cluster.run([], 1)  # waits for any unit that is still being flushed
        except BaseException:
            cluster.stop_tasks()
            raise
        finally:
            MARKER_QUEUES.pop(lease.token, None)
            with suppress(OSError, distributed.client.ClosedClientError):
                client.unsubscribe_topic(lease.token)
