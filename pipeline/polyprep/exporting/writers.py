"""The output formats. Each takes the rows in batches, and returns the paths that it wrote."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.errors import InputError
from polyprep.outputs import replacing

_KEY = "polyprep_export"  # where `about` goes, in the formats that have metadata
_CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Rows:
    shape: tuple[int, ...]
    batch_rows: int
    ids: Callable[[], Iterable[NDArray[Any]]]  # strings come as an object array
    values: Iterator[NDArray[np.float32]]
    about: dict[str, Any]


def write_npy(path: Path, rows: Rows) -> list[Path]:
    """An npy file holds one array, so the ids go beside it."""
    ids_path = path.with_suffix(".ids.npy")
    # Text needs one fixed width, unless it is pickled.
    id_type = np.result_type(*{_plain(ids).dtype for ids in rows.ids()})
    with replacing(path) as values_file, replacing(ids_path) as ids_file:
        _stream_npy(values_file, rows.shape, np.dtype(np.float32), rows.values)
        _stream_npy(ids_file, rows.shape[:1], id_type, rows.ids())
    return [path, ids_path]


def write_parquet(path: Path, rows: Rows) -> list[Path]:
    """A list column for each term: a column for each value would make the footer outgrow memory."""
    import pyarrow as pa
    from pyarrow import parquet

    names = ["features"] if len(rows.shape) == 2 else [f"term_{k}" for k in range(rows.shape[1])]
    channels, id_type = rows.shape[-1], pa.array(next(iter(rows.ids()))).type
    fields = [("id", id_type), *((name, pa.list_(pa.float32(), channels)) for name in names)]
    schema = pa.schema(fields, {_KEY: json.dumps(rows.about)})
    with (
        replacing(path) as partial,
        parquet.ParquetWriter(
            partial, schema, use_dictionary=False, write_statistics=["id"]
        ) as file,
    ):
        for ids, values in zip(rows.ids(), rows.values, strict=True):
            terms = values.reshape(len(ids), -1, channels).swapaxes(0, 1)
            lists = [pa.FixedSizeListArray.from_arrays(term.ravel(), channels) for term in terms]
            file.write_table(pa.table([ids, *lists], schema=schema))
    return [path]


def write_zarr(path: Path, rows: Rows) -> list[Path]:
    import zarr
    from zarr.codecs import Crc32cCodec

    _require_replaceable(path)
    id_type = next(iter(rows.ids())).dtype
    chunk_rows = min(rows.batch_rows, max(1, _CHUNK_BYTES // (4 * rows.shape[-1])))
    with replacing(path, folder=True) as partial:
        group = zarr.create_group(partial, attributes={_KEY: rows.about})
        for name, shape, dtype, batches in (
            ("values", rows.shape, "float32", rows.values),
            ("ids", rows.shape[:1], "string" if id_type.hasobject else id_type, rows.ids()),
        ):
            chunks = (chunk_rows, *[1] * (len(shape) - 2), *shape[1:][-1:])
            array = group.create_array(
                name, shape=shape, dtype=dtype, chunks=chunks, compressors=[Crc32cCodec()]
            )
            for start, batch in zip(range(0, shape[0], rows.batch_rows), batches, strict=True):
                array[start : start + len(batch)] = batch
    return [path]


WRITERS = {".npy": write_npy, ".parquet": write_parquet, ".zarr": write_zarr}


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
    only_ours = metadata.is_file() and {p.name for p in path.iterdir()} <= {
        metadata.name,
        "ids",
        "values",
    }
    if not (only_ours and f'"{_KEY}"'.encode() in metadata.read_bytes()):
        raise InputError(f"{path} exists and is not just an earlier export. Choose another --out.")
