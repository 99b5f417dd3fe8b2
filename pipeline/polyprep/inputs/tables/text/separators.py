"""Which character separates the cells of a text file."""

from polyprep.core.errors import InputError
from polyprep.inputs.tables.table import IsNode
from polyprep.inputs.tables.text.lines import (
    WHITESPACE,
    is_comment,
    is_number,
    split_lines,
    usual_width,
)

_SEPARATORS = ("\t", ";", "|", ",")  # A comma comes last, since it may be a decimal mark.


def find_separator(name: str, texts: list[str], given: str | None, is_node: IsNode) -> str:
    """The one that is `given`, or else the one that splits the most lines into equally many cells.

    Spaces are the last resort, since ids and titles may have them too.
    """
    data = [text.strip() for text in texts if text.strip() and not is_comment(text)]
    space = " " if any('"' in text for text in data) else WHITESPACE
    if given is not None:
        return _checked(given, space)

    def share(separator: str) -> float:
        width, share = usual_width(split_lines(texts, separator))
        return share if width > 1 else 0

    def is_row(text: str) -> bool:
        return all(is_node(word) or is_number(word) for word in text.split())

    best = max(_SEPARATORS, key=share)
    if best == "\t" and share(best):
        # A first column holds ids, so `1 2 1<tab>9` has four cells.
        starts = [text.partition("\t")[0] for text in data]
        if all(" " in start and is_row(start) and not is_node(start) for start in starts):
            return space
    mixes_spaces = best == "\t" and any("\t" not in text and is_row(text) for text in data)
    if share(best) > 0.5 and not (mixes_spaces and share(space) > share(best)):
        return best
    fallback = best if share(best) else ","
    if any(" " in text and is_node(text) for text in data):  # a list of ids that have spaces
        return fallback
    is_ragged = len({len(text.split()) for text in data}) > 2 and share(space) < 0.9
    if is_ragged and all(map(is_row, data)):
        raise InputError(
            f"{name} has lines of many lengths, as an adjacency list has. Save it with one edge, "
            "or one node, on each line."
        )
    return space if share(space) > 0.5 else fallback


def _checked(given: str, space: str) -> str:
    separator = {"tab": "\t", "\\t": "\t", "space": space, " ": space}.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        hint = " Pass ':', and number the columns 1, 3, 5 and so on." if given == "::" else ""
        raise InputError(f"--separator must be one character, tab or space, not {given!r}.{hint}")
    return separator
