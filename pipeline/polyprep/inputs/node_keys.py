"""Numbers that depend on a node's own id alone, and so stay the same from store to store.

Stores rely on these exact values: a run's sketch must mean the same in next week's store.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.arrays import Keys
from polyprep.core.compiled import kernel

U64 = np.uint64


@kernel
def _scramble(key: Any, stream: Any) -> Any:
    """The finaliser of SplitMix64, applied twice so that near keys and streams share nothing."""
    z = U64(key)
    for salt in (U64(0x9E3779B97F4A7C15), U64(stream)):
        z += salt
        z = (z ^ (z >> U64(30))) * U64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> U64(27))) * U64(0x94D049BB133111EB)
        z ^= z >> U64(31)
    return z


@kernel
def hash_texts(out: Keys, chunk: NDArray[np.uint8]) -> None:
    """A key for each of the first texts in a checked vlen-utf8 chunk.

    A whole number's key is that number, so it does not matter whether ids were read as text.
    """
    at = np.int64(4)
    for i in range(len(out)):
        length = np.int64(0)
        for byte in range(4):
            length |= np.int64(chunk[at + byte]) << 8 * byte
        text, at = chunk[at + 4 : at + 4 + length], at + 4 + length
        key, number = U64(0xCBF29CE484222325), U64(0)
        is_number = 0 < length < 20 and (length == 1 or text[0] != ord("0"))
        for character in text:
            key = (key ^ U64(character)) * U64(0x100000001B3)  # FNV-1a
            is_number = is_number and ord("0") <= character <= ord("9")
            number = number * U64(10) + U64(character) - U64(ord("0"))
        out[i] = number if is_number else key


@kernel
def fill_signs(out: NDArray[np.float32], keys: Keys, first: int) -> None:
    """+1 or -1 for each key, in the channels from `first` on."""
    for i in range(len(out)):
        row, c = out[i], 0
        while c < len(row):
            word, bit = divmod(first + c, 64)
            bits, count = _scramble(keys[i], word + 1) >> U64(bit), min(64 - bit, len(row) - c)
            for j in range(count):
                row[c + j] = np.float32(np.int32(bits >> U64(j) & U64(1)) * 2 - 1)
            c += count


@kernel
def folds_of(keys: Keys, folds: int) -> NDArray[np.int8]:
    out = np.empty(len(keys), np.int8)
    for i in range(len(keys)):
        out[i] = _scramble(keys[i], 0) % U64(folds)
    return out


@kernel
def percentiles_of(keys: Keys) -> NDArray[np.int8]:
    """A number from 0 to 99 for each key, unrelated to its fold and its signs."""
    out = np.empty(len(keys), np.int8)
    for i in range(len(keys)):
        out[i] = _scramble(keys[i], 2**32) % U64(100)
    return out
