"""Projections of the basis stage on clusters: the planner, and this machine's gather rate.

python -m benchmarks.precompute.sizing [--cores 16] [--memory 64GiB]

Measuring the rate takes 8 GB of memory.
"""

import argparse
import math
import tempfile

from benchmarks.measuring import machine
from benchmarks.precompute.tiles import rates
from polyprep.core.machine import Machine
from polyprep.core.sizes import format_size, memory_budget
from polyprep.engine.dry_run import outline
from polyprep.engine.plan import Needs, make_plan
from polyprep.engine.request.request import Request
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.store.manifest import Manifest
from polyprep.views.kernels.simd import CACHE_LINE_BYTES

GRAPHS = {"papers100M": {}, "MAG240M": {"paths": 0}, "igb-full": {}}


def needs_for(**options: object) -> Needs:
    """What `precompute(**options)` would need for a new store, on whatever machine."""
    job = outline(Request(PrecomputeSettings.given(None, **options)), Manifest())
    return job.needs("cuda" if options.get("device") == "cuda" else "cpu")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--memory", default="64GiB")
    parser.add_argument("--rate", type=float, help="gathers a second on a core; default: measure")
    given = parser.parse_args()
    rate = given.rate or max(rates(111_059_956, width=32, threads=1).values())
    print(f"{machine()}: {rate / 1e6:.0f}M gathers a second on one core\n")
    print("| Graph | Workers | Busy | Block | Memory a worker | Store | Basis stage |")
    print("|---|---|---|---|---|---|---|")
    for name, options in GRAPHS.items():
        with tempfile.TemporaryDirectory() as empty:
            needs = needs_for(dataset=name, data_dir=empty, store=f"{empty}/store", **options)
        demand, order = needs.work[0].demand(0), needs.work[0].contents.order
        for workers in 1, 8, 64:
            plan = make_plan(needs, Machine(memory_budget(given.memory), given.cores, workers))
            lines = math.ceil(plan.block_channels * demand.value_bytes / CACHE_LINE_BYTES)
            gathers = math.ceil(plan.blocks / workers) * order * demand.entries * lines
            cells = name, workers, min(workers, plan.blocks), plan.block_channels
            sizes = map(format_size, (plan.peak_memory_bytes, plan.store_bytes))
            minutes = f"{gathers / (rate * plan.threads) / 60:.1f} min"
            print("|", " | ".join(map(str, (*cells, *sizes, minutes))), "|")


if __name__ == "__main__":
    main()
