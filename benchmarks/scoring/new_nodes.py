"""What `score_new` costs in accuracy, beside a new precompute.

    python -m benchmarks.scoring.new_nodes cora pubmed minesweeper [--signals all]

A tenth of the nodes are left out of the store and of training. They are then scored by
`score_new`, which knows only their edges to the other nodes, and by `predict` on a store of the
whole graph that was made with `like`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics import roc_auc_score

import polyprep
from polyprep.inputs.in_memory import InMemory, load_graph
from polyprep.settings.inputs import InputSettings


def held_out(graph: InMemory, seed: int, folder: Path, signals: str | None) -> list[float]:
    nodes, labels = len(graph.features), graph.labels[:, 0].astype(int)
    new, old = np.split(np.random.default_rng(seed).permutation(nodes), [nodes // 10])
    a = sparse.coo_array((np.ones(graph.edges.shape[1]), tuple(graph.edges)), (nodes, nodes))
    a = (a + a.T).tocsr()
    # The known nodes come first in both stores, so that they have the same ids.
    order = np.concatenate([old, new])
    a, features, known = a[order][:, order], graph.features[order], len(old)
    roles = np.random.default_rng(seed).choice(3, known, p=[0.6, 0.2, 0.2])
    splits = {
        name: np.flatnonzero(roles == role) for role, name in enumerate(["train", "valid", "test"])
    }
    polyprep.precompute(
        edges=np.stack(a[:known, :known].nonzero()),
        features=features[:known],
        labels=labels[old],
        splits=splits,
        transform=graph.transform,
        signals=signals,
        store=folder / "old.zarr",
    )
    run = polyprep.train(store=folder / "old.zarr", out=folder / "run")
    polyprep.precompute(
        edges=np.stack(a.nonzero()),
        features=features,
        labels=np.concatenate([labels[old], np.full(len(new), -1)]),
        splits=splits,
        like=run,
        nodes="all",
        store=folder / "whole.zarr",
    )
    tables = (
        polyprep.predict(run, store=folder / "whole.zarr", nodes=np.arange(known, nodes)).table,
        polyprep.load_run(run).score_new(features[known:], list(a[known:, :known].tolil().rows)),
    )
    if graph.label_info.task == "binary":
        return [100 * roc_auc_score(labels[new], table["score_1"]) for table in tables]
    return [100 * np.mean(table["prediction"].to_numpy() == labels[new]) for table in tables]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--signals")
    given = parser.parse_args()
    print("| | New precompute | `score_new` | Largest loss |\n|---|---|---|---|")
    for name in given.datasets:
        graph, scores = load_graph(InputSettings(dataset=name)), []
        # From 1: the first tenth of seed 0's permutation holds nothing but minesweeper's mines.
        for seed in range(1, given.seeds + 1):
            with tempfile.TemporaryDirectory() as folder:
                scores.append(held_out(graph, seed, Path(folder), given.signals))
        (whole, new), loss = np.mean(scores, axis=0), -np.diff(scores).min()
        print(f"| {name} | {whole:.1f} | {new:.1f} | {loss:.1f} |", flush=True)


if __name__ == "__main__":
    main()
