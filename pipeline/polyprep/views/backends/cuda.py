"""The GPU back end: blocks stay on the card, and a matrix's slabs pass the Triton kernels.

With TRITON_INTERPRET=1 the same kernels run on the CPU, slowly, in Triton's interpreter.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
import triton

from polyprep.core.arrays import Floats, Positions, Singles
from polyprep.core.devices import card_problem, first_line
from polyprep.settings.names import Precision
from polyprep.views.backends import plan
from polyprep.views.backends.cpu import take_rows
from polyprep.views.backends.interface import Backend, Block
from polyprep.views.backends.matrix import Matrix
from polyprep.views.backends.plan import MOST_SHARES, BlockPlan
from polyprep.views.backends.slabs import Slab, SlabReader
from polyprep.views.backends.spot_check import SpotCheck, confirm_put
from polyprep.views.backends.transfers import card_is_full, pinned
from polyprep.views.kernels import cuda
from polyprep.views.kernels.lanczos import Numbers

INTERPRETED = bool(triton.knobs.runtime.interpret)
# A thread block's share of a pass, which affects no bits. The interpreter pays for each block.
TILE_BYTES = 2**14 if INTERPRETED else 2048
WARPS, UNROLL = 4, 4  # on an H100, no other shape of eight tried was over 6% faster
_JOINING_UNROLL = 2 if INTERPRETED else 8
_UNFUSED = {"enable_fp_fusion": False}  # whether a product is fused might depend on the width
_ROUNDING_SHARES = 2**13
_PUTS_AT_ONCE = 4  # enough to keep the bus busy, and few enough to bound their room on the card
_LEAST_CAPABILITY = (7, 0)  # on older cards, Triton's compiler can end the process
_TASKS_CARD = 0  # tasks have threads of their own, which a caller's `set_device` does not reach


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
    return int(torch.cuda.mem_get_info(_TASKS_CARD)[0])


def card_id() -> str:
    """The same in all processes that use one GPU, whatever number each gives it."""
    return "" if INTERPRETED else str(torch.cuda.get_device_properties(_TASKS_CARD).uuid)


class CudaBackend(Backend):
    def __init__(
        self, precision: Precision, plan: BlockPlan, advance: Callable[[int], None]
    ) -> None:
        super().__init__(precision, plan, advance)
        self._device = card()
        self._reader = SlabReader(self, self._device, plan.device_holds_graph)
        self._degrees: dict[Matrix, torch.Tensor] = {}
        self._checked: set[tuple[Matrix, int, int]] = set()
        self._loading = threading.Semaphore(_PUTS_AT_ONCE)

    def __exit__(self, *details: object) -> None:
        super().__exit__(*details)
        self._reader.close()
        self._degrees.clear()
        torch.cuda.empty_cache()
        if isinstance(details[1], torch.OutOfMemoryError):
            raise card_is_full() from None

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
        offset: Floats,
        scale: Floats,
        degrees: Numbers | None = None,
    ) -> None:
        """The raw values go to the card, which converts them with the CPU's own steps."""
        height, width = x.shape
        target = block[first_row : first_row + height, first_column : first_column + width]
        if target.shape != x.shape:
            raise IndexError(f"{x.shape} values do not fit in {block.shape}.")
        roots = np.ones(height) if degrees is None else _inverse_roots(degrees)
        x = x if x.dtype.kind == "f" else x.astype(np.float64)
        raw, factors = pinned(x, self._device), pinned(np.r_[offset, scale, roots], self._device)
        with self._loading:
            less, times, by_row = factors.to(self._device).split([width, width, height])
            values = raw.to(self._device).double()
            target.copy_(values.sub_(less).mul_(times).mul_(by_row[:, None]).float())
        if first_row == 0:
            confirm_put(self, target, x, offset, scale, degrees)

    def take(
        self,
        block: Block,
        rows: slice | Positions,
        columns: slice,
        scale: Numbers | None = None,
        degrees: Numbers | None = None,
    ) -> Singles:
        part = block[rows if isinstance(rows, slice) else self._upload(rows), columns]
        return take_rows(part.contiguous().cpu().numpy(), slice(None), slice(None), scale, degrees)

    def rescale(self, block: Block, factors: Floats) -> None:
        block.mul_(self._upload(factors))

    def mean(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        self._sweep(cuda.MEAN.value, matrix, rows, (source, None, out))

    def maximum(
        self, matrix: Matrix, source: Block, out: Block, rows: Positions | None = None
    ) -> None:
        self._sweep(cuda.MAXIMUM.value, matrix, rows, (source, None, out))

    def multiply(
        self, graph: Matrix, blocks: tuple[Block, Block, Block], factors: Singles
    ) -> Floats:
        shares = min(triton.next_power_of_2(graph.rows), _ROUNDING_SHARES)
        shape = shares, 2, blocks[0].shape[1]
        errors = torch.zeros(shape, dtype=torch.float64, device=self._device)
        measured = errors if self.precision == "half" else None
        self._sweep(cuda.MULTIPLY.value, graph, None, blocks, factors, measured)
        return np.vstack([self.inner(graph, blocks[2], blocks[0]), _total(errors)])

    def subtract(self, graph: Matrix, w: Block, u: Block, amount: Floats) -> Floats:
        return self._sum_over_rows(graph, w, u, self._upload(amount.astype(np.float32)))

    def inner(self, graph: Matrix, w: Block, u: Block) -> Floats:
        return np.asarray(self._sum_over_rows(graph, w, u, None)[0])

    def _sum_over_rows(self, graph: Matrix, w: Block, u: Block, amount: Any) -> Floats:
        whole, width = triton.next_power_of_2(graph.rows), u.shape[1]
        shares, tile = min(whole, max(whole // 128, 4096), MOST_SHARES), _tile_rows(u)
        out = torch.empty((shares, 2, width), dtype=torch.float64, device=self._device)
        cuda.sum_over_rows[(triton.cdiv(shares, tile),)](
            *(w, u, amount, self._degrees_of(graph, None), graph.rows, out, shares, width, tile),
            num_warps=WARPS,
            **_UNFUSED,
        )
        return _total(out)

    def _sweep(
        self,
        operation: int,
        matrix: Matrix,
        rows: Positions | None,
        blocks: tuple[Block, Block | None, Block],
        factors: Singles | None = None,
        errors: torch.Tensor | None = None,
    ) -> None:
        """One pass over a matrix. The first of each kind is checked against the CPU.

        `errors` gathers shares of ⟨e, u⟩ and ⟨e, w⟩, as `Backend.multiply` has them.
        """
        (u, before, out), check = blocks, None
        width, maximum = u.shape[1], operation == cuda.MAXIMUM.value
        if (matrix, operation, width) not in self._checked:
            self._checked.add((matrix, operation, width))
            check = SpotCheck(self, matrix, u, rows, maximum)
            if factors is not None:
                check.then_combine(before, factors)
        on_card = None if factors is None else self._upload(factors)
        finishing = self._degrees_of(matrix, rows), before, out, on_card, operation, width
        carries = [self._upload(np.full(width, -np.inf if maximum else 0.0)) for _ in range(2)]
        for slab in self._reader.slabs(matrix, rows):
            slab = slab._replace(weights=None) if maximum else slab
            _pass_over(slab, u, finishing, carries, errors)
            carries.reverse()
            self._advance(slab.entries * width)
        if check is not None:
            check.confirm(out)

    def _degrees_of(self, matrix: Matrix, rows: Positions | None) -> torch.Tensor:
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


def _inverse_roots(degrees: Numbers) -> Floats:
    return 1 / np.sqrt(np.where(degrees > 0, degrees, 1).astype(np.float32), dtype=np.float64)


def _pass_over(
    slab: Slab,
    u: Block,
    finishing: tuple[Any, ...],
    carries: list[torch.Tensor],
    errors: torch.Tensor | None,
) -> None:
    """Finish a slab's rows. `finishing` is the last arguments that both kernels take."""
    layout, width, tile = slab.layout, u.shape[1], _tile_rows(u)
    segments, long_rows = len(layout.table) // 3, len(layout.long_rows)
    partials = u.new_empty((layout.runs + 1, width), dtype=torch.float32)
    step, roundings = max(segments, 1), None
    if errors is not None:
        step = plan.ROUNDING_ROWS
        slots = max(min(step, segments), long_rows)
        roundings = u.new_empty((slots, 2 * width), dtype=torch.float32)
    for first in range(0, segments, step):
        stop = min(first + step, segments)
        cuda.gather[(triton.cdiv(stop - first, tile),)](
            *(layout.table, first, stop, layout.runs, slab.neighbors, slab.weights, partials),
            *(u, roundings, *finishing, tile, UNROLL),
            num_warps=WARPS,
            **_UNFUSED,
        )
        _add_rows(roundings, stop - first, errors)
    finished = int(not layout.has_earlier_row), long_rows - 2 + layout.is_last
    cuda.finish_long_rows[(long_rows,)](
        *(layout.long_rows, layout.bounds, *finished, partials, *carries),
        *(u, roundings, *finishing, _JOINING_UNROLL),
        num_warps=1,
        **_UNFUSED,
    )
    _add_rows(roundings, long_rows, errors)


def _add_rows(values: torch.Tensor | None, rows: int, shares: torch.Tensor | None) -> None:
    if values is not None and shares is not None:
        tile = _tile_rows(values)
        cuda.add_rows[(triton.cdiv(min(len(shares), rows), tile),)](
            values, rows, shares, len(shares), values.shape[1], tile, num_warps=WARPS
        )


def _total(shares: torch.Tensor) -> Floats:
    """The sum of a power of two of shares. torch's own would choose its order by the width."""
    count = len(shares)
    while count := count // 2:
        shares[:count].add_(shares[count : 2 * count])
    return np.array(shares[0].tolist())


def _tile_rows(block: Block) -> int:
    return max(1, TILE_BYTES // max(16, int(block.shape[1] * block.element_size())))
