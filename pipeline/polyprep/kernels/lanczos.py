"""The loops of the recurrence, on blocks of shape (nodes, width).

A block holds u = D^-1/2 v, so that multiplying by P is a plain sum of neighbours' rows, and inner
products carry the weight D. A whole row is one explicit LLVM vector, because plain loops over it
do not vectorise. The tuple `lanes` has one item for each channel: its length is part of its type,
which is how the width is known when compiling. No operation mixes channels or is fused, so a
channel's bits are the same at every width.

Nothing here checks bounds.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

from polyprep.kernels import inlined, kernel

# How far a prefetch runs ahead of its use: this many channels' worth of rows, within these bounds.
AHEAD_CHANNELS, LEAST_AHEAD, MOST_AHEAD = 2048, 32, 128
UNCACHED_VALUES = 2**27  # the rows of a block this large are seldom met again
# LLVM's prefetch localities, for smaller blocks and for those. On AMD's Zen, a non-temporal hint
# keeps such rows from pushing the page tables out of the cache. On Intel's it costs a quarter of
# the speed, and fetching into the second-level cache is fastest.
_LOCALITIES = (3, 0) if binding.get_host_cpu_name().startswith("znver") else (2, 2)
RUN = 256  # longer rows are summed in runs: float32 alone is 1% off at degree 1M

Block = NDArray[np.float32]
Sums = NDArray[np.float64]
Numbers = NDArray[Any]
Lanes = tuple[int, ...]
I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        self.llvm = ir.VectorType(
            ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType(), width
        )
        super().__init__(f"Vector({dtype}, {width})")


register_model(Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _row_address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [builder.mul(args[1], I64(width))])


def _load(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    kind = Vector(array.dtype, len(lanes))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, kind.width)
        return builder.load(builder.bitcast(address, kind.llvm.as_pointer()), align=4)

    return kind(array, types.int64, lanes), generate


def _store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _row_address(context, builder, signature, args, value.width)
        builder.store(args[2], builder.bitcast(address, value.llvm.as_pointer()), align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, Vector(array.dtype, value.width)), generate


def _prefetcher(locality: int) -> Any:
    def typed(_: Any, array: Any, row: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
            function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
            address = _row_address(context, builder, signature, args, len(lanes))
            for line in range(0, len(lanes), 16):
                pointer = builder.bitcast(builder.gep(address, [I64(line)]), cgutils.voidptr_t)
                builder.call(function, [pointer, I32(0), I32(locality), I32(1)])  # read, data
            return context.get_dummy_value()

        return types.void(array, types.int64, lanes), generate

    return intrinsic(typed)


def _splat(_: Any, value: Any, lanes: Any) -> Any:
    kind = Vector(value, len(lanes))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(ir.Constant(kind.llvm, None), args[0], I32(0))
        everywhere = ir.Constant(ir.VectorType(I32, kind.width), None)
        return builder.shuffle_vector(first, first, everywhere)

    return kind(value, lanes), generate


def _conversion(instruction: str, dtype: Any) -> Any:
    def convert(_: Any, value: Any) -> Any:
        kind = Vector(dtype, value.width)
        return kind(value), lambda _, b, __, args: getattr(b, instruction)(args[0], kind.llvm)

    return intrinsic(convert)


def _define_operator(function: Any, instruction: str) -> None:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda _, builder, __, args: getattr(builder, instruction)(*args)

    apply = intrinsic(typed)
    overload(function)(lambda a, b: (lambda a, b: apply(a, b)) if isinstance(a, Vector) else None)


load, store, splat = map(intrinsic, (_load, _store, _splat))
prefetch_to_keep, prefetch_for_once = map(_prefetcher, _LOCALITIES)
widen, narrow = _conversion("fpext", types.float64), _conversion("fptrunc", types.float32)
_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


@inlined
def _degree(degrees: Numbers, row: int) -> Any:
    """1 for an isolated node: its sum is empty, so its row of P is still zero."""
    return np.float32(degrees[row]) if degrees[row] > 0 else np.float32(1)


@inlined
def _sum_run(neighbors: Any, weights: Any, start: int, stop: int, u: Any, lanes: Lanes) -> Any:
    total, last = splat(np.float32(0), lanes), len(neighbors) - 1
    ahead = np.uint64(min(max(AHEAD_CHANNELS // len(lanes), LEAST_AHEAD), MOST_AHEAD))
    for entry in range(np.uint64(start), np.uint64(stop)):
        coming = neighbors[min(entry + ahead, np.uint64(last))]
        if u.size < UNCACHED_VALUES:
            prefetch_to_keep(u, coming, lanes)
        else:
            prefetch_for_once(u, coming, lanes)
        total = total + _weighted(load(u, neighbors[entry], lanes), weights, entry, lanes)
    return total


def _weighted(value: Any, weights: Any, entry: Any, lanes: Lanes) -> Any:
    """`value` times its entry's weight. Without weights, this compiles to nothing."""


# numba compares this signature with the lambdas', annotations included.
@overload(_weighted)
def _choose_weighting(value, weights, entry, lanes):  # type: ignore[no-untyped-def]
    if isinstance(weights, types.NoneType):
        return lambda value, weights, entry, lanes: value
    return lambda value, weights, entry, lanes: value * splat(weights[entry], lanes)


@kernel
def sum_entries(
    out: Sums, neighbors: Any, weights: Any, start: int, stop: int, u: Block, lanes: Lanes
) -> None:
    """out = the sum of the rows of u that the entries `start` to `stop` name, however many."""
    total = splat(np.float64(0), lanes)
    for first in range(start, stop, RUN):
        total = total + widen(_sum_run(neighbors, weights, first, min(first + RUN, stop), u, lanes))
    store(out, 0, total)


@inlined
def _finish_row(total: Any, row: int, degrees: Any, blocks: Any, factors: Any, lanes: Lanes) -> Any:
    u, before, w = blocks
    degree = _degree(degrees, row)
    new = total * splat(np.float32(1) / degree, lanes) * load(factors, 0, lanes)
    new = new - load(before, row, lanes) * load(factors, 1, lanes)
    store(w, row, new)
    return widen(new * load(u, row, lanes) * splat(degree, lanes))


@kernel
def multiply_rows(
    neighbors: NDArray[np.uint32],
    weights: Block | None,
    entry: int,
    rows: tuple[int, int],
    counts: NDArray[np.uint32],
    degrees: Numbers,
    blocks: tuple[Block, Block, Block],
    factors: Block,
    lanes: Lanes,
) -> Sums:
    """w = factors[0]·D⁻¹Au - factors[1]·before on a range of rows, whose entries start at `entry`.

    `blocks` is (u, before, w), and w may be `before`. Returns the rows' share of ⟨w, u⟩.
    """
    out, dot, u = np.empty(len(lanes)), splat(np.float64(0), lanes), blocks[0]
    for row in range(*rows):
        stop = entry + counts[row]
        if stop - entry <= RUN:
            total = _sum_run(neighbors, weights, entry, stop, u, lanes)
        else:
            sum_entries(out, neighbors, weights, entry, stop, u, lanes)
            total = narrow(load(out, 0, lanes))
        dot = dot + _finish_row(total, row, degrees, blocks, factors, lanes)
        entry = stop
    store(out, 0, dot)
    return out


@kernel
def finish_rows(
    rows: NDArray[np.int64],
    totals: Sums,
    degrees: Numbers,
    blocks: tuple[Block, Block, Block],
    factors: Block,
    lanes: Lanes,
) -> Sums:
    """As `multiply_rows`, for rows whose neighbours are already summed in `totals`."""
    out, dot = np.empty(len(lanes)), splat(np.float64(0), lanes)
    for i in range(len(rows)):
        total = narrow(load(totals, i, lanes))
        dot = dot + _finish_row(total, rows[i], degrees, blocks, factors, lanes)
    store(out, 0, dot)
    return out


@kernel
def subtract(
    w: Block, u: Block, amount: Block, degrees: Numbers, start: int, stop: int, lanes: Lanes
) -> Sums:
    """w -= amount·u on a range of rows. Returns their share of ⟨w, w⟩."""
    out, square = np.empty(len(lanes)), splat(np.float64(0), lanes)
    for row in range(start, stop):
        new = load(w, row, lanes) - load(u, row, lanes) * load(amount, 0, lanes)
        store(w, row, new)
        square = square + widen(new) * widen(new * splat(_degree(degrees, row), lanes))
    store(out, 0, square)
    return out


@kernel
def inner(w: Block, u: Block, degrees: Numbers, start: int, stop: int, lanes: Lanes) -> Sums:
    """A range of rows' share of ⟨w, u⟩."""
    out, dot = np.empty(len(lanes)), splat(np.float64(0), lanes)
    for row in range(start, stop):
        degree = splat(np.float64(_degree(degrees, row)), lanes)
        dot = dot + widen(load(w, row, lanes)) * widen(load(u, row, lanes)) * degree
    store(out, 0, dot)
    return out


@kernel
def put_signal(
    u: Block, start: int, first: int, x: Numbers, offset: Sums, scale: Sums, degrees: Numbers
) -> None:
    """Enter the signal (x - offset)·scale into u, from row `start` and column `first`."""
    for i in range(len(x)):
        target, source = u[start + i, first:], x[i]
        inverse_root = 1 / np.sqrt(np.float64(_degree(degrees, start + i)))
        for c in range(len(source)):
            target[c] = (source[c] - offset[c]) * scale[c] * inverse_root


@kernel
def take_signal(
    u: Block, rows: NDArray[np.int64], first: int, scale: Block, degrees: Numbers
) -> Block:
    """scale·D^1/2·u at `rows`, from column `first`."""
    out = np.empty((len(rows), len(scale)), np.float32)
    for i in range(len(rows)):
        target, source = out[i], u[rows[i], first:]
        root = np.sqrt(_degree(degrees, rows[i]))
        for c in range(len(target)):
            target[c] = source[c] * root * scale[c]
    return out
