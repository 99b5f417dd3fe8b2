"""A giant graph's multiply, row by row and in tiles, without the giant graph.

python -m benchmarks.precompute.tiles [--nodes 111059956] [--width 32]

A sample of rows is multiplied by a full-size block of float16 channels, on all cores, by the real
kernels. The time for tiles includes ordering their entries. The full size takes 8 GB of memory.
"""

import argparse
import os
import statistics
import threading
import timeit
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from types import SimpleNamespace

import numpy as np

from benchmarks.measuring import machine
from polyprep.views.backends.matrix import Chunk
from polyprep.views.backends.tiling import Tile
from polyprep.views.backends.ways import multiply_in_rows
from polyprep.views.kernels.simd import bits, new_block

DEGREE, CHUNKS, CHUNK_ROWS = 29, 16, 2**20 // 29
ROWS = CHUNKS * CHUNK_ROWS


def sample_chunks(nodes: int, counts: np.ndarray) -> list[Chunk]:
    """Rows whose neighbours follow the generator's power law, scattered over all the nodes."""
    ranks = nodes * np.random.default_rng(0).random((ROWS, DEGREE)) ** np.resize([2, 1.25], DEGREE)
    neighbors = np.sort(ranks.astype(np.int64) * 2654435761 % nodes).astype(np.uint32)
    own = counts[:CHUNK_ROWS]
    return [
        Chunk(part.ravel(), None, 0, number * CHUNK_ROWS, own, own)
        for number, part in enumerate(np.split(neighbors, CHUNKS))
    ]


def random_block(nodes: int, width: int) -> np.ndarray:
    block = new_block(nodes, width, np.float16)
    values = np.random.default_rng(0).standard_normal((99_991, width)).astype(np.float16)
    for start in range(0, nodes, len(values)):
        block[start : start + len(values)] = values[: nodes - start]
    return bits(block)


def rates(nodes: int, width: int, threads: int) -> dict[str, float]:
    """Each way's entries a second: medians of nine rounds, in which they take turns."""
    counts = np.full(ROWS, DEGREE, np.uint32)
    chunks, graph = sample_chunks(nodes, counts), SimpleNamespace(counts=counts, degrees=counts)
    u, w = random_block(nodes, width), random_block(ROWS, width)
    rest = graph, (u, w, w), np.float32([[1] * width, [0] * width]), (0,) * width
    tile_of = cache(lambda thread: Tile(DEGREE * CHUNK_ROWS, weighted=False))
    ways = {
        "rows": lambda chunk: multiply_in_rows(chunk, *rest),
        "tiles": lambda chunk: tile_of(threading.get_ident()).multiply(chunk, *rest),
    }
    with ThreadPoolExecutor(threads) as pool:

        def seconds(way) -> float:
            return timeit.timeit(lambda: list(pool.map(way, chunks)), number=1)

        np.testing.assert_equal(*[(list(pool.map(way, chunks)), w.copy()) for way in ways.values()])
        rounds = [list(map(seconds, ways.values())) for _ in range(9)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return {name: ROWS * DEGREE / taken for name, taken in zip(ways, medians, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=111_059_956)
    parser.add_argument("--width", type=int, default=32)
    given = parser.parse_args()
    found = rates(nodes := max(given.nodes, ROWS), given.width, os.cpu_count())
    print(f"{machine()}; {nodes:,} nodes, {given.width} channels")
    for name, rate in found.items():
        print(f"{name:6} {rate / 1e6:4.0f}M entries a second, {rate / found['rows']:.2f}x")


if __name__ == "__main__":
    main()
