"""Which column plays which part: by flag, by a usual name, or because there is no other."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import closing
from fnmatch import fnmatchcase

from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.description import Description
from polyprep.inputs.tables.table import Cells, Table
from polyprep.settings.inputs import listed

# Usual names, as `key` spells them.
IDS = ("id", "nodeid", "node", "vertexid", "vertex", "nid")
LABELS = ("label", "labels", "class", "target")
SPLITS = ("split", "splits")
WEIGHTS = ("weight", "weights", "edgeweight")
_END_SUFFIXES = ("", "id", "node", "nodeid")
ENDS = tuple(
    (source + suffix, target + suffix)
    for source, target in (
        ("source", "target"),
        ("source", "destination"),
        ("source", "dest"),
        ("src", "dst"),
        ("src", "dest"),
        ("src", "tgt"),
        ("from", "to"),
        ("start", "end"),
        ("head", "tail"),
        ("node1", "node2"),
        ("id1", "id2"),
        ("u", "v"),
    )
    for suffix in _END_SUFFIXES
)
USUAL_NAMES = {*IDS, *LABELS, *SPLITS, *WEIGHTS, *(name for pair in ENDS for name in pair)}
# Ends that are known by their roles. They count only where nothing else settles the ends.
ROLE_ENDS = tuple(
    (source + suffix, target + suffix)
    for source, target in (
        ("sender", "receiver"),
        ("sender", "recipient"),
        ("payer", "payee"),
        ("origin", "destination"),
        ("origin", "dest"),
        ("follower", "followee"),
        ("follower", "followed"),
        ("caller", "callee"),
        ("citing", "cited"),
    )
    for suffix in _END_SUFFIXES
)
# A new word here would turn round the edges of two-column files that runs were trained on.
SOURCE_WORDS = {"from", "source", "src", "origin", "sender", "payer", "follower"}
TARGET_WORDS = {
    *("to", "target", "dst", "dest", "destination"),
    *("receiver", "recipient", "payee", "followee"),
}
NO_IDS = "none"  # as --id-column
_ID_NAME = re.compile(r"(?i:[\s_.-]id)$|[a-z]I[dD]$")


def key(name: str) -> str:
    """`Node ID`, `node_id` and `nodeId` are one name."""
    return re.sub(r"[\s_\-#%:]+", "", unicodedata.normalize("NFKC", name).casefold())


def usual(table: Table, names: Collection[str]) -> list[int]:
    """The columns that have one of `names`, which are spelled as `key` spells them."""
    return [column for column, name in enumerate(table.columns) if key(name) in names]


def matching(table: Table, name: str) -> list[int]:
    """The columns that `name` means.

    It is tried as it is, in other spellings, without a type as in `age:int`, as a pattern, as a
    number, and as the word `last`.
    """
    numbered = list(enumerate(table.columns))
    return (
        [column for column, title in numbered if title == name]
        or [column for column, title in numbered if title and key(title) == key(name)]
        or [column for column, title in numbered if key(title.partition(":")[0]) == key(name) != ""]
        or [column for column, title in numbered if fnmatchcase(title.casefold(), name.casefold())]
        or [column for column, _ in numbered if str(column + 1) == name]
        or [column for column, _ in numbered[-1:] if name == "last"]
    )


def chosen(table: Table, value: object, flag: str) -> list[int]:
    """The columns that a flag lists, in its order."""
    names = [value] if isinstance(value, str) and value in table.columns else listed(value)
    found = []
    for name in names:
        if not (columns := matching(table, name)):
            raise InputError(f"{table.name} has no column {name!r} for {flag}. {listing(table)}")
        found += columns
    return list(dict.fromkeys(found))


def single(table: Table, candidates: list[int], part: str, flag: str) -> int:
    """The only candidate for `part`. If there are more or none, the user must choose."""
    if len(candidates) == 1:
        return candidates[0]
    detail = f"It could be {table.titles(candidates)}." if candidates else listing(table)
    raise InputError(
        f"Cannot tell which column of {table.name} holds the {part}. {detail} Choose one with "
        f"{flag}, by its name or its number."
    )


def flagged(table: Table, name: str | None, part: str, flag: str) -> int | None:
    """The one column that a flag names, if it is given."""
    return None if name is None else single(table, chosen(table, [name], flag), part, flag)


def time_column(table: Table, description: Description, optional: bool = False) -> int | None:
    """One --time-column serves all the tables that have it. A number there means the edges'."""
    name, is_shared = description.time_column, description.time_is_shared
    is_placed = name is not None and (name.isdecimal() or name == "last")
    if name is None or (is_shared and is_placed and description.text_format.part != "edges"):
        return None
    if (optional or is_shared) and not matching(table, name):
        return None
    return flagged(table, name, "times", "--time-column")


def id_column(table: Table, description: Description) -> int:
    """One --id-column serves all node tables, so one that lacks it may still use a usual name."""
    is_numbered = description.id_column == NO_IDS and description.text_format.part == "features"
    if is_numbered and table.index_column is not None:
        return table.index_column  # `with_ids` has added the rows' numbers.
    name = None if description.id_column == NO_IDS else description.id_column
    if name is not None and (matching(table, name) or not _plain_ids(table)):
        return single(table, chosen(table, [name], "--id-column"), "node ids", "--id-column")
    candidates = _plain_ids(table) or _ids_by_type(table, description) or _likely_ids(table)
    return single(table, candidates, "node ids", "--id-column")


def is_id_name(name: str) -> bool:
    return key(name) in IDS or bool(_ID_NAME.search(name))


def evident_ids(table: Table, description: Description) -> bool:
    """Whether a flag, a name or a frame's index points to an id column."""
    is_flagged = description.id_column is not None and matching(table, description.id_column)
    is_named = any(map(is_id_name, table.columns))
    is_typed = _ids_by_type(table, description)
    return bool(is_flagged or is_named or is_typed or table.index_column is not None)


def _ids_by_type(table: Table, description: Description) -> list[int]:
    """In a table of the type `item`: `item_id`, or `item` as the first column."""
    name = key(description.node_type)
    return usual(table, [f"{name}id"])[:1] or [at for at in usual(table, [name]) if at == 0]


def _plain_ids(table: Table) -> list[int]:
    if table.has_header and len(table.columns) > 1:
        return usual(table, IDS)
    return [table.index_column or 0]


def _likely_ids(table: Table) -> list[int]:
    """A frame's named index, or a name such as `user_id`, or else the first column."""
    named = [column for column, name in enumerate(table.columns) if _ID_NAME.search(name)]
    index = table.index_column
    if index is not None and (index not in unnamed(table) or not named):
        return [index]
    if named and 0 not in named:
        return named
    # A sheet whose table starts at column B is saved with blanks before it.
    leading = [at for place, at in enumerate(unnamed(table)) if place == at]
    if leading and len(leading) < len(table.columns) and table.is_text:
        batch = first_cells(table, range(len(leading) + 1))
        return [cells.column for cells in batch if cells.values.null_count < len(cells)][:1] or [0]
    return [0]


def unnamed(table: Table) -> list[int]:
    """Columns that a header gives no name of the user's."""
    pattern = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__")
    names = table.columns if table.has_header else ()
    return [column for column, name in enumerate(names) if pattern.fullmatch(name)]


def remaining(table: Table, taken: Collection[int | None], unnamed_too: bool = False) -> list[int]:
    """The named columns that are not `taken`. With `unnamed_too`, the rest if there are none."""
    every = set(range(len(table.columns))) - {*taken, table.index_column}
    named = every - set(unnamed(table))
    return sorted(every if unnamed_too and not named else named)


def first_cells(table: Table, columns: Sequence[int]) -> list[Cells]:
    """The first batch, or nothing if there are no rows."""
    with closing(table.batches(columns, quiet)) as batches:
        return next(batches, [])


def first_values(table: Table, columns: Sequence[int]) -> set[str]:
    return {
        str(value) for cells in first_cells(table, columns) for value in cells.values.to_pylist()
    }


def listing(table: Table) -> str:
    """The table's columns, as a sentence of a message."""
    if table.has_header:
        return f"Its columns are {table.titles()}."
    return f"It has no header, so its columns are numbered from 1 to {len(table.columns)}."
