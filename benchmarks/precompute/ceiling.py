"""The bare gather that bounds a multiply by rows: gather.c, on a stored graph's own neighbours."""

import ctypes
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np

import polyprep
from polyprep.views.kernels.simd import new_block

MOST_VALUES = 2**29


def compile_gather(width: int, locality: int):
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("gather.c"), Path(folder, "gather.so")
        flags = ["-O3", "-march=native", "-shared", "-fPIC", f"-DWIDTH={width}"]
        flags.append(f"-DLOCALITY={locality}")
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        gather = ctypes.CDLL(str(library)).gather
    gather.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
    gather.restype = ctypes.c_float
    return gather


def gathers_per_second(store: polyprep.Store, width: int, threads: int) -> float:
    """The median of five passes with the best prefetch hint and distance, the ids in memory.

    A large graph is represented by evenly spaced chunks of it.
    """
    neighbors = store.array("graph", "neighbors")
    gathers = [compile_gather(width, locality) for locality in (0, 2, 3)]
    step = -(-neighbors.shape[0] * width // MOST_VALUES)
    chunks = [neighbors.read_chunk((at,)) for at in range(0, neighbors.count(), step)]
    block = new_block(store.nodes, width)
    block[:] = 1

    def rate(gather, ahead: int) -> float:
        def run(ids: np.ndarray) -> float:
            return gather(block.ctypes.data, ids.ctypes.data, len(ids), ahead)

        started = time.perf_counter()
        total = sum(pool.map(run, chunks))
        seconds, entries = time.perf_counter() - started, sum(map(len, chunks))
        assert abs(total / (entries * width) - 1) < 1e-3
        return entries / seconds

    with ThreadPoolExecutor(threads) as pool:
        best = max(product(gathers, (8, 16, 32, 64, 128, 256)), key=lambda choice: rate(*choice))
        return float(np.median([rate(*best) for _ in range(5)]))


def bare_seconds(result: dict) -> float:
    """A bare float32 gather's time for all the hops and channels of a precompute's --json result.

    Its rows have as many bytes as those of the job's blocks, and at least a cache line's.
    """
    plan, store = result["plan"], polyprep.open_store(result["store"])
    width = max(plan["block_channels"] // (2 if result["precision"] == "half" else 1), 16)
    gathers = result["entries"] * result["order"] * result["channels"] / width
    return gathers / gathers_per_second(store, width, plan["threads"])
