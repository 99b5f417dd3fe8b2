"""The homogeneous citation graphs of the Illinois Graph Benchmark (Khatua et al. 2023).

The two largest keep their features and labels as bare float32 values, in files named .npy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location, fingerprint
from polyprep.inputs.arrays.extents import DamagedFileError, Extent
from polyprep.inputs.arrays.npy import BinaryArray, FileArray, open_npy
from polyprep.inputs.named.dataset import Dataset, array_source
from polyprep.inputs.named.outline import ONLY_EDGES, ConsecutiveSplit, PublishedSizes
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import LONE_TYPE, Source
from polyprep.inputs.workspace import Workspace

_BUCKET = "https://igb-public-awsopen.s3.amazonaws.com"
_PATHS = (
    "processed/paper/node_feat.npy",
    "processed/paper/node_label_19.npy",
    "processed/paper__cites__paper/edge_index.npy",
)
_CHANNELS = 1024


@dataclass(frozen=True, kw_only=True)
class _FirstLabels(FileArray):
    """Only the first `labeled` values are labels. What the file holds after them means nothing."""

    values: FileArray
    labeled: int

    def rows(self, start: int, stop: int, scratch: Path | None = None) -> Iterator[NDArray[Any]]:
        for batch in self.values.rows(start, stop):
            labels = batch.astype(self.dtype)
            labels[max(self.labeled - start, 0) :] = np.nan
            start += len(batch)
            yield labels


def _read(nodes: int, labeled: int, folder: RawFolder, _: Workspace) -> Source:
    feature_file, label_file, edge_file = (folder / path for path in _PATHS)
    features, values = _values(feature_file, nodes, _CHANNELS), _values(label_file, nodes)
    is_shuffled = labeled == nodes  # IGB shuffles all but igb-full.
    labeled = min(labeled, features.shape[0])
    labels = _FirstLabels(
        name=values.name,
        fingerprint=values.fingerprint,
        shape=values.shape,
        dtype=np.dtype(np.float32),
        values=values,
        labeled=labeled,
    )
    sizes = _split_sizes(labeled)
    state = fingerprint(sizes, "shuffled") if is_shuffled else fingerprint(sizes)
    splits = ConsecutiveSplit(
        name="IGB's split", fingerprint=state, sizes=sizes, is_shuffled=is_shuffled
    )
    return replace(array_source(open_npy(edge_file), features, labels), splits=splits)


def _values(file: Location, most: int, *row_shape: int) -> BinaryArray:
    """An npy file, or up to `most` rows of bare floats: igb-large is the start of igb-full."""
    if file.read(0, 6) == np.lib.format.MAGIC_PREFIX:
        return open_npy(file)
    extent = Extent.whole(file)
    rows, rest = divmod(extent.size, 4 * int(np.prod(row_shape)))
    if rest:
        raise DamagedFileError(file, "it is not whole rows of float32 values")
    return BinaryArray(
        name=str(file),
        fingerprint=file.identity(),
        shape=(min(rows, most), *row_shape),
        dtype=np.dtype("<f4"),
        extent=extent,
        offset=0,
        fortran=False,
    )


def _split_sizes(labeled: int) -> tuple[int, int, int]:
    train, valid = int(labeled * 0.6), int(labeled * 0.2)
    return train, valid, labeled - train - valid


def _dataset(size: str, nodes: int, edges: int, remote: str = "", labeled: int = 0) -> Dataset:
    """`remote` is the folder of a size whose files are published one by one."""
    labeled = labeled or nodes
    raw = RawFiles(
        (f"igb-{size}",),
        tuple(RawFile(path, f"{_BUCKET}/{remote}/{path}" if remote else None) for path in _PATHS),
        other_folders=(size,),
        size_bytes=nodes * (4 * _CHANNELS + 8) + 16 * edges,
    )
    if not remote:
        raw = replace(raw, archive=f"{_BUCKET}/igb-homogeneous/igb_homogeneous_{size}.tar.gz")
    outline = PublishedSizes(
        nodes={LONE_TYPE: nodes},
        edges={ONLY_EDGES: edges},
        channels=_CHANNELS,
        classes=19,
        split=_split_sizes(labeled),
        compressed=False,
    )
    read = partial(_read, nodes, labeled)
    return Dataset(
        name=f"igb-{size}", family="IGB", size=outline.size, raw=raw, read=read, outline=outline
    )


DATASETS = [
    _dataset("tiny", 100_000, 547_416),
    _dataset("small", 1_000_000, 12_070_502),
    _dataset("medium", 10_000_000, 120_077_694),
    _dataset("large", 100_000_000, 1_223_571_364, remote="igb_large"),
    _dataset("full", 269_346_174, 3_995_777_033, remote="IGBH", labeled=227_130_858),
]
