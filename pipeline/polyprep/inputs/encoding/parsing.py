"""Parses the feature columns of a table, batch after batch, and fits their encoding."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.limits import check_limits
from polyprep.core.sizes import counted
from polyprep.inputs.encoding.encoder import CORRECT_IT, NumberEncoder
from polyprep.inputs.encoding.encoding import Encoding
from polyprep.inputs.streams import BATCH_BYTES
from polyprep.inputs.tables.numbers import FloatRows, NumberColumns, blanked
from polyprep.inputs.tables.table import Cells
from polyprep.inputs.tables.vectors import dense_length
from polyprep.settings.columns import Missing

_UNKNOWN_WIDTH = 1024  # allowed for a column that has been blank so far
FILL_IT = "Fill it in, or pass --missing indicator, --missing mean or --missing zero."
_FILL_IT_LATER = (
    "The run was trained with no rule for gaps, so fill it in. To allow gaps, precompute with "
    "--missing indicator or --missing mean, and train again."
)
NO_VALUES = (
    "has no values. Leave it out with --exclude-columns, or list the features with "
    "--feature-columns."
)


class FeatureParser:
    """Turns cells into parsed values, and counts what fitting and filling gaps will need.

    With `is_fitted` it follows `encoding` as it stands. Otherwise `finish` fits it.
    """

    def __init__(
        self, name: str, encoding: Encoding, is_fitted: bool, missing: Missing | None = None
    ) -> None:
        """`missing` replaces the encoding's own rule for missing values."""
        self._name, self.encoding, self._is_fitted = name, encoding, is_fitted
        self.missing = missing or encoding.missing
        self._gap_advice = FILL_IT if missing else _FILL_IT_LATER
        self._number_encoders = [c for c in encoding.columns if isinstance(c, NumberEncoder)]
        widths = [encoder.width for encoder in self._number_encoders] if is_fitted else []
        self._numbers = NumberColumns("Correct it." if is_fitted else CORRECT_IT, widths)
        self.rows = 0
        self.sums: Any = np.longdouble(0)  # for each parsed value
        self._blanks: Any = 0  # likewise

    def parse(self, batch: Sequence[Cells]) -> Iterator[FloatRows]:
        """The parsed values, with NaN for blanks, in pieces that are small enough."""
        start = 0
        while start < len(batch[0]):
            rows = slice(start, start + self._piece_rows(batch))
            piece, start = [cells.part(rows) for cells in batch], rows.stop
            parsed = self._parsed([blanked(c, self.encoding.missing_values) for c in piece])
            self._count(parsed, piece)
            yield parsed

    def add_blank_rows(self, count: int) -> None:
        self.rows, self._blanks = self.rows + count, self._blanks + count

    def finish(self, dtype: np.dtype[Any]) -> FloatRows:
        """Fit the encoding, and give what replaces each parsed value where it is missing."""
        if not self._is_fitted:
            self._fit(dtype)
        check_limits(self._name, channels=len(self.encoding.channels()))
        fills = np.full(len(self._blanks), np.nan, dtype)
        for encoder, span in self.encoding.spans():
            if isinstance(encoder, NumberEncoder):
                is_filled = self.missing != "zero" and self._blanks[span] > 0
                fills[span] = np.where(is_filled, encoder.means or 0, 0)
        return fills + 0  # never -0.0

    def channel_dtype(self, parsed: np.dtype[Any]) -> str:
        """float64 only where the user's own numbers need it."""
        if self.encoding.is_plain:
            return parsed.name
        is_wide = self._number_encoders and self._numbers.dtype == np.float64
        return "float64" if is_wide else "float32"

    def notes(self) -> list[str]:
        notes = [note for encoder in self.encoding.columns for note in encoder.notes()]
        blanks = np.zeros_like(self._blanks)
        for encoder, span in self.encoding.spans():
            blanks[span] = self._blanks[span] if encoder.needs_value else 0
        if blanks.any():
            values = counted(int(blanks.sum()), "missing value")
            where = counted(int(np.count_nonzero(blanks)), "column")
            fill = "zero" if self.missing == "zero" else "the column's mean"
            is_marked = self.missing == "indicator" and not self._is_fitted
            marks = ", and added channels that mark them" if is_marked else ""
            notes.append(f"Filled {values} in {where} with {fill}{marks}.")
        return notes

    def _piece_rows(self, batch: Sequence[Cells]) -> int:
        """Text, and sparse or blank vectors, take far more room once they are parsed."""
        width = 0
        for encoder, cells in zip(self.encoding.columns, batch, strict=True):
            is_blank = 2 * cells.values.null_count > len(cells)
            if not isinstance(encoder, NumberEncoder) or (is_blank and encoder.width > 1):
                width += encoder.width
            elif not self.rows and cells.values.null_count == len(cells):
                width = max(width, _UNKNOWN_WIDTH)
            else:
                width += dense_length(cells.values)
        return max(1, BATCH_BYTES // (8 * max(width, 1)))

    def _parsed(self, batch: Sequence[Cells]) -> FloatRows:
        """The columns of numbers are parsed all at once, since a wide table has thousands."""
        pairs = list(zip(self.encoding.columns, batch, strict=True))
        numbers: FloatRows = np.empty((len(batch[0]), 0))
        if self._number_encoders:
            numbers = self._numbers.read([c for e, c in pairs if isinstance(e, NumberEncoder)])
            for encoder, width in zip(self._number_encoders, self._numbers.widths, strict=True):
                encoder.width = width
        if len(self._number_encoders) == len(batch):
            return numbers
        parts = iter(np.split(numbers, np.cumsum(self._numbers.widths, dtype=int), axis=1))
        every = [next(parts) if isinstance(e, NumberEncoder) else e.parse(c) for e, c in pairs]
        return np.concatenate(every, axis=1, dtype=np.float64)

    def _count(self, parsed: FloatRows, batch: Sequence[Cells]) -> None:
        check_limits(self._name, channels=parsed.shape[1])
        known, blanks = parsed, np.zeros(parsed.shape[1], np.int64)
        if not np.isfinite(parsed).all():
            self._refuse_gaps(parsed, batch)
            blanks, known = np.isnan(parsed).sum(axis=0), np.nan_to_num(parsed)
            parsed[np.isnan(parsed)] = np.nan  # one bit pattern, for the fingerprint
        # Extra precision, so that a mean that fills gaps does not depend on where batches end.
        wide = np.longdouble if self.missing in ("mean", "indicator") else np.float64
        self.sums = self.sums + known.sum(axis=0, dtype=wide)
        self.rows, self._blanks = self.rows + len(parsed), self._blanks + blanks

    def _refuse_gaps(self, parsed: FloatRows, batch: Sequence[Cells]) -> None:
        wrong = np.isinf(parsed) if self.missing != "error" else ~np.isfinite(parsed)
        if wrong.any():
            row, at = map(int, np.unravel_index(wrong.argmax(), wrong.shape))
            column = sum(span.stop <= at for _, span in self.encoding.spans())
            is_blank = np.isnan(parsed[row, at])
            problem = f"missing. {self._gap_advice}" if is_blank else f"infinite. {CORRECT_IT}"
            raise batch[column].error(row, f"a value is {problem}")

    def _fit(self, dtype: np.dtype[Any]) -> None:
        present = self.rows - self._blanks
        means = (self.sums / np.maximum(present, 1)).astype(dtype)
        if self.missing in ("error", "zero"):  # The last bits depend on where the batches ended.
            means = np.array([float(f"{mean:.7g}") for mean in means])
        for encoder, span in self.encoding.spans():
            if not present[span].all():
                raise InputError(f"Column {encoder.name!r} of {self._name} {NO_VALUES}")
            encoder.fit(means[span])
            has_gaps = encoder.needs_value and bool(self._blanks[span].any())
            encoder.indicator = has_gaps and self.missing == "indicator"
