"""OGB's node property data sets, streamed from their raw files.

The `ogb` package only lends its table of addresses and metrics: importing it would go online.
"""

import csv
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.limits import check_limits
from polyprep.inputs.arrays.extents import zip_members
from polyprep.inputs.arrays.npy import FileArray, RowReader, open_npz
from polyprep.inputs.arrays.staging import require_positions, stage
from polyprep.inputs.arrays.streams import require_rows, split_source
from polyprep.inputs.labels import ROLES
from polyprep.inputs.named.dataset import Dataset, array_source
from polyprep.inputs.named.number_csv import open_csv
from polyprep.inputs.named.outline import ONLY_EDGES, PublishedSizes
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import LONE_TYPE, Source
from polyprep.inputs.streams import TimeStream
from polyprep.inputs.workspace import Workspace
from polyprep.settings.names import Metric

GIB = 2**30
_METRICS: dict[str, Metric] = {"acc": "accuracy", "rocauc": "roc-auc"}
_BINARY_FILES = ("raw/data.npz", "raw/node-label.npz")
_YEARS = "raw/node_year.csv.gz"
_TEXT_FILES = ("num-node-list", "num-edge-list", "edge", "node-label")


def _read(about: dict[str, str], folder: RawFolder, workspace: Workspace) -> Source:
    binary = about["binary"] == "True"
    arrays = _binary(folder) if binary else _text(about, folder, workspace)
    source = array_source(*arrays, metric=_METRICS[about["eval metric"]], evaluator=about["name"])
    parts = [open_csv(folder / path, np.int64) for path in _split_paths(about)]
    splits = split_source(parts, source.nodes, str(folder / f"split/{about['split']}"))
    return replace(source, splits=splits, times=_years(folder, binary, source.nodes))


def _years(folder: RawFolder, binary: bool, nodes: int) -> TimeStream | None:
    graph, text = folder / _BINARY_FILES[0], folder / _YEARS
    if binary and "node_year.npy" in zip_members(graph):
        return year_stream(open_npz(graph, "node_year")["node_year"], nodes)
    return year_stream(open_csv(text, np.int64, nodes), nodes) if text.exists() else None


def year_stream(years: FileArray, nodes: int) -> TimeStream:
    """Each node's time is the start of its year."""
    require_rows(years, nodes)
    return TimeStream(
        name=years.name,
        fingerprint=years.fingerprint,
        seekable=years.seekable,
        array=years,
        are_years=True,
    )


def _binary(folder: RawFolder) -> tuple[FileArray, FileArray, FileArray]:
    graph, labelled = (folder / path for path in _BINARY_FILES)
    edges, features, counts = open_npz(graph, "edge_index", "node_feat", "num_nodes_list").values()
    if counts.shape != (1,):
        raise InputError(f"{graph} holds {counts.shape[0]:,} graphs, where one was expected.")
    require_rows(features, int(counts.read()[0]))
    return edges, features, open_npz(labelled, "node_label")["node_label"]


def _text(
    about: dict[str, str], folder: RawFolder, workspace: Workspace
) -> tuple[FileArray, FileArray, FileArray]:
    def table(name: str, dtype: str, rows: int) -> FileArray:
        return open_csv(folder / f"raw/{name}.csv.gz", dtype, rows)

    nodes, count = (table(f"num-{of}-list", "int64", 1).read().item() for of in ("node", "edge"))
    check_limits(str(folder.location), nodes=nodes, edges=count)
    edges, labels = table("edge", "int64", count), table("node-label", "float32", nodes)
    if about["has_node_attr"] == "True":
        return edges, table("node-feat", "float32", nodes), labels
    return edges, _edge_means(edges, table("edge-feat", "float64", count), nodes, workspace), labels


def _edge_means(edges: FileArray, values: FileArray, nodes: int, workspace: Workspace) -> FileArray:
    """Features for a set that has none: the mean of the edge features over each node's edges."""
    sums, degrees = np.zeros((values.width, nodes)), np.zeros(nodes)
    pairs = RowReader(edges)
    for batch in values.rows(0, values.shape[0]):
        for ends in pairs.take(len(batch)).T:
            require_positions(ends, nodes, edges.name)
            degrees += np.bincount(ends, minlength=nodes)
            sums += [np.bincount(ends, column, nodes) for column in batch.T]
    return stage((sums / np.maximum(degrees, 1)).T.astype(np.float32), values.name, workspace)


def _split_paths(about: dict[str, str]) -> list[str]:
    return [f"split/{about['split']}/{role}.csv.gz" for role in ROLES]


def ogb_table(name: str) -> dict[str, str]:
    """What OGB's own table says of the set ogbn-`name`."""
    name = f"ogbn-{name}"
    spec = find_spec("ogb")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("No module named 'ogb'")
    with (Path(spec.origin).parent / "nodeproppred" / "master.csv").open() as file:
        return {row[""]: row[name] for row in csv.DictReader(file)} | {"name": name}


def ogb_files(about: dict[str, str], paths: Sequence[str], gib: float) -> RawFiles:
    """`gib` is the zip's size. What it holds is compressed already, and so is no larger."""
    name = about["name"].removeprefix("ogbn-")
    return RawFiles(
        (name, about["download_name"], *(f"ogbn_{name}{end}" for end in ("", "_pyg", "_dgl"))),
        tuple(map(RawFile, paths)),
        archive=about["url"].replace("http://", "https://"),
        extras=(_YEARS,),
        size_bytes=int(gib * GIB),
    )


def _dataset(
    name: str, nodes: int, edges: int, channels: int, split: tuple[int, int, int], gib: float
) -> Dataset:
    about = ogb_table(name)
    features = "node-feat" if about["has_node_attr"] == "True" else "edge-feat"
    text_files = [f"raw/{stem}.csv.gz" for stem in (*_TEXT_FILES, features)]
    paths = [*(_BINARY_FILES if about["binary"] == "True" else text_files), *_split_paths(about)]
    outline = PublishedSizes(
        nodes={LONE_TYPE: nodes},
        edges={ONLY_EDGES: edges},
        channels=channels,
        classes=int(about["num classes"]),
        tasks=int(about["num tasks"]),
        split=split,
    )
    return Dataset(
        name=name,
        family="OGB",
        size=outline.size,
        outline=outline,
        raw=ogb_files(about, paths, gib),
        read=partial(_read, about),
        keeps_direction=about["add_inverse_edge"] == "False",
    )


DATASETS = [
    _dataset("arxiv", 169_343, 1_166_243, 128, (90_941, 29_799, 48_603), gib=0.08),
    _dataset("proteins", 132_534, 39_561_252, 8, (86_619, 21_236, 24_679), gib=0.22),
    _dataset("products", 2_449_029, 61_859_140, 100, (196_615, 39_323, 2_213_091), gib=1.4),
    _dataset("papers100M", 111_059_956, 1_615_685_872, 128, (1_207_179, 125_265, 214_338), 56.2),
]
