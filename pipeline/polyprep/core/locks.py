"""File locks that end with their process, so that a killed command blocks no later one."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from polyprep.core.errors import InputError

_NO_LOCKS = errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP


@contextmanager
def locked(path: str | os.PathLike[str], busy: str | None = None) -> Iterator[bool]:
    """Hold the lock at `path`. If it is taken, raise the message `busy`, or without one, wait.

    Yields False where the file system has no locks, as on some Lustre and NFS mounts. A marker
    file is no substitute there, since it would outlive a kill.
    """
    lock = FileLock(path, blocking=busy is None, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(busy) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        lock.release()
