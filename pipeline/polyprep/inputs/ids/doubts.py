"""Ids that are probably slips. Where no node table lists the ids, any cell makes a node."""

from collections.abc import Iterator, Sequence
from itertools import compress
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.ids.collector import IdFile
from polyprep.inputs.ids.index import NodeIndex
from polyprep.inputs.ids.keys import PackedIds, as_text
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


def id_doubts(keys: IdFile, index: NodeIndex, files: str) -> Iterator[str]:
    """At most one warning, about the text ids that `files` name. A sure slip is refused."""
    integers, examples = _survey(keys)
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


def refuse_lost_zeros(keys: IdFile, index: NodeIndex, tables: Sequence[IdColumns]) -> None:
    """`007` and `7` are two nodes only if one table has both. Otherwise an export dropped zeros."""
    found = (ids.filter(matches(ids, _PADDED)) for ids in map(PackedIds.array, keys.batches()))
    if len(tables) < 2 or (padded := next(filter(len, found), None)) is None:
        return
    plain = pc.replace_substring_regex(padded, r"^0+(\d)", r"\1")
    if not (is_twin := index.find(plain) >= 0).any():
        return
    twins = pa.concat_arrays([padded.filter(is_twin)[:1], plain.filter(is_twin)[:1]])
    holders: list[list[str]] = [[], []]
    for table, chosen in tables:
        has = np.zeros(2, bool)
        for batch in table.batches(chosen, quiet):
            for cells in batch:
                has |= pc.is_in(twins, as_text(cells.values)).to_numpy(zero_copy_only=False)
        if has.all():
            return
        for names in compress(holders, has):
            names.append(table.name)
    if all(holders):
        (with_zeros, without), (first, second) = twins.to_pylist(), holders
        raise InputError(
            f"{first[0]} has the id {with_zeros!r}, and {second[0]} has {without!r}, which would "
            "become another node. If an export dropped the leading zeros, save the ids as text. "
            "If they are two nodes, list all nodes in a --features table."
        )


def _survey(keys: IdFile) -> tuple[int, dict[str, list[str]]]:
    """How many ids are integers, and the first of the others that show each sign."""
    integers, examples = 0, {sign: list[str]() for sign in (*_SIGNS, "other")}
    any_sign = "|".join(f"({pattern})" for pattern in _SIGNS.values())
    for batch in keys.batches():
        ids = batch.array()
        others = ids.filter(~matches(ids, _INTEGER))
        integers += len(ids) - len(others)
        examples["other"] = examples["other"] or others[:1].to_pylist()
        marked = others.filter(matches(others, any_sign))
        for sign, pattern in _SIGNS.items():
            found = marked.filter(matches(marked, pattern))
            examples[sign] += found[: _SAMPLE_IDS - len(examples[sign])].to_pylist()
    return integers, examples


def _has_twin(name: str, index: NodeIndex) -> bool:
    place, twin_place = index.find(pa.array([name, normalize("NFC", name)], pa.string()))
    return bool(twin_place not in (-1, place))
