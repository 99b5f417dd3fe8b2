"""What an operator can ask of a back end: blocks of channels, and passes over them.

A back end has one device and one precision. Its results have the same bits for any block width,
number of threads and memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.files import Location
from polyprep.settings.names import Precision
from polyprep.store.grids import SPAN_ROWS
from polyprep.store.matrices import GraphArrays
from polyprep.views.backends.matrix import Matrix
from polyprep.views.backends.plan import BLOCK_DTYPES, READERS, BlockPlan
from polyprep.views.kernels.lanczos import Numbers

__all__ = ["Backend", "Block", "Item", "Matrix", "Result", "spans"]

Block: TypeAlias = Any
"""The device's own array of shape (rows, width). Operators use only `shape` and `block[a:b]`."""
Item = TypeVar("Item")
Result = TypeVar("Result")


def spans(rows: int) -> list[slice]:
    """The pieces in which a pass over a block is shared among threads."""
    return [slice(at, min(at + SPAN_ROWS, rows)) for at in range(0, rows, SPAN_ROWS)]


class Backend(ABC):
    """`read`, `write`, `put`, `take` and `rescale` may be called inside `map`; the rest may not."""

    def __init__(
        self, precision: Precision, plan: BlockPlan, advance: Callable[[int], None]
    ) -> None:
        """A pass over a matrix reports its entries times the block's width to `advance`."""
        self.precision, self.dtype = precision, np.dtype(BLOCK_DTYPES[precision])
        self._plan, self._advance = plan, advance
        self._pool = ThreadPoolExecutor(plan.threads + READERS)
        self._blocks: list[Block] = []
        self._layout: list[tuple[int, int, np.dtype[Any]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._blocks.clear()

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(self.start(function, items))

    def start(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Queue the calls on the threads. Iterating over the result waits for them."""

        def watched(item: Item) -> Result:
            self._advance(0)
            return function(item)

        return self._pool.map(watched, items)

    def open(self, arrays: GraphArrays, cache: Location | None = None) -> Matrix:
        """`cache` is a local folder, of this matrix alone, for a copy of a remote one."""
        holds = self._plan.holds_graph and not self._plan.bands  # bands keep a copy of their own
        return Matrix(arrays, cache, holds)

    def zeros(self, heights: Sequence[int], width: int, sums: int = 0) -> list[Block]:
        """A block for each height. The last `sums` of them are float32 in any precision.

        This takes back the blocks of the call before: fresh pages cost far more than used ones.
        """
        dtypes = [self.dtype] * (len(heights) - sums) + [np.dtype(np.float32)] * sums
        layout = [(rows, width, dtype) for rows, dtype in zip(heights, dtypes, strict=True)]
        if layout == self._layout:
            self._clear(self._blocks)
        else:
            self._blocks.clear()
            self._blocks, self._layout = [self._allocate(*each) for each in layout], layout
        return list(self._blocks)

    @abstractmethod
    def _allocate(self, rows: int, width: int, dtype: np.dtype[Any]) -> Block: ...

    @abstractmethod
    def _clear(self, blocks: list[Block]) -> None: ...

    @abstractmethod
    def read(self, block: Block, rows: slice, columns: slice) -> Numbers:
        """Part of a block as it is held, on the host. It may be a view."""

    @abstractmethod
    def write(self, block: Block, rows: slice, columns: slice, values: Numbers) -> None:
        """The reverse of `read`."""

    @abstractmethod
    def put(
        self,
        block: Block,
        x: Numbers,
        first_row: int,
        first_column: int,
        offset: Floats,
        scale: Floats,
        degrees: Numbers | None = None,
    ) -> None:
        """Enter (x - offset)·scale, divided by the roots of its rows' `degrees` if given."""

    @abstractmethod
    def take(
        self,
        block: Block,
        rows: slice | Positions,
        columns: slice,
        scale: Numbers | None = None,
        degrees: Numbers | None = None,
    ) -> Singles:
        """Part of a block, times `scale` and the roots of those rows' `degrees` if given."""

    @abstractmethod
    def rescale(self, block: Block, factors: Floats) -> None:
        """Multiply each column by its factor."""

    @abstractmethod
    def mean(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        """Give each row the weighted mean of its neighbours, or zeros if it has no weight.

        With `rows`, which ascend, only those are visited, and they fill the start of `out`.
        """

    @abstractmethod
    def maximum(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        """As `mean`, for the maximum. Weights are ignored."""

    @abstractmethod
    def multiply(
        self, graph: Matrix, blocks: tuple[Block, Block, Block], factors: Singles
    ) -> Floats:
        """For blocks (u, before, w): w = factors[0]·D⁻¹Au - factors[1]·before.

        Returns ⟨w, u⟩, ⟨e, u⟩ and ⟨e, w⟩, where e is what rounding to float16 added to w.
        """

    @abstractmethod
    def subtract(self, graph: Matrix, w: Block, u: Block, amount: Floats) -> Floats:
        """w -= amount·u. Returns ⟨w, w⟩ and ⟨e, w⟩, with e as in `multiply`."""

    @abstractmethod
    def inner(self, graph: Matrix, w: Block, u: Block) -> Floats:
        """⟨w, u⟩ for each column: the sum of w·u, weighted by the graph's degrees."""
