"""A mid-sized graph's multiply, in bands and row by row.

python -m benchmarks.precompute.bands [--nodes 250000 1000000 2000000] [--degree 29]

Each way has the block width that the plan would give it, holds the graph, and runs on all cores.
"""

import argparse
import os
import statistics
import tempfile
import timeit
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np

import polyprep
from benchmarks.measuring import machine
from benchmarks.precompute.sizing import needs_for
from polyprep.core.machine import Machine
from polyprep.engine.plan import block_plan
from polyprep.store.folder import StoreFolder
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.backends.registry import open_backend


def seconds_a_channel(store: StoreFolder, precision: str, plans: list[BlockPlan]) -> list[float]:
    """Medians of nine rounds, in which the plans take turns. Bands have had their trial by then."""

    def timer(plan: BlockPlan):
        backend = stack.enter_context(open_backend(precision, "cpu", plan))
        graph, width = backend.open(store.matrix(None)), plan.block_channels
        (u, w), factors = backend.zeros([graph.rows] * 2, width), np.ones((2, width), np.float32)
        u[:] = 1
        multiply = partial(backend.multiply, graph, (u, w, w), factors)
        return lambda: timeit.timeit(multiply, number=1) / width

    with ExitStack() as stack:
        timers = list(map(timer, plans))
        rounds = [[timed() for timed in timers] for _ in range(14)][5:]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def compare(nodes: int, degree: float, folder: str) -> None:
    name = f"generated:nodes={nodes},edges={round(nodes * degree / 2)}"
    made = polyprep.precompute(dataset=f"{name},channels=1", store=folder, order=0)
    for precision in "single", "half":
        needs = needs_for(dataset=name, precision=precision)
        plan = block_plan(needs, needs.work[0], Machine(2**34, os.cpu_count()))
        title = f"{nodes:>9,} nodes of degree {degree:g}, {precision:6}:"
        if not plan.bands:
            print(title, "the plan has no bands")
            continue
        plans = [plan, replace(plan, block_channels=64, bands=0)]
        bands, rows = seconds_a_channel(StoreFolder.open(made), precision, plans)
        print(f"{title} {plan.bands} bands of {plan.block_channels} channels, {rows / bands:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[250_000, 1_000_000, 2_000_000])
    parser.add_argument("--degree", type=float, default=29)
    given = parser.parse_args()
    print(f"{machine()}; the speed in bands, to that by rows of 64 channels")
    for nodes in given.nodes:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            compare(nodes, given.degree, folder)


if __name__ == "__main__":
    main()
