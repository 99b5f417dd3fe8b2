"""Files that are compressed as a whole. Their first bytes say how, whatever their names do."""

import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.files import Location

_CODECS = {
    rb"\x1f\x8b\x08": "gzip",
    rb"BZh\d(1AY|\x17rE)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
    rb"\xfd7zXZ": "xz",
}
_SUFFIX = re.compile(r"\.(gz|gzip|bz2|zst|zstd|lz4|xz|zip)$")
_HEAD_BYTES = 1024
_DAMAGE = lzma.LZMAError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError


def codec_of(file: Location) -> str | None:
    """A zip archive counts if it holds one file, unless that makes it an npz."""
    head = file.read(0, 8)
    if head.startswith(b"PK\x03\x04"):
        with suppress(*_DAMAGE), file.open() as stream, zipfile.ZipFile(stream) as archive:
            members = _files_in(archive)
            return "zip" if len(members) == 1 and not members[0].filename.endswith(".npy") else None
    return next((codec for magic, codec in _CODECS.items() if re.match(magic, head)), None)


def split_name(name: str) -> tuple[str, str]:
    """`Edges.CSV.gz` gives `edges` and `csv`."""
    stem, dot, suffix = _SUFFIX.sub("", name.lower()).rpartition(".")
    return (stem, suffix) if dot else (suffix, "")


@contextmanager
def open_plain(file: Location) -> Iterator[Any]:
    """The file's bytes, inflated as they are read."""
    codec = codec_of(file)
    try:
        with file.open() as stream:
            if codec == "zip":
                archive = zipfile.ZipFile(stream)
                if (member := _files_in(archive)[0]).flag_bits & 1:
                    raise OSError("it has a password. Unpack it")
                yield archive.open(member)
            elif codec == "xz":
                with lzma.open(stream) as plain:
                    yield plain
            elif codec:
                import pyarrow as pa

                yield pa.CompressedInputStream(stream, codec)
            else:
                yield stream
    except _DAMAGE as error:
        raise OSError(str(error)) from error


@contextmanager
def local_path(file: Location) -> Iterator[str]:
    """For a library that needs a plain file on disk: the file itself, or a temporary copy."""
    if file.is_local and not codec_of(file):
        yield file.url
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with open_plain(file) as stream, (path := Path(folder, "copy")).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        yield str(path)


@contextmanager
def open_seekable(file: Location) -> Iterator[Any]:
    """The file's bytes, for a reader that jumps about in them."""
    if codec_of(file):
        with local_path(file) as path, open(path, "rb") as stream:
            yield stream
    else:
        with file.open() as stream:
            yield stream


def plain_head(file: Location, name: str) -> bytes:
    """The first bytes, once inflated."""
    try:
        if not codec_of(file):
            return file.read(0, _HEAD_BYTES)
        with open_plain(file) as stream:
            return bytes(stream.read(_HEAD_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error}") from error


def _files_in(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Without the folders, and the notes that macOS adds."""
    skipped = re.compile(r"^__MACOSX/|(^|/)\.DS_Store$|/$")
    return [member for member in archive.infolist() if not skipped.search(member.filename)]
