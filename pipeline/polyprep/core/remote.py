"""A file or folder behind a URL, with the behaviour of a local one.

fsspec's back ends differ in what they raise, what they list and how they tell that a file has
changed. `Location` goes through this module, so that no other code meets those differences.
"""

import glob
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, cast

from polyprep.core.errors import InputError

HASHED_BYTES = 64 * 2**20  # a larger file is known by its size and a stamp, not by its contents
_CHECKSUM_KEYS = "ETag", "md5Hash", "crc32c"  # as S3 and Google Cloud Storage name them
_STAMP_KEYS = "ETag", "Last-Modified", "last_modified", "mtime"


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def without_query(url: str) -> str:
    """The part of a URL that names the file. A signed URL's query is a secret, and changes."""
    return url.partition("?")[0] if is_web(url) else url


@contextmanager
def _as_os_errors(url: str) -> Iterator[None]:
    """botocore and aiohttp raise errors of their own, which callers cannot know."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, MemoryError):
        raise
    except Exception as error:
        kind = PermissionError if isinstance(error, PermissionError) else ConnectionError
        cause = str(error).replace(url, without_query(url)) or type(error).__name__
        raise kind(f"Cannot use {without_query(url)}: {cause}") from error


class RemoteFile:
    def __init__(self, url: str) -> None:
        import fsspec

        self.url = url
        self._has_query = url != without_query(url)
        # Quoting a signed URL again would spoil its signature.
        options = {"encoded": True} if self._has_query else {}
        try:
            # Other processes write here too, so a remembered listing would be wrong.
            self._fs = fsspec.url_to_fs(url, use_listings_cache=False, **options)[0]
        except (ImportError, ValueError) as error:
            raise InputError(f"Cannot open {without_query(url)}: {error}") from error

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        """Call one of fsspec's methods on this URL."""
        with _as_os_errors(self.url):
            return getattr(self._fs, method)(self.url, *arguments, **options)

    def exists(self) -> bool:
        # Without `strict`, an expired signature or a server that is down passes for a missing file.
        return bool(self.call("exists", **{"strict": True} if is_web(self.url) else {}))

    def is_folder(self) -> bool:
        return not self._has_query and bool(self.call("isdir"))

    def sizes(self) -> dict[str, int]:
        """The folder's entries, less the empty objects that consoles and Spark mark one with."""
        own = self._fs._strip_protocol(self.url).rstrip("/")
        paths = {e["name"].rstrip("/"): e["size"] for e in self.call("ls", detail=True)}
        return {
            path.rpartition("/")[2]: size
            for path, size in paths.items()
            if path != own and not path.endswith("_$folder$")
        }

    def size(self) -> int:
        if not self.exists():
            return 0
        size = self.call("size" if is_web(self.url) else "du")
        return len(self.read()) if size is None else int(size)

    def stamp(self) -> tuple[int, str] | None:
        """The size, and something that changes with the contents; None if they must be hashed."""
        info = self.call("info")
        # A web server's stamps follow the time of the last write, in whole seconds.
        keys: tuple[str, ...] = () if is_web(self.url) else _CHECKSUM_KEYS
        if (info["size"] or 0) > HASHED_BYTES:
            keys += _STAMP_KEYS
        return next(((info["size"], str(info[key])) for key in keys if info.get(key)), None)

    def sha256(self) -> str:
        in_one_request = {"block_size": 0} if is_web(self.url) else {}
        with self.open("rb", **in_one_request) as file:
            return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()

    def open(self, mode: str, **options: Any) -> BinaryIO:
        stream = _OpenFile(self.call("open", mode, **options), self.url)
        return io.BufferedWriter(stream) if "w" in mode else io.BufferedReader(stream)

    def read(self, start: int = 0, stop: int | None = None) -> bytes:
        data = bytes(self.call("cat_file", start=start or None, end=stop))
        doubtful = is_web(self.url) and (start or stop) and len(data) != (stop or 0) - start
        if doubtful and self.call("size") in (len(data), None):
            return data[start:stop]  # this server sends whole files only
        return data

    def write(self, data: bytes) -> None:
        self.call("pipe_file", data)

    def remove(self) -> None:
        """Of the calls made here, only `rm` takes `[`, `*` and `?` in a name for wildcards."""
        if not glob.has_magic(self.url):
            self.call("rm", recursive=True)
            return
        entries = self.call("find", withdirs=True, detail=True)
        with _as_os_errors(self.url):
            for path in sorted(entries, reverse=True):
                if entries[path]["type"] != "directory":
                    self._fs.rm_file(path)
                else:
                    with suppress(OSError):  # In an object store, it went with its last file.
                        self._fs.rmdir(path)


class _OpenFile(io.RawIOBase):
    """An open fsspec file that raises only OSError."""

    def __init__(self, file: Any, url: str) -> None:
        self._file, self._url = file, url

    def readable(self) -> bool:
        return bool(self._file.readable())

    def writable(self) -> bool:
        return bool(self._file.writable())

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _as_os_errors(self._url):
            self._file.seek(offset, whence)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        with _as_os_errors(self._url):
            return int(self._file.readinto(buffer))

    def readall(self) -> bytes:
        with _as_os_errors(self._url):
            return bytes(self._file.read())

    def write(self, data: Any) -> int:
        with _as_os_errors(self._url):
            return int(self._file.write(data))

    def close(self) -> None:
        super().close()
        with _as_os_errors(self._url):
            self._file.close()
