"""One multiply of 128 channels on a GPU, beside torch's sparse multiply and a plain copy.

python -m benchmarks.precompute.gpu_kernel [--nodes 11105996]

With TRITON_INTERPRET=1 it runs on the CPU, which proves only that it runs.
"""

import argparse
import tempfile
import warnings

import numpy as np
import torch

from benchmarks import fixtures, measuring
from polyprep.store.matrices import GraphArrays

CHANNELS = 128
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FORMS = [  # precision, block width, and where the graph is
    ("single", 128, "the card"),
    ("half", 128, "the card"),
    ("half", 64, "the card"),
    ("half", 32, "the card"),
    ("half", 16, "memory"),
    ("half", 16, "files"),
]
REPEATS = 5 if DEVICE == "cuda" else 1


def median_seconds(function) -> float:
    return measuring.median_seconds(
        lambda: (function(), getattr(torch, DEVICE).synchronize()), REPEATS
    )


def copy_bytes_per_second(x: torch.Tensor) -> float:
    """Counting bytes read and bytes written."""
    out = torch.empty_like(x)
    return 2 * x.nbytes / median_seconds(lambda: out.copy_(x))


def mean_matrix(arrays: GraphArrays) -> torch.Tensor:
    offsets, neighbors = (
        torch.from_numpy(array.read().astype(np.int32)).to(DEVICE)
        for array in (arrays.offsets, arrays.neighbors)
    )
    counts = offsets.diff()
    values = (1 / counts).repeat_interleave(counts)
    return torch.sparse_csr_tensor(offsets, neighbors, values, (len(counts), arrays.columns))


def torch_seconds(matrix: torch.Tensor, x: torch.Tensor) -> float:
    """The better of a fresh and a preallocated result."""
    out = torch.empty_like(x)
    forms = lambda: matrix @ x, lambda: torch.addmm(out, matrix, x, beta=0, out=out)
    return min(map(median_seconds, forms))


def kernel_seconds(arrays, x, expected, precision: str, width: int, place: str) -> list[float]:
    """Of the multiply, and of a whole hop of the recurrence, for all the channels."""
    holds = {"device_holds_graph": place == "the card", "holds_graph": place == "memory"}
    with fixtures.backend(precision, "cuda", width, **holds) as backend:
        graph, (u, w) = backend.open(arrays), backend.zeros([len(x)] * 2, width)
        u.copy_(x[:, :width])
        multiply = median_seconds(lambda: backend.mean(graph, u, w))
        error = (w - expected[:, :width]).abs().max().item()
        assert error < (1e-2 if precision == "half" else 1e-4), error

        def hop() -> None:
            backend.multiply(graph, (u, w, w), np.full((2, width), 0.5, np.float32))
            backend.subtract(graph, w, u, np.full(width, 0.1))

        return [seconds * CHANNELS / width for seconds in (multiply, median_seconds(hop))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=11_105_996)
    nodes = parser.parse_args().nodes
    warnings.filterwarnings("ignore", "Sparse")
    with tempfile.TemporaryDirectory() as folder:
        arrays = fixtures.stored_graph(nodes, folder).matrix()
        entries, matrix = arrays.neighbors.shape[0], mean_matrix(arrays)
        x = torch.randn(nodes, CHANNELS, device=DEVICE)
        expected, copy = matrix @ x, copy_bytes_per_second(x)
        theirs = {"single": torch_seconds(matrix, x)}
        if DEVICE == "cuda":
            theirs["half"] = torch_seconds(matrix.half(), x.half())
        name = torch.cuda.get_device_name() if DEVICE == "cuda" else "Triton's interpreter"
        print(f"{name}; {nodes:,} nodes, {entries:,} entries; a copy moves {copy / 1e9:,.0f} GB/s")
        for precision, seconds in theirs.items():
            print(f"torch CSR, {precision}: {1e3 * seconds:.1f} ms")
        for precision, width, place in FORMS:
            multiply, hop = kernel_seconds(arrays, x, expected, precision, width, place)
            row = width * (2 if precision == "half" else 4)
            moved = (entries * (row + 4) + nodes * row) * CHANNELS / width
            print(
                f"{precision}, blocks of {width}, graph in {place}: "
                f"{1e3 * multiply:.1f} ms, {theirs.get(precision, np.nan) / multiply:.2f}x torch, "
                f"{moved / multiply / copy:.0%} of the copy's bandwidth; a hop {1e3 * hop:.1f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main()
