"""Where the table is in a text file, and how it is written, as its first lines show."""

from dataclasses import dataclass, replace

from polyprep.core.sizes import counted
from polyprep.inputs.description import TextFormat
from polyprep.inputs.tables.table import BLANKS, EmptyFileError, IsNode, shorten
from polyprep.inputs.tables.text.headers import find_first_row
from polyprep.inputs.tables.text.lines import (
    WHITESPACE,
    Line,
    TextRows,
    is_comment,
    is_number,
    rows_below,
    split_lines,
    usual_width,
)
from polyprep.inputs.tables.text.marks import find_separator, has_decimal_commas, pair_doubt

_COMMENT_MARKS = ("#", "%", "##", "%%", "###")


@dataclass(frozen=True, kw_only=True)
class TextLayout:
    """What is needed to read the rest of the file. The last six fields are as in `Table`."""

    separator: str
    width: int  # cells in a row, of which the last few may be padding
    least_width: int  # A shorter row is refused. The cells from here on may be left off if blank.
    skipped_lines: int  # before the first row of data
    padding: range  # the last columns, which only trailing separators made, and must stay blank
    id_marks: tuple[str, ...]  # `#` and the like, where a row that starts so is no comment
    word_columns: tuple[int, ...]  # those that are not numbers, and so may have a stray quote
    columns: tuple[str, ...]
    has_header: bool
    is_header_guessed: bool
    decimal: str
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def find_layout(
    name: str, texts: list[str], text_format: TextFormat, is_node: IsNode
) -> TextLayout:
    """The layout of the file whose first lines are `texts`."""
    separator = find_separator(name, texts, text_format.separator, is_node)
    if not (lines := split_lines(texts, separator)):
        raise EmptyFileError(f"{name} is empty.")
    width = _full_width(lines)
    if len(lines) > 1 and _counts_vectors(lines[0].cells, width):
        text_format, lines = replace(text_format, header="no"), lines[1:]
    lines, id_marks = _with_marked_rows(lines, width, separator, is_node)
    first = find_first_row(name, lines, width, separator, text_format, is_node)
    top, below = first.line, rows_below(lines, first.line, width)
    data = below if first.is_header else [top.cells, *below]
    columns = _column_names(top.cells if first.is_header else [], data, width)

    above = [line for line in lines if line.number < top.number]
    notes, warnings = _about_skipped(name, above, width, () if first.is_header else id_marks)
    notes += first.notes
    warnings += first.warnings
    decimal = text_format.decimal
    if decimal == "auto" and separator != "," and has_decimal_commas(data):
        decimal = "comma"
        # Beside semicolons, which are used because of decimal commas, there is no doubt.
        if separator != ";" and (doubt := pair_doubt(name, columns, data)):
            warnings.append(doubt)
        else:
            notes.append(f"{name}: read commas as decimal marks.")
    return TextLayout(
        separator=separator,
        width=width,
        least_width=_least_width(lines, top, width) if first.is_header else width,
        skipped_lines=top.last_number if first.is_header else top.number - 1,
        padding=range(max(len(columns), len(top.cells) if first.is_header else 0), width),
        id_marks=id_marks,
        word_columns=_word_columns(data, width),
        columns=columns,
        has_header=first.is_header,
        is_header_guessed=first.is_header_guessed,
        decimal=decimal,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _full_width(lines: list[Line]) -> int:
    """The usual number of cells, or the header's where most rows leave off their last ones."""
    width, _ = usual_width(lines)
    top, *rows = [line.cells for line in lines if not is_comment(line.cells[0])] or [[]]
    is_header = all(top) and not any(map(is_number, top))
    return (
        len(top) if is_header and max(map(len, rows), default=0) == len(top) > width > 1 else width
    )


def _counts_vectors(top: list[str], width: int) -> bool:
    """Whether the row is word2vec's first line: the number of vectors, and their length."""
    return width > 2 and len(top) == 2 and top[0].isdecimal() and top[1] == str(width - 1)


def _with_marked_rows(
    lines: list[Line], width: int, separator: str, is_node: IsNode
) -> tuple[list[Line], tuple[str, ...]]:
    """In a graph of words, `#` may be a node. Flags its rows, and gives the marks that are ids."""
    plain = next((line.cells for line in lines[::-1] if not is_comment(line.cells[0])), ["0"])
    # Where ids are words and the nodes are not known yet, any mark could be one.
    any_may_be_id = not is_number(plain[0]) and not any(map(is_node, plain))
    marks = tuple(mark for mark in _COMMENT_MARKS if any_may_be_id or is_node(mark))

    def is_data(line: Line) -> bool:
        mark, *rest = line.cells
        if mark not in _COMMENT_MARKS or len(line.cells) != width or not any(rest):
            return False
        # A comment does not follow its mark with a comma, or with just the right count of numbers.
        is_cut = separator not in (WHITESPACE, " ", "\t")
        return is_cut or is_node(mark) or (any_may_be_id and all(map(is_number, rest)))

    return [line._replace(is_data=is_data(line)) for line in lines], marks if width > 1 else ()


def _column_names(header: list[str], data: TextRows, width: int) -> tuple[str, ...]:
    """Without the last columns, if they are only the padding of trailing separators."""
    names = list(header)
    if header and len(header) == width - 1 and any(row[-1] for row in data):
        names.insert(0, "")  # R names every column but the first.
    for at in range(len(names), width):  # A column that the header leaves out goes by its number.
        names.append(str(at + 1) if header and any(row[at] for row in data) else "")
    del names[width:]
    while len(names) > 1 and not names[-1] and not any(any(row[len(names) - 1 :]) for row in data):
        names.pop()
    return tuple(names)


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


def _word_columns(data: TextRows, width: int) -> tuple[int, ...]:
    columns = [[row[at] for row in data if at < len(row) and row[at]] for at in range(width)]
    return tuple(
        at for at, cells in enumerate(columns) if not (cells and all(map(is_number, cells[:20])))
    )


def _about_skipped(
    name: str, above: list[Line], width: int, id_marks: tuple[str, ...]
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
