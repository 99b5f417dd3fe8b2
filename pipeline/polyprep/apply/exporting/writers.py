"""The output formats. Each takes the rows in batches, and returns the paths that it wrote."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.prediction.predictions import id_column, write_tables
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.outputs import replacing

_KEY = "polyprep_export"  # where `about` goes, in the formats that have metadata
_CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Output:
    """What is to be written. `ids`, `labels` and `values` come in batches of the same rows."""

    shape: tuple[int, ...]  # as an array holds it
    batch_rows: int
    ids: Callable[[], Iterable[NDArray[Any]]]  # strings come as an object array
    labels: Iterator[dict[str, Any]]  # Arrow columns, for a table
    values: Iterator[NDArray[np.float32]]  # as (rows, values)
    columns: list[tuple[str, int | None]]  # of a table: a name, and for a list its length
    about: dict[str, Any]
    progress: Progress


def write_npy(path: Path, output: Output) -> list[Path]:
    """An npy file holds one array, so the ids go beside it."""
    ids_path = path.with_suffix(".ids.npy")
    # Text needs one fixed width, unless it is pickled.
    id_type = np.result_type(*{_plain(ids).dtype for ids in output.ids()})
    with replacing(path) as values_file, replacing(ids_path) as ids_file:
        _stream_npy(values_file, output.shape, np.dtype(np.float32), output.values)
        _stream_npy(ids_file, output.shape[:1], id_type, output.ids())
    return [path, ids_path]


def write_table(path: Path, output: Output) -> list[Path]:
    def tables() -> Iterator[Any]:
        for ids, labels, values in zip(output.ids(), output.labels, output.values, strict=True):
            columns, start = {"id": id_column(ids)} | labels, 0
            for name, length in output.columns:
                cells = values[:, start : start + (length or 1)].ravel()
                columns[name] = (
                    pa.FixedSizeListArray.from_arrays(cells, length) if length else cells
                )
                start += length or 1
            yield pa.table(columns, metadata={_KEY: json.dumps(output.about)})

    write_tables(path, tables(), output.progress, use_dictionary=False, write_statistics=["id"])
    return [path]


def write_zarr(path: Path, output: Output) -> list[Path]:
    import zarr
    from zarr.codecs import Crc32cCodec

    _require_replaceable(path)
    id_type = next(iter(output.ids())).dtype
    chunk_rows = min(output.batch_rows, max(1, _CHUNK_BYTES // (4 * output.shape[-1])))
    with replacing(path, folder=True) as partial:
        group = zarr.create_group(partial, attributes={_KEY: output.about})
        for name, shape, dtype, batches in (
            ("values", output.shape, "float32", output.values),
            ("ids", output.shape[:1], "string" if id_type.hasobject else id_type, output.ids()),
        ):
            chunks = (chunk_rows, *[1] * (len(shape) - 2), *shape[1:][-1:])
            array = group.create_array(
                name, shape=shape, dtype=dtype, chunks=chunks, compressors=[Crc32cCodec()]
            )
            for start, batch in zip(range(0, shape[0], output.batch_rows), batches, strict=True):
                array[start : start + len(batch)] = batch.reshape(-1, *shape[1:])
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
    only_ours = metadata.is_file() and {p.name for p in path.iterdir()} <= {
        metadata.name,
        "ids",
        "values",
    }
    if not (only_ours and f'"{_KEY}"'.encode() in metadata.read_bytes()):
        raise InputError(f"{path} exists and is not just an earlier export. Choose another --out.")
