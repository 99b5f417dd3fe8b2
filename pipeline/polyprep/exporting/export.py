"""`polyprep.export`."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.errors import InputError
from polyprep.events import Advance, Progress, quiet
from polyprep.exporting.signals import Signal, choose_signal
from polyprep.exporting.writers import WRITERS, Rows
from polyprep.outputs import output_path, require_disk
from polyprep.settings.export import ExportSettings
from polyprep.sizes import MIB, format_size, memory_budget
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


def export(
    store: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ExportResult:
    """Stream a basis, or filtered features, from `store` to the npy, Parquet or Zarr file `out`.

    One of `basis`, `filter`, `run` and `response` (a function h(λ)) says what to write.
    """
    settings = ExportSettings.load(config, **options)
    opened = open_store(store)
    path = _target(settings.out, opened)
    signal = choose_signal(opened, settings, progress)
    shape, step = (opened.rows, *signal.row_shape), _batch_rows(opened, settings.memory)
    require_disk(path, 4 * math.prod(shape), "The export", "Choose another --out.")
    spans = [slice(start, min(start + step, opened.rows)) for start in range(0, opened.rows, step)]
    about = {"contents": signal.description, "channel_names": opened.channel_names}
    values = _values(signal, spans, progress)
    rows = Rows(shape, step, lambda: map(opened.ids_of, spans), values, about)
    files = WRITERS[path.suffix.lower()](path, rows)
    return ExportResult(list(map(str, files)), signal.description, shape, signal.fitting_error)


def _target(out: str | None, store: Store) -> Path:
    if out is None or (path := output_path(out)).suffix.lower() not in WRITERS:
        raise InputError(f"Give --out a file whose name ends in one of {', '.join(WRITERS)}.")
    if path.resolve().is_relative_to(Path(store.path).resolve()):
        raise InputError(f"--out {out} would write into the store itself. Choose another path.")
    return path


def _batch_rows(store: Store, memory: str | int | None) -> int:
    """A whole chunk of the store where it fits, since each batch reads its chunks in full."""
    budget, row_bytes = memory_budget(memory), 4 * (store.order + 1) * store.channels
    if budget < (least := _LIBRARY_BYTES + _BATCH_COPIES * max(row_bytes, 4 * MIB)):
        raise InputError(f"Exporting needs a --memory of at least {format_size(least)}.")
    fitting = min((budget - _LIBRARY_BYTES) // _BATCH_COPIES, _LARGEST_BATCH_BYTES) // row_bytes
    return math.ceil(store.chunk_rows / math.ceil(store.chunk_rows / fitting))


def _values(
    signal: Signal, spans: list[slice], progress: Progress
) -> Iterator[NDArray[np.float32]]:
    progress(Advance("export", 0, spans[-1].stop, "rows"))
    for span in spans:
        with np.errstate(over="ignore"):
            values = signal.read(span)
        if not np.isfinite([values.min(), values.max()]).all():
            raise InputError(f"float32 cannot hold {signal.description}. Lower --order.")
        yield values
        progress(Advance("export", span.stop, spans[-1].stop, "rows"))
