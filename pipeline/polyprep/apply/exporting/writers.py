"""The output formats. Each takes the rows in batches, and returns the paths that it wrote."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.exporting.output import Output
from polyprep.apply.prediction.batches import steps
from polyprep.apply.prediction.predictions import collect
from polyprep.core.errors import InputError
from polyprep.core.outputs import replacing

_KEY = "polyprep_export"  # where `about` goes, in the formats that have metadata
_CHUNK_BYTES = 8 * 2**20
_ZARR_MEMBERS = re.compile(r"zarr\.json|values|ids(_\d+)?|times|split")


def write_table(path: Path, output: Output) -> list[Path]:
    metadata = {_KEY: json.dumps(output.about)}
    tables = (pa.table(columns, metadata=metadata) for columns in output.columns())
    for_parquet = {"use_dictionary": False, "write_statistics": output.first_names}
    collect(tables, path, output.store, output.progress, **for_parquet)
    return [path]


def write_npy(path: Path, output: Output) -> list[Path]:
    """An npy file holds one array, so the others go beside it."""
    others = {name: path.with_suffix(f".{name}.npy") for name in output.other_arrays}
    with ExitStack() as files:
        values = files.enter_context(replacing(path))
        _stream_npy(values, output.shape, np.dtype(np.float32), output.values())
        for name, other in others.items():
            # Text needs one fixed width, unless it is pickled.
            dtype = np.result_type(*{_plain(batch).dtype for batch in output.beside(name)})
            file = files.enter_context(replacing(other))
            _stream_npy(file, output.shape[:1], dtype, output.beside(name))
    return [path, *others.values()]


def write_zarr(path: Path, output: Output) -> list[Path]:
    import zarr
    from zarr.codecs import Crc32cCodec

    _require_replaceable(path)
    chunk_rows = min(output.shape[0], output.step, max(1, _CHUNK_BYTES // (4 * output.shape[-1])))
    arrays: dict[str, Any] = {"values": (output.shape, "float32", output.values())}
    for name, dtype in output.other_arrays.items():
        arrays[name] = output.shape[:1], "string" if dtype.hasobject else dtype, output.beside(name)
    with replacing(path, folder=True) as partial:
        group = zarr.create_group(partial, attributes={_KEY: output.about})
        for name, (shape, dtype, batches) in arrays.items():
            chunks = (chunk_rows, *[1] * (len(shape) - 2), *shape[1:][-1:])
            array = group.create_array(
                name, shape=shape, dtype=dtype, chunks=chunks, compressors=[Crc32cCodec()]
            )
            for part, batch in zip(steps(shape[0], output.step), batches, strict=True):
                array[part] = batch.reshape(-1, *shape[1:])
    return [path]


WRITERS = {".npy": write_npy, ".parquet": write_table, ".zarr": write_zarr, ".csv": write_table}


def _plain(ids: NDArray[Any]) -> NDArray[Any]:
    return ids.astype(str) if ids.dtype.hasobject else ids


def _stream_npy(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], batches: Iterable[NDArray[Any]]
) -> None:
    with path.open("wb") as file:
        header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for batch in batches:
            file.write(np.ascontiguousarray(batch, dtype).view(np.uint8).data)


def _require_replaceable(path: Path) -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    metadata = path / "zarr.json"
    only_ours = metadata.is_file() and all(_ZARR_MEMBERS.fullmatch(p.name) for p in path.iterdir())
    if not (only_ours and f'"{_KEY}"'.encode() in metadata.read_bytes()):
        raise InputError(f"{path} exists and is not just an earlier export. Choose another --out.")
