"""numpy's files: npz, with any sparse matrices in it, and raw floats as np.memmap writes them."""

import re
from functools import partial
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.extents import DamagedFileError, Extent
from polyprep.inputs.arrays.npy import BinaryArray, npz_extents, open_npz, read_header
from polyprep.inputs.formats.members import Members, WholeMember

_CSR_KEYS = ("data", "indices", "indptr", "shape")


def npz_members(file: Location, name: str) -> Members:
    """A matrix may be the whole file, as scipy saves it, or `adj_data`, `adj_indptr` and so on."""
    extents = npz_extents(file)
    plain = [key for key, extent in extents.items() if not read_header(extent)[2].hasobject]
    arrays = open_npz(file, *plain) if plain else {}
    if {"format", "shape"} <= arrays.keys():
        return {"": _matrix(name, arrays["format"].read().astype(str)[0], arrays, file)}
    members: Members = {}
    for prefix in [key.removesuffix("indptr") for key in plain if re.search("[._]indptr$", key)]:
        if all(prefix + key in arrays for key in _CSR_KEYS):
            parts = {key: arrays.pop(prefix + key) for key in _CSR_KEYS}
            members[prefix[:-1]] = _matrix(f"{name}:{prefix[:-1]}", "csr", parts, None)
    for key in extents.keys() - set(plain):  # Pickled arrays are refused only if they are used.
        refuse = partial(open_npz, file, key)
        members[key] = WholeMember(name=name, shape=(0,), nbytes=0, loader=refuse)
    return dict(sorted(members.items())) | arrays


def raw_floats(file: Location, name: str, width: int, dtype: str) -> BinaryArray:
    """A file with no header, as rows of `width` values."""
    extent, row_bytes = Extent.whole(file), width * np.dtype(dtype).itemsize
    if extent.size % row_bytes:
        raise InputError(
            f"{name} has {extent.size:,} bytes, which is no whole number of rows of {width:,} "
            f"{dtype} values. Check --feature-width and --feature-dtype."
        )
    return BinaryArray(
        name=name,
        fingerprint=fingerprint(file.identity(), width, dtype),
        shape=(extent.size // row_bytes, width),
        dtype=np.dtype(dtype).newbyteorder("<"),
        extent=extent,
    )


def _matrix(
    name: str, layout: str, arrays: dict[str, BinaryArray], file: Location | None
) -> WholeMember:
    """The sparse matrix that `arrays` make up. `file` is given if scipy wrote it."""
    shape = tuple(map(int, arrays["shape"].read()))

    def load() -> Any:
        import scipy.sparse

        try:
            if file is None:
                parts = tuple(arrays[key].read() for key in _CSR_KEYS[:3])
                matrix = scipy.sparse.csr_array(parts, shape=shape)
            else:
                with file.open() as stream:
                    matrix = scipy.sparse.load_npz(stream)
            if hasattr(matrix, "check_format"):
                matrix.check_format()
        except (ValueError, KeyError, NotImplementedError) as error:
            raise DamagedFileError(name, error) from error
        return matrix

    size = sum(array.nbytes for array in arrays.values()) + 8 * max(shape)
    return WholeMember(
        name=name,
        shape=shape,
        nbytes=size,
        loader=load,
        is_sparse=True,
        layout=layout,
        arrays=arrays,
    )
