"""The output formats. Each takes the rows in batches, and returns the paths that it wrote."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.prediction.predictions import write_tables
from polyprep.core.errors import InputError
from polyprep.core.events import Progress
from polyprep.core.outputs import replacing
from polyprep.models.learning.splits import Positions
from polyprep.store.reader import Store

_KEY = "polyprep_export"  # where `about` goes, in the formats that have metadata
_CHUNK_BYTES = 8 * 2**20
_ZARR_MEMBERS = re.compile(r"zarr\.json|values|ids(_\d+)?|times|split")


@dataclass(frozen=True, kw_only=True)
class Output:
    """What is to be written. `values` come in the same batches as `rows`."""

    store: Store
    shape: tuple[int, ...]  # as an array holds it
    rows: Callable[[], Iterator[Positions]]
    values: Iterator[NDArray[np.float32]]  # as (rows, values)
    columns: list[tuple[str, int | None]]  # of a table: a name, and for a list its length
    first_columns: Callable[[Positions], dict[str, pa.Array]]  # of a table: ids, labels and splits
    beside: Callable[[Positions], dict[str, NDArray[Any]]]  # an array: ids, times and the split
    about: dict[str, object]
    progress: Progress

    def batches_of(self, name: str) -> Iterator[NDArray[Any]]:
        return (self.beside(rows)[name] for rows in self.rows())


def write_table(path: Path, output: Output) -> list[Path]:
    def tables() -> Iterator[pa.Table]:
        for rows, values in zip(output.rows(), output.values, strict=True):
            columns, start = output.first_columns(rows), 0
            for name, length in output.columns:
                cells = values[:, start : start + (length or 1)].ravel()
                columns[name] = (
                    pa.FixedSizeListArray.from_arrays(cells, length) if length else cells
                )
                start += length or 1
            yield pa.table(columns, metadata={_KEY: json.dumps(output.about)})

    indexed = list(output.first_columns(np.arange(1)))
    write_tables(
        path,
        tables(),
        output.store,
        output.progress,
        use_dictionary=False,
        write_statistics=indexed,
    )
    return [path]


def write_npy(path: Path, output: Output) -> list[Path]:
    """An npy file holds one array, so the others go beside it."""
    others = {name: path.with_suffix(f".{name}.npy") for name in output.beside(np.arange(1))}
    with ExitStack() as files:
        values = files.enter_context(replacing(path))
        _stream_npy(values, output.shape, np.dtype(np.float32), output.values)
        for name, other in others.items():
            # Text needs one fixed width, unless it is pickled.
            dtype = np.result_type(*{_plain(batch).dtype for batch in output.batches_of(name)})
            file = files.enter_context(replacing(other))
            _stream_npy(file, output.shape[:1], dtype, output.batches_of(name))
    return [path, *others.values()]


def write_zarr(path: Path, output: Output) -> list[Path]:
    import zarr
    from zarr.codecs import Crc32cCodec

    _require_replaceable(path)
    first = next(output.rows())
    chunk_rows = min(len(first), max(1, _CHUNK_BYTES // (4 * output.shape[-1])))
    arrays: dict[str, Any] = {"values": (output.shape, "float32", output.values)}
    for name, batch in output.beside(first).items():
        dtype = "string" if batch.dtype.hasobject else batch.dtype
        arrays[name] = output.shape[:1], dtype, output.batches_of(name)
    with replacing(path, folder=True) as partial:
        group = zarr.create_group(partial, attributes={_KEY: output.about})
        for name, (shape, dtype, batches) in arrays.items():
            chunks = (chunk_rows, *[1] * (len(shape) - 2), *shape[1:][-1:])
            array = group.create_array(
                name, shape=shape, dtype=dtype, chunks=chunks, compressors=[Crc32cCodec()]
            )
            for start, batch in zip(range(0, shape[0], len(first)), batches, strict=True):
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
    only_ours = metadata.is_file() and all(_ZARR_MEMBERS.fullmatch(p.name) for p in path.iterdir())
    if not (only_ours and f'"{_KEY}"'.encode() in metadata.read_bytes()):
        raise InputError(f"{path} exists and is not just an earlier export. Choose another --out.")
