"""The folders that a command writes to: claiming them, measuring them and sweeping them."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from polyprep.core.errors import InputError
from polyprep.core.files import PARTIAL, Location, fingerprint
from polyprep.engine.plan import Disks
from polyprep.inputs.source import Download
from polyprep.store.arrays import METADATA, write_groups
from polyprep.store.contents import GRAPH, STAGE_FOLDERS, stage_kind
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import LEASE, LOCK, WORK, Lease, hold
from polyprep.store.manifest import Manifest

GROUPS = (WORK, "basis", *STAGE_FOLDERS.values())  # the folders between the root and the stages


@dataclass(frozen=True)
class Folders:
    root: Location
    scratch_option: str | None = None

    @property
    def in_store(self) -> Location:
        """For temporary files that every worker must see, when they do not share `scratch`."""
        return self.root / WORK / "tmp"

    @property
    def scratch(self) -> Location:
        """A local folder for this store's temporary files."""
        if self.scratch_option is None and self.root.is_local:
            return self.in_store
        parent = Location.of(self.scratch_option or tempfile.gettempdir())
        if not parent.is_local or os.path.isfile(parent.url):
            raise InputError(f"--scratch must be a local folder, not {parent}.")
        return parent / self._scratch_name

    @property
    def _scratch_name(self) -> str:
        return f"polyprep-{fingerprint(self.root.url)}"

    def disks(
        self, store: StoreFolder | None, work: Location, download: Download | None = None
    ) -> Disks:
        """The free space after `download`. What is already written of `store` counts as free."""
        paths = store.contents.paths if store else {}
        graphs = (stage for stage in paths if stage_kind(stage) == GRAPH)
        done = store is not None and all(map(store.is_finished, graphs))
        work_free = _free_bytes(work, download) + work.size() if work.is_local else None
        if not self.root.is_local:
            return Disks(None, work_free, separate=True, sorted=done)
        written = sum((self.root / path).size() for path in paths.values())
        free = _free_bytes(self.root, download) + written
        if _device(work) != _device(self.root):
            return Disks(free, work_free, separate=True, sorted=done)
        return Disks(free + work.size(), sorted=done)

    def sweep(self, manifest: Manifest) -> None:
        """Delete the stages that `manifest` does not name, and any half-written files."""
        named = [path for contents in manifest.held for path in contents.paths.values()]
        for parent in STAGE_FOLDERS.values():
            inside = (p.removeprefix(f"{parent}/") for p in named if p.startswith(f"{parent}/"))
            keep_only(self.root / parent, {METADATA, *(path.partition("/")[0] for path in inside)})
        if self.root.is_local:
            for file in Path(self.root.url).rglob(f"*{PARTIAL}"):
                if not file.name.startswith(LEASE):
                    file.unlink(missing_ok=True)

    def drop_temporary_files_at(self, path: str | None) -> None:
        """Delete the folder that the manifest recorded, if it is this store's."""
        if path == self.in_store.url or (path and Location(path).name == self._scratch_name):
            Location(str(path)).remove()


def keep_only(folder: Location, names: Iterable[str]) -> None:
    for name in set(folder.children()) - set(names):
        (folder / name).remove()


@contextmanager
def claim(root: Location) -> Iterator[tuple[Lease, Manifest]]:
    """Hold the store at `root`, making it if need be. A new store that stays empty is removed."""
    existed = root.exists()
    if not is_blank(root):
        _require_store(root)
    unused = False
    try:
        with hold(root) as lease:
            if is_blank(root):
                Manifest().write(root)
            write_groups(root / folder for folder in GROUPS)
            try:
                yield lease, Manifest.read(root)
            except InputError:
                unused = not existed and _holds_nothing(root)
                raise
    finally:
        if unused:
            root.remove()


def is_blank(root: Location) -> bool:
    """Whether `root` is absent, or holds no more than a kill in a store's first moment leaves."""
    if root.exists() and not root.is_folder():
        return False
    names = {name for name in root.children() if not _is_partial(name, METADATA)}
    in_work = (root / WORK).children() if names == {WORK} else []
    ours = all(name in (LOCK, LEASE) or _is_partial(name, LEASE) for name in in_work)
    return names <= {WORK} and ours


def _is_partial(name: str, finished_name: str) -> bool:
    return name.startswith(finished_name) and name.endswith(PARTIAL)


def _require_store(root: Location) -> None:
    if not (root / METADATA).exists():
        raise InputError(
            f"{root} exists and is not a polyprep store, so it is left alone, with --overwrite "
            "too. Choose another --store."
        )
    Manifest.read(root)


def _holds_nothing(root: Location) -> bool:
    stages = (set((root / folder).children()) for folder in STAGE_FOLDERS.values())
    return set().union(*stages) <= {METADATA}


def _existing(location: Location) -> Path:
    path = Path(location.url)
    return next(folder for folder in (path, *path.parents) if folder.exists())


def _device(location: Location) -> int:
    return os.stat(_existing(location)).st_dev


def _free_bytes(location: Location, download: Download | None) -> int:
    free = shutil.disk_usage(_existing(location)).free
    if download is None or _device(Location.of(download.folder)) != _device(location):
        return free
    return max(free - download.kept_bytes, 0)
