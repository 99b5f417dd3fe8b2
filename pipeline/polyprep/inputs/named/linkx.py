"""The large non-homophilous graphs of LINKX (Lim et al. 2021)."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location
from polyprep.inputs.arrays.extents import Extent
from polyprep.inputs.arrays.npy import read_header
from polyprep.inputs.arrays.pickles import load_pickle
from polyprep.inputs.formats.members import streamed
from polyprep.inputs.formats.tensors import torch_members
from polyprep.inputs.labels import ROLES
from polyprep.inputs.named.dataset import GITHUB, Dataset, Size, array_source, small_source
from polyprep.inputs.named.number_csv import open_csv
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder, name_key
from polyprep.inputs.source import Source
from polyprep.inputs.streams import Split
from polyprep.inputs.workspace import Workspace
from polyprep.settings.names import Metric

_DATA = f"{GITHUB}/CUAI/Non-Homophily-Large-Scale/82f8f05c5c3ec16bd5b505cc7ad62ab5e09051e6/data"
_ALL_SCHOOLS = "https://archive.org/details/oxford-2005-facebook-matrix"
_PROFILE = ("status", "gender", "major", "minor", "house", "year", "high_school")


def _read_school(folder: RawFolder, workspace: Workspace) -> Source:
    matrices = _load_mat(folder)
    profile = dict(zip(_PROFILE, matrices["local_info"].astype(np.int64).T, strict=True))
    labels = profile.pop("gender") - 1
    pairs = [(field, value) for field in profile for value in np.unique(profile[field])]
    return small_source(
        folder,
        workspace,
        edges=np.stack(matrices["A"].nonzero()),
        features=np.stack([profile[field] == value for field, value in pairs], axis=1),
        channel_names=[f"{field}={value}" for field, value in pairs],
        labels=labels,
        splits=_read_splits(folder),
    )


def _read_matrices(metric: Metric, folder: RawFolder, workspace: Workspace) -> Source:
    matrices = _load_mat(folder)
    return small_source(
        folder,
        workspace,
        edges=matrices["edge_index"],
        features=matrices["node_feat"].astype(np.float32, copy=False),
        labels=matrices["label"].reshape(-1),
        splits=_read_splits(folder),
        metric=metric,
    )


def _read_twitch_gamer(folder: RawFolder, workspace: Workspace) -> Source:
    from pyarrow import csv

    with (folder / "twitch-gamer_feat.csv").open() as file:
        table = csv.read_csv(file).sort_by("numeric_id")
    names = [name for name in table.column_names if name not in ("numeric_id", "mature")]
    features = np.stack([_numbers(table[name]) for name in names], axis=1, dtype=np.float64)
    spread = features.std(axis=0)
    features = (features - features.mean(axis=0)) / np.where(spread, spread, 1)
    return small_source(
        folder,
        workspace,
        edges=open_csv(folder / "twitch-gamer_edges.csv", np.int64, header_lines=1).read().T,
        features=features.astype(np.float32),
        channel_names=names,
        labels=table["mature"].to_numpy(),
        splits=_read_splits(folder),
    )


def _numbers(column: Any) -> NDArray[Any]:
    """A date as the number YYYYMMDD, and text as a code in order of first appearance."""
    import pyarrow as pa
    from pyarrow import compute

    if pa.types.is_date(column.type):
        column = compute.replace_substring(column.cast(pa.string()), "-", "").cast(pa.int64())
    elif pa.types.is_string(column.type):
        column = column.combine_chunks().dictionary_encode().indices
    return np.array(column)


def _read_wiki(folder: RawFolder, workspace: Workspace) -> Source:
    files = (folder / file.path for file in folder.raw.files)
    return array_source(
        *(streamed(torch_members(file, str(file))[""], str(file), workspace) for file in files)
    )


def _load_mat(folder: RawFolder) -> dict[str, Any]:
    from polyprep.inputs.formats.scipy_files import load_matlab

    location = folder / folder.raw.files[0].path
    return load_matlab(location, str(location))


def _read_splits(folder: RawFolder) -> list[Split]:
    last = folder.raw.files[-1]
    if not last.optional or folder.absent():
        return []
    return [
        Split(*(np.asarray(ids[role]) for role in ROLES)) for ids in _pickled(folder / last.path)
    ]


def _pickled(location: Location) -> Any:
    with location.open() as file:
        file.seek(read_header(Extent.whole(location))[-1])
        return load_pickle(file, location)


def _hosted(path: str, optional: bool = False) -> RawFile:
    return RawFile(path.rpartition("/")[2], f"{_DATA}/{quote(path)}", optional=optional)


def _splits(name: str) -> RawFile:
    return _hosted(f"splits/{name}-splits.npy", optional=True)


def _on_drive(path: str, key: str, optional: bool = False) -> RawFile:
    return RawFile(path, f"https://drive.google.com/file/d/{key}", by_hand=True, optional=optional)


def _dataset(
    name: str, size: Size, read: Callable[[RawFolder, Workspace], Source], *files: RawFile
) -> Dataset:
    raw, is_mutual = RawFiles((name,), files), read is _read_twitch_gamer
    return Dataset(
        name=name, family="LINKX", size=size, raw=raw, read=read, keeps_direction=not is_mutual
    )


def school(name: str, size: Size | None = None, *splits: RawFile) -> Dataset:
    """One of the Facebook100 schools. LINKX hosts only those whose `size` is listed here."""
    file = RawFile(f"{name}.mat", _ALL_SCHOOLS, by_hand=True)
    if size is not None:
        name, file = name_key(name), _hosted(f"facebook100/{name}.mat")
    raw = RawFiles((name, f"fb100-{name}"), (file, *splits), other_folders=("facebook100",))
    return Dataset(
        name=name, family="LINKX", size=size, raw=raw, read=_read_school, keeps_direction=False
    )


DATASETS = [
    school("Reed98", (962, 18_812, 745)),
    school("Amherst41", (2_235, 90_954, 1_193)),
    school("Johns Hopkins55", (5_180, 186_586, 2_406)),
    school("Cornell5", (18_660, 790_777, 4_735)),
    school("Penn94", (41_554, 1_362_229, 4_814), _splits("fb100-Penn94")),
    _dataset(
        "genius",
        (421_961, 984_979, 12),
        partial(_read_matrices, "roc-auc"),
        _hosted("genius.mat"),
        _splits("genius"),
    ),
    _dataset(
        "twitch-gamer",
        (168_114, 6_797_557, 7),
        _read_twitch_gamer,
        _on_drive("twitch-gamer_edges.csv", "1XLETC6dG3lVl7kDmytEJ52hvDMVdxnZ0"),
        _on_drive("twitch-gamer_feat.csv", "1fA9VIIEI8N0L27MSQfcBzJgRQLvSbrvR"),
        _splits("twitch-gamer"),
    ),
    _dataset(
        "pokec",
        (1_632_803, 30_622_564, 65),
        partial(_read_matrices, "accuracy"),
        _on_drive("pokec.mat", "1dNs5E7BrWJbgcHeQ_zuy5Ozp2tRCWG0y"),
        _on_drive("pokec-splits.npy", "1ZhpAiyTNc0cE_hhgyiqxnkKREHK7MK-_", optional=True),
    ),
    _dataset(
        "wiki",
        (1_925_342, 303_434_860, 600),
        _read_wiki,
        _on_drive("wiki_edges2M.pt", "14X7FlkjrlUgmnsYtPwdh-gGuFla4yb5u"),
        _on_drive("wiki_features2M.pt", "1ySNspxbK-snNoAZM7oxiWGvOnTRdSyEK"),
        _on_drive("wiki_views2M.pt", "1p5DlVHrnFgYm3VsNIzahSsvCD424AyvP"),
    ),
]
