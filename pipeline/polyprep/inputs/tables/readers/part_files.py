"""Which files of a folder, or of a wildcard, are the parts of a table."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats import wildcards
from polyprep.inputs.tables.table import natural_order

_DELTA_LOG = "_delta_log"
_DOCUMENT = re.compile(r"(readme|licen[cs]e)(\.(txt|rst))?|.*\.md", re.IGNORECASE)
_EXPORT = "Write its rows to a new folder as plain Parquet, and name that."


def part_files(source: Location, name: str) -> tuple[Location, list[str]]:
    """A folder, and the paths in it that hold rows, in the order of their names."""
    folder, paths = wildcards.matches(source) if wildcards.is_pattern(source) else (source, [""])
    found = [part for path in paths for part in _files(folder, path)]
    for root in _possible_roots(folder, found):
        # Iceberg keeps its rows in data/, beside metadata/.
        notes = [*found, *((root.parent / "metadata").children() if root.name == "data" else ())]
        if (root / ".hoodie").is_folder() or any(p.endswith(".metadata.json") for p in notes):
            raise InputError(
                f"{name} is a Hudi or Iceberg table, which keeps old rows too. {_EXPORT}"
            )
        if (root / _DELTA_LOG).is_folder():
            urls = (str(root / path) for path in _live_files(root / _DELTA_LOG, name))
            live = {url.removeprefix(f"{folder}/") for url in urls if url.startswith(f"{folder}/")}
            if folder == source and (absent := live - set(found)):
                raise InputError(
                    f"{name} lacks {min(absent)}, which its {_DELTA_LOG} lists. Copy it again."
                )
            found = [p for p in found if p in live or not f"{folder}/{p}".startswith(f"{root}/")]
    kept = []
    for path in sorted(set(found), key=lambda path: list(map(natural_order, path.split("/")))):
        if _DOCUMENT.fullmatch(path.rpartition("/")[2]):
            continue
        if (folder / path).size():
            kept.append(path)
        elif path.lower().endswith((".parquet", ".pq")):
            raise InputError(
                f"{folder / path} has 0 bytes, which no Parquet file has, so its rows are lost. "
                "Write or copy it again, or delete it."
            )
    return folder, kept


def _possible_roots(folder: Location, paths: list[str]) -> list[Location]:
    """Where a table that holds these files may have its log: above any partition like `day=3`."""
    folders = [str(folder), *(str((folder / path).parent) for path in paths)]
    return [*map(Location, dict.fromkeys(re.sub(r"(/[^/]*=[^/]*)+$", "", url) for url in folders))]


def _files(folder: Location, path: str) -> Iterator[str]:
    """The files at or below `path`, but for those like `_SUCCESS` that writers leave there."""
    entry = folder / path if path else folder
    if not entry.is_folder():
        yield path
        return
    for name in entry.children():
        if not name.startswith(("_", ".")):
            yield from _files(folder, f"{path}/{name}" if path else name)


def _live_files(log: Location, name: str) -> set[str]:
    """A Delta table keeps the files of its earlier versions. Its log says which are current.

    The `deltalake` package would do this too, but takes 133 MB and bypasses fsspec.
    """
    live = set()
    for action in _delta_actions(log, name):
        added, metadata = action.get("add") or {}, action.get("metaData") or {}
        settings = dict(metadata.get("configuration") or {})
        is_renamed = settings.get("delta.columnMapping.mode", "none") != "none"
        if added.get("deletionVector") or action.get("sidecar") or is_renamed:
            raise InputError(
                f"{name} is a Delta table whose {_DELTA_LOG} has deletion vectors, renamed columns "
                f"or sidecars, which polyprep does not read. {_EXPORT}"
            )
        if added:
            live.add(unquote(added["path"]))
        if removed := action.get("remove"):
            live.discard(unquote(removed["path"]))
    return live


def _delta_actions(log: Location, name: str) -> Iterator[dict[str, Any]]:
    """Those of the last checkpoint, and then of each later commit."""
    import pyarrow.parquet

    names = [entry for entry in log.children() if re.match(r"\d{20}\.", entry)]
    checkpoints = [entry for entry in names if re.fullmatch(r"\d+\.checkpoint.*\.parquet", entry)]
    start = max((int(entry[:20]) for entry in checkpoints), default=-1)
    commits = [entry for entry in names if entry[20:] == ".json" and int(entry[:20]) > start]
    try:
        for entry in checkpoints:
            if int(entry[:20]) == start:
                with (log / entry).open() as file:
                    yield from pyarrow.parquet.read_table(file).to_pylist()
        for version, entry in enumerate(commits, start + 1):
            if int(entry[:20]) != version:
                raise ValueError("some commits are missing")
            yield from map(json.loads, filter(bytes.strip, (log / entry).read().splitlines()))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {_DELTA_LOG} of {name}: {error}. {_EXPORT}") from error
