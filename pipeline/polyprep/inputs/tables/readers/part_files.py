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
    found = [
        part
        for path in paths
        for part in (_files(folder / path, f"{path}/") if path else _files(folder, ""))
    ]
    for root in _possible_roots(folder, found):
        # Iceberg keeps its rows in data/, beside metadata/.
        notes = [*found, *((root.parent / "metadata").children() if root.name == "data" else ())]
        if (root / ".hoodie").is_folder() or any(p.endswith(".metadata.json") for p in notes):
            raise InputError(
                f"{name} is a Hudi or Iceberg table, which keeps old rows too. {_EXPORT}"
            )
        if (root / _DELTA_LOG).is_folder():
            live = {str(root / path) for path in _live_files(root / _DELTA_LOG, name)}
            own = {
                path.removeprefix(f"{folder}/") for path in live if path.startswith(f"{folder}/")
            }
            for absent in sorted(own - set(found))[:1] if folder == source else ():
                raise InputError(
                    f"{name} lacks {absent}, which its {_DELTA_LOG} lists. Copy it again."
                )
            found = [p for p in found if p in own or not f"{folder}/{p}".startswith(f"{root}/")]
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


def _files(path: Location, prefix: str) -> Iterator[str]:
    """Writers leave `_SUCCESS` and `.crc` files beside the parts."""
    if not path.is_folder():
        yield prefix.rstrip("/")
        return
    for name in path.children():
        if not name.startswith(("_", ".")):
            yield from _files(path / name, f"{prefix}{name}/")


def _live_files(log: Location, name: str) -> set[str]:
    """A Delta table keeps the files of its earlier versions. Its log says which are current.

    The `deltalake` package would do this too, but takes 133 MB and bypasses fsspec.
    """
    live = set()
    for action in _delta_actions(log, name):
        added, settings = (
            action.get("add") or {},
            (action.get("metaData") or {}).get("configuration"),
        )
        is_renamed = dict(settings or {}).get("delta.columnMapping.mode", "none") != "none"
        if added.get("deletionVector") or action.get("sidecar") or is_renamed:
            raise InputError(
                f"{name} is a Delta table whose {_DELTA_LOG} has deletion vectors, renamed columns "
                f"or sidecars, which polyprep does not read. {_EXPORT}"
            )
        live |= {unquote(added["path"])} if added else set()
        live -= {unquote(action["remove"]["path"])} if action.get("remove") else set()
    return live


def _delta_actions(log: Location, name: str) -> Iterator[dict[str, Any]]:
    """Those of the last checkpoint, and then of each later commit."""
    import pyarrow.parquet

    names = log.children()
    checkpoints = [
        entry for entry in names if re.fullmatch(r"\d{20}\.checkpoint.*\.parquet", entry)
    ]
    start = max((int(entry[:20]) for entry in checkpoints), default=-1)
    commits = [
        entry for entry in names if re.fullmatch(r"\d{20}\.json", entry) and int(entry[:20]) > start
    ]
    try:
        if [int(entry[:20]) for entry in commits] != list(
            range(start + 1, start + 1 + len(commits))
        ):
            raise ValueError("some commits are missing")
        for entry in checkpoints:
            if int(entry[:20]) == start:
                with (log / entry).open() as file:
                    yield from pyarrow.parquet.read_table(file).to_pylist()
        for entry in commits:
            yield from map(json.loads, filter(bytes.strip, (log / entry).read().splitlines()))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the {_DELTA_LOG} of {name}: {error}. {_EXPORT}") from error
