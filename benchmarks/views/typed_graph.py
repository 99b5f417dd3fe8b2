"""Path views of a generated graph of users, items and shops: beside scipy and torch, and killed.

python -m benchmarks.views.typed_graph [--nodes 5000000] [--memory 2GiB]
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

import polyprep
from benchmarks.measuring import GIB, POLYPREP, Measured, machine, measure
from benchmarks.views.resuming import kill_and_resume

CHANNELS, EDGES_A_NODE, LABELLED = 64, 14, 0.1
MEANS = "*.features/*s"  # every relation's name ends in s, and no maximum's does
TYPES = {"user": 0.4, "item": 0.5, "shop": 0.1}  # shares of the nodes
RELATIONS = {  # with their shares of the edges
    "buys": ("user", "item", 0.55),
    "follows": ("user", "user", 0.3),
    "visits": ("user", "shop", 0.1),
    "sells": ("shop", "item", 0.05),
}


def save_graph(folder: Path, nodes: int) -> None:
    """Degrees follow a power law, and ids say nothing about them."""
    rng, lines = np.random.default_rng(0), ['target = "user"']
    ids = {kind: rng.permutation(int(share * nodes)).astype("i4") for kind, share in TYPES.items()}

    def ends(kind: str, count: int, skew: float) -> np.ndarray:
        return ids[kind][(len(ids[kind]) * rng.random(count) ** skew).astype(int)]

    for kind, own in ids.items():
        np.save(folder / f"{kind}.npy", rng.standard_normal((len(own), CHANNELS), np.float32))
        lines += [f"[nodes.{kind}]", f'features = "{kind}.npy"']
    lines.insert(2, 'labels = "labels.npy"')
    draws = rng.random(len(ids["user"]))
    np.save(folder / "labels.npy", np.where(draws < LABELLED, draws < LABELLED / 2, -1))
    for name, (source, target, share) in RELATIONS.items():
        count = int(share * EDGES_A_NODE * nodes)
        np.save(folder / f"{name}.npy", [ends(source, count, 1.25), ends(target, count, 2)])
        lines += [f"[edges.{name}]", f'file = "{name}.npy"', "directed = true"]
        lines += [f'from = "{source}"', f'to = "{target}"']
    (folder / "graph.toml").write_text("\n".join(lines))


def command(folder: Path, memory: str, *flags: str) -> list[object]:
    inputs = "--graph", folder / "graph.toml", "--nodes", "labeled", "--views", MEANS
    return [*POLYPREP, "precompute", *inputs, "--store", folder / "s", "--memory", memory, *flags]


def report(label: str, run: Measured, view_seconds: float) -> None:
    print(
        f"{label}: {run.seconds:.1f} s in all, {view_seconds:.1f} s for the views, "
        f"peak {run.peak_bytes / GIB:.2f} GiB",
        flush=True,
    )


def precompute(label: str, folder: Path, memory: str, *flags: str) -> None:
    shutil.rmtree(folder / "s", ignore_errors=True)
    run = measure(command(folder, memory, "--json", *flags))
    result = json.loads(run.output)
    views = [stage for stage in result["stages"] if stage["name"].startswith("view")]
    report(f"{label}, {len(views)} views", run, sum(stage["seconds"] for stage in views))
    assert run.peak_bytes <= result["plan"]["peak_memory_bytes"] <= result["plan"]["memory_bytes"]


def compare_with_peers(folder: Path) -> None:
    store = polyprep.open_store(folder / "s")
    for library in "scipy", "torch":
        script = Path(__file__).with_name("path_peers.py")
        run = measure([sys.executable, "-W", "ignore", script, library, folder, *store.views])
        report(library, run, float(run.output))
        for number, name in enumerate(store.views):
            theirs = np.load(folder / f"view{number}.npy")
            np.testing.assert_allclose(store.read(view=name)[:, 0], theirs, atol=1e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--memory", default="2GiB")
    given = parser.parse_args()
    print(f"{machine()}; generated graphs")
    with tempfile.TemporaryDirectory(dir=".") as name:
        folder = Path(name)
        save_graph(folder, given.nodes // 10)
        precompute(f"{given.nodes // 10:,} nodes", folder, given.memory)
        save_graph(folder, given.nodes)
        precompute("in half precision", folder, given.memory, "--precision", "half")
        precompute(f"{given.nodes:,} nodes", folder, given.memory)
        compare_with_peers(folder)
        kill_and_resume(command(folder, given.memory), folder / "s")


if __name__ == "__main__":
    main()
