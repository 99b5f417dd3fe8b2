"""Starting a local Dask cluster or joining one, and finding what its workers offer."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
import distributed
from dask.system import CPU_COUNT
from distributed.comm import inproc
from distributed.utils import silence_logging_cmgr

from polyprep.core.errors import InputError, PolyprepError
from polyprep.core.events import Notice, Progress
from polyprep.core.machine import Machine
from polyprep.core.sizes import format_size, memory_budget
from polyprep.settings.resources import Resources

_POLL_SECONDS = 0.2
_ANSWER_SECONDS = 10.0
_WORKER_SHARE = 0.8  # of a worker's own limit; Dask pauses it there, and kills it at 0.95
_LOCAL_CONFIG = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.worker-ttl": None,
    "distributed.worker.http.routes": [],
}


class Workers:
    """The workers of a cluster that answer.

    A frozen worker stays on the scheduler's list for minutes. So each is greeted first, and one
    that does not answer is passed over until it does.
    """

    def __init__(self, client: Any, progress: Progress) -> None:
        self._client, self._progress = client, progress
        self._greetings: dict[str, futures.Future[Any]] = {}
        self._demand: Any = None

    def threads(self) -> dict[str, int]:
        """Each worker's thread count, by its address. Waits until there is a worker."""
        if threads := self._answering():
            return threads
        self._progress(Notice("Waiting for a Dask worker to join."))
        with reaching(self._client):
            # An adaptive cluster starts a worker only for a task, and keeps one for its result.
            self._demand = self._client.submit(time.time, pure=False)
        while not (threads := self._answering()):
            time.sleep(_POLL_SECONDS)
        return threads

    def call(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """What `function` returns or raises on each worker that answers now."""
        self._greetings = {w: g for w, g in self._greetings.items() if not g.done()}
        if not (workers := list(self._answering())):
            return []
        with reaching(self._client):
            results = self._client.run(
                asyncio.to_thread, function, *arguments, workers=workers, on_error="return"
            )
            listed = self._client.nthreads()
        return [result for worker, result in results.items() if worker in listed]

    def answers(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `call`, but it waits until there is at least one."""
        answers: list[Any] = []
        while not answers:  # the workers may leave before they answer
            self.threads()
            answers = self.call(function, *arguments)
        return answers

    def ask(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `answers`, but an error on any worker is raised here."""
        answers = self.answers(function, *arguments)
        if error := next((a for a in answers if isinstance(a, BaseException)), None):
            raise error
        return answers

    def smallest(self, resources: Resources) -> Machine:
        """The least memory and threads that any worker has, and how many workers there are."""
        threads = self.threads()
        with reaching(self._client):
            workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        limit = min((w["memory_limit"] for w in workers if w["memory_limit"]), default=None)
        memory = _worker_memory(resources, limit)
        return Machine(memory, resources.threads or min(threads.values()), len(threads))

    def _answering(self) -> dict[str, int]:
        with reaching(self._client):
            listed = self._client.nthreads()
        new = {worker: self._greet(worker) for worker in listed.keys() - self._greetings.keys()}
        first = not any(greeting.done() for greeting in self._greetings.values())
        futures.wait(new.values(), _ANSWER_SECONDS if first else 0)
        self._greetings |= new
        for worker, greeting in list(self._greetings.items()):
            if greeting.done() and (greeting.cancelled() or greeting.exception()):
                del self._greetings[worker]  # to be greeted again, if it is still listed
        answered = {worker for worker, greeting in self._greetings.items() if greeting.done()}
        return {worker: threads for worker, threads in listed.items() if worker in answered}

    def _greet(self, worker: str) -> futures.Future[Any]:
        async def greet() -> None:
            await self._client.run(time.time, workers=[worker])

        return asyncio.run_coroutine_threadsafe(greet(), self._client.loop.asyncio_loop)


@contextmanager
def reaching(client: Any) -> Iterator[None]:
    """Turns the errors that a lost scheduler causes into one message."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, OSError | futures.CancelledError):
            raise
        raise PolyprepError(
            "The connection to the Dask scheduler was lost. Finished work is kept: once the "
            "cluster is back, run the same command to carry on."
        ) from error


def local_machine(resources: Resources) -> Machine:
    # A config written for a larger machine must not plan blocks that this one cannot hold.
    memory = min(memory_budget(resources.memory), int(0.9 * distributed.system.memory_limit()))
    # Whoever sets --checkpoint-seconds wants to lose little to a kill.
    hands_on = resources.checkpoint_seconds is None
    return Machine(memory, resources.threads or CPU_COUNT, hands_on=hands_on)


def _worker_memory(resources: Resources, limit: int | None) -> int:
    memory = memory_budget(resources.memory)
    if limit is None:
        return memory
    if resources.memory is None:
        return int(_WORKER_SHARE * limit)
    if memory > limit:
        raise InputError(
            f"--memory is {format_size(memory)}, and a worker's limit is {format_size(limit)}. "
            "Lower --memory or leave it out, or raise the workers' --memory-limit."
        )
    return min(memory, int(0.9 * limit))


def connect(resources: Resources, stack: ExitStack) -> Any:
    """A Dask client that stays open until `stack` closes. The user's own is left as it is."""
    scheduler = resources.scheduler
    if isinstance(scheduler, distributed.Client):
        return scheduler
    stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
    if scheduler is None:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        scheduler = stack.enter_context(_local_cluster(local_machine(resources).threads))
    try:
        return stack.enter_context(distributed.Client(scheduler, set_as_default=False))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error


def _local_cluster(threads: int) -> Any:
    """A scheduler and a worker inside this process.

    The kernels release the GIL, so threads lose nothing. With no child process, a kill leaves no
    orphan, the libraries are in memory once, and a script needs no `__main__` guard.

    They talk through queues. On a port, even a loopback one, any user of the machine could send
    them code to run. Each also starts a web server, which cannot be left out and has no pages.
    """
    # Dask would look up the route to the internet, only to put that address in the queues' names.
    inproc.global_manager._ip = getattr(inproc.global_manager, "_ip", None) or "127.0.0.1"
    private = {"protocol": "inproc://", "dashboard_address": "127.0.0.1:0"}
    scheduler = private | {"dashboard": False}
    worker = private | {"nthreads": threads, "memory_limit": 0}
    return distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": scheduler},
        workers={0: {"cls": distributed.Worker, "options": worker}},
    )
