"""Reading run.json, blueprint.json and result.json, in any format, as the present one has them.

Reading upgrades them in memory and writes nothing. Training into the folder again upgrades the
files.
"""

import json
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.runs.files import (
    BLUEPRINT,
    CHECKPOINT,
    EPOCHS,
    FILTER,
    MODEL,
    RESULT,
    STORE_ARRAYS,
    DamagedRunError,
    check_seal,
    checksum,
    read_checked,
    read_json,
    unpack_arrays,
    write_checkpoint,
    write_sealed,
)
from polyprep.runs.records import FULL_GRAPH
from polyprep.store.upgrade import with_reading

FORMAT = 3  # it only adds to format 2
# Earlier formats do not say which settings were given. These had other defaults then.
_CHANGED_DEFAULTS = ["alpha", "weight_decay", "column_share", "epochs", "patience"]


def read_record(path: Path) -> dict[str, Any]:
    """The values of a run.json. Its `format` stays the one that is on disk."""
    values = read_json(path)
    version = values.get("format")
    if not isinstance(version, int):
        if "checksum" in values and "files" in values:
            raise DamagedRunError(path, "it names no format")
        raise InputError(f"{path.parent} is not a run: its {path.name} is not from polyprep.")
    if version > FORMAT:
        raise InputError(
            f"{path.parent} has run format {version}, and this polyprep reads up to {FORMAT}. "
            "Upgrade it."
        )
    if version == 1 and "checksum" not in values:
        values |= _lacking_in_format_1(values) | _checksums(path.parent, STORE_ARRAYS)
    else:
        check_seal(values, path)
    return values if version >= 3 else values | {"defaults": _CHANGED_DEFAULTS}


def read_blueprint(folder: Path, files: dict[str, str]) -> dict[str, Any]:
    """The values of a blueprint.json as they were written, by whichever version."""
    if BLUEPRINT not in files:
        raise InputError(
            f"{folder} has run format 1, which does not record how its store was made. Repeat the "
            "`polyprep train` command that made it: that adds the record, and trains nothing."
        )
    return dict(json.loads(read_checked(folder / BLUEPRINT, files)))


def upgraded_blueprint(values: dict[str, Any]) -> dict[str, Any]:
    """The first dated runs lack two keys of their events, which a later store works out itself."""
    events = values.get("events", {})
    events = {name: {"whole_days": False, "half_lives": {}} | e for name, e in events.items()}
    return with_reading(values) | {"events": events}


def read_outcome(path: Path, run_format: int) -> dict[str, Any]:
    """The values of a result.json. A seed of format 1 may lie in a run of a later format."""
    values = read_json(path)
    if run_format == 1 and "checksum" not in values:
        values |= _checksums(path.parent, EPOCHS, MODEL, FILTER)
    else:
        check_seal(values, path)
    if "positive" not in values and len(values.get("classes", ())) == 2:
        values["positive"] = _positive_of_format_1(values["classes"])
    return {"importance": {}} | values


def add_checksums(seed: Path, run_format: int) -> None:
    """Give the files of a seed of format 1 their checksums."""
    if run_format > 1:
        return
    if (seed / RESULT).exists():
        if "checksum" not in (values := read_json(seed / RESULT)):
            write_sealed(seed / RESULT, values, _contents(seed, EPOCHS, MODEL, FILTER))
    elif (checkpoint := seed / CHECKPOINT).exists():
        arrays = unpack_arrays(checkpoint.read_bytes(), checkpoint)
        if "checksum" not in arrays:
            write_checkpoint(checkpoint, arrays)


def _contents(folder: Path, *names: str) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in names if (folder / name).exists()}


def _checksums(folder: Path, *names: str) -> dict[str, Any]:
    """Format 1 has none, so its files are taken as they are."""
    return {"files": {name: checksum(data) for name, data in _contents(folder, *names).items()}}


def _positive_of_format_1(classes: list[dict[str, Any]]) -> int:
    """Format 1 took the larger number, or true, or the rarer word."""
    words = [each["label"].lower() for each in classes if isinstance(each["label"], str)]
    is_ordered = words in ([], ["false", "true"], ["0", "1"])
    return int(is_ordered or classes[1]["rows"] <= classes[0]["rows"])


def _lacking_in_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew one model on a store: the MLP, on the spectral view of the features."""
    if (store := values["store"]) is None:
        return {"model": FULL_GRAPH, "decisions": {}, "views": []}
    view = {
        "name": "features",
        "terms": values["settings"]["order"] + 1,
        "channels": store["channels"],
        "channel_names": store["channel_names"],
        "is_spectral": True,
        "signal_kind": "features",
        "fingerprint": values["inputs"]["the store"],
    }
    return {"model": "mlp", "decisions": {}, "views": [view]}
