"""The refusal that lists every feature column in need of attention, and the flags that mend it."""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError, NeedsFlagsError
from polyprep.inputs.description import Description
from polyprep.inputs.encoding.encoder import CORRECT_IT, Encoder, NumberEncoder
from polyprep.inputs.encoding.parsing import FILL_IT, NO_VALUES
from polyprep.inputs.source import LONE_TYPE
from polyprep.inputs.tables.numbers import are_numbers
from polyprep.inputs.tables.table import Cells, abridged, matches
from polyprep.inputs.tables.times import ZERO_DATE, look_like_times
from polyprep.inputs.tables.vectors import as_lists
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import listed

Remedy = dict[str, list[str]]  # what to add to which settings
_FEW_COLUMNS = 5
_LISTED_COLUMNS = 20
_MOST_PLACEHOLDERS = 3
_FEWEST_NAMES = 50  # Among fewer rows, categories may all differ by chance.
_SAMPLE_VALUES = 1000
_PLACEHOLDER = re.compile(r"#.*|[^\d,]*")  # `?` or a spreadsheet's error, but not `about 12`
_OR_EXCLUDE = "or leave it out with --exclude-columns."
# torch's tensor([1., 2.]), Spark's (3,[0],[1.0]), and numpy's [0.1 ... 0.9].
_PRINTED_VECTOR = re.compile(r"\w+\(\[\s*[-\d]|\(\d+, ?\[|\[[^\]]*\.\.\.")
_NUMBER_WITH_UNIT = re.compile(r"[^\w]*\d[\d.,'\s]*(%|[^\w]|[a-zA-Z]{0,3})[^\w]*")


class _Fault(NamedTuple):
    message: str
    remedy: Remedy  # empty if the file must change, or if no setting can be trusted to mend it


def column_error(
    batches: Sequence[Sequence[Cells]],
    encoders: Mapping[int, Encoder],
    description: Description,
    is_whole: bool,
    hint: str,
) -> InputError | None:
    """About the columns of `batches`, which with `is_whole` hold all of their table's rows.

    `hint` ends the advice about a column of words, which may be no feature at all.
    """
    needs_values, faults = description.feature_settings.missing == "error", {}
    for pieces in zip(*batches, strict=True):
        table, column = pieces[0].table, pieces[0].column
        if fault := _fault(pieces, encoders[column], needs_values, is_whole, hint):
            faults[table.title(column)] = fault
    if not faults:
        return None
    message, settings = _listing(faults, table.name), _settings(faults.values(), description)
    if not settings:
        return InputError(message)
    if description.node_type != LONE_TYPE:
        keys = [f"{setting} = {json.dumps(value)}" for setting, value in settings.items()]
        lead = f"Put these lines under [nodes.{description.node_type}] in the graph file:"
        return InputError("\n".join([message, lead, *keys]))
    flags = {flag_name(setting): value for setting, value in settings.items()}
    words = shlex.join(word for pair in flags.items() for word in pair)
    return NeedsFlagsError(f"{message}\nSuggested: {words}", flags)


def _listing(faults: Mapping[str, _Fault], table: str) -> str:
    """A line for each column or, if they are many, for each remedy and its first column."""
    if len(faults) == 1:
        return next(iter(faults.values())).message
    alike = defaultdict(list)
    for title, fault in faults.items():
        is_grouped = len(faults) > _FEW_COLUMNS and fault.remedy
        alike[tuple(fault.remedy) if is_grouped else title].append(title)
    lines = []
    for first, *others in alike.values():
        likewise = f" Likewise {abridged(others, _LISTED_COLUMNS)}." if others else ""
        lines.append(f"- {faults[first].message.removeprefix(f'{table}, ')}{likewise}")
    if len(lines) > _LISTED_COLUMNS:
        lines[_LISTED_COLUMNS:] = [f"- and {len(lines) - _LISTED_COLUMNS:,} more."]
    return "\n".join([f"{table} has {len(faults):,} columns in need of attention:", *lines])


def _settings(faults: Iterable[_Fault], description: Description) -> dict[str, str]:
    """The values that mend all of `faults`. A list keeps what the user has put in it."""
    values: Remedy = {}
    for fault in faults:
        for setting, added in fault.remedy.items():
            given = None if setting == "missing" else getattr(description.feature_settings, setting)
            values.setdefault(setting, [*listed(given)]).extend(added)
    return {setting: ",".join(dict.fromkeys(names)) for setting, names in values.items()}


def _fault(
    pieces: Sequence[Cells], encoder: Encoder, needs_values: bool, is_whole: bool, hint: str
) -> _Fault | None:
    """The first thing wrong with one column. Its remedy also mends the column's missing values."""
    fill_gaps: Remedy = {"missing": ["indicator"]} if needs_values else {}
    gap, has_values = None, False
    for cells in pieces:
        try:
            values = encoder.parse(cells)
        except InputError as error:
            message, remedy = _unreadable(cells, encoder, str(error), hint)
            has_blanks = any(piece.values.null_count for piece in pieces)
            if "missing_values" in remedy or ("dates" in remedy and has_blanks):
                remedy |= fill_gaps
            return _Fault(message, remedy)
        if (are_infinite := np.isinf(values).any(axis=1)).any():
            problem = f"a value is infinite. {CORRECT_IT}"
            return _Fault(str(cells.error(are_infinite.argmax(), problem)), {})
        are_blank = np.isnan(values).any(axis=1) | (values.shape[1] == 0)
        if gap is None and are_blank.any():
            gap = cells.error(are_blank.argmax(), f"a value is missing. {FILL_IT}")
        has_values |= not np.isnan(values).all()
    if is_whole and not has_values:
        title = cells.table.full_title(cells.column)
        return _Fault(f"Column {title} {NO_VALUES}", {"exclude_columns": [_flag_value(cells)]})
    return _Fault(str(gap), fill_gaps) if gap and needs_values else None


def _unreadable(cells: Cells, encoder: Encoder, message: str, hint: str) -> _Fault:
    """`message` is the encoder's own refusal. Cells that are no numbers get closer advice."""
    if not isinstance(encoder, NumberEncoder):
        return _Fault(message, {"missing_values": [ZERO_DATE]} if "zero date" in message else {})
    if not message.endswith(CORRECT_IT):  # It names the cause, which no flag here mends.
        return _Fault(message, {})
    advice, remedy = _likely_kind(cells)
    if "categorical" in remedy or "exclude_columns" in remedy:
        advice += hint
        # With no header to go by, a last column of words is as likely to be the label.
        if hint and not cells.table.has_header and cells.column == len(cells.table.columns) - 1:
            remedy = {}
    return _Fault(message.removesuffix(CORRECT_IT) + advice, remedy)


def _likely_kind(cells: Cells) -> tuple[str, Remedy]:
    """What to do about cells that are not numbers, in words and as settings."""
    column = [_flag_value(cells)]
    if look_like_times(cells):
        return f"Encode the dates with --dates, {_OR_EXCLUDE}", {"dates": column}
    text = cells.values.drop_null()
    if (lists := as_lists(cells)) is not None and not _are_vectors(lists):
        return f"If they are tags, encode them with --text, {_OR_EXCLUDE}", {"text": column}
    if not pa.types.is_string(text.type):
        return "Leave it out with --exclude-columns.", {"exclude_columns": column}
    others = text.filter(~are_numbers(text))
    distinct = pc.unique(others)
    sample = distinct[:_SAMPLE_VALUES].to_pylist()
    if all(map(_PRINTED_VECTOR.match, sample)):
        in_full = "Save each vector's values in full, as in [0.1, 0.2], or as a list in Parquet."
        return f"It looks like a vector as a program prints it. {in_full}", {}
    if all(map(_NUMBER_WITH_UNIT.fullmatch, sample)):
        plain = "Save amounts as plain numbers, without units, brackets or signs of a currency."
        return f"{plain} If these are codes, use --categorical.", {}
    # `F` and `NO` read as false, but beside `M` or `FR` they are categories.
    has_digits = matches(text, r"\d").any()
    if has_digits and len(distinct) <= _MOST_PLACEHOLDERS and 2 * len(others) <= len(text):
        if not all(map(_PLACEHOLDER.fullmatch, sample)):
            return f"Correct it, use --categorical for codes, {_OR_EXCLUDE}", {}
        if_missing = "If it means missing, list it in --missing-values."
        return f"{if_missing} Otherwise correct it, {_OR_EXCLUDE}", {"missing_values": sample}
    all_differ = 10 * len(distinct) > 9 * len(text)
    if np.mean([len(value.split()) for value in sample]) >= (1.75 if all_differ else 2.5):
        return f"Encode its words with --text, {_OR_EXCLUDE}", {"text": column}
    if all_differ and len(text) >= _FEWEST_NAMES:
        rare = "Its values hardly repeat, so leave it out with --exclude-columns, or use --text."
        return rare, {"exclude_columns": column}
    return f"Encode the categories with --categorical, {_OR_EXCLUDE}", {"categorical": column}


def _are_vectors(lists: pa.Array) -> bool:
    """As against tags, which are words, or whole numbers in lists of many lengths."""
    items = lists.flatten()[:_SAMPLE_VALUES]
    if pa.types.is_string(items.type) and 2 * are_numbers(items).sum() <= len(items):
        return False
    is_even = len(pc.unique(pc.list_value_length(lists).drop_null())) <= 1
    return is_even or not all(str(item).isdecimal() for item in items.to_pylist())


def _flag_value(cells: Cells) -> str:
    """A flag splits its value at commas, so a name with one goes by its number."""
    name = cells.table.label(cells.column)
    return str(cells.column + 1) if "," in name else name
