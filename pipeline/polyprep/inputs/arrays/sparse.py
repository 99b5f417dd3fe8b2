from typing import Any

from polyprep.inputs.formats import sparse
from polyprep.inputs.streams import EdgeStream


def _held(given: Any) -> Any:
    return given.member if given.is_file else given.data


def sparse_rows(given: Any, workspace: Any) -> sparse.CompressedRows:
    return sparse.sparse_rows(_held(given), given.name, workspace)


def sparse_shape(given: Any) -> tuple[int, ...]:
    return sparse.sparse_shape(_held(given), given.name)


def sparse_edges(given: Any, *rest: Any, **more: Any) -> EdgeStream:
    return sparse.sparse_edges(_held(given), given.name, *rest, **more)
