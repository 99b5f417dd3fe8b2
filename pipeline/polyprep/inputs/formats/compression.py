"""Files that are compressed as a whole. Their first bytes say how, whatever their names do."""

import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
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
_SUFFIX = re.compile(r"\.(gz|gzip|bz2|zst|zstd|lz4|xz)$")
_HEAD_BYTES = 1024


def codec_of(head: bytes) -> str | None:
    return next((codec for magic, codec in _CODECS.items() if re.match(magic, head)), None)


def split_name(name: str) -> tuple[str, str]:
    """`Edges.CSV.gz` gives `edges` and `csv`."""
    stem, dot, suffix = _SUFFIX.sub("", name.lower()).rpartition(".")
    return (stem, suffix) if dot else (suffix, "")


@contextmanager
def open_plain(file: Location) -> Iterator[Any]:
    """The file's bytes, inflated as they are read."""
    codec = codec_of(file.read(0, 8))
    with file.open() as stream:
        if codec == "xz":
            try:
                with lzma.open(stream) as plain:
                    yield plain
            except (lzma.LZMAError, EOFError) as error:
                raise OSError(str(error)) from error
        elif codec:
            import pyarrow as pa

            yield pa.CompressedInputStream(stream, codec)
        else:
            yield stream


def plain_head(file: Location, name: str) -> bytes:
    """The first bytes, once inflated."""
    try:
        if not codec_of(head := file.read(0, _HEAD_BYTES)):
            return head
        with open_plain(file) as stream:
            return bytes(stream.read(_HEAD_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error}") from error
