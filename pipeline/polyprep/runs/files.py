"""The files of a run: their names, and the checksums by which damage to them is noticed.

A JSON file is sealed: it holds a checksum of its own values, and one for each file beside it. A
checkpoint holds its own.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from polyprep.core.arrays import digest
from polyprep.core.errors import InputError
from polyprep.core.files import Location

# In the run's folder.
RECORD, STORE_ARRAYS, BLUEPRINT = "run.json", "store.safetensors", "blueprint.json"
REPORT, LABEL_VIEWS = "report.html", "label-views"
# In each seed's folder.
RESULT, EPOCHS = "result.json", "epochs.csv"
MODEL, FILTER, EVALUATION = "model.safetensors", "filter.safetensors", "evaluation.safetensors"
TRAINING_LABELS = "taught.safetensors"  # the rows and labels that label views were made of
CHECKPOINT, PARTS = "checkpoint.safetensors", "candidates"  # kept only until the seed is finished

Arrays = dict[str, NDArray[Any]]


class DamagedRunError(InputError):
    """A file of a run is missing, cut short or changed."""

    def __init__(self, path: Path, fault: object = "it fails its checksum") -> None:
        super().__init__(
            f"{path} is damaged ({fault}). Copy the run again, or repeat the command that trained "
            "it with --overwrite."
        )


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def input_fingerprint(array: NDArray[Any] | None) -> str:
    """For `RunRecord.inputs`."""
    return "" if array is None else digest(array)[:16]


def write_sealed(path: Path, values: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Write `files` beside `path`, and then `path`, so that it never lists a missing file."""
    for name, data in files.items():
        Location.of(path.parent / name).write(data)
    values = {**values, "files": {name: checksum(data) for name, data in files.items()}}
    write_json(path, values | {"checksum": _checksum_of_values(values)})


def check_seal(values: Mapping[str, Any], path: Path) -> None:
    others = {key: value for key, value in values.items() if key != "checksum"}
    if values.get("checksum") != _checksum_of_values(others):
        raise DamagedRunError(path)


def read_checked(path: Path, checksums: Mapping[str, str]) -> bytes:
    """The bytes of a file, given the `files` of the sealed file beside it."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamagedRunError(path, "it is missing") from None
    if checksums.get(path.name) != checksum(data):
        raise DamagedRunError(path)
    return data


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    Location.of(path).write(json.dumps(values, indent=1).encode(), b"\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise DamagedRunError(path, error) from error


def pack_arrays(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack_arrays(data: bytes, path: Path) -> Arrays:
    try:
        return load(data)
    except SafetensorError as error:
        raise DamagedRunError(path, error) from error


def write_checkpoint(path: Path, arrays: Arrays) -> None:
    Location.of(path).write(pack_arrays(arrays | {"checksum": _checksum_of_arrays(arrays)}))


def read_checkpoint(path: Path) -> Arrays:
    arrays = unpack_arrays(path.read_bytes(), path)
    if not np.array_equal(arrays.pop("checksum", ()), _checksum_of_arrays(arrays)):
        raise DamagedRunError(path)
    return arrays


def _checksum_of_values(values: Mapping[str, Any]) -> str:
    return checksum(json.dumps(values, sort_keys=True).encode())


def _checksum_of_arrays(arrays: Arrays) -> NDArray[np.uint8]:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return np.frombuffer(total.digest(), np.uint8)
