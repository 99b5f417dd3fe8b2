"""CPU loops for graphs that fit in cache, at any width and in float32 or float64.

Nothing here checks bounds. Callers and callees share this file, or numba's cache goes stale.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from polyprep.core.compiled import fused_kernel, kernel

_RUN = 1024  # longer sums are made in runs: float32 alone is 1% off after a million terms


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _gather(_: Any, total: Any, x: Any, columns: Any, values: Any, span: Any, lanes: Any) -> Any:
    """With span = (start, stop, c): total[c:c+lanes] += Σ_e values[e]·x[columns[e], c:c+lanes].

    Plain loops keep this sum in memory; an explicit vector keeps it in registers.
    """
    if not isinstance(lanes, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total_, x_, columns_, values_ = (
            context.make_array(signature.args[i])(context, builder, args[i]) for i in range(4)
        )
        start, stop, channel = cgutils.unpack_tuple(builder, args[4])
        width = builder.extract_value(x_.shape, 1)
        i32, i64 = ir.IntType(32), ir.IntType(64)
        vector = ir.VectorType(context.get_data_type(x.dtype), lanes.literal_value)
        first_lane = ir.Constant(ir.VectorType(i32, lanes.literal_value), None)

        def at(array: Any, offset: Any) -> Any:
            place = builder.gep(array.data, [builder.add(offset, channel)])
            return builder.bitcast(place, vector.as_pointer())

        run = cgutils.alloca_once(builder, vector)
        builder.store(ir.Constant(vector, None), run)
        with cgutils.for_range_slice(builder, start, stop, i64(1)) as (entry, _):
            row = builder.zext(builder.load(builder.gep(columns_.data, [entry])), i64)
            value = builder.load(builder.gep(values_.data, [entry]))
            one = builder.insert_element(ir.Constant(vector, None), value, i32(0))
            neighbor = builder.load(at(x_, builder.mul(row, width)), align=4)
            weight = builder.shuffle_vector(one, one, first_lane)
            term = builder.fmul(weight, neighbor, flags=["contract"])
            builder.store(builder.fadd(builder.load(run), term, flags=["contract"]), run)
        target = at(total_, i64(0))
        summed = builder.fadd(builder.load(target, align=4), builder.load(run))
        builder.store(summed, target, align=4)
        return context.get_dummy_value()

    return types.void(total, x, columns, values, span, lanes), generate


@njit(inline="always")  # type: ignore[untyped-decorator]
def _row_product(total: Any, matrix: Any, x: Any, row: int) -> None:
    offsets, columns, values = matrix
    width, end = x.shape[1], offsets[row + 1]
    for start in range(offsets[row], end, _RUN):
        stop, channel = min(start + _RUN, end), 0
        while channel + 64 <= width:
            _gather(total, x, columns, values, (start, stop, channel), 64)
            channel += 64
        while channel + 16 <= width:
            _gather(total, x, columns, values, (start, stop, channel), 16)
            channel += 16
        while channel + 4 <= width:
            _gather(total, x, columns, values, (start, stop, channel), 4)
            channel += 4
        while channel < width:
            _gather(total, x, columns, values, (start, stop, channel), 1)
            channel += 1


@kernel
def multiply(matrix: Any, x: Any, out: Any, start: int, stop: int) -> None:
    """out += matrix @ x, on rows `start` to `stop`."""
    for row in range(start, stop):
        _row_product(out[row], matrix, x, row)


@fused_kernel
def step(matrix: Any, now: Any, before: Any, factors: Any, out: Any, start: int, stop: int) -> None:
    """out = factors[0]·(matrix @ now) + factors[1]·now + factors[2]·before, on some rows."""
    total = np.zeros(now.shape[1], now.dtype)
    scale, stay, back = factors[0], factors[1], factors[2]
    for row in range(start, stop):
        _row_product(total, matrix, now, row)
        for c in range(len(total)):
            out[row, c] = scale[c] * total[c] + stay[c] * now[row, c] + back[c] * before[row, c]
            total[c] = 0


@fused_kernel
def dot(left: Any, right: Any) -> Any:
    """The inner product of each column."""
    total, run = np.zeros(left.shape[1]), np.zeros(left.shape[1], left.dtype)
    for start in range(0, len(left), _RUN):
        for row in range(start, min(start + _RUN, len(left))):
            for c in range(len(run)):
                run[c] += left[row, c] * right[row, c]
        for c in range(len(run)):
            total[c] += run[c]
            run[c] = 0
    return total.astype(left.dtype)
