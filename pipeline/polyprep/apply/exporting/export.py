"""`polyprep.export`."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from polyprep.apply.exporting.output import Output
from polyprep.apply.exporting.writers import WRITERS
from polyprep.apply.prediction.predictions import TABLE_FORMATS
from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress, quiet
from polyprep.core.outputs import output_path, require_disk
from polyprep.settings.export import ExportSettings
from polyprep.store.folder import StoreFolder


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
    settings, opened = ExportSettings.load(config, **options), StoreFolder.open(store)
    path = _target(settings, opened)
    output = Output(opened, settings, ending := path.suffix.lower(), progress)
    require_disk(path, 4 * math.prod(output.shape), "The export", "Choose another --out.")
    files = list(map(str, WRITERS[ending](path, output)))
    if any(part.uses_labels for part in output.parts):
        progress(Notice("The label views hold the labels of the rows whose split is train."))
    error = output.parts[0].fitting_error
    return ExportResult(files, output.contents, output.shape, error, output.names)


def _target(settings: ExportSettings, store: StoreFolder) -> Path:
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
