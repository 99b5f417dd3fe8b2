"""A data set's raw files: what they are, and which of them lie under --data-dir."""

import json
import os
import re
from dataclasses import dataclass
from functools import cache
from importlib.resources import files as package_files
from pathlib import Path

from polyprep.core.files import Location, fingerprint
from polyprep.inputs.named.download import checksum

_RECORD = "downloaded.json"


def name_key(name: str) -> str:
    """What the spellings of one name have in common."""
    return re.sub(r"[-_ ]", "", name.lower())


def data_root(data_dir: str | None) -> Location:
    return Location.of(data_dir or os.environ.get("POLYPREP_DATA_DIR") or "data")


@dataclass(frozen=True)
class RawFile:
    path: str  # inside the data set's folder
    url: str | None = None  # None if it comes out of the set's archive
    by_hand: bool = False  # `url` is a page for a browser
    optional: bool = False  # published splits, without which the set can still be used


@dataclass(frozen=True)
class RawFiles:
    """What a set's publisher ships, and where from."""

    folders: tuple[str, ...]  # names for the set and for its folder; downloads go to the first
    files: tuple[RawFile, ...]
    archive: str | None = None  # the address of a zip or tar.gz that holds the files
    extras: tuple[str, ...] = ()  # taken out of the archive too, but never worth a download
    other_folders: tuple[str, ...] = ()  # names for the folder alone, such as one that sets share
    size_bytes: int = 0  # of a large set's files, as published
    archive_bytes: int = 0  # if the archive is known to be smaller than that

    def find(self, root: Location) -> "RawFolder":
        """The folder under `root` that holds most of the files."""
        keys = set(map(name_key, self.folders + self.other_folders))
        places = [root / name for name in root.children() if name_key(name) in keys]
        places += [root] * (name_key(root.name) in keys)
        places += [place / "raw" for place in places]  # where PyG keeps its downloads
        folders = [RawFolder(self, root, place) for place in (root / self.folders[0], *places)]
        return min(folders, key=lambda folder: len(folder.absent()))


@dataclass(frozen=True)
class RawFolder:
    """Where under `root` a set's files are, or will be. `/` ignores case and dashes."""

    raw: RawFiles
    root: Location
    location: Location

    def __truediv__(self, path: str) -> Location:
        if not (self.location / path).exists():
            for name in self.location.children():
                if name_key(name) == name_key(path):
                    return self.location / name
        return self.location / path

    def absent(self) -> list[RawFile]:
        return [file for file in self.raw.files if not (self / file.path).exists()]

    def is_complete(self) -> bool:
        return all(file.optional for file in self.absent())

    def identity(self) -> str:
        """The state of the files, for a store to record.

        Only a file that is not as published counts, so a download does not change the state.
        """
        downloaded, changed = self._downloaded(), {}
        for file in set(self.raw.files) - set(self.absent()):
            state = (self / file.path).identity()
            if state not in (
                downloaded.get(file.path),
                (self.published_sum(file) or "")[: len(state)],
            ):
                changed[file.path] = state
        return fingerprint(changed) if changed else "as published"

    def published_sum(self, file: RawFile) -> str | None:
        return published_sums().get(f"{self.raw.folders[0]}/{file.path}")

    def differs(self, file: RawFile) -> bool:
        """Whether the copy here fails the published sum."""
        location, expected = self / file.path, self.published_sum(file)
        if expected is None or not location.is_local or not location.exists():
            return False
        return checksum(Path(location.url)) != expected

    def _downloaded(self) -> dict[str, str]:
        record = self.location / _RECORD
        return dict(json.loads(record.read())) if record.exists() else {}

    def record(self, path: str) -> None:
        """Note that the file at `path` is as it was published."""
        record = self._downloaded() | {path: (self / path).identity()}
        (self.location / _RECORD).write(json.dumps(record).encode())


@cache
def published_sums() -> dict[str, str]:
    lines = (package_files(__package__) / "SHA256SUMS").read_text().splitlines()
    return {path: digest for digest, path in map(str.split, lines)}
