"""A column of free text: its words, hashed into a fixed number of channels. Nothing is fitted."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.inputs.encoding.encoder import Encoder, stable_hash
from polyprep.inputs.tables.numbers import FloatRows
from polyprep.inputs.tables.table import Cells

_BETWEEN_WORDS = r"[^\pL\pM\pN]+"
_UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"  # Each character counts as a word.


@dataclass(kw_only=True)
class WordEncoder(Encoder):
    """A row holds its word counts, scaled to length 1. Letter case and punctuation are ignored."""

    kind = "text"
    needs_value = False

    def channel_names(self) -> list[str]:
        return [f"{self.name}:words_{at}" for at in range(self.width)]

    def parse(self, cells: Cells) -> FloatRows:
        text = pc.replace_substring_regex(_text(cells), _UNSPACED, r" \1 ")
        lists = pc.split_pattern_regex(text.fill_null(""), _BETWEEN_WORDS)
        words = lists.flatten().dictionary_encode()
        spare = self.width  # takes the empty strings that splitting leaves
        channels = [self._channel(word) if word else spare for word in words.dictionary.to_pylist()]
        rows = pc.list_parent_indices(lists).to_numpy()
        places = rows * (spare + 1) + np.array(channels)[words.indices.to_numpy()]
        counts = np.bincount(places, minlength=len(cells) * (spare + 1))
        counts = counts.reshape(len(cells), -1)[:, :spare]
        return np.asarray(counts / np.linalg.norm(counts, axis=1, keepdims=True).clip(1))

    def fit(self, means: FloatRows) -> None:
        pass

    def expand(self, parsed: FloatRows) -> FloatRows:
        return np.nan_to_num(parsed)

    def _channel(self, word: str) -> int:
        return stable_hash(unicodedata.normalize("NFKC", word).casefold()) % self.width


def _text(cells: Cells) -> pa.Array:
    """A list of words, such as tags, reads as those words."""
    values = cells.values
    try:
        if hasattr(values.type, "value_type"):
            return pc.binary_join(values.cast(pa.list_(pa.string())), " ")
        return values.cast(pa.string())
    except pa.ArrowException:
        raise cells.error(0, f"values of type {values.type} are not text.") from None
