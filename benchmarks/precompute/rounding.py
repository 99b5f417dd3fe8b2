"""What half precision costs: the error of T_k(P)x for k ≤ 10, as a share of ‖x‖.

python -m benchmarks.precompute.rounding [--data-dir DIR]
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

REAL_GRAPHS = "cora", "chameleon", "pubmed", "minesweeper"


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


def report(name: str, edges: np.ndarray, x: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        result = polyprep.precompute(edges=edges, features=x, precision="half", store=folder)
        together, each = chebyshev_errors(polyprep.open_store(result), normalized(edges, len(x)), x)
    figures = f"{together:.1e} {np.median(each):.1e} {each.max():.1e}"
    print(f"{name:28} {figures}   {(each > 2e-3).sum()} of {len(each)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir")
    data_dir = parser.parse_args().data_dir
    print("All channels together, the median channel, the worst, and how many are above 2e-3")
    for name in REAL_GRAPHS:
        graph = load_graph(InputSettings(dataset=name, data_dir=data_dir), quiet)
        report(name, graph.edges, graph.features)
    for other_edges in 8_000_000, 1_200_000, 0:
        report(f"a hub, and {other_edges:,} edges", *hub_graph(other_edges))


if __name__ == "__main__":
    main()
