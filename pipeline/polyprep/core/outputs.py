"""Files that a command writes for the user. A failure leaves the earlier file as it was."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyprep.core.errors import InputError
from polyprep.core.files import Location, atomically, remove_partials
from polyprep.core.sizes import format_size


def output_path(out: str | os.PathLike[str]) -> Path:
    location = Location.of(out)
    if not location.is_local:
        raise InputError(f"--out {location} is a URL. Write to a local path, and then copy it.")
    return Path(location.url)


def require_disk(path: Path, needed: int, job: str, way_out: str) -> None:
    """Refuse `job` unless `needed` more bytes fit at `path`, which need not exist yet."""
    folder = next(place for place in (path, *path.parents) if place.is_dir())
    if needed > (free := shutil.disk_usage(folder).free):
        room = f"{folder} has {format_size(free)} free"
        raise InputError(f"{job} needs {format_size(needed)}, and {room}. {way_out}")


@contextmanager
def replacing(path: Path, *, folder: bool = False) -> Iterator[Path]:
    """A temporary name beside `path`, which becomes `path` if the block ends well.

    With `folder`, the caller has made sure that whatever is at `path` may be deleted.
    """
    if path.is_dir() and not folder:
        raise InputError(f"--out {path} is a folder. Give the name of a file.")
    remove_partials(path)
    with atomically(path) as partial:
        yield partial
        if folder:
            Location.of(path).remove()
