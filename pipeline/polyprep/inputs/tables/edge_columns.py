"""Which columns of an edge table hold the two ends, the weight, the type and the time."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.inputs.description import Description
from polyprep.inputs.tables import columns
from polyprep.inputs.tables.numbers import are_numbers
from polyprep.inputs.tables.table import Cells, Table
from polyprep.inputs.tables.times import look_like_times
from polyprep.inputs.tables.unknown_ids import TWO_TYPES, names_two_types

_TIME_NAME = re.compile(
    r"(^|_)((date)?time(stamp|step)?|date|ts|year|month|day)(_(ms|s|sec|utc|step))?$"
    r"|(creat|updat)ed_?(at|on)|ed_(at|on)$"
)
_EPOCH_SECONDS = 6e8, 2.2e9  # 1989 to 2039
_USUAL_WIDTH = 4  # of an edge list without names: two ends, a weight and a time
_WIDEST_LIST = 16  # No edge list has more columns of numbers without names.
_FEW_EDGES = 4
_CHOOSE = "Choose them with --source-column and --target-column."


@dataclass(frozen=True)
class EdgeColumns:
    ends: tuple[int, int]
    weight: int | None
    type: int | None
    time: int | None

    @property
    def others(self) -> list[int]:
        return [column for column in (self.weight, self.type, self.time) if column is not None]


def edge_columns(table: Table, description: Description) -> EdgeColumns:
    weight = columns.flagged(table, description.weight_column, "weights", "--weight-column")
    kind = columns.flagged(table, description.edge_type_column, "types", "--edge-type-column")
    time = None if description.time_from else columns.time_column(table, description)
    others = [column for column in (weight, kind, time) if column is not None]
    ends = _ends(table, description, others)
    if ends[0] == ends[1] or {*ends} & {*others}:
        raise InputError(
            f"An edge's ends need separate columns of {table.name}, apart from its weight, type "
            "and time."
        )
    return EdgeColumns(ends, weight, kind, time)


def refuse_two_types(table: Table, chosen: EdgeColumns, is_declared: bool) -> None:
    """For a table whose ends are to be one type of node, as a graph file may have declared."""
    if table.is_bipartite:
        raise InputError(
            f"{table.name} says that it is bipartite: each column has ids of its own. To keep "
            f"them apart, {TWO_TYPES}."
        )
    if is_declared or not names_two_types(table, chosen.ends):
        return
    batch = [cells.values.cast(pa.string()) for cells in columns.first_cells(table, chosen.ends)]
    if batch and len(shared := batch[0].filter(pc.is_in(*batch)).drop_null()):
        raise InputError(
            f"Columns {table.titles(chosen.ends)} of {table.name} look like two kinds of node, and "
            f"both have the id {shared[0].as_py()!r}, which would become one node. To keep them "
            f"apart, {TWO_TYPES}. If they are one kind, describe that one type in such a file."
        )


def shape_doubts(table: Table) -> list[str]:
    """A warning if the table may be a matrix."""
    shape = _other_shape(table) if len(table.columns) > _USUAL_WIDTH else ""
    return [f"Only two columns of {table.name} are read as edges. {shape}"] if shape else []


def unused_time(table: Table, taken: Collection[int]) -> str | None:
    """What a flag would call the first other column that has a time's name or a time's values."""
    if not (others := columns.remaining(table, taken)):
        return None
    batch = columns.first_cells(table, others)
    named = [cells for cells in batch if _TIME_NAME.search(_words(table.columns[cells.column]))]
    found = [cells for cells in batch if hold_times(cells)]
    found = found or [cells for cells in named if _numbers(cells).size]
    return table.label(found[0].column) if found else None


def count_line_doubts(table: Table, edges: int, nodes: int) -> list[str]:
    """A warning if the first of the `edges` rows gives the numbers of nodes and of edges."""
    if table.has_header or not table.is_text or len(table.columns) > 3 or edges < _FEW_EDGES:
        return []
    batch = columns.first_cells(table, range(len(table.columns)))
    top = [cells.values[0].as_py() for cells in batch]
    # As an edge, that row may have added a node for each of its two numbers.
    if top[-1] != str(edges - 1) or top[0] not in (str(nodes - added) for added in range(3)):
        return []
    return [
        f"The first row of {table.name}, {' '.join(top)!r}, is read as an edge. If it counts the "
        "nodes and the edges, pass --header yes."
    ]


def hold_times(cells: Cells) -> bool:
    """Whether the cells are dates, or numbers of the size of epoch seconds or milliseconds."""
    if look_like_times(cells):
        return True
    is_id = _words(cells.table.columns[cells.column]).endswith("id")
    if is_id or not (numbers := _numbers(cells)).size:
        return False
    low, high = _EPOCH_SECONDS
    return any(low * unit < numbers.min() and numbers.max() < high * unit for unit in (1, 1000))


def _numbers(cells: Cells) -> Floats:
    """The filled cells, or nothing unless all are numbers."""
    try:
        return np.asarray(cells.values.drop_null().cast(pa.float64(), safe=False))
    except pa.ArrowException:
        return np.empty(0)


def _ends(table: Table, description: Description, taken: list[int]) -> tuple[int, int]:
    """By flag, by name, or as the only two columns left."""
    flags = (
        columns.flagged(table, description.source_column, "sources", "--source-column"),
        columns.flagged(table, description.target_column, "targets", "--target-column"),
    )
    source, target = ([] if column is None else [column] for column in flags)
    kinds = list(map(columns.key, description.end_types))
    by_type = [(kinds[0] + end, kinds[1] + end) for end in ("", "id") if kinds[0] != kinds[1]]

    def named(names: Iterable[tuple[str, str]]) -> set[tuple[int, ...]]:
        return {
            (first, second)
            for source_name, target_name in names
            for first in source or _named(table, source_name)
            for second in target or _named(table, target_name)
        }

    def in_order(two: list[int]) -> tuple[int, ...]:
        return tuple(two[:: -1 if _is_turned([table.columns[at] for at in two], kinds) else 1])

    pairs = named(columns.ENDS) or named(by_type)
    others = columns.remaining(table, [*source, *target, *taken])
    if not pairs and len(source + target + others) == 2:
        pairs = {in_order(others) if len(others) == 2 else (*source, *others, *target)}
    if not pairs:  # A further column must not turn round what these two alone would give.
        pairs = {pair for pair in named(columns.ROLE_ENDS) if pair == in_order(sorted(pair))}
    if len(pairs) != 1:
        fact = f"Cannot tell which columns of {table.name} hold an edge's two ends."
        raise InputError(f"{fact} {_about_ends(table)}")
    ((first, second),) = pairs
    return first, second


def _is_turned(names: list[str], kinds: list[str]) -> bool:
    """Whether the names put the target first: `payee,payer`, or `sku,user_id` from a user."""
    left, right = map(columns.key, names)
    source, target = ({kind + end for end in ("", "s", "id", "ids")} for kind in kinds)
    ahead, behind = left in source or right in target, left in target or right in source
    if ahead != behind:
        return behind
    first, second = (set(_words(name).split("_")) for name in names)
    sources, targets = columns.SOURCE_WORDS, columns.TARGET_WORDS
    return bool(first & targets and second & sources and not first & sources)


def _words(name: str) -> str:
    """`paidOn:date` gives `paid_on`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name.partition(":")[0]).lower().strip("_")


def _named(table: Table, name: str) -> list[int]:
    """With or without a type after it, as in `user_id:token`."""
    bare = [columns.key(title.partition(":")[0]) for title in table.columns]
    return columns.usual(table, [name]) or [at for at, key in enumerate(bare) if key == name]


def _about_ends(table: Table) -> str:
    advice, shape = f"{columns.listing(table)} {_CHOOSE}", _other_shape(table)
    if len(table.columns) == 1:
        return f"{advice} If it has more columns, pass --separator."
    if shape and len(table.columns) <= _USUAL_WIDTH:
        return f"{shape} If each row is an edge: {advice}"
    return shape or advice


def _other_shape(table: Table) -> str:
    """Advice if the table is a matrix, or has an edge in each column."""
    width = len(table.columns)
    if width < 3 or not (batch := columns.first_cells(table, range(min(width, _WIDEST_LIST)))):
        return ""
    rows, names = len(batch[0]), [name for name in table.columns if name]
    firsts = [str(value) for value in batch[0].values[:width].to_pylist()]
    repeats_rows = table.has_header and list(table.columns[1 : rows + 1]) == firsts[: width - 1]
    has_names = names and not are_numbers(pa.array(names, pa.string())).all() and not repeats_rows
    if has_names or not all(_numbers(cells).size for cells in batch[1:]):
        return ""
    if rows <= 2 and not repeats_rows:
        return (
            "It looks like a (2, E) matrix, with an edge in each column. Transpose it, or save it "
            "as npy."
        )
    if abs(rows - width) <= 1 or width > _WIDEST_LIST:
        return (
            "It looks like an adjacency matrix. Save it with scipy.sparse.save_npz, or as a table "
            "with a row for each edge."
        )
    return ""
