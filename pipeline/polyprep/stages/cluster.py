"""The command's side of a stage: starting or joining a Dask cluster, and feeding it tasks."""

import asyncio
import logging
import math
import pickle
import threading
import time
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT

from polyprep.errors import DamagedStoreError, InputError, PolyprepError
from polyprep.events import Advance, Notice, Progress
from polyprep.files import Location
from polyprep.settings.resources import Resources
from polyprep.sizes import format_size, memory_budget
from polyprep.stages.plan import Machine
from polyprep.stages.tasks import Stage, Step, Task, execute
from polyprep.store.lease import Lease, give_up

_POLL_SECONDS = 0.2
_STOP_SECONDS = 10
_WORKER_SHARE = 0.8  # of a worker's own limit; Dask pauses it there, and kills it at 0.95
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.http.routes": [],
}


def _local_machine(resources: Resources) -> Machine:
    return Machine(memory_budget(resources.memory), resources.threads or CPU_COUNT)


class Cluster:
    """A Dask client, and what has been run through it."""

    def __init__(self, client: Any, resources: Resources, lease: Lease, progress: Progress) -> None:
        self._client, self._resources = client, resources
        self._lease, self._progress = lease, progress
        self._local = _local_machine(resources) if resources.scheduler is None else None
        self._running: dict[Any, tuple[Step, Task, str]] = {}  # from future to its task and worker
        self._finished = threading.Event()
        self._reported: dict[str, int] = {}
        self.made: Counter[str] = Counter()
        self.seconds: dict[str, float] = defaultdict(float)
        client.subscribe_topic(lease.token, lambda event: self._reported.update([event[1]]))

    def machine(self) -> Machine:
        """The smallest worker, and how many there are now."""
        if self._local is not None:
            return self._local
        return _smallest_worker(self._client, self._resources, self._progress)

    def shares(self, folder: Location) -> bool:
        """Whether every worker sees the files that this process writes to `folder`."""
        if self._local is not None:
            return True
        _wait_for_a_worker(self._client, self._progress)
        probe = folder / f"probe-{self._lease.token}"
        probe.write(b"", durable=False)
        try:
            return all(self._client.run(asyncio.to_thread, Location.exists, probe).values())
        except ImportError as error:
            raise InputError(f"Install this version of polyprep on the workers: {error}") from None
        finally:
            probe.remove()

    def everywhere(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Call `function` here, and on any other machine's workers."""
        function(*arguments)
        if self._local is None:
            self._client.run(asyncio.to_thread, function, *arguments, on_error="ignore")

    def run(self, stages: Sequence[Stage], at_once: int) -> None:
        """Finish the stages side by side, with at most `at_once` tasks on a worker."""
        remaining = [stage.steps() for stage in stages]
        while steps := [step for each in remaining if (step := next(each, None))]:
            self._run_steps(steps, at_once)

    def _run_steps(self, steps: Sequence[Step], at_once: int) -> None:
        waiting = deque((step, task) for step in steps for task in step.tasks)
        done = {s.title: s.total - sum(task.size for task in s.tasks) for s in steps if s.tasks}
        running = self._running
        while waiting or running:
            busy = Counter(worker for _, _, worker in running.values())
            for worker in self._free_slots(busy, at_once)[: len(waiting)]:
                step, task = waiting.popleft()
                running[self._submit(step, task, worker, at_once)] = step, task, worker
            self._show(steps, done)
            for future in self._wait():
                step, task, _ = running.pop(future)
                try:
                    self.made[step.stage] += self._outcome(future)
                except DamagedStoreError:
                    self._drain()  # the repair may hand out these tasks' units again
                    raise
                done[step.title] += task.size
        self._show(steps, done)

    def stop_tasks(self) -> None:
        """Make the running tasks stop, and wait for them. No task can run afterwards."""
        give_up(self._lease)
        self._drain(_STOP_SECONDS)

    def _drain(self, seconds: float = math.inf) -> None:
        deadline = time.monotonic() + seconds
        while self._running and time.monotonic() < deadline:
            for future in self._wait():
                del self._running[future]

    def _free_slots(self, busy: Counter[str], at_once: int) -> list[str]:
        """A worker's address for each task that it can take, the emptiest workers first."""
        threads = _wait_for_a_worker(self._client, self._progress)
        return [w for n in range(at_once) for w in threads if busy[w] <= n < threads[w]]

    def _submit(self, step: Step, task: Task, worker: str, at_once: int) -> Any:
        key = f"{step.stage}-{uuid.uuid4().hex}"
        # As bytes, so that the scheduler does not load the kernels in order to pass the task on.
        parcel = pickle.dumps((task, step.markers, self._lease, at_once, key))
        future = self._client.submit(
            execute, parcel, key=key, workers=[worker], allow_other_workers=True
        )
        future.add_done_callback(lambda _: self._finished.set())
        return future

    def _wait(self) -> list[Any]:
        started, running = time.perf_counter(), self._running
        self._finished.wait(_POLL_SECONDS)
        self._finished.clear()
        for stage in {step.stage for step, _, _ in running.values()}:
            self.seconds[stage] += time.perf_counter() - started
        return [future for future in running if future.done()]

    def _outcome(self, future: Any) -> int:
        try:
            outcome = future.result()
        except distributed.KilledWorker:
            raise PolyprepError(
                "Several workers died on the same task, most likely for lack of memory. Run the "
                "command again with a lower --memory: it resumes."
            ) from None
        except distributed.client.FutureCancelledError as error:
            raise PolyprepError(f"{error} Run the command again: it resumes.") from None
        if isinstance(outcome, Exception):
            raise outcome
        return int(outcome)

    def _show(self, steps: Sequence[Step], done: dict[str, int]) -> None:
        amounts = Counter(done)
        for future, (step, task, _) in self._running.items():
            amounts[step.title] += min(self._reported.get(future.key, 0), max(task.size - 1, 0))
        for step in steps:
            if step.tasks:
                self._progress(Advance(step.title, amounts[step.title], step.total, step.measure))


@contextmanager
def open_cluster(resources: Resources, lease: Lease, progress: Progress) -> Iterator[Cluster]:
    with ExitStack() as stack:
        client = _client(resources, stack)
        cluster = Cluster(client, resources, lease, progress)
        try:
            yield cluster
        except BaseException:
            cluster.stop_tasks()
            raise
        finally:
            with suppress(OSError, distributed.client.ClosedClientError):
                client.unsubscribe_topic(lease.token)


def describe_machine(resources: Resources, progress: Progress) -> Machine:
    """What `Cluster.machine` would say, without starting a local cluster."""
    if resources.scheduler is None:
        return _local_machine(resources)
    with ExitStack() as stack:
        return _smallest_worker(_client(resources, stack), resources, progress)


def _smallest_worker(client: Any, resources: Resources, progress: Progress) -> Machine:
    _wait_for_a_worker(client, progress)
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    limit = min((w["memory_limit"] for w in workers if w["memory_limit"]), default=None)
    memory = memory_budget(resources.memory)
    if limit is not None and resources.memory is None:
        memory = int(_WORKER_SHARE * limit)
    elif limit is not None and memory > limit:
        raise InputError(
            f"--memory is {format_size(memory)}, and a worker's limit is {format_size(limit)}. "
            "Lower --memory or leave it out, or raise the workers' --memory-limit."
        )
    elif limit is not None:
        memory = min(memory, int(0.9 * limit))
    threads = resources.threads or min(w["nthreads"] for w in workers)
    return Machine(memory, threads, len(workers))


def _wait_for_a_worker(client: Any, progress: Progress) -> dict[str, int]:
    """Each worker's thread count."""
    if not (threads := client.nthreads()):
        progress(Notice("Waiting for a Dask worker to join."))
    while not threads:
        time.sleep(_POLL_SECONDS)
        threads = client.nthreads()
    return dict(threads)


def _client(resources: Resources, stack: ExitStack) -> Any:
    scheduler = resources.scheduler
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if scheduler is None:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        scheduler = stack.enter_context(_local_cluster(_local_machine(resources).threads))
    try:
        return stack.enter_context(distributed.Client(scheduler, set_as_default=False))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error


def _local_cluster(threads: int) -> Any:
    """A scheduler and a worker inside this process.

    The kernels release the GIL, so threads lose nothing. With no child process, a kill leaves no
    orphan, the libraries are in memory once, and a script needs no `__main__` guard.
    """
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    scheduler = loopback | {"port": 0, "dashboard": False}
    worker = loopback | {"nthreads": threads, "memory_limit": 0}
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": scheduler},
        workers={0: {"cls": distributed.Worker, "options": worker}},
        silence_logs=logging.CRITICAL,
    )
