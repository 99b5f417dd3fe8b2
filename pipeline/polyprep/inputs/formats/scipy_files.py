"""Matrix Market and MATLAB files, which scipy reads."""

import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.io

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.arrays.extents import DamagedFileError
from polyprep.inputs.formats.compression import local_path, open_plain
from polyprep.inputs.formats.members import Members, WholeMember

_ENTRY_BYTES = 16
_HEADER_BYTES = 2**20  # of a Matrix Market file, with its comments
_NUMBER_CLASSES = ("double", "single", "logical", "sparse", "int", "uint")


def matrix_market_members(file: Location, name: str) -> Members:
    """Its rows and columns count from 1, and scipy makes positions of them."""

    # scipy is never given an open file: it seeks in it afterwards, and a failure ends the process.
    def read() -> Any:
        with _naming_damage(name), local_path(file) as path:
            return scipy.io.mmread(path)

    with _naming_damage(name), open_plain(file) as stream:
        head = io.BytesIO(stream.read(_HEADER_BYTES))
        rows, columns, entries, layout, _, symmetry = scipy.io.mminfo(head)
    member = WholeMember(
        name=f"{name} (Matrix Market)",
        shape=(rows, columns),
        is_sparse=layout == "coordinate",
        nbytes=_ENTRY_BYTES * entries * (1 if symmetry == "general" else 2),
        loader=read,
    )
    return {"": member}


def matlab_members(file: Location, name: str) -> Members:
    """The numeric variables. SuiteSparse keeps its matrix in a struct, as Problem.A."""
    with _naming_damage(name), file.open() as stream:
        variables = scipy.io.whosmat(stream)
    members: Members = {}
    for key, shape, kind in variables:
        loader = cache(partial(_variable, file, name, key))
        if (key, kind) == ("Problem", "struct"):
            key, shape, kind = "A", loader().shape, "sparse"
        if kind.startswith(_NUMBER_CLASSES):
            # The list of variables calls a sparse matrix of booleans "logical", as it does a mask.
            is_sparse = kind == "sparse" or (kind == "logical" and hasattr(loader(), "tocsr"))
            members[key] = WholeMember(
                name=f"{name}:{key}",
                shape=shape if is_sparse or 1 not in shape else (math.prod(shape),),
                is_sparse=is_sparse,
                nbytes=file.size() if is_sparse else 8 * math.prod(shape),
                loader=loader,
            )
    if not members:
        raise InputError(f"{name} holds no matrix of numbers, outside its structs and cells.")
    return members


def load_matlab(file: Location, name: str, keys: list[str] | None = None) -> dict[str, Any]:
    with _naming_damage(name), file.open() as stream:
        return dict(scipy.io.loadmat(stream, variable_names=keys))


def _variable(file: Location, name: str, key: str) -> Any:
    """MATLAB has no arrays of one dimension, so a single row or column becomes one."""
    value = load_matlab(file, name, [key])[key]
    if value.dtype.names:
        with _naming_damage(name):
            value = value["A"][0, 0]
    return value.reshape(-1) if isinstance(value, np.ndarray) and 1 in value.shape else value


@contextmanager
def _naming_damage(name: str) -> Iterator[None]:
    faults = OSError, EOFError, ValueError, TypeError, IndexError, OverflowError, zlib.error
    try:
        yield
    except (*faults, NotImplementedError, scipy.io.matlab.MatReadError) as error:
        raise DamagedFileError(name, error) from error
