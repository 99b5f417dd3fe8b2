"""The CPU's plain way to multiply. Tiles and bands build on it, and give the same bits."""

from typing import Any

import numpy as np

from polyprep.core.arrays import Floats, Singles
from polyprep.views.backends.matrix import Chunk, Matrix
from polyprep.views.kernels import lanczos
from polyprep.views.kernels.lanczos import Numbers


def multiply_in_rows(
    chunk: Chunk, graph: Matrix, *rest: Any, summed: Singles | None = None
) -> Floats:
    """Finish a chunk's rows but its last. `rest` is `multiply_rows`'s blocks, factors and lanes."""
    sums, rows = np.zeros((3, len(rest[-1]))), (chunk.first_row, chunk.counts[:-1], summed)
    entries = chunk.neighbors, chunk.weights, chunk.head
    lanczos.multiply_rows(sums, *entries, *rows, graph.degrees, *rest)
    return sums


class RowByRow:
    """A pass calls `start_pass`, and then `chunk` and `multiply` for each chunk, on any thread."""

    def __init__(self, graph: Matrix) -> None:
        self._graph = graph

    def start_pass(self, u: Numbers) -> "RowByRow":
        """Returns the way that multiplies from now on."""
        return self

    def chunk(self, number: int) -> Chunk:
        return self._graph.chunk(number)

    def multiply(self, chunk: Chunk, *rest: Any) -> Floats:
        return multiply_in_rows(chunk, self._graph, *rest)
