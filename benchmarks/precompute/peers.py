"""The whole job beside its peers: each a process, from files on disk to K=10 saved rows.

python -m benchmarks.precompute.peers [--nodes 1000000] [--repeats 3] [--peers pyg torch graphblas]

The contenders take turns, and each one's best time counts. GraphBLAS needs
`pip install python-graphblas`.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import polyprep
from benchmarks.fixtures import save_graph
from benchmarks.measuring import GIB, POLYPREP, Measured, machine, measure, stage_seconds
from benchmarks.precompute.ceiling import bare_seconds
from polyprep.inputs.named.generator import GeneratedGraph

PRECISIONS = {"half": "polyprep, half", "single": "polyprep, single"}
PEERS = {"graphblas": "GraphBLAS powers", "torch": "Lanczos in torch", "pyg": "PyG SIGN"}


def run_polyprep(folder: Path, precision: str, *flags: object) -> Measured:
    shutil.rmtree(folder / precision, ignore_errors=True)
    os.sync()
    own = "--precision", precision, "--store", folder / precision, "--json"
    return measure([*POLYPREP, "precompute", *flags, *own])


def run_all(folder: Path, given: argparse.Namespace) -> dict[str, list[Measured]]:
    graph = GeneratedGraph.parse(f"generated:nodes={given.nodes},labeled=0.014")
    flags = [*save_graph(folder, graph), "--device", "cpu"]
    script, runs = Path(__file__).with_name("peer_scripts.py"), defaultdict(list)
    for precision in PRECISIONS:
        run_polyprep(folder, precision, *flags, "--order", min(given.order, 2))  # compiles kernels
    for _ in range(given.repeats):
        for precision, label in PRECISIONS.items():
            runs[label].append(run_polyprep(folder, precision, *flags, "--order", given.order))
        for name in given.peers:
            runs[PEERS[name]].append(
                measure([sys.executable, script, name, folder, given.order, "cpu"])
            )
    return runs


def check_agreement(folder: Path, peers: list[str]) -> None:
    """PyG keeps the input's few self loops, so it agrees less closely than the others."""
    for precision in PRECISIONS:
        store = polyprep.open_store(folder / precision)
        for name in peers:
            ours, theirs = (
                store.read(None if name == "torch" else "monomial"),
                folder / f"{name}.npy",
            )
            error = np.linalg.norm(ours - np.load(theirs)) / np.linalg.norm(ours)
            print(f"{precision} differs from {name} by {error:.1e}")
            assert error < (2e-3 if name == "graphblas" else 1e-2 + 10 / store.nodes)


def report_stages(runs: dict[str, list[Measured]], bare: float) -> None:
    basis = {}
    for precision, label in PRECISIONS.items():
        stages = stage_seconds(json.loads(min(runs[label], key=lambda run: run.seconds).output))
        print(f"{label}:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in stages.items()))
        basis[precision] = stages["basis"]
    print(f"the basis stage is {basis['single'] / basis['half']:.2f}x as fast in half precision")
    shares = ", ".join(f"{name} {seconds / bare:.2f}x" for name, seconds in basis.items())
    print(f"a bare float32 gather takes {bare:.1f} s; the basis stage, to that: {shares}")


def report(runs: dict[str, list[Measured]]) -> None:
    figures = {
        label: (min(run.seconds for run in own), max(run.peak_bytes for run in own) / GIB)
        for label, own in runs.items()
    }
    base = figures[PEERS["pyg"]]
    for label, (seconds, peak) in figures.items():
        print(
            f"{label:18} {seconds:6.1f} s {peak:5.2f} GiB   {base[0] / seconds:.2f}x PyG's speed "
            f"in {peak / base[1]:.0%} of its memory   {[round(r.seconds, 1) for r in runs[label]]}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--order", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["pyg"])
    given = parser.parse_args()
    given.peers = [name for name in PEERS if name in (*given.peers, "pyg")]
    with tempfile.TemporaryDirectory(dir=".") as name:
        runs = run_all(folder := Path(name), given)
        print(f"{machine()}; generated graph of {given.nodes:,} nodes")
        report(runs)
        result = json.loads(runs[PRECISIONS["single"]][-1].output)
        report_stages(runs, bare_seconds(result))
        check_agreement(folder, given.peers)


if __name__ == "__main__":
    main()
