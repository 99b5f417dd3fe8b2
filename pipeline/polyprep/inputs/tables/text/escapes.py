"""Text files whose quotes are not those of CSV, as --escape describes them.

On the way to the CSV reader, each character that only stands for itself is swapped for a Unicode
noncharacter, and in the cells it is swapped back. Arrow's own escapes would turn `\\N` into `N`.
"""

import io
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError
from polyprep.inputs.description import TextFormat

# For each value of --escape, the escape character and whether quotes enclose cells.
_NAMED = {"backslash": ("\\", True), "mysql": ("\\", False), "none": ("", False)}
_ESCAPED = '"\n\r\t,;| '
_FIRST_STAND_IN = 0xFDD0
_BLOCK_CHARACTERS = 2**18


def find_stand_ins(text_format: TextFormat) -> dict[str, str]:
    """What takes the place of each character that can be escaped. Empty for plain CSV."""
    if text_format.escape in (None, "", '"'):
        return {}
    escape, _ = _escape_and_quotes(text_format)
    separator = text_format.separator or ""
    special = dict.fromkeys(_ESCAPED + escape + (separator if len(separator) == 1 else ""))
    return {char: chr(_FIRST_STAND_IN + at) for at, char in enumerate(special)}


def restored(cells: pa.Array, stand_ins: dict[str, str]) -> pa.Array:
    """With the characters that `PlainCsv` swapped out."""
    if stand_ins and pc.match_substring_regex(cells, f"[{''.join(stand_ins.values())}]").true_count:
        for char, stand_in in stand_ins.items():
            cells = pc.replace_substring(cells, stand_in, char)
    return cells


class PlainCsv(io.RawIOBase):
    """A file as UTF-8 in which every quote, separator and line end has its meaning in CSV."""

    def __init__(self, stream: Any, encoding: str, text_format: TextFormat) -> None:
        self._text, self._ready = io.TextIOWrapper(stream, encoding, newline=""), io.BytesIO()
        self._escape, self._has_quotes = _escape_and_quotes(text_format)
        self._stand_ins = find_stand_ins(text_format)
        self._escaped = f"{re.escape(self._escape)}([{re.escape(''.join(self._stand_ins))}])"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._ready.readinto(buffer):
            return count
        text = self._text.read(_BLOCK_CHARACTERS) + self._text.readline(_BLOCK_CHARACTERS)
        if self._escape:
            text = re.sub(self._escaped, lambda match: self._stand_ins[match[1]], text)
        if not self._has_quotes:
            text = text.replace('"', self._stand_ins['"'])
        self._ready = io.BytesIO(text.encode())
        return self._ready.readinto(buffer)


def _escape_and_quotes(text_format: TextFormat) -> tuple[str, bool]:
    given = text_format.escape or ""
    if len(given) > 1 and given.lower() not in _NAMED:
        raise InputError(f"--escape must be one character, or {', '.join(_NAMED)}, not {given!r}.")
    return _NAMED.get(given.lower(), (given, True))
