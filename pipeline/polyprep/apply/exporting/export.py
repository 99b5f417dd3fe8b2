"""`polyprep.export`."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.exporting.blocks import ExportPart, choose_blocks
from polyprep.apply.exporting.columns import label_columns, value_columns
from polyprep.apply.exporting.writers import WRITERS, Output
from polyprep.apply.prediction.predictions import TABLE_FORMATS
from polyprep.apply.prediction.selection import select_nodes
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Progress, quiet
from polyprep.core.outputs import output_path, require_disk
from polyprep.core.sizes import MIB, format_size, memory_budget
from polyprep.models.learning.splits import Rows
from polyprep.settings.export import ExportSettings
from polyprep.store.reader import Store, open_store

_LIBRARY_BYTES = 300 * MIB
_LARGEST_BATCH_BYTES = 256 * MIB
_BATCH_COPIES = 5  # as stored, as float32, as the format lays it out, encoded, and the one before


@dataclass(frozen=True)
class ExportResult:
    files: list[str]
    contents: str
    shape: tuple[int, ...]
    fitting_error: float | None  # the largest |polynomial - h| on [0, 2], where h was interpolated
    columns: list[str] | None = None  # each value's name, with `flat` or several views


def export(
    store: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ExportResult:
    """Stream views, a basis or filtered features from `store` to the file `out`.

    One of `basis`, `filter`, `run` and `response` (a function h(λ)) says what to write of a
    spectral view. `flat` gives each value a named column, for models of your own.
    """
    settings, opened = ExportSettings.load(config, **options), open_store(store)
    path = _target(settings, opened)
    settings = replace(settings, flat=settings.flat or path.suffix.lower() == ".csv")
    blocks = choose_blocks(opened, settings, progress)
    rows, are_kept = select_nodes(opened, settings.nodes, settings, progress)
    if not are_kept:
        raise InputError(
            f"{opened.path} keeps {opened.rows:,} of {opened.nodes:,} nodes, and --nodes names "
            "others too. To export those, precompute with --nodes all."
        )
    if not len(rows):
        raise InputError(f"None of the {opened.rows:,} rows of {opened.path} has a label.")
    shape, step = (
        (len(rows), *_row_shape(blocks, settings.flat)),
        _batch_rows(blocks, settings.memory),
    )
    require_disk(path, 4 * math.prod(shape), "The export", "Choose another --out.")

    def batches() -> Iterator[Rows]:
        return (np.asarray(rows[start : start + step]) for start in range(0, len(rows), step))

    def labels_of(batch: Rows) -> dict[str, Any]:
        return label_columns(opened, batch) if settings.with_labels else {}

    taken, contents = ["id", *labels_of(np.arange(1))], _description(blocks)
    is_plain = len(blocks) == 1 and not settings.flat
    names = None if is_plain else [name for name, _ in value_columns(blocks, True, taken)]
    about = {"contents": contents, "channel_names": names or blocks[0].given_names}
    output = Output(
        shape=shape,
        batch_rows=step,
        ids=lambda: map(opened.ids_of, batches()),
        labels=map(labels_of, batches()),
        values=_values(blocks, batches(), len(rows), progress),
        columns=value_columns(blocks, settings.flat, taken),
        about=about,
        progress=progress,
    )
    files = WRITERS[path.suffix.lower()](path, output)
    return ExportResult(list(map(str, files)), contents, shape, blocks[0].fitting_error, names)


def _target(settings: ExportSettings, store: Store) -> Path:
    out = settings.out
    if out is None or (path := output_path(out)).suffix.lower() not in WRITERS:
        raise InputError(f"Give --out a file whose name ends in one of {', '.join(WRITERS)}.")
    if path.resolve().is_relative_to(Path(store.path).resolve()):
        raise InputError(f"--out {out} would write into the store itself. Choose another path.")
    if settings.with_labels and path.suffix.lower() not in TABLE_FORMATS:
        raise InputError(f"--with-labels needs a table: end --out in {' or '.join(TABLE_FORMATS)}.")
    if settings.with_labels and store.label_info is None:
        raise InputError(f"{store.path} has no labels. Leave --with-labels out.")
    return path


def _row_shape(blocks: list[ExportPart], flat: bool) -> tuple[int, ...]:
    """Several blocks have no axes in common, so an array holds them side by side."""
    shapes = [(len(block.lists), len(block.channels)) for block in blocks]
    if flat or len(blocks) > 1 or not blocks[0].has_term_axis:
        return (sum(map(math.prod, shapes)),)
    return shapes[0]


def _description(blocks: list[ExportPart]) -> str:
    others = len(blocks) - 1
    return blocks[0].description + (
        f", and {others} more view{'s' * (others > 1)}" if others else ""
    )


def _batch_rows(blocks: list[ExportPart], memory: str | int | None) -> int:
    """A whole chunk of the store where it fits, since each batch reads its chunks in full."""
    budget, row_bytes = memory_budget(memory), sum(block.read_bytes for block in blocks)
    taken = max(_LIBRARY_BYTES, blocks[0].resident_bytes)
    if budget < (least := taken + _BATCH_COPIES * max(row_bytes, 4 * MIB)):
        raise InputError(f"Exporting needs a --memory of at least {format_size(least)}.")
    fitting = max(1, min((budget - taken) // _BATCH_COPIES, _LARGEST_BATCH_BYTES) // row_bytes)
    chunk_rows = max(block.chunk_rows for block in blocks)
    return math.ceil(chunk_rows / math.ceil(chunk_rows / fitting))


def _values(
    blocks: list[ExportPart], batches: Iterator[Rows], total: int, progress: Progress
) -> Iterator[NDArray[np.float32]]:
    progress(Advance("export", done := 0, total, "rows"))
    for rows in batches:
        with np.errstate(over="ignore"):
            parts = [block.read(rows).reshape(len(rows), -1) for block in blocks]
        values = parts.pop() if len(parts) == 1 else np.hstack(parts)
        parts.clear()
        if not np.isfinite([values.min(), values.max()]).all():
            raise InputError(f"float32 cannot hold {blocks[0].description}. Lower --order.")
        yield values
        progress(Advance("export", done := done + len(rows), total, "rows"))
