"""`polyprep.export`."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.exporting.columns import ColumnNames, Splits, label_columns, value_columns
from polyprep.apply.exporting.parts import ExportPart, choose_parts
from polyprep.apply.exporting.writers import WRITERS, Output
from polyprep.apply.prediction.predictions import (
    CSV_BYTES,
    TABLE_FORMATS,
    key_columns,
    split_column,
)
from polyprep.apply.prediction.selection import select_nodes
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Notice, Progress, quiet
from polyprep.core.outputs import output_path, require_disk
from polyprep.core.sizes import MIB, format_size, memory_budget
from polyprep.inputs.labels import ROLES
from polyprep.models.learning.splits import Positions
from polyprep.settings.export import ExportSettings
from polyprep.store.reader import Store, open_store

_LIBRARY_BYTES = 300 * MIB
_COLUMN_BYTES = 4096  # what Arrow takes for each column of a table, however short
_ROLE_NAMES = np.array(["", *ROLES], object)
_LARGEST_BATCH_BYTES = 256 * MIB
_BATCH_COPIES = 5  # as stored, as float32, as the format lays it out, encoded, and the one before


@dataclass(frozen=True)
class ExportResult:
    """The result of `export`.

    Attributes:
        files: What was written. An npy file has its ids in another.
        contents: What the values are, in words.
        shape: The values' shape, as an array holds them.
        fitting_error: The largest |polynomial - h| on [0, 2], where h was interpolated.
        columns: Each value's name, if the values lie side by side.
    """

    files: list[str]
    contents: str
    shape: tuple[int, ...]
    fitting_error: float | None
    columns: list[str] | None = None


def export(
    store: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ExportResult:
    """Write views, a basis or filtered features to the file `out`.

    One of `basis`, `filter`, `run` and `response` (a function h(λ)) says what to write of a
    spectral view. The other keywords are the flags of `polyprep export`.

    Args:
        store: A store's folder or URL, or the result of `precompute`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Example:
        >>> polyprep.export("shop.zarr", flat=True, with_labels=True, out="table.parquet")
        >>> polyprep.export("shop.zarr", response=lambda at: 1 - at / 2, out="smooth.npy")
    """
    settings, opened = ExportSettings.load(config, **options), open_store(store)
    path = _target(settings, opened)
    parts, rows = choose_parts(opened, settings, progress), _rows(opened, settings, progress)
    flat = settings.flat or path.suffix.lower() == ".csv"  # which cannot hold lists
    shape, splits = (
        (len(rows), *_row_shape(parts, flat)),
        Splits(opened, parts, settings.with_labels),
    )
    step = _batch_rows(parts, settings.memory, path, flat)
    require_disk(path, 4 * math.prod(shape), "The export", "Choose another --out.")

    def batches() -> Iterator[Positions]:
        return (np.asarray(rows[start : start + step]) for start in range(0, len(rows), step))

    def first_columns(batch: Positions) -> dict[str, pa.Array]:
        columns = key_columns(opened.row_keys(batch))
        labels = label_columns(opened, batch) if settings.with_labels else {}
        roles = {name: split_column(each) for name, each in splits.at(batch).items()}
        names = ColumnNames(columns)
        return columns | {names.new(name): each for name, each in (*labels.items(), *roles.items())}

    def beside(batch: Positions) -> dict[str, NDArray[Any]]:
        keys, roles = list(opened.row_keys(batch).values()), list(splits.at(batch).values())
        names = ["ids", *(f"ids_{n + 1}" for n in range(1, len(opened.contents.ends))), "times"]
        arrays = dict(zip(names, keys, strict=False))
        return arrays | {"split": _ROLE_NAMES[roles[0]]} if roles else arrays

    taken, contents = list(first_columns(np.arange(1))), _description(parts)
    is_plain = len(parts) == 1 and not flat
    names = None if is_plain else [name for name, _ in value_columns(parts, True, taken)]
    output = Output(
        store=opened,
        shape=shape,
        rows=batches,
        values=_values(parts, batches(), len(rows), progress),
        columns=value_columns(parts, flat, taken),
        first_columns=first_columns,
        beside=beside,
        about={"contents": contents, "channel_names": names or parts[0].given_names},
        progress=progress,
    )
    files = WRITERS[path.suffix.lower()](path, output)
    if any(part.uses_labels for part in parts):
        progress(Notice("The label views hold the labels of the rows whose split is train."))
    return ExportResult(list(map(str, files)), contents, shape, parts[0].fitting_error, names)


def _rows(store: Store, settings: ExportSettings, progress: Progress) -> Positions | range:
    rows, are_kept = select_nodes(store, settings.nodes, settings, progress)
    if not are_kept:
        raise InputError(
            f"{store.path} keeps {store.rows:,} of {store.nodes:,} nodes, and --nodes names "
            "others too. To export those, precompute with --nodes all."
        )
    if not len(rows):
        raise InputError(f"None of the {store.rows:,} rows of {store.path} has a label.")
    return rows


def _target(settings: ExportSettings, store: Store) -> Path:
    out = settings.out
    if out is None or (path := output_path(out)).suffix.lower() not in WRITERS:
        raise InputError(f"Give --out a file whose name ends in one of {', '.join(WRITERS)}.")
    if path.resolve().is_relative_to(Path(store.path).resolve()):
        raise InputError(f"--out {out} would write into the store itself. Choose another path.")
    if path.suffix.lower() not in TABLE_FORMATS and (settings.with_labels or settings.hidden_layer):
        flag = "--with-labels" if settings.with_labels else "--hidden-layer, to carry its split,"
        raise InputError(f"{flag} needs a table: end --out in {' or '.join(TABLE_FORMATS)}.")
    if settings.with_labels and store.label_info is None:
        raise InputError(f"{store.path} has no labels. Leave --with-labels out.")
    return path


def _row_shape(parts: list[ExportPart], flat: bool) -> tuple[int, ...]:
    """Several parts have no axes in common, so an array holds them side by side."""
    shapes = [(len(part.lists), len(part.channels)) for part in parts]
    if flat or len(parts) > 1 or not parts[0].has_term_axis:
        return (sum(map(math.prod, shapes)),)
    return shapes[0]


def _description(parts: list[ExportPart]) -> str:
    others = len(parts) - 1
    return parts[0].description + (
        f", and {others} more view{'s' * (others > 1)}" if others else ""
    )


def _batch_rows(parts: list[ExportPart], memory: str | int | None, path: Path, flat: bool) -> int:
    """A whole chunk of the store where it fits, since each batch reads its chunks in full."""
    budget, row_bytes = memory_budget(memory), sum(part.read_bytes for part in parts)
    taken = max(_LIBRARY_BYTES, parts[0].resident_bytes) + CSV_BYTES * (
        path.suffix.lower() == ".csv"
    )
    if flat and path.suffix.lower() in TABLE_FORMATS:
        taken += _COLUMN_BYTES * _row_shape(parts, flat)[0]
    if budget < (least := taken + _BATCH_COPIES * max(row_bytes, 4 * MIB)):
        raise InputError(f"Exporting needs a --memory of at least {format_size(least)}.")
    fitting = max(1, min((budget - taken) // _BATCH_COPIES, _LARGEST_BATCH_BYTES) // row_bytes)
    chunk_rows = max(part.chunk_rows for part in parts)
    return math.ceil(chunk_rows / math.ceil(chunk_rows / fitting))


def _values(
    parts: list[ExportPart], batches: Iterator[Positions], total: int, progress: Progress
) -> Iterator[NDArray[np.float32]]:
    progress(Advance("export", done := 0, total, "rows"))
    for rows in batches:
        with np.errstate(over="ignore"):
            pieces = [part.read(rows).reshape(len(rows), -1) for part in parts]
        values = pieces.pop() if len(pieces) == 1 else np.hstack(pieces)
        pieces.clear()
        if not np.isfinite([values.min(), values.max()]).all():
            raise InputError(f"float32 cannot hold {parts[0].description}. Lower --order.")
        yield values
        progress(Advance("export", done := done + len(rows), total, "rows"))
