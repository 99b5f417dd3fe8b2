"""The label views beside the features' basis, on a generated part of papers100M's shape.

python -m benchmarks.views.label_views [--scale 0.1] [--precision half] [--memory 3GiB]
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measuring import GIB, POLYPREP, machine, measure

NODES, EDGES, LABELLED, CLASSES = 111_059_956, 1_615_685_872, 1_546_782, 172


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--precision", default="half")
    parser.add_argument("--memory", default="3GiB")
    given = parser.parse_args()
    name = (
        f"generated:nodes={NODES * given.scale:.0f},edges={EDGES * given.scale:.0f},"
        f"classes={CLASSES},labeled={LABELLED / NODES}"
    )
    flags = "--views", "features,labels*", "--precision", given.precision, "--memory", given.memory
    with tempfile.TemporaryDirectory(dir=".") as folder:
        store = Path(folder) / "store"
        run = measure(
            [*POLYPREP, "precompute", "--dataset", name, *flags, "--store", store, "--json"]
        )
    result = json.loads(run.output)
    seconds = {stage["name"]: stage["seconds"] for stage in result["stages"]}
    print(f"{machine()}; {name}; {given.precision} precision. Basis: {seconds['basis']:.1f} s")
    for title, prefix in ("Paths of labels", "view:labels/"), ("Far labels", "view:labels:far"):
        taken = sum(each for stage, each in seconds.items() if stage.startswith(prefix))
        print(f"{title}: {taken:.1f} s, which is {taken / seconds['basis']:.2f} of the basis")
    print(f"Peak {run.peak_bytes / GIB:.2f} GiB")
    assert run.peak_bytes <= result["plan"]["peak_memory_bytes"]


if __name__ == "__main__":
    main()
