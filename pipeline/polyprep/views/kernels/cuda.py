"""The GPU's kernels, in Triton: the same sums as `lanczos` makes on the CPU.

Every sum runs in a fixed order within one thread, without atomics, so a channel's bits depend on
neither the block's width nor the shape of a launch. Places in a block are 64-bit. Node numbers
arrive as the int32 with their bits, since torch does little with uint32.
"""

import triton
import triton.language as tl

MULTIPLY, MEAN, MAXIMUM = (tl.constexpr(number) for number in range(3))


@triton.jit
def count_up(out: tl.tensor, COUNT: tl.constexpr) -> None:
    """The least that shows whether Triton can compile and launch a kernel here."""
    numbers = tl.arange(0, COUNT)
    tl.store(out + numbers, numbers.to(tl.float32))


@triton.jit
def _place(nodes: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """Where some nodes' rows lie in a block, as (nodes, WIDTH)."""
    rows = nodes.to(tl.uint32, bitcast=True).to(tl.int64)
    return rows[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]


@triton.jit
def _finish(
    total: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    degrees: tl.tensor,
    before: tl.tensor,
    out: tl.tensor,
    factors: tl.tensor,
    OPERATION: tl.constexpr,
    WIDTH: tl.constexpr,
) -> tl.tensor:
    """Turn the joined neighbours of `rows` into their results, and return those unrounded."""
    place = _place(rows, WIDTH)
    if OPERATION == MAXIMUM:
        result = tl.where(total > -float("inf"), total, 0.0)
    else:
        degree = tl.load(degrees + rows.to(tl.uint32, bitcast=True).to(tl.int64), live, 1.0)
        result = tl.div_rn(total, tl.broadcast_to(degree[:, None], total.shape))
    if OPERATION == MULTIPLY:
        channels = factors + tl.arange(0, WIDTH)[None, :]
        earlier = tl.load(before + place, live[:, None], 0.0).to(tl.float32)
        result = result * tl.load(channels) - earlier * tl.load(channels + WIDTH)
    tl.store(out + place, result.to(out.dtype.element_ty), live[:, None])
    return result


@triton.jit
def _note_rounding(
    roundings: tl.tensor,
    slots: tl.tensor,
    has_slot: tl.tensor,
    exact: tl.tensor,
    rows: tl.tensor,
    live: tl.tensor,
    degrees: tl.tensor,
    u: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    """Write each row's terms of ⟨e, u⟩ and ⟨e, w⟩, side by side, to its slot of `roundings`.

    w is `exact` rounded to float16, and e is what that added. A row that is not live has zeros.
    """
    held = exact.to(tl.float16).to(tl.float32)
    degree = tl.load(degrees + rows.to(tl.uint32, bitcast=True).to(tl.int64), live, 1.0)
    own = tl.load(u + _place(rows, WIDTH), live[:, None], 0.0).to(tl.float32)
    error, at = (held - exact) * degree[:, None], roundings + _place(2 * slots, WIDTH)
    tl.store(at, tl.where(live[:, None], error * own, 0.0), has_slot[:, None])
    tl.store(at + WIDTH, tl.where(live[:, None], error * held, 0.0), has_slot[:, None])


@triton.jit(do_not_specialize=["first", "stop", "runs"])
def gather(
    table: tl.tensor,
    first: tl.tensor,
    stop: tl.tensor,
    runs: tl.tensor,
    neighbors: tl.tensor,
    weights: tl.tensor,
    partials: tl.tensor,
    u: tl.tensor,
    roundings: tl.tensor,
    degrees: tl.tensor,
    before: tl.tensor,
    out: tl.tensor,
    factors: tl.tensor,
    OPERATION: tl.constexpr,
    WIDTH: tl.constexpr,
    SEGMENTS: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    """Join the rows of u that each segment of `neighbors` names, from `first` up to `stop`.

    `table` has a segment's start, length and row. The first `runs` segments are parts of long
    rows, and go to `partials`. The others are whole rows, and are finished here. `roundings`, if
    given, gets a slot for each segment.
    """
    slot = tl.program_id(0) * SEGMENTS + tl.arange(0, SEGMENTS)
    number = first + slot
    live, about = number < stop, table + 3 * number.to(tl.int64)
    start, length = tl.load(about, live, 0), tl.load(about + 1, live, 0)
    nothing: tl.constexpr = -float("inf") if OPERATION == MAXIMUM else 0.0
    total = tl.full((SEGMENTS, WIDTH), nothing, tl.float32)
    columns, done, longest = u + tl.arange(0, WIDTH)[None, :], 0, tl.max(length)
    # Only scalars count up: Triton would pass a tensor of places through shared memory.
    while done < longest:
        for step in tl.static_range(UNROLL):
            entry, has = start + (done + step), length > done + step
            node = tl.load(neighbors + entry, has, 0).to(tl.uint32, bitcast=True)
            at = columns + node.to(tl.int64)[:, None] * WIDTH
            value = tl.load(at, has[:, None], nothing).to(tl.float32)
            if weights is not None:
                value *= tl.load(weights + entry, has, 0.0)[:, None]
            total = tl.maximum(total, value) if OPERATION == MAXIMUM else total + value
        done += UNROLL
    tl.store(partials + _place(number, WIDTH), total, (live & (number < runs))[:, None])
    rows, whole = tl.load(about + 2, live, 0), live & (number >= runs)
    exact = _finish(total, rows, whole, degrees, before, out, factors, OPERATION, WIDTH)
    if roundings is not None:
        _note_rounding(roundings, slot, live, exact, rows, whole, degrees, u, WIDTH)


@triton.jit(do_not_specialize=["first_finished", "last_finished"])
def finish_long_rows(
    rows: tl.tensor,
    bounds: tl.tensor,
    first_finished: tl.tensor,
    last_finished: tl.tensor,
    partials: tl.tensor,
    carried: tl.tensor,
    to_carry: tl.tensor,
    u: tl.tensor,
    roundings: tl.tensor,
    degrees: tl.tensor,
    before: tl.tensor,
    out: tl.tensor,
    factors: tl.tensor,
    OPERATION: tl.constexpr,
    WIDTH: tl.constexpr,
    UNROLL: tl.constexpr,
) -> None:
    """Join each long row's partials, from `bounds[i]` to `bounds[i+1]`, in float64.

    The first row began in an earlier launch and has `carried` already. The last may go on in a
    later one, and leaves its total in `to_carry`.
    """
    i = tl.program_id(0)
    one, channels = tl.arange(0, 1), tl.arange(0, WIDTH)[None, :]
    nothing: tl.constexpr = -float("inf") if OPERATION == MAXIMUM else 0.0
    total = tl.load(carried + channels, (i + one == 0)[:, None], nothing)
    run, stop = tl.load(bounds + i), tl.load(bounds + i + 1)
    while run < stop:
        for step in tl.static_range(UNROLL):
            at = run + step + one
            value = tl.load(partials + _place(at, WIDTH), (at < stop)[:, None], nothing)
            value = value.to(tl.float64)
            total = tl.maximum(total, value) if OPERATION == MAXIMUM else total + value
        run += UNROLL
    tl.store(to_carry + channels, total, (i + one == tl.num_programs(0) - 1)[:, None])
    live = (i + one >= first_finished) & (i + one <= last_finished)
    row = tl.load(rows + i + one)
    joined = total.to(tl.float32)
    exact = _finish(joined, row, live, degrees, before, out, factors, OPERATION, WIDTH)
    if roundings is not None:
        _note_rounding(roundings, i + one, one == 0, exact, row, live, degrees, u, WIDTH)


@triton.jit(do_not_specialize=["rows", "shares"])
def add_rows(
    values: tl.tensor,
    rows: tl.tensor,
    out: tl.tensor,
    shares: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Add rows s, s + shares, and so on of `values` to `out[s]`, in float64."""
    first = tl.program_id(0).to(tl.int64) * ROWS
    share, channels = first + tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    own, has_share = out + share[:, None] * WIDTH + channels, share < shares
    total = tl.load(own, has_share[:, None], 0.0)
    while first < rows:
        row = first + tl.arange(0, ROWS)
        live = (row < rows) & has_share
        total += tl.load(values + row[:, None] * WIDTH + channels, live[:, None], 0.0).to(
            tl.float64
        )
        first += shares
    tl.store(own, total, has_share[:, None])


@triton.jit(do_not_specialize=["rows", "shares"])
def sum_over_rows(
    w: tl.tensor,
    u: tl.tensor,
    amount: tl.tensor,
    degrees: tl.tensor,
    rows: tl.tensor,
    out: tl.tensor,
    shares: tl.tensor,
    WIDTH: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Shares of ⟨w, u⟩ and of 0: the pair `out[s]` sums over rows s, s + shares, and so on.

    With `amount`, first w -= amount·u. The shares are then those of ⟨w, w⟩ and ⟨e, w⟩, where e is
    what rounding added to w.
    """
    first = tl.program_id(0).to(tl.int64) * ROWS
    share, channels = first + tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    total = tl.full((ROWS, WIDTH), 0.0, tl.float64)
    rounding = tl.full((ROWS, WIDTH), 0.0, tl.float64)
    while first < rows:
        row = first + tl.arange(0, ROWS)
        live, place = (row < rows) & (share < shares), row[:, None] * WIDTH + channels
        left = tl.load(w + place, live[:, None], 0.0).to(tl.float32)
        right = tl.load(u + place, live[:, None], 0.0).to(tl.float32)
        degree = tl.load(degrees + row, live, 0.0).to(tl.float64)[:, None]
        if amount is not None:
            exact = left - right * tl.load(amount + channels)
            held = exact.to(w.dtype.element_ty)
            tl.store(w + place, held, live[:, None])
            left = held.to(tl.float32)
            right = left
            rounding += (left - exact).to(tl.float64) * left.to(tl.float64) * degree
        total += left.to(tl.float64) * right.to(tl.float64) * degree
        first += shares
    own = out + share[:, None] * (2 * WIDTH) + channels
    tl.store(own, total, (share < shares)[:, None])
    tl.store(own + WIDTH, rounding, (share < shares)[:, None])
