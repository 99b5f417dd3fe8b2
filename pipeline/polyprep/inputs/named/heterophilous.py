"""The heterophilous graphs of Platonov et al. 2023: one npz file each."""

from dataclasses import replace
from functools import partial

from polyprep.inputs.arrays.npy import open_npz
from polyprep.inputs.arrays.streams import split_arrays, split_source
from polyprep.inputs.named.dataset import GITHUB, Dataset, Size, array_source
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import Source
from polyprep.inputs.workspace import Workspace
from polyprep.settings.names import Metric

_REPOSITORY = (
    f"{GITHUB}/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318"
)


def _read(metric: Metric, folder: RawFolder, _: Workspace) -> Source:
    file = folder / folder.raw.files[0].path
    arrays = open_npz(file, "edges", "node_features", "node_labels")
    source = array_source(*arrays.values(), metric=metric)
    return replace(source, splits=split_source(split_arrays(file), source.nodes, str(file)))


def _dataset(name: str, size: Size, metric: Metric) -> Dataset:
    raw = RawFiles((name,), (RawFile(f"{name}.npz", f"{_REPOSITORY}/data/{name}.npz"),))
    return Dataset(
        name=name,
        family="heterophilous",
        size=size,
        raw=raw,
        read=partial(_read, metric),
        keeps_direction=False,
    )


DATASETS = [
    _dataset("chameleon_filtered", (890, 8_854, 2_325), "accuracy"),
    _dataset("squirrel_filtered", (2_223, 46_998, 2_089), "accuracy"),
    _dataset("roman_empire", (22_662, 32_927, 300), "accuracy"),
    _dataset("amazon_ratings", (24_492, 93_050, 300), "accuracy"),
    _dataset("minesweeper", (10_000, 39_402, 7), "roc-auc"),
    _dataset("tolokers", (11_758, 519_000, 10), "roc-auc"),
    _dataset("questions", (48_921, 153_540, 301), "roc-auc"),
]
