"""What every kind of column offers, and the plainest kind: numbers.

A column becomes channels in two steps. While the table is read, its cells become a few *parsed*
values, such as a date's seconds. Once the whole column is known, those are *expanded* to channels.
So a table is read once, and a category takes 8 bytes on disk however many channels it gets.
"""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from numpy.typing import NDArray

from polyprep.inputs.tables.numbers import FloatRows, read_numbers
from polyprep.inputs.tables.table import Cells
from polyprep.inputs.tables.vectors import item_names

CORRECT_IT = "Correct it, or leave the column out with --exclude-columns."


@dataclass(kw_only=True)
class Encoder(ABC):
    """One column's encoding. Its fields are what a store records."""

    kind: ClassVar[str]
    needs_value: ClassVar[bool] = True  # if so, --missing decides about a blank

    name: str
    width: int = 1  # parsed values in a row
    indicator: bool = False  # whether a last channel marks the rows with a missing value

    @abstractmethod
    def channel_names(self) -> list[str]:
        """Without the indicator's."""

    @abstractmethod
    def parse(self, cells: Cells) -> FloatRows:
        """The cells' parsed values, as (rows, width)."""

    @abstractmethod
    def fit(self, means: FloatRows) -> None:
        """Settle the channels, after the last row. `means` are those of the parsed values."""

    @abstractmethod
    def expand(self, parsed: FloatRows) -> NDArray[Any]:
        """(rows, channels) from (rows, width). NaN stands for a blank."""

    def to_json(self) -> dict[str, Any]:
        """Rare fields are left out when empty: the record is part of the features' fingerprint."""
        fields = {key: v for key, v in asdict(self).items() if v or key not in ("format", "same")}
        return {"kind": self.kind, **fields}

    def categories(self) -> list[str]:
        """The values that have a channel of their own."""
        return []

    def notes(self) -> list[str]:
        """What the summary should say about the rows that were read."""
        return []


@dataclass(kw_only=True)
class NumberEncoder(Encoder):
    """A number, a boolean, or a list of `width` numbers. Each is a channel as it stands."""

    kind = "number"

    means: list[float] = field(default_factory=list)

    def channel_names(self) -> list[str]:
        return item_names(self.name, self.width)

    def parse(self, cells: Cells) -> FloatRows:
        return read_numbers(cells, CORRECT_IT)

    def fit(self, means: FloatRows) -> None:
        self.means = means.tolist()

    def expand(self, parsed: FloatRows) -> FloatRows:
        return parsed


def stable_hash(text: str) -> int:
    """48 bits, which a float64 holds exactly. Stores depend on it, so it must never change."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest(), "little")
