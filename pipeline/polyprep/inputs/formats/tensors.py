"""The tensors in a file that torch.save wrote, read in place, without torch or the file's code."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.extents import DamagedFileError, Extent, zip_members
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.pickles import InertObject, load_pickle
from polyprep.inputs.formats.members import Member, Members, WholeMember

_BFLOAT = "<u2"  # numpy has no such type, and no other storage reads as this one
_TYPES = {
    **{"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1", "Bool": "?"},
    **{"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": _BFLOAT},
}
_PYG_CLASSES = ("data.Data", "data.DataEdgeAttr", "data.DataTensorAttr", "storage.GlobalStorage")
_LENGTH_BYTES = 8
_WAY_OUT = "Save a tensor, a dict of tensors or a PyG Data, or load it and pass it from Python."


class _Tensor(NamedTuple):
    storage: tuple[Any, ...]  # "storage", the type, the key, the device, the number of values
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _SparseTensor(NamedTuple):
    layout: str
    parts: tuple[Any, ...]  # the indices, in one tensor or two; the values; the shape


_STAND_INS = {
    "torch._utils._rebuild_tensor_v2": lambda *arguments: _Tensor(*arguments[:4]),
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch._utils._rebuild_sparse_tensor": lambda layout, parts: _SparseTensor(layout, parts),
    "torch.serialization._get_layout": lambda layout: layout,
    "torch.Size": lambda sizes: sizes,
    **{f"torch.{name}Storage": code for name, code in _TYPES.items()},
    **{f"torch_geometric.data.{name}": InertObject for name in _PYG_CLASSES},
}


def torch_members(file: Location, name: str) -> Members:
    """One tensor, or those of a dict or a PyG Data."""
    try:
        saved, storages = (_zipped if file.read(0, 2) == b"PK" else _legacy)(file, name)
        state, members = file.identity(), Members()
        for key, value in _named(saved):
            label = f"{name}:{key}" if key else name
            member_state = fingerprint(state, key) if key else state
            members[key] = _member(value, label, partial(_storage, storages, label, member_state))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise DamagedFileError(name, f"it is not as torch.save writes it: {error}") from error
    if not members:
        raise InputError(f"{name} is a torch file, but holds no single graph or tensor. {_WAY_OUT}")
    return members


def open_tensor(file: Location) -> BinaryArray:
    """For a file that is known to hold one plain tensor."""
    if not isinstance(tensor := torch_members(file, str(file)).get(""), BinaryArray):
        raise InputError(f"{file} does not hold a single contiguous tensor.")
    return tensor


def _named(saved: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(saved, _Tensor | _SparseTensor | np.ndarray):
        yield key, saved
    elif isinstance(saved, InertObject) and not key:
        store = vars(saved).get("_store")  # PyG 1 kept the tensors as attributes.
        yield from _named(vars(saved) if store is None else getattr(store, "_mapping", None))
    elif isinstance(saved, dict) and not key:
        for inner, value in saved.items():
            yield from _named(value, str(inner) or "_")
    elif isinstance(saved, tuple | list) and len(saved) > 1 and not key and _is_one_graph(saved[1]):
        yield from _named(saved[0])


def _is_one_graph(slices: Any) -> bool:
    """A PyG data set saves its graphs joined, and then where in each tensor they begin and end."""
    ends = slices.values() if isinstance(slices, dict) else [None]
    return slices is None or all(isinstance(e, _Tensor) and tuple(e.shape) == (2,) for e in ends)


def _member(value: Any, name: str, storage: Callable[[_Tensor], BinaryArray]) -> Member:
    whole = partial(WholeMember, name=name, is_sparse=False)
    if isinstance(value, np.ndarray):
        return whole(shape=value.shape, nbytes=value.nbytes, loader=lambda: value)
    if isinstance(value, _SparseTensor):
        tensors = [part for part in value.parts if isinstance(part, _Tensor)]
        shape = tuple(value.parts[len(tensors)])
        stored = [(tensor, storage(tensor)) for tensor in tensors]
        size = sum(array.nbytes for _, array in stored)
        load = partial(_sparse, value.layout, stored, shape, name)
        return whole(shape=shape, is_sparse=True, nbytes=size, loader=load)
    values, shape = storage(value), tuple(value.shape) or (1,)
    steps = list(zip(value.shape, value.strides, strict=True))
    last = value.offset + sum((size - 1) * stride for size, stride in steps)
    if min(value.offset, *value.strides, 0) < 0 or (last >= values.shape[0] and 0 not in shape):
        raise DamagedFileError(name, "a tensor reaches past its values")
    is_c, is_fortran = _is_dense(steps[::-1]), len(shape) == 2 and _is_dense(steps)
    if values.dtype != _BFLOAT and (is_c or is_fortran):
        start = values.offset + value.offset * values.dtype.itemsize
        return replace(values, shape=shape, offset=start, fortran=not is_c)
    size = max(values.nbytes, 4 * math.prod(shape))
    return whole(shape=shape, nbytes=size, loader=partial(_view, value, values))


def _is_dense(steps: list[tuple[int, int]]) -> bool:
    """Whether sizes and strides, the fastest first, leave no gaps."""
    sizes = [size for size, _ in steps]
    return all(
        size <= 1 or stride == math.prod(sizes[:at]) for at, (size, stride) in enumerate(steps)
    )


def _view(tensor: _Tensor, storage: BinaryArray) -> NDArray[Any]:
    values = storage.read()
    if storage.dtype == _BFLOAT:
        values = (values.astype(np.uint32) << 16).view(np.float32)
    strides = [stride * values.itemsize for stride in tensor.strides]
    return np.ndarray(tensor.shape, values.dtype, values, tensor.offset * values.itemsize, strides)


def _sparse(
    layout: str, stored: list[tuple[_Tensor, BinaryArray]], shape: tuple[int, ...], name: str
) -> Any:
    import scipy.sparse

    try:
        *indices, values = (_view(*pair) for pair in stored)
        if layout == "torch.sparse_coo":
            return scipy.sparse.coo_array((values, tuple(indices[0])), shape=shape)
        kinds = {
            "torch.sparse_csr": scipy.sparse.csr_array,
            "torch.sparse_csc": scipy.sparse.csc_array,
        }
        matrix = kinds[layout]((values, indices[1], indices[0]), shape=shape)
        matrix.check_format()
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {name} as a sparse matrix: {error}") from error
    return matrix


def _storage(
    storages: dict[str, tuple[Extent, int]], name: str, state: str, tensor: _Tensor
) -> BinaryArray:
    """All the values that `tensor` is a view of."""
    _, code, key, _, count, *_ = tensor.storage
    extent, start = storages[key]
    return BinaryArray(
        name=name,
        fingerprint=state,
        shape=(count,),
        dtype=np.dtype(code),
        extent=extent,
        offset=start,
        fortran=False,
    )


def _zipped(file: Location, name: str) -> tuple[Any, dict[str, tuple[Extent, int]]]:
    """What was saved, and where each storage's values start."""
    parts = {path.partition("/")[2]: extent for path, extent in zip_members(file).items()}
    pickled = io.BytesIO(parts["data.pkl"].head(parts["data.pkl"].size))
    storages = {path.removeprefix("data/"): (extent, 0) for path, extent in parts.items()}
    return load_pickle(pickled, name, _STAND_INS, _WAY_OUT), storages


def _legacy(file: Location, name: str) -> tuple[Any, dict[str, tuple[Extent, int]]]:
    """Before torch 1.6: three pickles of versions, the object, a list of keys, then the values."""
    sizes = {}

    def rebuild(*arguments: Any) -> _Tensor:
        _, code, key, _, count, *_ = arguments[0]
        sizes[key] = count * np.dtype(code).itemsize
        return _Tensor(*arguments[:4])

    stand_ins = _STAND_INS | {"torch._utils._rebuild_tensor_v2": rebuild}
    with file.open() as stream:
        *_, saved, keys = [load_pickle(stream, name, stand_ins, _WAY_OUT) for _ in range(5)]
        start = stream.tell()
    storages, extent = {}, Extent.whole(file)
    for key in keys:
        storages[key] = extent, start + _LENGTH_BYTES
        start += _LENGTH_BYTES + sizes[key]
    return saved, storages
