"""`clean`: drop what only precompute needs."""

import errno
import os
from dataclasses import dataclass, replace

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.engine.folders import Folders, keep_only
from polyprep.store.arrays import METADATA
from polyprep.store.contents import INPUT_KINDS, STAGE_FOLDERS
from polyprep.store.folder import StoreFolder
from polyprep.store.lease import hold
from polyprep.store.manifest import Manifest


@dataclass(frozen=True)
class CleanResult:
    """How much disk `clean` freed, and how much the store still takes."""

    store: str
    freed_bytes: int
    remaining_bytes: int


def clean(store: str | os.PathLike[str]) -> CleanResult:
    """Free disk by deleting a finished store's copy of the input: its graph, features and events.

    Its views can still be read and trained on. Making any other view then needs the input again.

    Args:
        store: The store's folder or URL.

    Example:
        >>> polyprep.clean("stores/cora.zarr").freed_bytes
    """
    root = StoreFolder.open(store).root
    with hold(root, runs_tasks=False):
        manifest, before = Manifest.read(root), root.size()
        if manifest.pending is not None:
            raise InputError(
                f"{root} has an unfinished precompute, which needs the graph. Finish it first, or "
                "drop it by running the command that made the present contents, with --overwrite."
            )
        cleaned = replace(manifest, cleaned=True)
        try:
            # Recorded first, so that a kill leaves a cleaned store, and not a damaged one.
            cleaned.write(root)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            _delete_inputs(root)
            cleaned.write(root)
        _delete_inputs(root)
        after = root.size()
    return CleanResult(root.url, max(before - after, 0), after)


def _delete_inputs(root: Location) -> None:
    for stage in INPUT_KINDS:
        keep_only(root / STAGE_FOLDERS[stage], [METADATA])
    Folders(root).in_store.remove()
