"""A whole table's encoding, and its form as JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.inputs.encoding.categories import CategoryEncoder
from polyprep.inputs.encoding.dates import DateEncoder
from polyprep.inputs.encoding.encoder import Encoder, NumberEncoder
from polyprep.inputs.encoding.words import WordEncoder
from polyprep.inputs.tables.numbers import FloatRows
from polyprep.settings.columns import Missing

_KINDS: dict[str, type[Encoder]] = {
    kind.kind: kind for kind in (NumberEncoder, CategoryEncoder, DateEncoder, WordEncoder)
}


@dataclass(frozen=True)
class Encoding:
    """Parsed values and channels both follow the order of `columns`."""

    columns: list[Encoder]
    missing: Missing = "error"
    missing_values: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, recorded: dict[str, Any]) -> "Encoding":
        try:
            fields = [dict(column) for column in recorded["columns"]]
            columns = [_KINDS[column.pop("kind")](**column) for column in fields]
            return cls(columns, recorded["missing"], tuple(recorded["missing_values"]))
        except (KeyError, TypeError) as error:
            raise InputError(
                f"Cannot follow the recorded encoding of the features ({error}). If a newer "
                "polyprep wrote it, upgrade."
            ) from error

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": [column.to_json() for column in self.columns],
            "missing": self.missing,
            "missing_values": list(self.missing_values),
        }

    @property
    def is_plain(self) -> bool:
        """Whether the channels are the parsed values themselves."""
        return all(isinstance(c, NumberEncoder) and not c.indicator for c in self.columns)

    def channels(self) -> list[tuple[str, str]]:
        """Each channel's name, and the name of its column."""
        return [
            (name, column.name)
            for column in self.columns
            for name in column.channel_names() + [f"{column.name}:missing"] * column.indicator
        ]

    def spans(self) -> list[tuple[Encoder, slice]]:
        """Each column, and where its parsed values are."""
        ends = np.cumsum([column.width for column in self.columns]).tolist()
        return [(c, slice(end - c.width, end)) for c, end in zip(self.columns, ends, strict=True)]

    def expand(self, parsed: FloatRows, fills: FloatRows, dtype: str) -> FloatRows:
        """The channels. `fills` take the place of NaN in `parsed`, which is changed."""
        blanks = np.isnan(parsed)
        np.copyto(parsed, fills, where=blanks)
        if self.is_plain:
            return parsed
        pieces: list[Any] = []
        for column, span in self.spans():
            pieces.append(column.expand(parsed[:, span]))
            if column.indicator:
                pieces.append(blanks[:, span].any(axis=1, keepdims=True))
        with np.errstate(over="ignore"):  # The features stage names such a value.
            return np.concatenate(pieces, axis=1, dtype=dtype)
