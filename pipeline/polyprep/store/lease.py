"""One command holds a store at a time.

A folder is held by a file lock. A URL, or a folder on a file system without locks, is held by a
lease that expires. Both kinds have the lease file, because Dask cannot stop a running task: tasks
watch that file and stop themselves.
"""

import errno
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.files import Location, is_running
from polyprep.core.locks import locked

WORK = "work"
LOCK, LEASE = "lock", "lease.json"
LEASE_SECONDS = 60
_RENEW_SECONDS = 5
_SETTLE_SECONDS = 0.5
_STALE_TRIES = 5


@dataclass(frozen=True)
class Lease:
    file: Location
    token: str

    def holder(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._read()))
        except (FileNotFoundError, ValueError):
            return {}

    def _read(self) -> bytes:
        """NFS gives ESTALE for a file that was replaced while it was being read."""
        for _ in range(_STALE_TRIES - 1):
            try:
                return self.file.read()
            except OSError as error:
                if error.errno != errno.ESTALE:
                    raise
        return self.file.read()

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
    renewed = holder["expires"] - LEASE_SECONDS
    if holder["host"] == socket.gethostname() and not is_running(holder["pid"], since=renewed):
        return None
    return f"process {holder['pid']} on {holder['host']}"


@contextmanager
def hold(root: Location, runs_tasks: bool = True) -> Iterator[Lease]:
    """Without tasks to watch it, a locked store needs no lease file, and so no free disk."""
    lease = Lease(root / WORK / LEASE, uuid.uuid4().hex)
    with ExitStack() as stack:
        if not (root.is_local and _lock(root, stack)):
            _take_lease(root, lease)
        elif runs_tasks:
            lease.renew()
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
    with suppress(OSError):  # a lease that cannot be reached runs out by itself
        if lease.expiry() is not None:
            lease.file.remove()


def _lock(root: Location, stack: ExitStack) -> bool:
    """Lock the store until `stack` closes. False if its file system has no locks."""
    os.makedirs((root / WORK).url, exist_ok=True)
    try:
        return stack.enter_context(locked((root / WORK / LOCK).url, busy="The store is in use."))
    except InputError:
        raise _busy(root) from None


def _take_lease(root: Location, lease: Lease) -> None:
    lapse = f" If it has died, its lease ends within {LEASE_SECONDS} s."
    if active_holder(root):
        raise _busy(root, lapse)
    lease.renew()
    time.sleep(_SETTLE_SECONDS)  # of two commands that start together, the later write wins
    if lease.expiry() is None:
        raise _busy(root, lapse)


def _keep(lease: Lease, stop: threading.Event) -> None:
    while not stop.wait(_RENEW_SECONDS):
        with suppress(OSError):  # the job itself reports a full disk or a lost connection
            if lease.expiry() is not None:
                lease.renew()


def _busy(root: Location, lapse: str = "") -> InputError:
    return InputError(
        f"{root} is in use by another polyprep command ({active_holder(root) or 'starting'}). "
        f"Wait for it to finish, or choose another --store.{lapse}"
    )
