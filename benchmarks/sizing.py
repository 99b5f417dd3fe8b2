"""Projections of the basis stage on clusters: the planner, and a gather rate that you give.

python benchmarks/sizing.py --rate GATHERS_A_SECOND_ON_ONE_CORE [--cores 16] [--memory 64GiB]
"""

import argparse
import math

from polyprep.sizes import format_size, memory_budget
from polyprep.stages.plan import Machine, make_plan
from polyprep.stages.shape import CACHE_LINE_CHANNELS, Shape

# MAG240M has features for its papers only; users fill in the rest. Its shape here is the whole
# graph's. IGB-full is rounded, with every node kept.
SHAPES = {
    "papers100M": Shape(
        nodes=111_059_956, edges=1_615_685_872, channels=128, rows=1_546_782, order=10
    ),
    "MAG240M": Shape(
        nodes=244_160_499,
        edges=1_728_364_232,
        channels=768,
        rows=1_400_000,
        order=10,
        feature_dtype="float16",
    ),
    "IGB-full": Shape(
        nodes=269_000_000, edges=4_000_000_000, channels=1024, rows=269_000_000, order=10
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--memory", default="64GiB")
    given = parser.parse_args()
    print("| Graph | Workers | Busy | Block | Memory a worker | Store | Basis stage |")
    print("|---|---|---|---|---|---|---|")
    for name, shape in SHAPES.items():
        for workers in 1, 8, 64:
            plan = make_plan(shape, Machine(memory_budget(given.memory), given.cores, workers))
            lines = math.ceil(plan.block_channels / CACHE_LINE_CHANNELS)
            gathers = math.ceil(plan.blocks / workers) * shape.order * shape.entries * lines
            cells = name, workers, min(workers, plan.blocks), plan.block_channels
            sizes = map(format_size, (plan.peak_memory_bytes, plan.store_bytes))
            minutes = f"{gathers / (given.rate * plan.threads) / 60:.1f} min"
            print("|", " | ".join(map(str, (*cells, *sizes, minutes))), "|")


if __name__ == "__main__":
    main()
