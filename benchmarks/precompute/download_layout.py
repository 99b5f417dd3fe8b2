"""A generated graph, laid out and deflated as the download of ogbn-papers100M is."""

import io
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from isal import isal_zlib

from polyprep.inputs.named.generator import GeneratedGraph

_EDGES_AT_ONCE, _ROWS_AT_ONCE = 2**20, 2**15


def save_download(graph: GeneratedGraph, data_dir: Path) -> None:
    """Afterwards `--dataset papers100M --data-dir data_dir` reads this graph.

    zlib would take minutes on all the features, so one block of rows is deflated and repeated. It
    is far longer than deflate's window, so that makes inflating no easier.
    """
    source, folder = graph.source(), data_dir / "ogbn_papers100M"
    for part in "raw", "split/time":
        (folder / part).mkdir(parents=True)
    (folder / "RELEASE_v1.txt").touch()

    def ends(place: tuple[int, int]) -> tuple[bytes, bytes]:
        side, first = place
        (batch,) = source.edges.batches(first, min(first + _EDGES_AT_ONCE, graph.edges))
        return _deflated(batch[side].tobytes(), isal_zlib)

    places = [(side, first) for side in (0, 1) for first in range(0, graph.edges, _EDGES_AT_ONCE)]
    block = graph.features().block(slice(0, _ROWS_AT_ONCE), slice(0, graph.channels))
    repeats, rest = divmod(graph.nodes, _ROWS_AT_ONCE)
    rows = [_deflated(block.tobytes())] * repeats + [_deflated(block[:rest].tobytes())]
    with ZipFile(folder / "raw/data.npz", "w") as archive, ThreadPoolExecutor() as pool:
        _add(archive, "edge_index", "<i8", (2, graph.edges), pool.map(ends, places))
        _add(archive, "node_feat", "<f4", (graph.nodes, graph.channels), rows)
        _add(archive, "num_nodes_list", "<i8", (1,), [_deflated(np.int64(graph.nodes).tobytes())])
    labels = np.concatenate(list(source.labels.batches(0, graph.nodes)))
    np.savez_compressed(folder / "raw/node-label.npz", node_label=labels)
    for role, nodes in source.splits.read(0)._asdict().items():
        np.savetxt(folder / f"split/time/{role}.csv.gz", nodes, fmt="%d")


def _deflated(plain: bytes, library=zlib) -> tuple[bytes, bytes]:
    """The bytes, and deflate's blocks for them, which others can follow."""
    deflater = library.compressobj(wbits=-15)
    return plain, deflater.compress(plain) + deflater.flush(library.Z_FULL_FLUSH)


def _add(archive: ZipFile, name: str, dtype: str, shape: tuple, pieces: Iterable) -> None:
    """Store deflated pieces as they are, and then correct the archive's directory."""
    header, size, crc = io.BytesIO(), 0, 0
    about = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, about)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        for part in [_deflated(header.getvalue())], pieces:
            for plain, deflated in part:
                member.write(deflated)
                size, crc = size + len(plain), isal_zlib.crc32(plain, crc)
        member.write(zlib.compressobj(wbits=-15).flush())
    entry = archive.getinfo(f"{name}.npy")
    entry.compress_type, entry.file_size, entry.CRC = ZIP_DEFLATED, size, crc
