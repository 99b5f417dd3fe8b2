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

# For each value of --escape, the escape character and whether quotes enclose cells.
_NAMED = {"backslash": ("\\", True), "mysql": ("\\", False), "none": ("", False)}
_ESCAPED = '"\n\r\t,;| '
_FIRST_STAND_IN = 0xFDD0
_BLOCK_CHARACTERS = 2**18


class Escapes:
    def __init__(self, setting: str, separator: str | None) -> None:
        self._escape, self._has_quotes = _NAMED.get(setting.lower(), (setting, True))
        if len(self._escape) > 1:
            raise InputError(
                f"--escape must be one character, or {', '.join(_NAMED)}, not {setting!r}."
            )
        own = separator if separator and len(separator) == 1 else ""
        special = dict.fromkeys(_ESCAPED + self._escape + own)
        self._stand_ins = {char: chr(_FIRST_STAND_IN + at) for at, char in enumerate(special)}
        self._pattern = re.compile(f"{re.escape(self._escape)}([{re.escape(''.join(special))}])")

    def hidden(self, stream: Any, encoding: str) -> io.BufferedReader:
        """The stream as UTF-8, in which every quote, separator and line end is one."""
        return io.BufferedReader(_Stream(io.TextIOWrapper(stream, encoding, newline=""), self))

    def restored(self, cells: pa.Array) -> pa.Array:
        if pc.match_substring_regex(cells, f"[{''.join(self._stand_ins.values())}]").true_count:
            for char, stand_in in self._stand_ins.items():
                cells = pc.replace_substring(cells, stand_in, char)
        return cells

    def hide(self, text: str) -> str:
        if self._escape:
            text = self._pattern.sub(lambda match: self._stand_ins[match[1]], text)
        return text if self._has_quotes else text.replace('"', self._stand_ins['"'])


class _Stream(io.RawIOBase):
    def __init__(self, text: io.TextIOWrapper, escapes: Escapes) -> None:
        self._text, self._escapes, self._ready = text, escapes, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (count := self._ready.readinto(buffer)):
            lines = self._text.read(_BLOCK_CHARACTERS) + self._text.readline(_BLOCK_CHARACTERS)
            self._ready = io.BytesIO(self._escapes.hide(lines).encode())
            count = self._ready.readinto(buffer)
        return count
