"""A file or folder, on a local disk or behind any fsspec URL."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, cast

import fsspec

from polyprep.errors import InputError

PARTIAL = ".partial"
_HASHED_BYTES = 64 * 2**20


def fingerprint(*parts: Any) -> str:
    """A short digest of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. It pickles as that string."""

    url: str

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "Location":
        text = os.fspath(path).removeprefix("file://")
        return cls(text.rstrip("/") if "://" in text else os.path.abspath(os.path.expanduser(text)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.url,)

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str | int) -> "Location":
        return Location(f"{self.url}/{name}")

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0])

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def fs(self) -> Any:
        try:
            # Other processes write here too, so a remembered listing would be wrong.
            return fsspec.url_to_fs(self.url, use_listings_cache=False)[0]
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {self}: {error}") from error

    def exists(self) -> bool:
        return bool(self.fs.exists(self.url))

    def is_folder(self) -> bool:
        return bool(self.fs.isdir(self.url))

    def children(self) -> list[str]:
        """The names in this folder, sorted; none if it is absent."""
        return sorted(self.sizes())

    def sizes(self) -> dict[str, int]:
        """The size of each entry in this folder, from one listing."""
        sizes = {}
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            if not self.is_local:
                entries = self.fs.ls(self.url, detail=True)
                return {e["name"].rstrip("/").rpartition("/")[2]: e["size"] for e in entries}
            for entry in os.scandir(self.url):
                with contextlib.suppress(FileNotFoundError):  # another process may be writing here
                    sizes[entry.name] = entry.stat().st_size
        return sizes

    def size(self) -> int:
        """The bytes in this file, or under this folder."""
        if not self.is_local:
            return int(self.fs.du(self.url)) if self.exists() else 0
        if os.path.isfile(self.url):
            return os.path.getsize(self.url)
        total = 0
        for folder, _, files in os.walk(self.url):
            sizes = Location(folder).sizes()
            total += sum(sizes.get(name, 0) for name in files)
        return total

    def identity(self) -> str:
        """Changes when the contents do: a hash of a small file, size and time of a large one."""
        if self.is_folder():
            return fingerprint([(name, (self / name).identity()) for name in self.children()])
        try:
            info = self.fs.info(self.url)
        except FileNotFoundError:
            raise InputError(f"{self} does not exist.") from None
        if not self.is_local:
            return fingerprint(info["size"], str(self.fs.ukey(self.url)))
        size = os.path.getsize(self.url)
        if size > _HASHED_BYTES:
            return fingerprint(size, os.stat(self.url).st_mtime_ns)
        with open(self.url, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def open(self, mode: str = "rb") -> BinaryIO:
        if not self.is_local:
            return cast(BinaryIO, self.fs.open(self.url, mode))
        if "w" in mode:
            os.makedirs(os.path.dirname(self.url), exist_ok=True)
        return cast(BinaryIO, open(self.url, mode))

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        if not self.is_local:
            return bytes(self.fs.cat_file(self.url, start=start or None, end=stop))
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
            self.fs.pipe_file(self.url, b"".join(parts))
            return
        path = Path(self.url)
        _make_folder(path.parent, durable)
        partial = path.with_name(f"{path.name}.{uuid.uuid4().hex}{PARTIAL}")
        try:
            with partial.open("wb") as file:
                file.writelines(parts)
                file.flush()
                if durable:
                    os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        if durable:
            _flush_folder(path.parent)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        if self.is_local and os.path.isdir(self.url):
            shutil.rmtree(self.url, ignore_errors=True)
            return
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm(self.url, recursive=True)


def _make_folder(folder: Path, durable: bool) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent, durable)
        folder.mkdir(exist_ok=True)
        if durable:
            _flush_folder(folder.parent)


def _flush_folder(folder: Path) -> None:
    """A new name is durable only once the folder that lists it is."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
