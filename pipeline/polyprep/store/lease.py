"""One command holds a store at a time.

A folder is held by a file lock, and a URL by a lease that expires. Both kinds have the lease
file, because Dask cannot stop a running task: tasks watch that file and stop themselves.
"""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil
from filelock import FileLock, Timeout

from polyprep.errors import InputError
from polyprep.files import Location

WORK = "work"
LOCK, LEASE = "lock", "lease.json"
LEASE_SECONDS = 60
_RENEW_SECONDS = 5
_SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Lease:
    file: Location
    token: str

    def holder(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.file.read()))
        except (FileNotFoundError, ValueError):
            return {}

    def expiry(self) -> float | None:
        """When this lease ends; None if it was given up or taken over."""
        holder = self.holder()
        return holder["expires"] if holder.get("token") == self.token else None

    def renew(self) -> None:
        about = {"token": self.token, "host": socket.gethostname(), "pid": os.getpid()}
        record = about | {"expires": time.time() + LEASE_SECONDS}
        self.file.write(json.dumps(record).encode(), durable=False)


def active_holder(root: Location) -> str | None:
    """The command that holds the store at `root`, in words."""
    holder = Lease(root / WORK / LEASE, "").holder()
    if not holder or holder["expires"] < time.time():
        return None
    if holder["host"] == socket.gethostname() and not _is_running(holder["pid"]):
        return None
    return f"process {holder['pid']} on {holder['host']}"


@contextmanager
def hold(root: Location) -> Iterator[Lease]:
    lease = Lease(root / WORK / LEASE, uuid.uuid4().hex)
    with (_locked if root.is_local else _leased)(root, lease):
        stop = threading.Event()
        keeper = threading.Thread(target=_keep, args=(lease, stop), daemon=True)
        keeper.start()
        try:
            yield lease
        finally:
            stop.set()
            keeper.join()
            give_up(lease)


def give_up(lease: Lease) -> None:
    """Make every task that runs under `lease` stop."""
    if lease.expiry() is not None:
        lease.file.remove()


@contextmanager
def _locked(root: Location, lease: Lease) -> Iterator[None]:
    os.makedirs((root / WORK).url, exist_ok=True)
    lock = FileLock((root / WORK / LOCK).url, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(root) from None
    try:
        lease.renew()
        yield
    finally:
        lock.release()


@contextmanager
def _leased(root: Location, lease: Lease) -> Iterator[None]:
    if active_holder(root):
        raise _busy(root)
    lease.renew()
    time.sleep(_SETTLE_SECONDS)  # of two commands that start together, the later write wins
    if lease.expiry() is None:
        raise _busy(root)
    yield


def _keep(lease: Lease, stop: threading.Event) -> None:
    while not stop.wait(_RENEW_SECONDS):
        with suppress(OSError):  # the job itself reports a full disk or a lost connection
            if lease.expiry() is not None:
                lease.renew()


def _is_running(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False


def _busy(root: Location) -> InputError:
    lapse = "" if root.is_local else f" If it has died, its lease ends within {LEASE_SECONDS} s."
    return InputError(
        f"{root} is in use by another polyprep command ({active_holder(root) or 'starting'}). "
        f"Wait for it to finish, or choose another --store.{lapse}"
    )
