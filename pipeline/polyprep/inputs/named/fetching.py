"""Bringing a data set's absent files into its folder, by download or out of its archive."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress
from polyprep.core.files import PARTIAL, Location, atomically, remove_partials
from polyprep.core.locks import locked
from polyprep.inputs.arrays.extents import DamagedFileError
from polyprep.inputs.named import archives
from polyprep.inputs.named.download import (
    DownloadError,
    begins_rightly,
    complete,
    download,
    require_download_disk,
    size_on_disk,
)
from polyprep.inputs.named.raw import RawFile, RawFolder
from polyprep.inputs.source import Download


def pending_download(folder: RawFolder) -> Download | None:
    """The disk that `fetch` will take, by the published sizes. None if it downloads little."""
    raw = folder.raw
    if not raw.size_bytes or folder.is_complete() or not folder.location.is_local:
        return None
    here = sum(
        size_on_disk(Path(f"{folder / f.path}{e}")) for f in raw.files for e in ("", PARTIAL)
    )
    kept = peak = max(raw.size_bytes - here, 0)
    if raw.archive is not None:
        archive, is_users = _archive(folder)
        if is_users and archive.name.endswith(".zip") and archives.is_whole(archive):
            return None
        begun = size_on_disk(Path(archive.url))
        peak += max((raw.archive_bytes or raw.size_bytes) - begun, 0)
        kept = peak if is_users else max(kept - begun, 0)
    return Download(Path(folder.location.url), peak_bytes=peak, kept_bytes=kept)


def fetch(folder: RawFolder, progress: Progress) -> None:
    """Bring every file of the set into `folder`, whole."""
    if manual := [file for file in folder.absent() if file.by_hand]:
        _ask_for(folder, manual, progress)
    for file in filter(folder.differs, folder.raw.files):
        _repair(folder, file, progress)
    if not folder.is_complete():
        with _writing(folder):
            _fetch(folder, [file for file in folder.absent() if not file.optional], progress)
    if extras := [file for file in folder.absent() if not file.by_hand]:
        try:
            with _writing(folder):
                _fetch(folder, extras, progress)
        except InputError as error:
            progress(Notice(f"Going on without the published splits. {error}", warning=True))
    if folder.raw.archive is not None:
        archive, is_users = _archive(folder)
        if not is_users and archive.exists() and os.access(folder.location.url, os.W_OK):
            archive.remove()


def _fetch(folder: RawFolder, files: list[RawFile], progress: Progress) -> None:
    if files and folder.raw.archive is not None:
        _fetch_archive(folder, folder.raw.archive, files, progress)
        return
    for file in files:
        # A set can be used without its splits, so an offline machine is not kept waiting for them.
        target, sha256 = _target(folder, file.path), folder.published_sum(file)
        download(str(file.url), target, sha256, progress, patient=not file.optional)
        folder.record(file.path)


def _archive(folder: RawFolder) -> tuple[Location, bool]:
    """Where the archive lies, and whether the user put it there. If so, it is never deleted."""
    users = folder.root / str(folder.raw.archive).rpartition("/")[2]
    return (users, True) if users.exists() else (folder.location / (users.name + PARTIAL), False)


def _fetch_archive(folder: RawFolder, url: str, files: list[RawFile], progress: Progress) -> None:
    archive, is_users = _archive(folder)
    if is_users and not begins_rightly(archive.name, archive.read(0, 64)):
        raise InputError(
            f"{archive} is not the archive at {url}. Move it away, and run this again."
        )
    whole = archives.is_whole(archive)
    if not whole:
        complete(url, Path(archive.url), progress, unpacked=True)
    try:
        # A tar's only checksum is at its end, so no file is taken out of it before that is read.
        if not whole and not archives.is_whole(archive):
            raise DamagedFileError(archive, "it cannot be read to its end")
        _unpack(folder, archive, [file.path for file in files], progress)
    except DamagedFileError as error:
        if is_users:
            raise
        archive.remove()
        raise DownloadError(f"{url} arrived damaged ({error.args[1]}).") from error


def _unpack(folder: RawFolder, archive: Location, paths: list[str], progress: Progress) -> None:
    for path, size, pieces in archives.members(archive, [*paths, *folder.raw.extras]):
        target = _target(folder, path)
        remove_partials(target)
        require_download_disk(target, size, f"Unpacking {target.name}")
        with atomically(target) as partial, partial.open("wb") as file:
            for piece in pieces:
                file.write(piece)
                progress(Advance(f"unpack {path}", file.tell(), size, "B"))
        folder.record(path)
    if lacking := [path for path in paths if not (folder / path).exists()]:
        raise InputError(f"{archive} does not hold {lacking[0]}. Move it away, and run this again.")


def _repair(folder: RawFolder, file: RawFile, progress: Progress) -> None:
    """Replace a copy that was cut short. One that was edited is the user's to delete."""
    path = Path((folder / file.path).url)
    fresh = path.with_name(f"{path.name}.published")
    problem = (
        f"{path} is not the published file: its SHA-256 sum differs. Delete it to have it "
        "downloaded again, or give changed data with --edges and --features."
    )
    try:
        with _writing(folder):
            download(str(file.url), fresh, folder.published_sum(file), progress, patient=False)
    except InputError as error:
        raise InputError(f"{problem} {error}") from error
    if not fresh.read_bytes().startswith(path.read_bytes()):
        fresh.unlink()
        raise InputError(problem)
    fresh.replace(path)


@contextmanager
def _writing(folder: RawFolder) -> Iterator[None]:
    """Holds the folder against other commands, and adds the way out to a failure."""
    path = Path(folder.location.url)
    nearest = next(parent for parent in (path, *path.parents) if parent.exists())
    if not folder.location.is_local or not os.access(nearest, os.W_OK):
        lacking = next(iter(folder.absent()), folder.raw.files[0])
        raise InputError(
            f"{folder / lacking.path} is missing, and downloads need a local, writable "
            f"--data-dir. It comes from {lacking.url or folder.raw.archive}."
        )
    path.mkdir(parents=True, exist_ok=True)
    try:
        with locked(path / ".lock"):
            yield
    except DownloadError as error:
        inside = next((os.path.dirname(file.path) for file in folder.absent()), "")
        place = folder.root if folder.raw.archive else path / inside
        raise DownloadError(
            f"{error} Run this again to carry on, or download it by hand into {place}."
        ) from error


def _ask_for(folder: RawFolder, files: list[RawFile], progress: Progress) -> None:
    lines = "".join(f"\n  {file.url}  ->  {folder / file.path}" for file in files)
    request = f"cannot be downloaded automatically. Save from a browser:{lines}"
    if any("drive.google.com" in str(file.url) for file in files):
        request += (
            "\nThese Google Drive links are reported dead. If they are, get the files from someone "
            "who has them, such as out of LINKX's data folder, and put them at the paths above."
        )
    if not all(file.optional for file in files):
        raise InputError(f"{folder.raw.folders[0]} {request}")
    progress(Notice(f"Going on without the published splits, which {request}", warning=True))


def _target(folder: RawFolder, path: str) -> Path:
    target = Path((folder.location / path).url)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
