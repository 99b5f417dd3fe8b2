"""The GPU back end: blocks stay on the card, and a matrix's slabs pass the Triton kernels.

With TRITON_INTERPRET=1 the same kernels run on the CPU, slowly, in Triton's interpreter.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
import triton

from polyprep.core.devices import card_problem, first_line
from polyprep.core.errors import InputError
from polyprep.settings.names import Precision
from polyprep.views.backends.cpu import put_rows, take_rows
from polyprep.views.backends.interface import Backend, Block
from polyprep.views.backends.matrix import Matrix, Rows
from polyprep.views.backends.plan import MOST_SHARES, BlockPlan
from polyprep.views.backends.slabs import SlabReader
from polyprep.views.backends.spot_check import SpotCheck
from polyprep.views.kernels import cuda
from polyprep.views.kernels.lanczos import Floats, Numbers, Sums

INTERPRETED = bool(triton.knobs.runtime.interpret)
# A thread block's share of a pass, which affects no bits. The interpreter pays for each block.
TILE_BYTES = 2**14 if INTERPRETED else 2048
WARPS, UNROLL = 4, 4  # on an H100, no other shape of eight tried was over 6% faster
_UNFUSED = {"enable_fp_fusion": False}  # whether a product is fused might depend on the width
_LEAST_CAPABILITY = (7, 0)  # on older cards, Triton's compiler can end the process


def card() -> torch.device:
    return torch.device("cpu" if INTERPRETED else f"cuda:{torch.cuda.current_device()}")


def kernel_problem() -> str | None:
    """Why the kernels cannot run here, or None once one of them has given the right result."""
    if not INTERPRETED:
        if problem := card_problem():
            return problem
        if torch.cuda.get_device_capability() < _LEAST_CAPABILITY:
            return f"the {torch.cuda.get_device_name()} is too old for Triton"
    try:
        values = torch.zeros(32, device=card())
        cuda.count_up[(1,)](values, len(values))
        is_right = values.tolist() == list(range(len(values)))
    except Exception as error:  # the C compiler, ptxas and the driver each raise their own
        return f"Triton cannot run a kernel ({first_line(error)})"
    return None if is_right else "a small Triton kernel gives a wrong result"


def free_bytes() -> int:
    """The memory that the GPU has for this process."""
    if INTERPRETED:
        return int(psutil.virtual_memory().available)
    torch.cuda.empty_cache()
    return int(torch.cuda.mem_get_info()[0])


class CudaBackend(Backend):
    def __init__(
        self, precision: Precision, plan: BlockPlan, advance: Callable[[int], None]
    ) -> None:
        super().__init__(precision, plan, advance)
        self._device = card()
        self._reader = SlabReader(self, self._device, plan.device_holds_graph)
        self._degrees: dict[Matrix, torch.Tensor] = {}
        self._checked: set[tuple[Matrix, int, int]] = set()

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._reader.close()
        self._degrees.clear()
        torch.cuda.empty_cache()
        if isinstance(details[1], torch.OutOfMemoryError):
            raise InputError(
                "The GPU ran out of memory, perhaps because another program took some. Run the "
                "same command again: it keeps the finished work, and plans for what is free."
            ) from None

    def _allocate(self, rows: int, width: int, dtype: np.dtype[Any]) -> Block:
        return torch.zeros((rows, width), dtype=getattr(torch, dtype.name), device=self._device)

    def _clear(self, blocks: list[Block]) -> None:
        for block in blocks:
            block.zero_()

    def read(self, block: Block, rows: slice, columns: slice) -> Numbers:
        return np.asarray(block[rows, columns].cpu())

    def write(self, block: Block, rows: slice, columns: slice, values: Numbers) -> None:
        block[rows, columns] = self._upload(values)

    def put(
        self,
        block: Block,
        x: Numbers,
        first_row: int,
        first_column: int,
        offset: Sums,
        scale: Sums,
        degrees: Numbers | None = None,
    ) -> None:
        values = np.empty(x.shape, self.dtype)
        put_rows(values, 0, x, offset, scale, degrees)
        self.write(block[first_row:, first_column:], slice(len(x)), slice(x.shape[1]), values)

    def take(
        self,
        block: Block,
        rows: slice | Rows,
        columns: slice,
        scale: Numbers | None = None,
        degrees: Numbers | None = None,
    ) -> Floats:
        part = block[rows if isinstance(rows, slice) else self._upload(rows), columns]
        return take_rows(part.contiguous().cpu().numpy(), slice(None), slice(None), scale, degrees)

    def rescale(self, block: Block, factors: Sums) -> None:
        block.mul_(self._upload(factors))

    def mean(self, matrix: Matrix, source: Block, out: Block, rows: Rows | None = None) -> None:
        self._sweep(cuda.MEAN.value, matrix, rows, (source, None, out), None)

    def maximum(self, matrix: Matrix, source: Block, out: Block, rows: Rows | None = None) -> None:
        self._sweep(cuda.MAXIMUM.value, matrix, rows, (source, None, out), None)

    def multiply(self, graph: Matrix, blocks: tuple[Block, Block, Block], factors: Floats) -> Sums:
        self._sweep(cuda.MULTIPLY.value, graph, None, blocks, factors)
        return np.pad([self.inner(graph, blocks[2], blocks[0])], ((0, 2), (0, 0)))

    def subtract(self, graph: Matrix, w: Block, u: Block, amount: Sums) -> Sums:
        square = self._sum_over_rows(graph, w, u, self._upload(amount.astype(np.float32)))
        return np.stack([square, np.zeros_like(square)])

    def inner(self, graph: Matrix, w: Block, u: Block) -> Sums:
        return self._sum_over_rows(graph, w, u, None)

    def _sum_over_rows(self, graph: Matrix, w: Block, u: Block, amount: Any) -> Sums:
        whole, width = triton.next_power_of_2(graph.rows), u.shape[1]
        shares, tile = min(whole, max(whole // 128, 4096), MOST_SHARES), _tile_rows(u)
        out = torch.empty((shares, width), dtype=torch.float64, device=self._device)
        cuda.sum_over_rows[(triton.cdiv(shares, tile),)](
            *(w, u, amount, self._degrees_of(graph, None), graph.rows, out, shares, width, tile),
            num_warps=WARPS,
            **_UNFUSED,
        )
        while shares := shares // 2:  # torch's own sum chooses its order by the width
            out[:shares].add_(out[shares : 2 * shares])
        return np.array(out[0].tolist())

    def _sweep(
        self,
        operation: int,
        matrix: Matrix,
        rows: Rows | None,
        blocks: tuple[Block, Block | None, Block],
        factors: Floats | None,
    ) -> None:
        """One pass over a matrix. The first of each kind is checked against the CPU."""
        (u, before, out), check = blocks, None
        width, tile, maximum = u.shape[1], _tile_rows(u), operation == cuda.MAXIMUM.value
        if (matrix, operation, width) not in self._checked:
            self._checked.add((matrix, operation, width))
            check = SpotCheck(self, matrix, u, rows, maximum)
            if factors is not None:
                check.then_combine(before, factors)
        on_card = None if factors is None else self._upload(factors)
        finishing = self._degrees_of(matrix, rows), before, out, on_card, operation, width
        carries = [self._upload(np.full(width, -np.inf if maximum else 0.0)) for _ in range(2)]
        for neighbors, weights, layout, entries in self._reader.slabs(matrix, rows):
            segments, long_rows = len(layout.table) // 3, len(layout.long_rows)
            partials = torch.empty(
                (layout.runs + 1, width), dtype=torch.float32, device=self._device
            )
            cuda.gather[(triton.cdiv(segments, tile),)](
                *(layout.table, segments, layout.runs, neighbors),
                *(None if maximum else weights, u, partials, *finishing, tile, UNROLL),
                num_warps=WARPS,
                **_UNFUSED,
            )
            finished = int(not layout.has_earlier_row), long_rows - 2 + layout.is_last
            cuda.finish_long_rows[(long_rows,)](
                *(layout.long_rows, layout.bounds, *finished, partials, *carries, *finishing, 8),
                num_warps=1,
                **_UNFUSED,
            )
            carries.reverse()
            self._advance(entries * width)
        if check is not None:
            check.confirm(out)

    def _degrees_of(self, matrix: Matrix, rows: Rows | None) -> torch.Tensor:
        """1 stands in for an isolated node's: its sum is empty, so its result is still zero."""
        if rows is None and matrix in self._degrees:
            return self._degrees[matrix]
        degrees = np.array(matrix.degrees if rows is None else matrix.degrees[rows], np.float32)
        degrees[degrees == 0] = 1
        if rows is not None:
            return self._upload(degrees)
        return self._degrees.setdefault(matrix, self._upload(degrees))

    def _upload(self, values: Numbers) -> torch.Tensor:
        return torch.from_numpy(np.require(values, None, ["C", "W"])).to(self._device)


def _tile_rows(block: Block) -> int:
    return max(1, TILE_BYTES // max(16, int(block.shape[1] * block.element_size())))
