"""A file or folder, on a local disk or behind any fsspec URL."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, cast

from polyprep.core.errors import InputError
from polyprep.core.remote import HASHED_BYTES, RemoteFile, without_query
from polyprep.core.upgrade import format_1_stamp

PARTIAL = ".partial"


def fingerprint(*parts: Any) -> str:
    """A short digest of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Location:
    """An absolute path, with forward slashes on Windows too, or a URL. It pickles as that text."""

    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "Location":
        text = re.sub(r"^file://(/(?=[A-Za-z]:))?", "", os.fspath(path))
        if "://" in text and not re.match("[A-Za-z]:", text):
            return cls(text.rstrip("/"))
        return cls(os.path.abspath(os.path.expanduser(text)).replace(os.path.sep, "/"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url,)

    def __str__(self) -> str:
        return without_query(self.url)

    def __truediv__(self, name: str | int) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(
            os.path.dirname(self.url) if self.is_local else str(self).rpartition("/")[0]
        )

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def _remote(self) -> RemoteFile:
        return RemoteFile(self.url)

    def exists(self) -> bool:
        return os.path.exists(self.url) if self.is_local else self._remote.exists()

    def is_folder(self) -> bool:
        return os.path.isdir(self.url) if self.is_local else self._remote.is_folder()

    def children(self) -> list[str]:
        """The names in this folder, sorted; none if it is absent."""
        return sorted(self.sizes())

    def sizes(self) -> dict[str, int]:
        """The size of each entry in this folder, from one listing."""
        sizes = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if not self.is_local:
                return self._remote.sizes()
            for entry in os.scandir(self.url):
                with contextlib.suppress(FileNotFoundError):  # another process may be writing here
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def size(self) -> int:
        """The bytes in this file, or under this folder."""
        if not self.is_local:
            return self._remote.size()
        if os.path.isfile(self.url):
            return os.path.getsize(self.url)
        total = 0
        for folder, _, files in os.walk(self.url):
            sizes = Location(folder).sizes()
            total += sum(sizes.get(name, 0) for name in files)
        return total

    def identity(self) -> str:
        """Changes when the contents do: a hash of a small file, size and stamp of a large one."""
        if self.is_folder():
            return fingerprint([(name, (self / name).identity()) for name in self.children()])
        try:
            return self._local_identity() if self.is_local else self._remote_identity()
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self} does not exist.") from None

    def _local_identity(self) -> str:
        about = os.stat(self.url)
        if about.st_size > HASHED_BYTES:
            return fingerprint(about.st_size, about.st_mtime_ns)
        with open(self.url, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def _remote_identity(self) -> str:
        stamp = format_1_stamp(self._remote) or self._remote.stamp()
        return fingerprint(*stamp) if stamp else self._remote.sha256()[:16]

    def open(self, mode: str = "rb") -> BinaryIO:
        if not self.is_local:
            return self._remote.open(mode)
        if "w" in mode:
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
        return cast(BinaryIO, open(self.url, mode))

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if not self.is_local:
            return self._remote.read(start, stop)
        with self.open() as file:
            file.seek(start)
            return file.read(-1 if stop is None else stop - start)

    def read_into(self, buffer: Any) -> int:
        """Fill the start of `buffer` with this file, and return how many bytes that took."""
        if self.is_local:
            with open(self.url, "rb") as file:
                return file.readinto(buffer)
        data = self.read()[: len(buffer)]
        memoryview(buffer)[: len(data)] = data
        return len(data)

    def write(self, *parts: Any, durable: bool = True) -> None:
        """Replace this file with the buffers `parts`, all or nothing.

        A durable file has reached the disk when this returns, and so survives a power cut.
        """
        if not self.is_local:
            self._remote.write(b"".join(parts))
            return
        with atomically(Path(self.url), durable) as partial, partial.open("wb") as file:
            file.writelines(parts)

    def flush(self) -> None:
        """Make a local file that was written with `durable=False` survive a power cut."""
        _flush(Path(self.url), os.O_RDWR)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        with contextlib.suppress(FileNotFoundError):
            if not self.is_local:
                self._remote.remove()
            elif os.path.isdir(self.url):
                shutil.rmtree(self.url, ignore_errors=True)
            else:
                os.unlink(self.url)


@contextlib.contextmanager
def atomically(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name beside `path`. What the block writes there becomes `path` if it ends well.

    A kill leaves the temporary file, for `remove_partials`.
    """
    _make_folder(path.parent, durable)
    partial = path.with_name(f"{path.name}.{os.getpid()}-{uuid.uuid4().hex[:12]}{PARTIAL}")
    try:
        yield partial
        if durable and partial.is_file():
            _flush(partial, os.O_RDWR)
        partial.replace(path)
    except BaseException:
        Location(str(partial)).remove()
        raise
    if durable:
        flush_folder(path.parent)


def remove_partials(path: Path) -> None:
    """Delete what killed commands left half written for `path`, and no running command's work."""
    pattern = re.compile(rf"{re.escape(path.name)}\.(?:(\d+)-)?[0-9a-f]{{8,}}\{PARTIAL}")
    folder = Location.of(path.parent)
    for match in filter(None, map(pattern.fullmatch, folder.children())):
        with contextlib.suppress(OSError):  # it may be another user's, or gone by now
            written = os.path.getmtime((folder / match[0]).url)
            if not (match[1] and is_running(int(match[1]), since=written)):
                (folder / match[0]).remove()


def is_running(pid: int, since: float) -> bool:
    """Whether process `pid` is alive, and is the one that had this id at the time `since`."""
    import psutil

    try:
        process = psutil.Process(pid)
        # Start times are only known to about a second.
        return bool(process.status() != psutil.STATUS_ZOMBIE and process.create_time() < since + 2)
    except psutil.NoSuchProcess:
        return False


def _make_folder(folder: Path, durable: bool) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, durable)
        folder.mkdir(exist_ok=True)
        if durable:
            flush_folder(folder.parent)


def flush_folder(folder: Path) -> None:
    """A new name is durable only once the folder that lists it is."""
    if os.name == "posix":
        _flush(folder, os.O_RDONLY)


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
