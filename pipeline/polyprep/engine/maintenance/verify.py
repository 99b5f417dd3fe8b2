"""`verify`: read every file of a store, check its mathematics, and mark what must be redone."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from polyprep.core.errors import DamagedStoreError
from polyprep.core.events import Advance, Progress, quiet
from polyprep.core.files import Location
from polyprep.engine.folders import GROUPS
from polyprep.store.arrays import METADATA, Receipt, checksum, is_group, read_checked
from polyprep.store.contents import stage_kind
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import hold
from polyprep.store.manifest import Manifest
from polyprep.store.markers import COMPLETE
from polyprep.views.operators.catalog import operators_for

_READERS = 4


@dataclass(frozen=True)
class Check:
    """One kind of check that `verify` made, or could not make."""

    name: str
    ran: bool
    detail: str  # what it covered, or why it could not run


@dataclass(frozen=True)
class StoreFault:
    """A damaged unit of a stage, and what is wrong with it."""

    stage: str
    unit: str
    detail: str


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` found. The store is `ok` if there are no `problems`."""

    store: str
    ok: bool
    checks: list[Check]
    problems: list[StoreFault]
    marked: bool  # whether the next precompute knows of the problems


def verify(store: str | os.PathLike[str], *, progress: Progress = quiet) -> VerifyResult:
    """Read every file of a store, and check a sample of its views against their definitions.

    Damaged parts are marked as unfinished, so that the precompute command redoes only those.

    Args:
        store: The store's folder or URL.
        progress: Called with each event.

    Example:
        >>> polyprep.verify("stores/cora.zarr").ok
        True
    """
    root = Location.of(store)
    manifest = Manifest.read(root)
    contents = manifest.require_current(root)
    opened, stages = StoreFolder(root, contents), manifest.kept_stages(contents)
    faults = [fault for stage in stages for fault in _file_faults(opened, stage, progress)]
    kinds = dict.fromkeys(map(stage_kind, stages))
    checks = [Check("checksums", True, f"every file of the {', '.join(kinds)} stages")]
    if faults:
        checks.append(Check("recurrence", False, "it needs whole files"))
    has_graph = not manifest.cleaned
    operators = [] if faults else operators_for(contents, contents.views)
    for found in (each for operator in operators for each in operator.audit(opened, has_graph)):
        checks.append(Check(found.check, found.wrong is not None, found.detail))
        detail = f"fails the {found.check} check"
        faults += [StoreFault(stage, str(group), detail) for stage, group in found.wrong or ()]
    marked = _mark(opened, faults)
    for folder in (root / name for name in GROUPS):
        # Any precompute writes these again, so they have no marker to lose.
        if (folder / METADATA).exists() and not is_group(folder):
            faults.append(StoreFault(folder.name, METADATA, f"{folder / METADATA} is damaged"))
            marked = marked or os.access(root.url, os.W_OK) or not root.is_local
    return VerifyResult(root.url, not faults, checks, faults, marked)


def _file_faults(store: StoreFolder, stage: str, progress: Progress) -> Iterator[StoreFault]:
    markers = store.markers(stage)
    complete = markers.read(COMPLETE)
    units = sorted(markers.names() | {COMPLETE, *(complete.facts["units"] if complete else ())})
    done = markers.folder / "done"  # no group in format 1
    is_intact = is_group(markers.folder) and (is_group(done) or not (done / METADATA).exists())
    if complete is not None and not is_intact:
        yield StoreFault(stage, COMPLETE, f"{METADATA} is damaged or missing")
    with ThreadPoolExecutor(_READERS) as pool:
        for number, unit in enumerate(units):
            progress(Advance(f"verify: {stage}", number, len(units), "units"))
            if (marker := markers.read(unit)) is None:
                yield StoreFault(stage, unit, "is not marked as done")
                continue
            faults = pool.map(partial(_fault, markers.folder), marker.files)
            yield from (StoreFault(stage, unit, fault) for fault in faults if fault)
    progress(Advance(f"verify: {stage}", len(units), len(units), "units"))


def _fault(folder: Location, receipt: Receipt) -> str | None:
    file = folder / receipt.name
    if not file.exists():
        return f"{receipt.name} is missing"
    try:
        data = file.read() if file.name == METADATA else read_checked(file)
    except DamagedStoreError:
        return f"{receipt.name} fails its checksum"
    return None if checksum(data) == receipt.checksum else f"{receipt.name} is not what was written"


def _mark(store: StoreFolder, problems: list[StoreFault]) -> bool:
    if not problems:
        return False
    try:
        with hold(store.root):
            for problem in problems:
                store.markers(problem.stage).remove(problem.unit)
    except OSError:  # a read-only store can still be verified
        return False
    return True
