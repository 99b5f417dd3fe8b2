"""The one path from earlier run formats to the present one.

Reading upgrades the record in memory and writes nothing. Training into the folder again upgrades
the files.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.inputs.labels import LabelInfo
from polyprep.runs.checksums import (
    CHECKSUM,
    FILES,
    DamagedRunError,
    check_seal,
    unpack_arrays,
    write_checkpoint,
    write_sealed,
)
from polyprep.runs.models import CHECKPOINT, EPOCHS, FILTER, MODEL, RESULT, ModelFolder
from polyprep.runs.records import FULL_GRAPH

FORMAT = 3  # it only adds to format 2
# Earlier formats do not say which settings were given. These had other defaults then.
_CHANGED_DEFAULTS = ["alpha", "weight_decay", "column_share", "epochs", "patience"]


def upgraded(found: dict[str, Any], path: Path) -> dict[str, Any]:
    """The values of the `run.json` at `path`, as the present format has them."""
    version = found.get("format")
    if not isinstance(version, int):
        if CHECKSUM in found and FILES in found:
            raise DamagedRunError(path, "it names no format")
        raise InputError(f"{path.parent} is not a run: its {path.name} is not from polyprep.")
    if version > FORMAT:
        raise InputError(
            f"{path.parent} has run format {version}, and this polyprep reads up to {FORMAT}. "
            "Upgrade it."
        )
    if version == 1 and CHECKSUM not in found:
        found = _from_format_1(found)
    else:
        check_seal(found, path)
    return found if version >= 3 else found | {"defaults": _CHANGED_DEFAULTS}


def seal_format_1(folder: ModelFolder) -> None:
    """Give a model of format 1 its checksums, unless its files cannot even be read."""
    if folder.is_finished and CHECKSUM not in folder.outcome:
        folder.history(), folder.arrays(MODEL), folder.filter()
        files = {name: folder.read(name) for name in (EPOCHS, MODEL, FILTER) if folder.has(name)}
        write_sealed(folder.path / RESULT, folder.outcome, files)
    elif (checkpoint := folder.path / CHECKPOINT).exists():
        arrays = unpack_arrays(checkpoint.read_bytes(), checkpoint)
        if CHECKSUM not in arrays:
            write_checkpoint(checkpoint, arrays)


def positive_of_format_1(info: LabelInfo, outcome: Mapping[str, Any]) -> int:
    """Format 1 kept no positive class. It took the larger number, or true, or the rarer word."""
    zeros, ones = (each["rows"] for each in outcome["classes"])
    words = [name.lower() for name in info.classes if isinstance(name, str)]
    return int(words in ([], ["false", "true"], ["0", "1"]) or ones <= zeros)


def _from_format_1(found: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew one model on a store: the MLP, on the spectral view of the features."""
    if (store := found["store"]) is None:
        return found | {"model": FULL_GRAPH, "decisions": {}, "views": []}
    view = {
        "name": "features",
        "terms": found["settings"]["order"] + 1,
        "channels": store["channels"],
        "channel_names": store["channel_names"],
        "is_spectral": True,
        "signal_kind": "features",
        "fingerprint": found["inputs"]["the store"],
    }
    return found | {"model": "mlp", "decisions": {}, "views": [view]}
