"""Reading a deflated npz in papers100M's layout: polyprep's streams beside np.load and bare ISA-L.

    python -m benchmarks.inputs.inflate [--gigabytes 3] [--folder DIR]

The fixture is generated, at two sizes so that the rates show whether time is linear. It needs
about two thirds of its size on disk, and np.load needs as much in memory.
"""

import argparse
import resource
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from isal import isal_zlib

from polyprep.core.files import Location
from polyprep.inputs.arrays.npy import open_npz
from polyprep.inputs.arrays.streams import edge_stream, feature_stream

CHANNELS, EDGES_PER_NODE, ID_RANGE = 128, 14.5, 111_059_956
BLOCK_NODES = 2**15
BLOCK_EDGES = int(BLOCK_NODES * EDGES_PER_NODE)
BLOCK_BYTES = 4 * CHANNELS * BLOCK_NODES + 16 * BLOCK_EDGES


class RepeatingDeflater:
    """zlib at np.savez_compressed's level, which would take minutes on gigabytes of floats.

    So each distinct block is deflated once. Blocks are far longer than deflate's 32 KiB window,
    so their repetition makes inflating no easier.
    """

    def __init__(self, *_):
        self.zlib, self.seen = zlib.compressobj(wbits=-15), {}

    def compress(self, block):
        if block not in self.seen:
            self.seen[block] = self.zlib.compress(block) + self.zlib.flush(zlib.Z_FULL_FLUSH)
        return self.seen[block]

    def flush(self):
        return self.zlib.flush()


def write_fixture(path, blocks):
    rng = np.random.default_rng(0)
    ids = rng.integers(ID_RANGE, size=BLOCK_EDGES)
    rows = rng.standard_normal((BLOCK_NODES, CHANNELS), np.float32)
    members = {
        "edge_index": ((2, blocks * BLOCK_EDGES), ids, 2 * blocks),
        "node_feat": ((blocks * BLOCK_NODES, CHANNELS), rows, blocks),
    }
    with (
        patch("zipfile._get_compressor", RepeatingDeflater),
        ZipFile(path, "w", ZIP_DEFLATED) as npz,
    ):
        for name, (shape, block, repeats) in members.items():
            with npz.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": block.dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for data in [block.tobytes()] * repeats:
                    file.write(data)


def total(values):
    return int(values.view(np.uint32).sum(dtype=np.uint64))


def with_polyprep(path):
    pairs, rows = open_npz(Location.of(path), "edge_index", "node_feat").values()
    edges = edge_stream(pairs)
    found = sum(total(b.sources) + total(b.targets) for b in edges.batches(0, edges.count))
    return found + sum(map(total, feature_stream(rows).batches(0, rows.shape[0], path.parent)))


def with_numpy(path):
    with np.load(path) as npz:
        return sum(total(npz[name]) for name in npz)


def with_bare_isal(path):
    """The ceiling: each member is inflated once, and its bytes are thrown away unchecked."""
    for member in open_npz(Location.of(path)).values():
        inflater = isal_zlib.decompressobj(-15)
        with open(path, "rb") as file:
            file.seek(member.extent.start)
            while not inflater.eof:
                inflater.decompress(file.read(2**18))


def timed(reader, path):
    start = time.perf_counter()
    found = reader(path)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, found


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(path, blocks):
    in_own_process(write_fixture, path, blocks)
    size = blocks * BLOCK_BYTES
    readers = {"polyprep": with_polyprep, "np.load": with_numpy, "bare ISA-L": with_bare_isal}
    results = {name: in_own_process(timed, reader, path) for name, reader in readers.items()}
    assert results["polyprep"][2] == results["np.load"][2], "the readers disagree"
    print(f"\n{size / 1e9:.2f} GB of generated arrays, {path.stat().st_size / 1e9:.2f} GB deflated")
    print(f"{'':12}{'seconds':>8}{'MB/s':>8}{'peak MiB':>10}{'polyprep speed':>16}")
    for name, (seconds, peak_kib, _) in results.items():
        rate, ratio = size / seconds / 1e6, seconds / results["polyprep"][0]
        print(f"{name:12}{seconds:8.2f}{rate:8.0f}{peak_kib / 1024:10.0f}{ratio:15.2f}x")
    return results["polyprep"][0] / size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=3, help="the arrays' size, inflated")
    parser.add_argument("--folder", help="where the fixture is written")
    options = parser.parse_args()
    blocks = max(4, round(options.gigabytes * 1e9 / BLOCK_BYTES))
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        small, large = (measure(Path(folder, "data.npz"), count) for count in (blocks // 4, blocks))
    print(f"\nTime per byte at {blocks / (blocks // 4):.1f} times the size: {large / small:.2f}x")


if __name__ == "__main__":
    main()
