"""What the distinct values of a label column stand for."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any
from unicodedata import normalize

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.labels import are_quantities
from polyprep.inputs.labels import several_tags
from polyprep.inputs.tables.columns import key
from polyprep.inputs.tables.numbers import MISSING
from polyprep.inputs.tables.spellings import lookalikes, respellings
from polyprep.inputs.tables.table import Table, shorten

# `01` is a code, not a number, and so is a run of digits too long to be exact.
_WHOLE = re.compile(r"([-+]?(0|[1-9]\d{0,17}))(\.0*)?", re.ASCII)
_NUMBER = re.compile(r"(?ai)[-+]?(((0|[1-9]\d{0,17})(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf)")
_AMOUNT = re.compile(r"-?[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*\s?[%$€£¥]|-?\d{1,3}([.,'\s]\d{3})+[.,]\d+")
_NO_LABEL = ("unlabeled", "unlabelled", "?", "#n/a", "<na>", "nan", "null")
SEVERAL_TAGS = "For several tags, give each a 0/1 column, as pandas' str.get_dummies does."
_PERHAPS_NO_LABEL = ("unknown", "missing", "undefined", *_NO_LABEL)
_SWAPPED_MARKS = str.maketrans(".,", ",.")


def label_meanings(values: list[Any], table: Table) -> list[Any]:
    """For each value a class, a quantity, or None for no label."""
    if not any(isinstance(value, str) for value in values):
        plain = [_whole_if_possible(value) for value in values]
        # Codes too long for 64 bits become text, as they are in a text file.
        are_codes = all(isinstance(v, Decimal) and v == int(v) for v in values)
        return list(map(str, plain)) if are_codes and any(abs(v) >= 2**63 for v in plain) else plain
    if not all(isinstance(value, str) for value in values):
        texts = {value for value in values if isinstance(value, str)}
        if odd := sorted(word for word in texts if word.lower() not in (*MISSING, *_NO_LABEL)):
            raise InputError(
                f"Some parts of {table.name} hold labels as text, such as {shorten(odd[0])}, and "
                "others as numbers. Save them all alike."
            )
        return label_meanings([None if value in texts else value for value in values], table)
    # R writes NA for no label, but beside EU it is North America.
    has_codes = all(re.fullmatch("[A-Z]{2,3}|", value) for value in values)
    values = ["" if v.lower() in _NO_LABEL or (v == "NA" and not has_codes) else v for v in values]
    present = [value for value in values if value.lower() not in MISSING]
    marks = _SWAPPED_MARKS if table.decimal == "comma" else {}
    if table.is_text and all(_NUMBER.fullmatch(value.translate(marks)) for value in present):
        numbers = {value: _number(value.translate(marks)) for value in present}
        return [numbers.get(value) for value in values]
    if table.is_text and {value.lower() for value in present} <= {"true", "false"}:
        spelled = {value.lower(): _in_case_of(present[0], value) for value in present}
        return [spelled.get(value.lower()) for value in values]
    words = [normalize("NFC", value) if value.strip() else None for value in values]
    same = respellings(word for word in words if word)
    return [word and same.get(word, word) for word in words]


def look_like_quantities(classes: Sequence[Any], labelled: int) -> bool:
    """Text counts if it is mostly numbers that seldom repeat: one bad cell must not retype it."""
    if not any(isinstance(value, str) for value in classes):
        has_fractions = any(isinstance(value, float) for value in classes)
        return has_fractions or are_quantities(classes, labelled)
    numbers = [
        v for v in classes if _NUMBER.fullmatch(v.replace(",", ".", 1)) or _AMOUNT.fullmatch(v)
    ]
    if 2 * len(numbers) <= len(classes) or 2 * len(classes) <= labelled:
        return False
    return not all(map(_WHOLE.fullmatch, numbers)) or are_quantities(classes, labelled)


def word_doubts(words: Sequence[str], where: str) -> Iterator[str]:
    """Warnings about classes that may be slips. They are kept, since they may not be."""
    odd = [word for word in words if word.lower() in MISSING or key(word) in _PERHAPS_NO_LABEL]
    not_numbers = [word for word in words if not (word.isdigit() or _NUMBER.fullmatch(word))]
    if 2 * len(not_numbers) < len(words):
        odd = odd or not_numbers
    if odd:
        advice = f"If it means that there is no label, pass --unlabeled={shlex.quote(odd[0])}."
        yield f"{shorten(odd[0])} {where} is taken as a class. {advice}"
    if tags := several_tags(words):
        yield (
            f"{shorten(tags)} {where} looks like several tags. {SEVERAL_TAGS} To take each list as "
            "one class, train with --task multiclass."
        )
    yield from lookalikes(words, where, "classes")


def _number(text: str) -> Any:
    whole = _WHOLE.fullmatch(text)
    return int(whole[1]) if whole else _whole_if_possible(float(text))


def _whole_if_possible(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if not isinstance(value, float):
        return value
    return None if math.isnan(value) else int(value) if value.is_integer() else value


def _in_case_of(model: str, word: str) -> str:
    return word.upper() if model.isupper() else word.lower() if model.islower() else word.title()
