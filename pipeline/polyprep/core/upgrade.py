"""Stores of format 1 knew a file in an object store by its upload, and not by its bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from polyprep.core.remote import RemoteFile, is_web

_AS_FORMAT_1 = ContextVar("as_format_1", default=False)


@contextmanager
def format_1_identities() -> Iterator[None]:
    """Within this block, `Location.identity` gives what a store of format 1 recorded."""
    token = _AS_FORMAT_1.set(True)
    try:
        yield
    finally:
        _AS_FORMAT_1.reset(token)


def format_1_stamp(file: RemoteFile) -> tuple[int, str] | None:
    """None outside that block, and for a web file, whose address and size prove nothing."""
    if not _AS_FORMAT_1.get() or is_web(file.url):
        return None
    return file.call("info")["size"], str(file.call("ukey"))
