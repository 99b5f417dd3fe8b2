"""Ids that are probably slips. Where no node table lists the ids, any cell makes a node."""

from collections.abc import Iterator, Sequence
from functools import partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.arrays import Positions
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.ids.collector import IdFile
from polyprep.inputs.ids.index import NodeIndex, look_up
from polyprep.inputs.tables.table import Table, matches, shorten

_INTEGER = r"^-?\d+$"
_PADDED = r"^0\d+$"
_SIGNS = {
    "missing": r"(?i)^(n/a|<na>|nan|null|none|\\n|#n/a|#[a-z/0]+[!?])$|^NA$",
    "rule": r"^:?(-{3,}|={3,}):?$",
    "rounded": r"^-?\d(\.\d+)?[eE]\+\d+$",
    "grouped": r"^\d{1,3}([,.'\pZ]\d{3})+$",
    "decomposed": r"\pM",
}
_FEW_SHARE = 0.01
_SAMPLE_IDS = 1000
IdColumns = tuple[Table, list[int]]  # a table, and those of its columns that name nodes


def id_doubts(
    keys: IdFile, index: NodeIndex, tables: Sequence[IdColumns], files: str
) -> Iterator[str]:
    """At most one warning, about the text ids that `files` name. A sure slip is refused."""
    integers, examples, may_have_twins = _survey(keys)
    if may_have_twins and len(tables) > 1:
        _refuse_lost_zeros(keys, index, tables)
    are_others_few = keys.count - integers <= max(1, _FEW_SHARE * keys.count)
    strays = examples["other"] if are_others_few else []
    rewritten = examples["rounded"] or examples["grouped"]
    if rewritten and 2 * integers >= keys.count:
        raise InputError(
            f"{shorten(rewritten[0])} in {files} would become a node of its own, and the other ids "
            "are plain whole numbers. A spreadsheet may have rewritten it. Export the ids with all "
            "their digits and no marks or, if it is meant, list the nodes in a --features table."
        )
    if found := examples["missing"]:
        problem = "If it stands for a missing id, remove those rows: they all meet at that node."
    elif found := examples["rule"]:
        problem = "If its row only underlines the header, remove it."
    elif found := examples["rounded"]:
        problem = "A spreadsheet may have rounded it. Export the ids with all their digits."
    elif integers and (found := examples["grouped"] or strays):
        problem = "Other ids are plain whole numbers. If it is a slip, correct or remove its rows."
    elif found := [name for name in examples["decomposed"] if _has_twin(name, index)]:
        problem = "Another differs only in how its accents are encoded. Save all files alike."
    else:
        return
    yield f"{shorten(found[0])} in {files} is taken as a node's id. {problem}"


def _refuse_lost_zeros(keys: IdFile, index: NodeIndex, tables: Sequence[IdColumns]) -> None:
    """`007` and `7` are two nodes only if one table has both. Otherwise an export dropped zeros."""
    twins = np.concatenate([_twins(batch.array(), index) for batch in keys.batches()])
    holders = np.zeros(twins.shape, np.int32)  # for each of those ids, a table that has it
    for number, (table, chosen) in enumerate(tables):
        if not len(twins):
            return
        is_named = np.zeros(keys.count, bool)
        for found, _ in look_up([index] * len(chosen), partial(table.batches, chosen, quiet)):
            places = np.concatenate(found)
            is_named[places[places >= 0]] = True
        holders[has := is_named[twins]] = number
        twins, holders = twins[~has.all(axis=1)], holders[~has.all(axis=1)]
    if len(twins):
        with_zeros, without = (keys.read(at, at + 1).values()[0] for at in twins[0])
        first, second = (tables[number][0].name for number in holders[0])
        raise InputError(
            f"{first} has the id {with_zeros!r}, and {second} has {without!r}, which would "
            "become another node. If an export dropped the leading zeros, save the ids as text. "
            "If they are two nodes, list all nodes in a --features table."
        )


def _twins(ids: pa.Array, index: NodeIndex) -> Positions:
    """As (pairs, 2): each id with leading zeros that is also a node without them, and that node."""
    padded = ids.filter(matches(ids, _PADDED))
    plain = index.find(pc.replace_substring_regex(padded, r"^0+(\d)", r"\1"))
    return np.stack([index.find(padded.filter(plain >= 0)), plain[plain >= 0]], axis=1)


def _survey(keys: IdFile) -> tuple[int, dict[str, list[str]], bool]:
    """How many ids are integers, and the first of the others that show each sign.

    Last, whether some integer is shorter than one with leading zeros. Codes of one width are not.
    """
    integers, examples = 0, {sign: list[str]() for sign in (*_SIGNS, "other")}
    shortest, longest_padded = np.inf, 0
    any_sign = "|".join(f"({pattern})" for pattern in _SIGNS.values())
    for batch in keys.batches():
        is_integer = matches(ids := batch.array(), _INTEGER)
        if is_integer.any():
            lengths = np.diff(batch.offsets)[is_integer]
            is_padded = batch.data[batch.offsets[:-1][is_integer]] == ord("0")
            integers, shortest = integers + len(lengths), min(shortest, lengths.min())
            longest_padded = lengths[is_padded].max(initial=longest_padded)
        others = ids.filter(~is_integer)
        examples["other"] = examples["other"] or others[:1].to_pylist()
        marked = others.filter(matches(others, any_sign))
        for sign, pattern in _SIGNS.items():
            found = marked.filter(matches(marked, pattern))
            examples[sign] += found[: _SAMPLE_IDS - len(examples[sign])].to_pylist()
    return integers, examples, bool(shortest < longest_padded)


def _has_twin(name: str, index: NodeIndex) -> bool:
    place, twin_place = index.find(pa.array([name, normalize("NFC", name)], pa.string()))
    return bool(twin_place not in (-1, place))
