"""The distinct ids in some columns, in ascending order, by an external merge sort.

Sorted ids depend neither on the memory nor on the order of the files' rows, and the ids 0 to N-1
become their own positions.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from polyprep.inputs.ids.collector import IdFile, inexact_id_error
from polyprep.inputs.ids.keys import are_blank, as_integers, as_text, require_id_type
from polyprep.inputs.tables.table import Cells

_COPIES = 8  # of a run, while it is joined, hashed and sorted
_LARGEST_RUN_BYTES = 2**27


class _OtherTypeError(Exception):
    """An id does not fit the type that was being tried."""


def distinct_ids(columns: Callable[[], Iterator[Cells]], memory: int, folder: Path) -> IdFile:
    """Integers if all the ids are, and otherwise text. Blanks are passed over."""
    run_bytes = min(memory // _COPIES, _LARGEST_RUN_BYTES)
    for dtype in "int64", "uint64":
        try:
            return _sorted((_typed(cells, dtype) for cells in columns()), dtype, run_bytes, folder)
        except _OtherTypeError:
            continue
    return _sorted((_typed(cells, "str") for cells in columns()), "str", run_bytes, folder)


def _typed(cells: Cells, dtype: str) -> pa.Array:
    require_id_type(cells)
    cells = cells.part(~are_blank(cells.values).to_numpy(zero_copy_only=False))
    if dtype == "str":
        if (text := as_text(cells.values)).null_count:
            raise inexact_id_error(cells)
        return text
    is_typed_text = pa.types.is_string(cells.values.type) and not cells.table.is_text
    integers = as_integers(cells.values, dtype)
    if is_typed_text or integers.null_count:
        raise _OtherTypeError
    return integers


def _sorted(batches: Iterable[pa.Array], dtype: str, run_bytes: int, folder: Path) -> IdFile:
    runs = []
    for group in _groups(batches, run_bytes):
        runs.append(IdFile(dtype, folder))
        runs[-1].append(_ascending(group))
    merged = IdFile(dtype, folder)
    for ids in _merged(runs, run_bytes):
        merged.append(ids)
    for run in runs:
        run.remove()
    return merged


def _groups(batches: Iterable[pa.Array], size: int) -> Iterator[list[pa.Array]]:
    group, held = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        if (held := held + batch.nbytes) >= size:
            yield group
            group, held = [], 0
    if group:
        yield group


def _ascending(arrays: list[pa.Array]) -> pa.Array:
    ids = pa.concat_arrays(arrays)
    if pa.types.is_string(ids.type):
        return ids.unique().sort()
    numbers = np.sort(ids.to_numpy())
    return pa.array(numbers[np.append(True, numbers[1:] != numbers[:-1])])


def _merged(runs: list[IdFile], size: int) -> Iterator[pa.Array]:
    """Each round reads the next ids of every run, and takes those that no unread id is below."""
    starts = dict.fromkeys(runs, 0)
    while starts:
        heads = {}
        for run, start in starts.items():
            rows = max(1, size * run.count // (run.nbytes * len(starts)))
            heads[run] = run.read(start, min(start + rows, run.count)).array()
        bound = pc.min(pa.concat_arrays([head[-1:] for head in heads.values()]))
        taken = {run: head.filter(pc.less_equal(head, bound)) for run, head in heads.items()}
        yield _ascending(list(taken.values()))
        starts = {run: start + len(taken[run]) for run, start in starts.items()}
        starts = {run: start for run, start in starts.items() if start < run.count}
