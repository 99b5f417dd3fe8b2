"""A column of categories: one channel for each common value, and a few that the rest share."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.sizes import counted
from polyprep.inputs.encoding.encoder import Encoder, stable_hash
from polyprep.inputs.labels import TRUTHS
from polyprep.inputs.tables.numbers import FloatRows
from polyprep.inputs.tables.spellings import folded, respellings
from polyprep.inputs.tables.table import BLANKS, Cells, natural_order, shorten

_COUNTED_VALUES = 2**17  # Past twice this many distinct values, the rarest are forgotten.
_WHOLE_FLOAT = re.compile(r"(-?\d+)\.0")


@dataclass(kw_only=True)
class CategoryEncoder(Encoder):
    """A cell is parsed to its value's hash. A blank is a category like any other."""

    kind = "category"
    needs_value = False

    limit: int  # --max-categories
    values: list[str] = field(default_factory=list)  # those with a channel of their own
    shared: int = 0  # the channels into which all other values are hashed
    same: dict[str, str] = field(default_factory=dict)  # for other spellings, the value

    def __post_init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._is_new = not self.values

    def channel_names(self) -> list[str]:
        common = [f"{self.name}={value or '(blank)'}" for value in self.values]
        return common + [f"{self.name}=(other {at + 1})" for at in range(self.shared)]

    def parse(self, cells: Cells) -> FloatRows:
        if pa.types.is_nested(cells.values.type):
            raise cells.error(0, "a category is one value. For lists of words, use --text.")
        encoded = cells.values.dictionary_encode(null_encoding="encode")
        values, indices = list(map(_spelling, encoded.dictionary.to_pylist())), encoded.indices
        values = values if self._is_new else self._as_in_training(values)
        for value, count in zip(values, np.bincount(indices).tolist(), strict=True):
            self._counts[value] += count
        if len(self._counts) > 2 * _COUNTED_VALUES:
            self._counts = Counter(dict(self._counts.most_common(_COUNTED_VALUES)))
        return np.array(list(map(stable_hash, values)), np.float64)[indices.to_numpy(), None]

    def _as_in_training(self, values: list[str]) -> list[str]:
        """A value that is new only in its spelling is the old one: 1 for True, or fr for FR."""
        known = set(self.values)
        are_truths = all(value.lower() in TRUTHS for value in known - {""})

        def meaning(value: str) -> object:
            plain = "" if value in BLANKS else folded(value if self.shared else value.casefold())
            return TRUTHS.get(value.lower(), plain) if are_truths else plain

        meanings = {meaning(value): value for value in self.values}
        return [v if v in known else meanings.get(meaning(v), self.same.get(v, v)) for v in values]

    def fit(self, means: FloatRows) -> None:
        self.same = respellings(self._counts)
        for other, value in self.same.items():
            self._counts[value] += self._counts.pop(other)
        # Ties go by spelling, so that the order of the rows does not matter.
        ranked = sorted(self._counts, key=lambda value: (-self._counts[value], value))
        self.values = sorted(ranked[: self.limit], key=lambda value: (natural_order(value), value))
        self.shared = min(max(len(ranked) - self.limit, 0), (self.limit + 1) // 2)

    def expand(self, parsed: FloatRows) -> NDArray[Any]:
        hashes = np.nan_to_num(parsed[:, 0], nan=stable_hash("")).astype(np.int64)
        if self.same:
            same = {stable_hash(other): stable_hash(value) for other, value in self.same.items()}
            distinct, places = np.unique(hashes, return_inverse=True)
            respelled = np.array([same.get(each, each) for each in distinct.tolist()], np.int64)
            hashes = respelled[places]
        common = np.array(list(map(stable_hash, self.values)))
        is_common = hashes[:, None] == common
        if not self.shared:
            return np.asarray(is_common)
        is_shared = (hashes % self.shared)[:, None] == np.arange(self.shared)
        return np.hstack([is_common, is_shared & ~is_common.any(axis=1, keepdims=True)])

    def categories(self) -> list[str]:
        return self.values

    def notes(self) -> list[str]:
        column = f"Column {self.name!r}"
        if self._is_new:
            common = counted(len(self.values), "category", "categories")
            rest = f", and the rarer ones hashed into {self.shared} more" if self.shared else ""
            same = (f"; {shorten(a)} is read as {shorten(b)}" for a, b in self.same.items())
            return [f"{column}: a channel each for {common}{rest}{next(same, '')}."]
        known = set(self.values)
        others = {value: count for value, count in self._counts.items() if value not in known}
        if not others:
            return []
        rows = counted(sum(others.values()), "row")
        example = shorten(max(others, key=others.__getitem__))
        if self.shared:
            return [f"{column}: hashed {rows} with a rare or unseen category, such as {example}."]
        return [f"{column}: gave zeros to {rows} with an unseen category, such as {example}."]


def _spelling(value: object) -> str:
    """One spelling for a value, whether it came as text or typed: 7, 7.0 and "7" are one."""
    if value is None or value != value:
        return ""
    text = unicodedata.normalize("NFC", str(value).strip())
    if text.lower() in ("true", "false"):
        return text.lower()
    return whole[1] if (whole := _WHOLE_FLOAT.fullmatch(text)) else text
