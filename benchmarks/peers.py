"""The whole job beside its peers: each a process, from files on disk to K=10 saved rows.

python benchmarks/peers.py [--nodes 1000000] [--repeats 5] [--plot docs/peers.png]
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import polyprep
from ceiling import bare_seconds
from fixtures import save_graph
from measuring import GIB, POLYPREP, Measured, machine, measure

ORDER = 10
PEERS = {"PyG SIGN": "pyg", "Lanczos in torch": "torch", "scipy powers": "scipy"}


def run_polyprep(folder: Path, flags: list[object], *more: object) -> Measured:
    shutil.rmtree(folder / "store", ignore_errors=True)
    os.sync()
    return measure([*POLYPREP, "precompute", *flags, "--store", folder / "store", "--json", *more])


def run_peer(folder: Path, name: str) -> Measured:
    return measure(
        [sys.executable, Path(__file__).with_name("peer_scripts.py"), name, folder, ORDER]
    )


def check_agreement(folder: Path, store: polyprep.Store) -> None:
    """PyG keeps the input's few self loops, so it agrees less closely than the others."""
    for name, basis, most in (
        ("scipy", "monomial", 1e-4),
        ("pyg", "monomial", 1e-2),
        ("torch", None, 1e-2),
    ):
        theirs = np.load(folder / f"{name}.npy")
        error = np.linalg.norm(store.read(basis) - theirs) / np.linalg.norm(theirs)
        print(f"relative difference from {name}: {error:.1e}")
        assert error < most


def plot(figures: dict[str, tuple[float, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.6), layout="constrained")
    colours = ["#1b6ca8" if name.startswith("polyprep") else "#b0b7bd" for name in figures]
    titles = "Seconds, from files on disk to saved rows", "Peak memory, GiB"
    for column, axes in enumerate(figure.subplots(1, 2, sharey=True)):
        values = [pair[column] for pair in figures.values()]
        axes.bar_label(axes.barh(list(figures), values, color=colours), fmt="%.1f", padding=3)
        axes.set(title=titles[column], xticks=[], xlim=(0, 1.15 * max(values)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.invert_yaxis()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5, help="of polyprep; each peer runs once")
    parser.add_argument("--plot")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        flags = save_graph(folder, arguments.nodes)
        run_polyprep(folder, flags, "--order", 1)  # compiles the kernels
        runs = {label: [run_peer(folder, name)] for label, name in PEERS.items()} | {"polyprep": []}
        results, shares = [], []
        for _ in range(arguments.repeats):
            runs["polyprep"].append(run := run_polyprep(folder, flags))
            results.append(result := json.loads(run.output))
            store = polyprep.open_store(folder / "store")
            shares.append(bare_seconds(store, result) / result["stages"][-1]["seconds"])
        check_agreement(folder, store)
    figures = {
        label: (
            statistics.median(run.seconds for run in runs[label]),
            max(run.peak_bytes for run in runs[label]) / GIB,
        )
        for label in reversed(runs)
    }
    print(f"{machine()}; generated graph of {arguments.nodes:,} nodes; medians")
    base = figures["PyG SIGN"]
    for label, (seconds, peak) in figures.items():
        each_run = [round(run.seconds, 1) for run in runs[label]]
        print(
            f"{label:18} {seconds:6.1f} s {peak:5.2f} GiB   {base[0] / seconds:.2f}x PyG's speed "
            f"in {peak / base[1]:.0%} of its memory   {each_run}"
        )
    stages = {
        stage["name"]: statistics.median(result["stages"][i]["seconds"] for result in results)
        for i, stage in enumerate(results[0]["stages"])
    }
    print("stages:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in stages.items()))
    each_share = ", ".join(f"{share:.0%}" for share in shares)
    print(f"basis stage at {statistics.median(shares):.0%} of a bare gather's speed ({each_share})")
    if arguments.plot:
        plot(figures, arguments.plot)


if __name__ == "__main__":
    main()
