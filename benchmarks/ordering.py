"""Does renumbering the nodes, so that gathers reuse the cache, pay for itself?

python benchmarks/ordering.py [--nodes 1000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

import polyprep
from fixtures import save_graph
from measuring import machine
from peer_scripts import normalized

ORDERINGS = {
    "as given": lambda edges, nodes: np.arange(nodes),
    "by degree": lambda edges, nodes: np.argsort(-np.bincount(edges.ravel(), minlength=nodes)),
    "reverse Cuthill-McKee": lambda edges, nodes: reverse_cuthill_mckee(
        normalized(edges, nodes), symmetric_mode=True
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    nodes = parser.parse_args().nodes
    print(f"{machine()}; generated graph of {nodes:,} nodes")
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        save_graph(folder, nodes)
        files = {part: folder / f"{part}.npy" for part in ("edges", "features", "labels")}
        given = {part: np.load(file) for part, file in files.items()}
        job = files | {"nodes": "labeled", "store": folder / "store", "overwrite": True}
        polyprep.precompute(**job, order=1)  # compiles the kernels
        for label, ordering in ORDERINGS.items():
            started = time.perf_counter()
            old = ordering(given["edges"], nodes)
            renumbered = {part: given[part][old] for part in ("features", "labels")}
            renumbered["edges"] = np.argsort(old)[given["edges"]]
            cost = time.perf_counter() - started
            for part, values in renumbered.items():
                np.save(files[part], values)
            basis = polyprep.precompute(**job).stages[-1].seconds
            print(f"{label:22} renumbering {cost:5.2f} s, basis stage {basis:5.2f} s")


if __name__ == "__main__":
    main()
