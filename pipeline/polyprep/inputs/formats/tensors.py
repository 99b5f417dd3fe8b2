"""Files that torch.save wrote. torch loads them as weights only, so none of their code runs."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.extents import DamagedFileError, Extent, zip_members
from polyprep.inputs.arrays.npy import BinaryArray
from polyprep.inputs.arrays.pickles import InertObject
from polyprep.inputs.formats.compression import local_path
from polyprep.inputs.formats.members import Member, Members, WholeMember
from polyprep.inputs.formats.objects import as_array, as_sparse

_PYG_CLASSES = (
    *("data.Data", "data.DataEdgeAttr", "data.DataTensorAttr", "hetero_data.HeteroData"),
    *("storage.BaseStorage", "storage.GlobalStorage", "storage.NodeStorage", "storage.EdgeStorage"),
    *("temporal.TemporalData", "graph_store.EdgeAttr", "feature_store.TensorAttr"),
)
_TYPED_GRAPH = re.compile(rb"HeteroData|_global_store|TemporalData")
_ADVICE = "Save a tensor, a dict of tensors or a PyG graph, or load it and pass it from Python."


def torch_members(file: Location, name: str) -> Members:
    """One tensor, or those of a dict or a PyG Data."""
    saved, places = load_torch(file, name)
    state, members = file.identity(), Members()
    for key, value in saved.items() if isinstance(saved, dict) else [("", saved)]:
        if isinstance(value, np.ndarray) or hasattr(value, "detach"):
            label = f"{name}:{key}" if key != "" else name
            own_state = fingerprint(state, str(key)) if key != "" else state
            members[str(key)] = _member(value, label, own_state, places)
    if not members:
        raise InputError(f"{name} is a torch file, but holds no single graph or tensor. {_ADVICE}")
    return members


def holds_typed_graph(file: Location) -> bool:
    """Whether the file is a HeteroData or a TemporalData, which is told without loading torch."""
    with suppress(InputError, OSError):
        for path, extent in _parts(file).items():
            if path.endswith("/data.pkl"):
                return bool(_TYPED_GRAPH.search(extent.head(2**20)))
    return False


def load_torch(file: Location, name: str) -> tuple[Any, dict[int, Extent]]:
    """What was saved, with a PyG graph as its `to_dict()`, and its storages by their addresses.

    The values are mapped, and so not read, except in the format from before torch 1.6.
    """
    import torch

    parts, addresses = _parts(file), set[int]()
    allowed = torch.serialization.get_safe_globals()  # The caller's own must outlast this call.

    def on_cpu(storage: Any, _device: str) -> Any:
        if storage.nbytes():
            addresses.add(storage.data_ptr())
        return storage

    try:
        with (
            local_path(file) as path,
            torch.serialization.safe_globals([c for c in _plain_classes() if c not in allowed]),
            torch.sparse.check_sparse_tensor_invariants(),
            warnings.catch_warnings(action="ignore"),
        ):
            saved = torch.load(path, map_location=on_cpu, weights_only=True, mmap=bool(parts))
    except MemoryError:
        raise
    except Exception as error:  # torch raises many kinds for a damaged file.
        if code := re.search(r"GLOBAL (\S+)", str(error)):
            fact = f"it would run {code[1]}, which is not allowed"
            raise InputError(f"Cannot read {name}: {fact}. {_ADVICE}") from None
        if "Unsupported operand" in str(error):
            raise InputError(f"Save {name} again, with torch.save's own pickle_protocol.") from None
        raise DamagedFileError(name, str(error).partition("\n")[0]) from error
    # The whole file is mapped at once, so its storages lie in memory as they do in the file.
    stored = [part for path, part in parts.items() if "/data/" in path and part.size]
    shift = min(addresses, default=0) - min((part.start for part in stored), default=0)
    places = {part.start + shift: part for part in stored}
    return _unpacked(saved), places if places.keys() == addresses else {}


def _parts(file: Location) -> dict[str, Extent]:
    """Since torch 1.6, the file is a zip archive of a pickle and the tensors' storages."""
    return zip_members(file) if file.read(0, 2) == b"PK" else {}


def _plain_classes() -> list[Any]:
    """PyG's containers, which need not be installed, and numpy's arrays."""
    rebuilders: Any = np.empty(0).__reduce__()[0], np.float64(0).__reduce__()[0]
    return [
        *((InertObject, f"torch_geometric.data.{name}") for name in _PYG_CLASSES),
        *((f, f"numpy.{c}.multiarray.{f.__name__}") for f in rebuilders for c in ("core", "_core")),
        *(np.ndarray, np.dtype, *{type(np.dtype(code)) for code in np.typecodes["All"]}),
    ]


def _unpacked(saved: Any) -> Any:
    """A PyG graph, or a data set of only one, as a dict. Anything else stays as it is."""
    if isinstance(saved, tuple | list) and len(saved) > 1 and _is_one_graph(saved[1]):
        return _unpacked(saved[0])
    # Where PyG is imported, it has itself allowed some of its classes.
    if not isinstance(saved, InertObject) and "torch_geometric" not in type(saved).__module__:
        return saved
    held = vars(saved)
    if "_node_store_dict" in held:
        stores = held["_node_store_dict"] | held["_edge_store_dict"]
        return {key: _unpacked(store) for key, store in stores.items()}
    # PyG 1 kept the tensors as attributes.
    return _unpacked(held["_store"]) if "_store" in held else held.get("_mapping", held)


def _is_one_graph(slices: Any) -> bool:
    """A PyG data set saves its graphs joined, and then where in each tensor they begin and end."""
    if isinstance(slices, Mapping):
        return all(map(_is_one_graph, slices.values()))
    return slices is None or (getattr(slices, "shape", None) == (2,) and slices[0] == 0)


def _member(value: Any, name: str, state: str, places: dict[int, Extent]) -> Member:
    """A dense tensor without gaps is streamed from the file, like an npy array."""
    shape = tuple(value.shape) or (1,)
    if (matrix := as_sparse(value)) is not None:
        size = 3 * matrix.data.nbytes
        return WholeMember(
            name=name, shape=shape, is_sparse=True, nbytes=size, loader=lambda: matrix
        )
    if hasattr(value, "detach") and "bfloat" not in str(value.dtype):
        view, extent = value.detach().numpy(), places.get(value.untyped_storage().data_ptr())
        if extent and (view.flags.c_contiguous or (view.ndim == 2 and view.flags.f_contiguous)):
            return BinaryArray(
                name=name,
                fingerprint=state,
                shape=shape,
                dtype=view.dtype,
                extent=extent,
                offset=value.storage_offset() * view.itemsize,
                fortran=not view.flags.c_contiguous,
            )
    return WholeMember(
        name=name,
        shape=shape,
        nbytes=value.nbytes,
        loader=lambda: as_array(value.reshape(shape), name),
    )
