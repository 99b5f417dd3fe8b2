"""The basis stage in both precisions under one memory cap, beside a bare float32 gather.

python -m benchmarks.precompute.precision [--scale 0.1]

The graph is generated, as a fraction of ogbn-papers100M's shape. The cap is that fraction of 15GiB,
which holds one cache line of each vector: 32 channels in half precision, and 16 in single.
"""

import argparse
import json
import tempfile

from benchmarks.fixtures import papers100m, scaled_memory
from benchmarks.measuring import GIB, POLYPREP, machine, measure, stage_seconds
from benchmarks.precompute.ceiling import bare_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.1)
    scale, basis = parser.parse_args().scale, {}
    graph, memory = papers100m(scale), scaled_memory(15, scale)
    print(f"{machine()}; {graph.name}; --memory {memory}", flush=True)
    with tempfile.TemporaryDirectory(dir=".") as store:
        flags = "--dataset", graph.name, "--memory", memory, "--store", store, "--overwrite"
        for precision in "half", "single":
            run = measure([*POLYPREP, "precompute", *flags, "--precision", precision, "--json"])
            result = json.loads(run.output)
            plan, stages = result["plan"], stage_seconds(result)
            basis[precision], bare = stages["basis"], bare_seconds(result)
            print(
                f"{precision}, blocks of {plan['block_channels']}: {run.seconds:.1f} s (graph "
                f"{stages['graph']:.1f}, basis {stages['basis']:.1f}), peak "
                f"{run.peak_bytes / GIB:.2f} GiB, planned {plan['peak_memory_bytes'] / GIB:.2f}; "
                f"the basis takes {stages['basis'] / bare:.2f}x a bare gather's {bare:.1f} s",
                flush=True,
            )
    print(f"the basis stage is {basis['single'] / basis['half']:.2f}x as fast in half precision")


if __name__ == "__main__":
    main()
