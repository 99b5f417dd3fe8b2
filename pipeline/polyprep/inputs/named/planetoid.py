"""The Planetoid citation graphs (Yang et al. 2016), with their split and Geom-GCN's ten."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.pickles import load_pickle
from polyprep.inputs.named.dataset import GITHUB, Dataset, Size, small_source
from polyprep.inputs.named.geom_gcn import read_splits, split_files
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import Source
from polyprep.inputs.workspace import Workspace

_REPOSITORY = f"{GITHUB}/kimiyoung/planetoid/af6abf468a772cc055bec88c52e4d6f51b7c37e3"
NO_PUBLIC_SPLIT = (
    "--split public is Planetoid's, and needs every labelled node of --dataset cora, citeseer or "
    "pubmed. The splits that other data come with are used by default."
)
_PARTS = ("allx", "ally", "tx", "ty", "graph", "test.index")
_LABELLED_AND_CLASSES = (2_708, 7), (3_312, 6), (19_717, 3)


def public_split(labelled: NDArray[np.int64], classes: int) -> list[NDArray[np.int64]]:
    """Planetoid's own split of a set's `labelled` rows, which its files hold in this order: 20 of
    each class to train on, 500 to validate on, others, and 1,000 to test on."""
    if (len(labelled), classes) not in _LABELLED_AND_CLASSES:
        raise InputError(NO_PUBLIC_SPLIT)
    train, valid, _, test = np.split(labelled, [20 * classes, 20 * classes + 500, -1000])
    return [train, valid, test]


def _read(name: str, folder: RawFolder, workspace: Workspace) -> Source:
    def load(part: str) -> Any:
        with (folder / f"ind.{name}.{part}").open() as file:
            return load_pickle(file, folder / f"ind.{name}.{part}")

    first, test = _dense(load("allx")), _dense(load("tx"))
    test_nodes = np.array((folder / f"ind.{name}.test.index").read().split(), np.int64)
    # Citeseer's test nodes have gaps: those nodes have edges, but no features and no label.
    nodes = int(test_nodes.max()) + 1
    features, labels = np.zeros((nodes, first.shape[1]), np.float32), np.full(nodes, -1)
    features[: len(first)], features[test_nodes] = first, test
    labels[: len(first)], labels[test_nodes] = load("ally").argmax(1), load("ty").argmax(1)
    pairs = [(node, other) for node, others in load("graph").items() for other in others]
    source = small_source(
        folder,
        workspace,
        edges=np.array(pairs, np.int64).T,
        features=features,
        labels=labels,
        splits=read_splits(folder),
    )
    note = "The splits are Geom-GCN's ten (48/32/20). `--split public` takes 20 labels a class."
    return replace(source, notes=(note,) if source.splits else ())


def _dense(csr: Any) -> NDArray[np.float32]:
    rows, channels = csr._shape
    check_limits("The Planetoid file", nodes=rows, channels=channels)
    dense = np.zeros((rows, channels), np.float32)
    dense[np.repeat(np.arange(rows), np.diff(csr.indptr)), csr.indices] = csr.data
    return dense


def _dataset(name: str, size: Size) -> Dataset:
    paths = [f"ind.{name}.{part}" for part in _PARTS]
    files = [RawFile(path, f"{_REPOSITORY}/data/{path}") for path in paths]
    raw = RawFiles((name,), (*files, *split_files(name)))
    return Dataset(
        name=name,
        family="Planetoid",
        size=size,
        raw=raw,
        read=partial(_read, name),
        keeps_direction=False,
    )


DATASETS = [
    _dataset("cora", (2_708, 5_278, 1_433)),
    _dataset("citeseer", (3_327, 4_552, 3_703)),
    _dataset("pubmed", (19_717, 44_324, 500)),
]
