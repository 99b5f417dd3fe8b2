"""A path with wildcards, such as `edges/part-*.csv`, on a local disk or in an object store."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from polyprep.core.files import Location

_WILDCARD = re.compile(r"[*?\[]")


def is_pattern(path: Location) -> bool:
    """A file that has such a character in its own name is itself."""
    return bool(_WILDCARD.search(str(path))) and not path.exists()


def matches(pattern: Location) -> tuple[Location, list[str]]:
    """The folder above the first wildcard, and the paths in it that match. `**` is any depth."""
    folder, steps = pattern, list[str]()
    while is_pattern(folder):
        folder, steps = folder.parent, [folder.name, *steps]
    return folder, list(dict.fromkeys(_walk(folder, steps)))


def _walk(folder: Location, steps: list[str]) -> Iterator[str]:
    step, *rest = steps
    if step == "**" and rest:
        yield from _walk(folder, rest)
        rest = steps
    for name in folder.children():
        is_hidden = name.startswith(("_", ".")) and name[0] != step[0]
        if is_hidden or not fnmatchcase(name, step):
            continue
        if not rest:
            yield name
        elif (folder / name).is_folder():
            yield from (f"{name}/{path}" for path in _walk(folder / name, rest))
