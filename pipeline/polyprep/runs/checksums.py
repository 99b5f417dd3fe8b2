"""Noticing damage to a run.

A JSON file is sealed: it holds a checksum of its own values, and one for each file that it vouches
for. A checkpoint holds its own too.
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

from polyprep.core.errors import InputError
from polyprep.core.files import Location

Arrays = dict[str, NDArray[Any]]
CHECKSUM, FILES = "checksum", "files"


class DamagedRunError(InputError):
    """A file of a run is missing, cut short or changed."""

    def __init__(self, path: Path, fault: object) -> None:
        super().__init__(
            f"{path} is damaged ({fault}). Copy the run again, or repeat the command that trained "
            "it with --overwrite."
        )


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_sealed(path: Path, values: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Write `files` beside `path`, and then `path`, so that it never vouches for a missing file."""
    for name, data in files.items():
        Location.of(path.parent / name).write(data)
    sealed = {**values, FILES: {name: checksum(data) for name, data in files.items()}}
    write_json(path, sealed | {CHECKSUM: _checksum_of_values(sealed)})


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise DamagedRunError(path, error) from error


def check_seal(values: Mapping[str, Any], path: Path) -> None:
    sealed = {key: value for key, value in values.items() if key != CHECKSUM}
    if values.get(CHECKSUM) != _checksum_of_values(sealed):
        raise DamagedRunError(path, "it fails its checksum")


def read_vouched(path: Path, sealed: Mapping[str, Any]) -> bytes:
    """The bytes of a file that the values of a sealed file vouch for."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise DamagedRunError(path, "it is missing") from None
    if FILES in sealed and sealed[FILES].get(path.name) != checksum(data):
        raise DamagedRunError(path, "it fails its checksum")
    return data


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    Location.of(path).write(json.dumps(values, indent=1).encode(), b"\n")


def pack_arrays(arrays: Arrays) -> bytes:
    return save({name: np.asarray(array, order="C") for name, array in arrays.items()})


def unpack_arrays(data: bytes, path: Path) -> Arrays:
    try:
        return load(data)
    except SafetensorError as error:
        raise DamagedRunError(path, error) from error


def write_checkpoint(path: Path, arrays: Arrays) -> None:
    Location.of(path).write(pack_arrays(arrays | {CHECKSUM: _checksum_of_arrays(arrays)}))


def read_checkpoint(path: Path) -> Arrays:
    arrays = unpack_arrays(path.read_bytes(), path)
    if not np.array_equal(arrays.pop(CHECKSUM, ()), _checksum_of_arrays(arrays)):
        raise DamagedRunError(path, "it fails its checksum")
    return arrays


def _checksum_of_values(values: Mapping[str, Any]) -> str:
    return checksum(json.dumps(values, sort_keys=True).encode())


def _checksum_of_arrays(arrays: Arrays) -> NDArray[np.uint8]:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(f"{name} {array.dtype} {array.shape}".encode())
        total.update(np.ascontiguousarray(array).data)
    return np.frombuffer(total.digest(), np.uint8)
