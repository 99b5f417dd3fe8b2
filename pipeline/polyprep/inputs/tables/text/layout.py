"""Where the table is in a text file: its separator, its header and what stands above it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.columns import known_names
from polyprep.inputs.tables.table import BLANKS, EmptyFileError, IsNode, shorten
from polyprep.inputs.tables.text import headers
from polyprep.inputs.tables.text.decimals import find_decimal_mark
from polyprep.inputs.tables.text.lines import (
    WHITESPACE,
    Line,
    is_comment,
    is_number,
    split_lines,
    usual_width,
)

# A comma comes late, since it may be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
_MARKS = ("#", "%", "##", "%%", "###")


@dataclass(frozen=True)
class TextLayout:
    separator: str
    width: int  # cells in a row, of which the last few may be padding
    least_width: int  # A shorter row is refused. The cells from here on may be left off if blank.
    columns: tuple[str, ...]
    has_header: bool
    is_header_guessed: bool  # as in Table
    skipped_lines: int  # before the first row of data
    decimal: str  # as in Table
    padded_quotes: bool  # `a, "b"`: the CSV reader leaves these quotes in the value
    id_marks: tuple[str, ...]  # `#` and the like, where a row that starts so is no comment
    prose: tuple[
        int, ...
    ]  # the columns in which a stray quote could hide rows: not those of numbers
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def find_layout(
    name: str, texts: list[str], text_format: TextFormat, is_node: IsNode
) -> TextLayout:
    """The layout of the file whose first lines are `texts`."""
    separator = _separator(name, texts, text_format, is_node)
    if not (lines := split_lines(texts, separator)):
        raise EmptyFileError(f"{name} is empty.")
    width = usual_width(lines)[0]
    if headers.counts_vectors(lines[0].cells, width) and len(lines) > 1:
        text_format, lines = replace(text_format, header="no"), lines[1:]
    lines, id_marks = _with_marked_rows(lines, width, separator, is_node)
    header = named = headers.named_header(lines, width, known_names(text_format), is_node)
    # Between spaces, any comment may have as many words as a row has cells.
    if header is None and text_format.header == "auto" and separator not in (WHITESPACE, " "):
        header = headers.set_apart_header(lines, width, is_node)
    top = header or headers.first_row(lines, width, is_node)
    is_open = header is None and text_format.header != "no"
    rival = headers.rival_header(lines, top, width) if is_open else None
    if rival and headers.is_evident_header(rival.cells, _below(lines, rival, width), is_node):
        header, top, rival = rival, rival, None
    below = _below(lines, top, width)
    if header is None and text_format.header != "no":
        is_given = text_format.header == "yes"
        header = top if is_given or headers.looks_like_header(top.cells, below, is_node) else None
    if header and headers.has_levels(top.cells, below):
        raise InputError(
            f"{name} has a header of several rows, as pandas writes for grouped columns. Save it "
            "with one row of names."
        )
    data = below if header else [top.cells, *below]
    columns = headers.column_names(header, data, width)
    decimal = find_decimal_mark(name, columns, data, separator, text_format)
    above = [line for line in lines if line.number < top.number]
    notes, warnings = _about_skipped(name, above, width, () if header else id_marks)
    if rival:
        warnings.append(_about_rival(name, top, rival, text_format))
    is_guess = named is None and text_format.header == "auto"
    if is_guess:
        is_doubt = not header and headers.may_count_columns(top.cells, below)
        guess = _about_header(name, top.cells, below, header is not None)
        (warnings if is_doubt else notes).extend(guess)
    return TextLayout(
        separator=separator,
        width=width,
        least_width=_least_width(lines, top, width) if header else width,
        columns=columns,
        has_header=header is not None,
        is_header_guessed=bool(
            header and is_guess and not headers.is_evident_header(top.cells, below, is_node)
        ),
        skipped_lines=top.last_number if header else top.number - 1,
        decimal=decimal.mark,
        padded_quotes=any(f'{separator} "' in text for text in texts),
        id_marks=id_marks,
        prose=_prose_columns(data, width),
        notes=(*notes, *decimal.notes),
        warnings=(*warnings, *decimal.warnings),
    )


def _below(lines: list[Line], top: Line, width: int) -> list[list[str]]:
    return [line.cells for line in lines if line.number > top.number and len(line.cells) == width]


def _least_width(lines: list[Line], header: Line, width: int) -> int:
    """Only columns that are sometimes blank may be left off: a row may also have lost a cell."""
    rows = [
        line.cells for line in lines if line.number > header.number and not line.is_remark(width)
    ]
    while width > 2 and (
        any(row[width - 1] in BLANKS for row in rows if len(row) >= width)
        or sum(len(row) < width for row in rows) > 1
    ):
        width -= 1
    return width


def _separator(name: str, texts: list[str], text_format: TextFormat, is_node: IsNode) -> str:
    """The one that splits the most lines into the same number of cells."""
    data = [text.strip() for text in texts if text.strip() and not is_comment(text)]
    space = " " if any('"' in text for text in data) else WHITESPACE
    if text_format.separator is not None:
        names = {"tab": "\t", "\\t": "\t", "space": space, " ": space}
        given = names.get(text_format.separator.lower(), text_format.separator)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            hint = " Pass ':', and number the columns 1, 3, 5 and so on." * (given == "::")
            raise InputError(
                f"--separator must be one character, tab or space, not {given!r}.{hint}"
            )
        return given

    def share(separator: str) -> float:
        width, lines = usual_width(split_lines(texts, separator))
        return lines if width > 1 else 0

    def is_row(text: str) -> bool:
        return all(is_node(word) or is_number(word) for word in text.split())

    best = max(_SEPARATORS, key=share)
    mixes_spaces = best == "\t" and any("\t" not in text and is_row(text) for text in data)
    # A first column holds ids, so `1 2 1<tab>9` has four cells.
    starts = [text.partition("\t")[0] for text in data]
    if (
        best == "\t"
        and share(best)
        and all(" " in s and is_row(s) and not is_node(s) for s in starts)
    ):
        return space
    if share(best) > 0.5 and not (mixes_spaces and share(space) > share(best)):
        return best
    if any(" " in text and is_node(text) for text in data):  # a list of ids that have spaces
        return best if share(best) else ","
    if (
        len({len(text.split()) for text in data}) > 2
        and share(space) < 0.9
        and all(map(is_row, data))
    ):
        raise InputError(
            f"{name} has lines of many lengths, as an adjacency list has. Save it with one edge, "
            "or one node, on each line."
        )
    return space if share(space) > 0.5 else best if share(best) else ","


def _with_marked_rows(
    lines: list[Line], width: int, separator: str, is_node: IsNode
) -> tuple[list[Line], tuple[str, ...]]:
    """In a graph of words, `#` may be a node. Flags its rows, and gives the marks that are ids."""
    plain = next((line.cells for line in lines[::-1] if not is_comment(line.cells[0])), ["0"])
    are_words = not is_number(plain[0])
    # Where the nodes are not known yet, any mark could be one.
    is_open = are_words and not any(map(is_node, plain))
    marks = tuple(mark for mark in _MARKS if is_open or is_node(mark))

    def is_data(line: Line) -> bool:
        mark, *rest = line.cells
        if mark not in _MARKS or len(line.cells) != width or not any(rest):
            return False
        # A comment does not follow its mark with a comma, or with just the right count of numbers.
        is_cut = separator not in (WHITESPACE, " ", "\t")
        return is_cut or is_node(mark) or (is_open and all(map(is_number, rest)))

    return [line._replace(is_data=is_data(line)) for line in lines], marks if width > 1 else ()


def _prose_columns(data: list[list[str]], width: int) -> tuple[int, ...]:
    columns = [[row[at] for row in data if at < len(row) and row[at]] for at in range(width)]
    return tuple(
        at for at, cells in enumerate(columns) if not (cells and all(map(is_number, cells[:20])))
    )


def _about_skipped(
    name: str, above: Sequence[Line], width: int, id_marks: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """A note on the lines above the table, or a warning if one of them could be a row."""
    if not above:
        return [], []
    doubts = [line for line in above if line.cells[0] in id_marks and line.filled == width]
    first = shorten(" ".join(filter(None, (doubts or above)[0].cells)))
    note = f"{name}: skipped {counted(len(above), 'line')} above the table ({first})."
    if doubts:
        return [], [f"{note} If that is a row and no comment, put a header line above it."]
    return [note], []


def _about_rival(name: str, top: Line, rival: Line, text_format: TextFormat) -> str:
    flags = (
        ["--source-column", "--target-column"] if text_format.part == "edges" else ["--id-column"]
    )

    def naming(line: Line) -> str:
        pairs = zip(flags, filter(None, line.cells), strict=False)
        return " ".join(f"{flag} {shlex.quote(cell)}" for flag, cell in pairs)

    return (
        f"{name}: read line {rival.number}, {shorten(' '.join(rival.cells))}, as data. If it is "
        f"the header, below a title, name its columns, as in {naming(rival)}. If the header is "
        f"line {top.number}, name those, as in {naming(top)}. If there is none, pass --header no."
    )


def _about_header(name: str, top: list[str], below: list[list[str]], is_header: bool) -> list[str]:
    advice = "--header no" if is_header else "--header yes"
    if not is_header:
        return [f"{name}: read the first row as data; if it is a header, pass {advice}."]
    if headers.tops_numbers(top, below):
        return []
    return [f"{name}: read {shorten(' '.join(top))} as the header; if it is data, pass {advice}."]
