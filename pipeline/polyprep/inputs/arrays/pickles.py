"""Pickles of plain data, read without running their code."""

import pickle
from collections import OrderedDict, defaultdict
from typing import Any, BinaryIO

import numpy as np

from polyprep.core.errors import InputError


class InertObject:
    """Takes the place of a library's class, and only collects the instance's attributes."""


def _latin1(text: str, _encoding: str) -> bytes:
    return text.encode("latin1")


def _scalar(dtype: np.dtype[Any], data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype)[0]


# An array's state brings its shape and values, so the pickle never gets to call the constructor.
_NUMPY: dict[str, Any] = {"_reconstruct": lambda *_: np.empty(0), "scalar": _scalar}
_CONTAINERS: dict[str, Any] = {
    "__builtin__.list": list,
    "builtins.list": list,
    "_codecs.encode": _latin1,
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
    "numpy.dtype": np.dtype,
    "numpy.ndarray": None,
    **{f"numpy.{c}.multiarray.{name}": _NUMPY[name] for name in _NUMPY for c in ("core", "_core")},
    "scipy.sparse.csr.csr_matrix": InertObject,
    "scipy.sparse._csr.csr_matrix": InertObject,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _CONTAINERS:
            raise pickle.UnpicklingError(f"it would run {module}.{name}, which is not allowed")
        return _CONTAINERS[f"{module}.{name}"]


def load_pickle(file: BinaryIO, name: object) -> Any:
    """The next pickle in `file`, which may name only plain containers."""
    try:
        return _Unpickler(file, encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"Cannot read {name}: {error}. Download it again.") from error
