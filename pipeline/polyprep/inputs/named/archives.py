"""The zip and tar.gz archives that data sets are published in."""

import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from isal import igzip

from polyprep.core.errors import InputError
from polyprep.core.files import PARTIAL, Location
from polyprep.inputs.arrays.extents import INFLATE_ERRORS, DamagedFileError, zip_members

_PIECE_BYTES = 2**20
_ERRORS: tuple[type[Exception], ...] = (*INFLATE_ERRORS, tarfile.TarError)
# A wanted file's path, its size, and its bytes in pieces. The pieces must be read before the next.
ArchivedFile = tuple[str, int, Iterator[bytes] | Iterator[bytearray]]


def is_whole(archive: Location) -> bool:
    """False if the archive is absent or cut short. A tar.gz is read to its end to find out."""
    if not archive.exists() or not archive.size():
        return False
    try:
        if _is_zip(archive):
            zip_members(archive)
        else:
            with _inflated(archive):
                pass
    except InputError:
        return False
    return True


def members(archive: Location, paths: Sequence[str]) -> Iterator[ArchivedFile]:
    """Those of `paths` that the archive holds, under any top folder."""

    def wanted(name: str) -> str | None:
        return next((path for path in paths if f"/{name}".endswith(f"/{path}")), None)

    return (_in_zip if _is_zip(archive) else _in_tar)(archive, wanted)


def _is_zip(archive: Location) -> bool:
    return archive.name.removesuffix(PARTIAL).endswith(".zip")


def _in_zip(archive: Location, wanted: Callable[[str], str | None]) -> Iterator[ArchivedFile]:
    for name, extent in zip_members(archive).items():
        if path := wanted(name):
            yield path, extent.size, extent.pieces()


def _in_tar(archive: Location, wanted: Callable[[str], str | None]) -> Iterator[ArchivedFile]:
    with _inflated(archive) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
        for entry in tar:
            if entry.isfile() and (path := wanted(entry.name)):
                yield path, entry.size, _pieces(tar.extractfile(entry))


def _pieces(file: IO[bytes] | None) -> Iterator[bytes]:
    while file and (piece := file.read(_PIECE_BYTES)):
        yield piece


@contextmanager
def _inflated(archive: Location) -> Iterator[IO[bytes]]:
    """The tar inside a tar.gz. It is read to its end, where gzip keeps the checksum."""
    try:
        with archive.open() as file, igzip.open(file) as stream:  # type: ignore[no-untyped-call]
            yield stream
            while stream.read(_PIECE_BYTES):
                pass
    except _ERRORS as error:
        raise DamagedFileError(archive, error) from error
