"""All that an export holds, in batches of rows, laid out as a table or as arrays."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.exporting.columns import (
    choose_splits,
    distinct_names,
    flat_names,
    label_columns,
)
from polyprep.apply.exporting.parts import ExportPart, choose_parts
from polyprep.apply.prediction.batches import select_nodes, steps
from polyprep.apply.prediction.predictions import (
    CSV_BYTES,
    TABLE_FORMATS,
    key_columns,
    split_column,
)
from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Progress
from polyprep.core.sizes import MIB, format_size, memory_budget
from polyprep.inputs.labels import ROLES
from polyprep.settings.export import ExportSettings
from polyprep.store.folder import StoreFolder

_LIBRARY_BYTES = 300 * MIB
_COLUMN_BYTES = 4096  # what Arrow takes for each column of a table, however short
_ROLE_NAMES = np.array(["", *ROLES], object)
_LARGEST_BATCH_BYTES = 256 * MIB
_BATCH_COPIES = 5  # as stored, as float32, as the format lays it out, encoded, and the one before


class Output:
    """What is to be written to a file with this `ending`.

    Attributes:
        shape: The values' shape, as an array holds them.
        contents: What the values are, in words.
        names: Each value's name, if the values lie side by side.
        first_names: A table's columns before the values: the ids, times, labels and splits.
        other_arrays: The names and types of those beside an array: the ids, times and split.
        step: The rows in a batch.
    """

    def __init__(
        self, store: StoreFolder, settings: ExportSettings, ending: str, progress: Progress
    ) -> None:
        self.store, self.progress, self._with_labels = store, progress, settings.with_labels
        self.parts = parts = choose_parts(store, settings, progress)
        self._rows = _chosen_rows(store, settings, progress)
        self._splits = choose_splits(store, parts, settings.with_labels)
        self._is_flat = settings.flat or ending == ".csv"  # which cannot hold lists
        self.shape = len(self._rows), *_row_shape(parts, self._is_flat)
        self.contents = parts[0].description
        if others := len(parts) - 1:
            self.contents += f", and {others} more view{'s' * (others > 1)}"
        self.first_names = list(self._first_columns(np.arange(1)))
        self.other_arrays = {k: v.dtype for k, v in self._other_arrays(np.arange(1)).items()}
        side_by_side = self._is_flat or len(parts) > 1
        self.names = distinct_names(flat_names(parts), self.first_names) if side_by_side else None
        writer_bytes = CSV_BYTES * (ending == ".csv")
        if self._is_flat and ending in TABLE_FORMATS:
            writer_bytes += _COLUMN_BYTES * self.shape[1]
        self.step = _batch_rows(parts, memory_budget(settings.memory), writer_bytes)

    @property
    def about(self) -> dict[str, object]:
        """The metadata, for the formats that have any."""
        return {"contents": self.contents, "channel_names": self.names or self.parts[0].given_names}

    def values(self) -> Iterator[NDArray[np.float32]]:
        """Each batch, as (rows, values)."""
        total = len(self._rows)
        self.progress(Advance("export", done := 0, total, "rows"))
        for rows in self._batches():
            with np.errstate(over="ignore"):
                pieces = [part.read(rows).reshape(len(rows), -1) for part in self.parts]
            values = pieces.pop() if len(pieces) == 1 else np.hstack(pieces)
            pieces.clear()
            if not np.isfinite([values.min(), values.max()]).all():
                raise InputError(f"float32 cannot hold {self.parts[0].description}. Lower --order.")
            yield values
            self.progress(Advance("export", done := done + len(rows), total, "rows"))

    def columns(self) -> Iterator[dict[str, Any]]:
        """Each batch, as a table's columns. Unless it is flat, each term is a column of lists."""
        lists = distinct_names((name for p in self.parts for name in p.lists), self.first_names)
        ends = np.cumsum([len(part.channels) for part in self.parts for _ in part.lists])
        for rows, values in zip(self._batches(), self.values(), strict=True):
            if self.names and self._is_flat:
                own = dict(zip(self.names, values.T.copy(), strict=True))
            else:
                own = dict(zip(lists, map(_as_lists, np.hsplit(values, ends[:-1])), strict=True))
            yield self._first_columns(rows) | own

    def beside(self, name: str) -> Iterator[NDArray[Any]]:
        """Each batch of one of `other_arrays`."""
        return (self._other_arrays(rows)[name] for rows in self._batches())

    def _batches(self) -> Iterator[Positions]:
        return (np.asarray(self._rows[part]) for part in steps(len(self._rows), self.step))

    def _first_columns(self, rows: Positions) -> dict[str, pa.Array]:
        keys = key_columns(self.store.row_keys(rows))
        more = list(label_columns(self.store, rows).items()) if self._with_labels else []
        more += [(name, split_column(roles)) for name, roles in self._splits(rows).items()]
        names = distinct_names((name for name, _ in more), keys)
        return keys | {name: column for name, (_, column) in zip(names, more, strict=True)}

    def _other_arrays(self, rows: Positions) -> dict[str, NDArray[Any]]:
        more_ids = (f"ids_{end + 1}" for end in range(1, len(self.store.contents.ends)))
        keys, splits = self.store.row_keys(rows).values(), list(self._splits(rows).values())
        arrays = dict(zip(["ids", *more_ids, "times"], keys, strict=False))
        return arrays | {"split": _ROLE_NAMES[splits[0]]} if splits else arrays


def _chosen_rows(
    store: StoreFolder, settings: ExportSettings, progress: Progress
) -> Positions | range:
    rows, are_kept = select_nodes(store, settings.nodes, settings, progress)
    if not are_kept:
        raise InputError(
            f"{store.path} keeps {store.rows:,} of {store.nodes:,} nodes, and --nodes names "
            "others too. To export those, precompute with --nodes all."
        )
    return rows


def _row_shape(parts: list[ExportPart], is_flat: bool) -> tuple[int, ...]:
    """Several parts have no axes in common, so an array holds them side by side."""
    shapes = [(len(part.lists), len(part.channels)) for part in parts]
    if is_flat or len(parts) > 1 or not parts[0].has_term_axis:
        return (sum(map(math.prod, shapes)),)
    return shapes[0]


def _batch_rows(parts: list[ExportPart], budget: int, writer_bytes: int) -> int:
    """A whole chunk of the store where it fits, since each batch reads its chunks in full."""
    row_bytes = sum(part.read_bytes for part in parts)
    taken = max(_LIBRARY_BYTES, parts[0].resident_bytes) + writer_bytes
    if budget < (least := taken + _BATCH_COPIES * max(row_bytes, 4 * MIB)):
        raise InputError(f"Exporting needs a --memory of at least {format_size(least)}.")
    fitting = max(1, min((budget - taken) // _BATCH_COPIES, _LARGEST_BATCH_BYTES) // row_bytes)
    chunk_rows = max(part.chunk_rows for part in parts)
    return math.ceil(chunk_rows / math.ceil(chunk_rows / fitting))


def _as_lists(values: NDArray[np.float32]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
