"""A split table, and a table that lists nodes."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.arrays.streams import split_source
from polyprep.inputs.description import Description
from polyprep.inputs.labels import ROLES, TEST, TRAIN, UNUSED, VALID
from polyprep.inputs.streams import SplitSource
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.join import Join
from polyprep.inputs.tables.numbers import MISSING, read_numbers
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.workspace import Workspace

_MASK_NAME = re.compile(r"^(is|in)|(masks?|set|split)?\d*$")
_MASK_RULE = "If the column is not a split's mask, list it in --exclude-columns."
_WORDS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), VALID),
    **dict.fromkeys(("test", "testing"), TEST),
    **dict.fromkeys((*MISSING, "unused", "unlabeled", "unlabelled"), UNUSED),
}


def usual_split_columns(table: Table) -> list[int]:
    """One named `split`, or else masks such as `train_mask`."""
    masks = [at for at, name in enumerate(table.columns) if columns.key(name).endswith("mask")]
    return columns.usual(table, columns.SPLITS) or list(mask_roles(table, masks))


def split_columns(table: Table, description: Description) -> list[int]:
    if description.split_column is not None:
        return columns.chosen(table, description.split_column, "--split-column")
    time = columns.time_column(table, description, optional=True)
    ids = columns.id_column(table, description)
    others = columns.remaining(table, [ids, time], unnamed_too=True)
    named = columns.usual(table, columns.SPLITS) or columns.usual(table, ("set", "subset"))
    if not named and (masks := usual_split_columns(table) or list(mask_roles(table, others))):
        return masks
    return [columns.single(table, named or others, "splits", "--split-column")]


def mask_roles(table: Table, candidates: Iterable[int]) -> dict[int, int]:
    """The role of each column that is named like `train_mask` or `is_test`, if one is train."""
    names = {at: _MASK_NAME.sub("", columns.key(table.columns[at])) for at in candidates}
    roles = {at: _WORDS[name] for at, name in names.items() if _WORDS.get(name, UNUSED) != UNUSED}
    return roles if TRAIN in roles.values() else {}


def read_roles(join: Join, description: Description) -> NDArray[np.int8]:
    """Each node's role in each split, as (splits, nodes)."""
    table, ids = join.table, columns.id_column(join.table, description)
    chosen = split_columns(table, description)
    masks = mask_roles(table, chosen)
    are_masks = len(masks) == len(chosen)
    roles = np.full((1 if are_masks else len(chosen), join.index.count), UNUSED, np.int8)
    for positions, batch in join.rows(ids, chosen):
        found = [_masked(batch, masks)] if are_masks else list(map(_roles, batch))
        join.put(roles.T, positions, np.stack(found, axis=1))
    if not roles.any():
        raise InputError(f"Column {table.titles(chosen)} of {table.name} puts no node in a split.")
    return roles


def roles_note(roles: NDArray[np.int8], table: Table, description: Description) -> str:
    sizes = ", ".join(f"{(roles[0] == role).sum():,} {name}" for name, role in ROLES.items())
    return f"Splits: {table.titles(split_columns(table, description))} of {table.name}; {sizes}."


def stage_roles(roles: NDArray[np.int8], name: str, workspace: Workspace) -> SplitSource:
    masks = [stage(roles == role, name, workspace) for role in ROLES.values()]
    return split_source(masks, roles.shape[1], name)


def mask_column(table: Table) -> int | None:
    """A frame's one column beside an unnamed index, if it holds true and false and is no label."""
    others = columns.remaining(table, [])
    is_alone = table.index_column in columns.unnamed(table) and len(others) == 1
    if not is_alone or columns.usual(table, columns.LABELS):
        return None
    is_mask = any(cells.values.type == pa.bool_() for cells in columns.first_cells(table, others))
    return others[0] if is_mask else None


def read_positions(join: Join, description: Description) -> NDArray[np.int64]:
    """The nodes that a table lists or a mask marks, ascending and distinct."""
    listed, ids = np.zeros(join.index.count, bool), columns.id_column(join.table, description)
    mask = mask_column(join.table)
    for positions, batch in join.rows(ids, [] if mask is None else [mask]):
        marked = np.asarray(batch[0].values.fill_null(False)) if batch else slice(None)
        listed[positions[marked]] = True
    return np.flatnonzero(listed)


def _masked(batch: list[Cells], masks: dict[int, int]) -> NDArray[np.int8]:
    roles = np.full(len(batch[0]), UNUSED, np.int8)
    for cells in batch:
        flags = np.nan_to_num(read_numbers(cells, _MASK_RULE))
        are_wrong = ~np.isin(flags, (0, 1)).all(axis=1) | (flags.shape[1] != 1)
        cells.refuse(are_wrong, f"is neither true nor false. {_MASK_RULE}")
        is_set = flags[:, 0] == 1
        if (twice := is_set & (roles != UNUSED)).any():
            problem = "the node is in two masks. It can have only one role in a split."
            raise cells.error(twice.argmax(), problem)
        roles[is_set] = masks[cells.column]
    return roles


def _roles(cells: Cells) -> NDArray[np.int8]:
    words, indices = cells.words("a split")
    roles = np.array([_WORDS.get(columns.key(word), -1) for word in words], np.int8)[indices]
    cells.refuse(
        roles < 0,
        "is not a split. Write train, valid or test, or leave the cell blank. If another column "
        "holds the splits, name it with --split-column.",
    )
    return roles
