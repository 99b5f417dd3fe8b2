"""The Wikipedia, Actor and WebKB graphs of Geom-GCN (Pei et al. 2020), and its ten splits."""

import io

import numpy as np
from numpy.typing import NDArray

from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.streams import split_arrays
from polyprep.inputs.named.dataset import GITHUB, Dataset, Size, small_source
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import Source
from polyprep.inputs.streams import Split
from polyprep.inputs.workspace import Workspace
from polyprep.settings.precompute import Transform

_REPOSITORY = f"{GITHUB}/graphdml-uiuc-jlu/geom-gcn/f1fc0d14b3b019c562737240d06ec83b07d16a8f"
_EDGES, _NODES = "out1_graph_edges.txt", "out1_node_feature_label.txt"


def split_files(name: str) -> list[RawFile]:
    paths = [f"{name}_split_0.6_0.2_{index}.npz" for index in range(10)]
    return [RawFile(path, f"{_REPOSITORY}/splits/{path}", optional=True) for path in paths]


def read_splits(folder: RawFolder) -> list[Split]:
    files = [folder / file.path for file in folder.raw.files if file.optional]
    return [
        Split(*(np.flatnonzero(mask.read()) for mask in split_arrays(file)))
        for file in files
        if not folder.absent()
    ]


def _read(folder: RawFolder, workspace: Workspace) -> Source:
    header, *lines = (folder / _NODES).read().decode().splitlines()
    rows = sorted((line.split("\t") for line in lines if line), key=lambda row: int(row[0]))
    ids, values, labels = zip(*rows, strict=True)
    if list(map(int, ids)) != list(range(len(ids))):
        raise ValueError(f"the ids in {_NODES} are not 0 to {len(ids) - 1}")
    listed = "feature_amount" in header
    edges = np.loadtxt(io.BytesIO((folder / _EDGES).read()), np.int64, skiprows=1, ndmin=2)
    return small_source(
        folder,
        workspace,
        edges=edges.T,
        features=_from_indices(values) if listed else np.loadtxt(values, np.uint8, delimiter=","),
        labels=np.array(labels, np.int64),
        splits=read_splits(folder),
    )


def _from_indices(lists: tuple[str, ...]) -> NDArray[np.uint8]:
    """Actor lists each node's non-zero columns. Its header's count of them is one too low."""
    columns = [[int(column) for column in text.split(",") if column] for text in lists]
    width = 1 + max(max(row, default=0) for row in columns)
    check_limits(_NODES, channels=width)
    features = np.zeros((len(columns), width), np.uint8)
    for row, ones in zip(features, columns, strict=True):
        row[ones] = 1
    return features


def _dataset(name: str, size: Size, transform: Transform, upstream: str = "") -> Dataset:
    upstream = upstream or name
    files = [
        RawFile(path, f"{_REPOSITORY}/new_data/{upstream}/{path}") for path in (_EDGES, _NODES)
    ]
    raw = RawFiles((name, upstream), (*files, *split_files(upstream)))
    return Dataset(
        name=name, family="Geom-GCN", size=size, raw=raw, read=_read, transform=transform
    )


DATASETS = [
    _dataset("chameleon", (2_277, 31_371, 2_325), "row-normalize"),
    _dataset("squirrel", (5_201, 198_353, 2_089), "row-normalize"),
    _dataset("actor", (7_600, 26_659, 932), "row-normalize", upstream="film"),
    _dataset("texas", (183, 279, 1_703), "none"),
    _dataset("cornell", (183, 298, 1_703), "none"),
    _dataset("wisconsin", (251, 515, 1_703), "none"),
]
