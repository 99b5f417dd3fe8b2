"""What half precision costs: the error of T_k(P)x for k ≤ 10, as a share of ‖x‖.

python -m benchmarks.precompute.rounding [--data-dir DIR] [--device cuda] [GRAPH ...]

A GRAPH is a data set's name, or the number of random edges around a hub. With TRITON_INTERPRET=1,
--device cuda runs the GPU's kernels on the CPU, which takes minutes for the hub alone.
"""

import argparse
import tempfile
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

import polyprep
from benchmarks.precompute.peer_scripts import normalized
from polyprep.core.events import quiet
from polyprep.inputs.in_memory import load_graph
from polyprep.settings.inputs import InputSettings

GRAPHS = "cora", "chameleon", "pubmed", "minesweeper", "8000000", "1200000", "0"


class Errors(NamedTuple):
    """The worst over k. Channels of zeros are left out."""

    all_channels: float
    each_channel: np.ndarray


def chebyshev_errors(store: polyprep.Store, p: sp.csr_array, x: np.ndarray) -> Errors:
    """Against the Chebyshev recurrence in float64."""
    found, x = store.read("chebyshev"), x.astype(float)
    errors, term, following = [], x, p @ x
    for k in range(store.order + 1):
        errors.append(np.linalg.norm(found[:, k] - term, axis=0))
        term, following = following, 2 * (p @ following) - term
    lengths = np.linalg.norm(x, axis=0)
    together = np.linalg.norm(errors, axis=1).max() / np.linalg.norm(lengths)
    return Errors(together, np.max(errors, axis=0)[lengths > 0] / lengths[lengths > 0])


def hub_graph(other_edges: int, nodes: int = 1_000_001) -> tuple[np.ndarray, np.ndarray]:
    """A star and random edges. The channels are constant, one-hot twice, near 1e9 and near 1e-9."""
    random, ids = np.random.default_rng(0), np.arange(nodes)
    edges = np.c_[random.integers(0, nodes, (2, other_edges)), [np.full(nodes, 7), ids]]
    noise = random.normal(size=nodes)
    channels = ids >= 0, ids == 7, ids == 99, 1e9 * (noise + 1), 1e-9 * noise
    return edges, np.stack(channels, axis=1, dtype=np.float32)


def report(name: str, edges: np.ndarray, x: np.ndarray, device: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = polyprep.precompute(
            edges=edges, features=x, precision="half", device=device, store=folder
        )
        together, each = chebyshev_errors(polyprep.open_store(result), normalized(edges, len(x)), x)
    figures = f"{together:.1e} {np.median(each):.1e} {each.max():.1e}"
    print(f"{name:28} {figures}   {(each > 2e-3).sum()} of {len(each)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("graphs", nargs="*", default=GRAPHS)
    given = parser.parse_args()
    if given.device == "cuda":
        from polyprep.views.backends import cuda

        if cuda.INTERPRETED:  # which pays for each thread block, whose size affects no bits
            cuda.TILE_BYTES = 2**17
    print("All channels together, the median channel, the worst, and how many are above 2e-3")
    for name in given.graphs:
        if name.isdigit():
            report(f"a hub, and {int(name):,} edges", *hub_graph(int(name)), given.device)
        else:
            graph = load_graph(InputSettings(dataset=name, data_dir=given.data_dir), quiet)
            report(name, graph.edges, graph.features, given.device)


if __name__ == "__main__":
    main()
