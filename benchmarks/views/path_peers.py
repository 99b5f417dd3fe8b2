"""The path views of typed_graph.py, as one would make them in memory with scipy or torch.

python -m benchmarks.views.path_peers scipy|torch FOLDER VIEW...

Like polyprep, it shares prefixes and takes a last step for the kept rows alone. It prints the
seconds that the views took once the matrices were built.
"""

import sys
import time
import tomllib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp


def mean_matrix(edges: np.ndarray, shape: tuple[int, int], drop_loops: bool) -> sp.csr_array:
    senders, receivers = edges[:, edges[0] != edges[1]] if drop_loops else edges
    matrix = sp.csr_array((np.ones(len(senders), np.float32), (receivers, senders)), shape=shape)
    counts = np.diff(matrix.indptr)
    matrix.data[:] = np.repeat(1 / np.maximum(counts, 1).astype(np.float32), counts)
    return matrix


def multiplier(library: str, matrix: sp.csr_array) -> Callable[[np.ndarray], np.ndarray]:
    if library == "scipy":
        return matrix.dot
    import torch

    parts = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    tensor = torch.sparse_csr_tensor(*parts, matrix.shape, check_invariants=False)
    return lambda x: (tensor @ torch.from_numpy(x)).numpy()


def main(library: str, folder: Path, views: list[str]) -> None:
    graph = tomllib.loads((folder / "graph.toml").read_text())
    features = {kind: np.load(folder / f"{kind}.npy") for kind in graph["nodes"]}
    kept, paths = np.flatnonzero(np.load(folder / "labels.npy") >= 0), [v.split("/") for v in views]
    whole: dict[str, Any] = {}
    last: dict[str, Any] = {}
    for step in {step for path in paths for step in path[1:]}:
        relation, order = graph["edges"][step.lstrip("~")], -1 if step[0] == "~" else 1
        sender, receiver = (relation["from"], relation["to"])[::order]
        shape = len(features[receiver]), len(features[sender])
        matrix = mean_matrix(np.load(folder / relation["file"])[::order], shape, sender == receiver)
        whole[step] = multiplier(library, matrix)
        if receiver == graph["target"]:
            last[step] = multiplier(library, matrix[kept])

    @cache
    def after(*path: str) -> np.ndarray:
        if len(path) == 1:
            return features[path[0].removesuffix(".features")]
        return whole[path[-1]](after(*path[:-1]))

    started = time.perf_counter()
    for number, path in enumerate(paths):
        np.save(folder / f"view{number}.npy", last[path[-1]](after(*path[:-1])))
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])
