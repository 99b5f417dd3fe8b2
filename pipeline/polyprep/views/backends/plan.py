"""How wide a block of channels can be, in the memory that a worker and its GPU have."""

import math
from dataclasses import dataclass

from polyprep.core.machine import Machine
from polyprep.core.sizes import MIB
from polyprep.settings.names import Precision, Processor
from polyprep.store.grids import SPAN_ROWS

CACHE_LINE_CHANNELS = 16  # in single precision
BLOCK_DTYPES = {"single": "float32", "half": "float16"}
READERS = 2  # threads that read ahead while the others compute
TILE_SUM_BYTES = 8 * MIB
_LEAST_TILED_BYTES = 2048 * MIB  # in a smaller block, tiles never paid for ordering their entries
_BAND_BYTES = 14 * MIB  # under half of a usual last cache, through which the sums also stream
_WIDEST_BANDED = 32  # channels; wider sums cost more to stream than wider gathers save
_LEAST_BAND_ENTRIES = 3  # in an average row; with fewer, its sum costs more than they gain
SLAB_CHUNKS = 32  # how many of a matrix's chunks go to the GPU together
MOST_SHARES = 2**16  # the parts in which the GPU sums over a block's rows
ROUNDING_ROWS = 2**18  # how many rows' rounding errors the GPU holds before it adds them up
CUDA_PROCESS_BYTES = 1536 * MIB  # torch, CUDA's libraries and Triton's compiler, on the host
CUDA_SPARE_BYTES = 512 * MIB  # on the card: kernels, rows on their way, and the allocator's gaps
_SEGMENT_BYTES = 12
_HELD_GRAPH_GAIN = 32  # a pass is about this much faster when the graph need not stream to the card
# Wider blocks gather no faster and have more memory to fault in. A CPU's sums also outgrow its
# registers.
_WIDEST_BLOCK = {"cpu": 64, "cuda": 128}


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What an operator holds while it works on one block of channels."""

    block_rows: int  # of all the blocks that it holds at once
    matrix_rows: int  # of all the matrices that it has open
    entries: int  # of those matrices; an upper bound until they are sorted
    entry_chunk: int  # the most entries in one stored chunk
    weighted: bool
    channels: int
    group_channels: int
    process_bytes: int  # what the worker's process holds besides
    precision: Precision = "single"
    device: Processor = "cpu"
    multiplies: bool = False  # by a square matrix, which can be done in tiles

    def tries_tiles(self, width: int) -> bool:
        giant = self.matrix_rows * width * self.value_bytes >= _LEAST_TILED_BYTES
        return giant and self.multiplies and self.device == "cpu"

    def bands(self, width: int) -> int:
        """In how many bands of columns a held graph is best multiplied, or 0 for none."""
        count = math.ceil(self.matrix_rows * width * self.value_bytes / _BAND_BYTES)
        pays = count > 1 and self.entries >= _LEAST_BAND_ENTRIES * count * self.matrix_rows
        return count * (
            pays and width <= _WIDEST_BANDED and self.multiplies and self.device == "cpu"
        )

    def gathered_bytes(self, order: int) -> int:
        """About how much all its passes read from neighbours' rows, which is what takes time."""
        return self.entries * self.channels * self.value_bytes * (order if self.multiplies else 1)

    @property
    def entry_bytes(self) -> int:
        return 8 if self.weighted else 4

    @property
    def value_bytes(self) -> int:
        return 2 if self.precision == "half" else 4


@dataclass(frozen=True, kw_only=True)
class BlockPlan:
    block_channels: int
    threads: int
    holds_graph: bool  # whether the graph stays in memory after its first pass
    peak_memory_bytes: int
    block_bytes: int  # of the blocks alone, which is what a checkpoint saves
    device_holds_graph: bool = False  # whether the graph stays on the GPU, or streams to it
    peak_device_bytes: int = 0
    kept_entries_bytes: int = 0  # room to hold the kept rows' entries, which last steps visit
    tries_tiles: bool = False
    bands: int = 0  # of columns, in which the graph is held


def plan_blocks(demand: Demand, machine: Machine) -> BlockPlan | None:
    """The fastest width and thread count that fit, or None if one channel is already too much."""
    group = demand.group_channels
    fair_share = group * math.ceil(math.ceil(demand.channels / group) / machine.workers)
    widest = min(max(group, _WIDEST_BLOCK[demand.device]), fair_share)
    plans = [
        _plan(demand, machine, width, threads)
        for width in (1 << power for power in range(widest.bit_length()))
        for threads in range(1, machine.threads + 1)
        if memory_needed(demand, width, threads) <= machine.memory_bytes
        and device_memory_needed(demand, width) <= machine.device_bytes
    ]

    def speed(plan: BlockPlan) -> tuple[int, ...]:
        width, threads = plan.block_channels, plan.threads
        if demand.device == "cuda":
            return width * (_HELD_GRAPH_GAIN if plan.device_holds_graph else 1), threads
        # A narrow gather still costs a whole cache line.
        useful_bytes = min(width * demand.value_bytes, 4 * CACHE_LINE_CHANNELS)
        return threads * useful_bytes, plan.bands > 0, width, threads

    return max(plans, key=speed, default=None)


def _plan(demand: Demand, machine: Machine, width: int, threads: int) -> BlockPlan:
    host, card = memory_needed(demand, width, threads), device_memory_needed(demand, width)
    graph = demand.entries * demand.entry_bytes
    on_card = demand.device == "cuda" and card + graph <= machine.device_bytes
    on_host = not on_card and host + graph <= machine.memory_bytes
    bands = demand.bands(width)
    # Each row has a float32 sum, a count of what is left of it, and a short count for each band.
    banding = demand.matrix_rows * (4 * width + 4 + 2 * bands)
    banded = bands > 0 and host + graph + banding <= machine.memory_bytes
    return BlockPlan(
        block_channels=width,
        threads=threads,
        holds_graph=on_host,
        peak_memory_bytes=host + on_host * graph + banded * banding,
        block_bytes=demand.value_bytes * width * demand.block_rows,
        device_holds_graph=on_card,
        peak_device_bytes=card + on_card * graph,
        tries_tiles=demand.tries_tiles(width),
        bands=banded * bands,
    )


def memory_needed(demand: Demand, width: int, threads: int) -> int:
    """Peak memory of a process that streams the graph past blocks of `width` channels."""
    span = min(SPAN_ROWS, demand.matrix_rows, 2**20 // demand.group_channels)
    buffers = 2 * demand.entry_chunk * demand.entry_bytes + span * (16 * demand.group_channels + 32)
    shared = demand.process_bytes + demand.matrix_rows * demand.entry_bytes
    if demand.device == "cuda":  # torch rounds a pinned buffer up to a power of two
        pinned = 4 * _slab_entries(demand) * demand.entry_bytes
        shared += CUDA_PROCESS_BYTES + pinned + _SEGMENT_BYTES * demand.matrix_rows
    else:
        shared += demand.value_bytes * width * demand.block_rows
    if demand.tries_tiles(width):
        shared += threads * (TILE_SUM_BYTES + 2 * demand.entry_chunk * (demand.entry_bytes + 4))
    return shared + (threads + READERS) * buffers


def device_memory_needed(demand: Demand, width: int) -> int:
    """Peak memory of a GPU to which the graph streams, or 0 for a job on the CPU."""
    if demand.device == "cpu":
        return 0
    slab, blocks = _slab_entries(demand), demand.value_bytes * width * demand.block_rows
    sums = 8 * width * (slab // 128 + 2 * min(MOST_SHARES, 2 * demand.matrix_rows))
    if demand.multiplies and demand.precision == "half":
        sums += 16 * width * min(ROUNDING_ROWS, demand.matrix_rows + slab // 128)
    # Each row has a degree and a segment, and a long one a segment for every 256 entries or so.
    layout = 4 * demand.matrix_rows + _SEGMENT_BYTES * (demand.matrix_rows + demand.entries // 128)
    return CUDA_SPARE_BYTES + blocks + layout + 2 * slab * demand.entry_bytes + sums


def _slab_entries(demand: Demand) -> int:
    return min(demand.entries, SLAB_CHUNKS * demand.entry_chunk)
