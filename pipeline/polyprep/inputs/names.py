"""The names of node types and relations, which become parts of view names."""

import re
import unicodedata

from polyprep.core.errors import InputError

_LONGEST = 64


def tidy_name(text: str) -> str:
    """`text`, with `_` for each run of characters other than letters, digits, `_` and `-`."""
    name = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", text))
    return name[:_LONGEST] or "_"


def require_name(name: str, place: str) -> None:
    if tidy_name(name) != name:
        raise InputError(
            f"{name!r} in {place} becomes part of the views' names, so it takes at most "
            f"{_LONGEST} letters, digits, _ and -. Rename it, such as to {tidy_name(name)}."
        )
