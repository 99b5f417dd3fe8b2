"""OGB's two typed graphs of papers, authors and institutions: ogbn-mag and MAG240M."""

import io
from typing import Any

import numpy as np

from polyprep.core.files import Location
from polyprep.inputs.arrays.extents import zip_members
from polyprep.inputs.arrays.labels import label_stream
from polyprep.inputs.arrays.npy import open_npy
from polyprep.inputs.arrays.pickles import load_pickle
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.arrays.streams import edge_stream, feature_stream, require_rows, split_source
from polyprep.inputs.labels import ROLES
from polyprep.inputs.named.dataset import Dataset
from polyprep.inputs.named.number_csv import open_csv
from polyprep.inputs.named.ogb import GIB, ogb_files, ogb_table, year_stream
from polyprep.inputs.named.outline import EdgeType, PublishedSizes
from polyprep.inputs.named.raw import RawFile, RawFiles, RawFolder
from polyprep.inputs.source import Source
from polyprep.inputs.workspace import Workspace

_CITES = EdgeType("paper", "cites", "paper")
_WRITES = EdgeType("author", "writes", "paper")
_AFFILIATED = EdgeType("author", "affiliated_with", "institution")
_HAS_TOPIC = EdgeType("paper", "has_topic", "field_of_study")

_MAG = PublishedSizes(
    nodes={"paper": 736_389, "author": 1_134_649, "institution": 8_740, "field_of_study": 59_965},
    edges={_CITES: 5_416_271, _WRITES: 7_145_660, _AFFILIATED: 1_043_998, _HAS_TOPIC: 7_505_078},
    channels=128,
    classes=349,
    split=(629_571, 64_879, 41_939),
)
_MAG_COUNTS = "raw/num-node-dict.csv.gz"
_MAG_FEATURES = "raw/node-feat/paper/node-feat.csv.gz"
_MAG_YEARS = "raw/node-feat/paper/node_year.csv.gz"
_MAG_LABELS = "raw/node-label/paper/node-label.csv.gz"
_MAG_SPLITS = [f"split/time/paper/{role}.csv.gz" for role in ROLES]

_LARGE = PublishedSizes(
    nodes={"paper": 121_751_666, "author": 122_383_112, "institution": 25_721},
    edges={_CITES: 1_297_748_926, _WRITES: 386_022_720, _AFFILIATED: 44_592_586},
    channels=768,
    dtype="float16",
    classes=153,
    split=(1_112_392, 138_949, 0),
    compressed=False,
)
_LARGE_URL = "https://dgl-data.s3-accelerate.amazonaws.com/dataset/OGB-LSC/mag240m_kddcup2021.zip"
_LARGE_PAPERS = [f"processed/paper/node_{part}.npy" for part in ("feat", "label", "year")]
_NO_TEST_LABELS = (
    "OGB withholds MAG240M's test labels, so there is no test score. To score its test papers, "
    "list them with --nodes FILE beside the labelled ones."
)


def _mag_paths(kind: EdgeType) -> list[str]:
    return [f"raw/relations/{'___'.join(kind)}/{name}.csv.gz" for name in ("edge", "num-edge-list")]


def _read_mag(folder: RawFolder, _: Workspace) -> Source:
    from pyarrow import csv, input_stream

    with (folder / _MAG_COUNTS).open() as file:
        (counts,) = csv.read_csv(input_stream(file, "gzip")).to_pylist()
    papers, relations = counts["paper"], []
    for kind in _MAG.edges:
        edges, count = (folder / path for path in _mag_paths(kind))
        pairs = open_csv(edges, np.int64, open_csv(count, np.int64, 1).read().item())
        relations.append(kind.relation(edge_stream(pairs)))
    features = feature_stream(open_csv(folder / _MAG_FEATURES, np.float32, papers))
    labels = open_csv(folder / _MAG_LABELS, np.float32, papers)
    parts = [open_csv(folder / path, np.int64) for path in _MAG_SPLITS]
    return Source(
        types=_MAG.node_types(counts, features),
        relations=tuple(relations),
        labels=label_stream(labels, papers, metric="accuracy", evaluator="ogbn-mag"),
        splits=split_source(parts, papers, str(folder / "split/time/paper")),
        times=year_stream(open_csv(folder / _MAG_YEARS, np.int64, papers), papers),
    )


def _large_path(kind: EdgeType) -> str:
    return f"processed/{'___'.join(kind)}/edge_index.npy"


def _read_large(folder: RawFolder, workspace: Workspace) -> Source:
    counts, split = (_saved_by_torch(folder / name) for name in ("meta.pt", "split_dict.pt"))
    features, labels, years = (open_npy(folder / path) for path in _LARGE_PAPERS)
    papers, split_name = int(counts["paper"]), str(folder / "split_dict.pt")
    require_rows(features, papers)
    parts = split["train"], split["valid"], np.empty(0, np.int64)
    return Source(
        types=_LARGE.node_types(counts, feature_stream(features)),
        relations=tuple(
            kind.relation(edge_stream(open_npy(folder / _large_path(kind))))
            for kind in _LARGE.edges
        ),
        labels=label_stream(labels, papers, metric="accuracy"),
        splits=split_source([stage(p, split_name, workspace) for p in parts], papers, split_name),
        times=year_stream(years, papers),
        notes=(_NO_TEST_LABELS,),
    )


def _saved_by_torch(location: Location) -> Any:
    """Numbers and NumPy arrays that torch.save wrote, read without running any code."""
    if location.read(0, 2) == b"PK":
        (pickled,) = (m for name, m in zip_members(location).items() if name.endswith("/data.pkl"))
        return load_pickle(io.BytesIO(pickled.head(pickled.size)), location)
    with location.open() as file:  # before torch 1.6, three pickles of versions came first
        return [load_pickle(file, location) for _ in range(4)][-1]


_MAG_PATHS = [_MAG_COUNTS, _MAG_FEATURES, _MAG_YEARS, _MAG_LABELS, *_MAG_SPLITS]
_MAG_PATHS += [path for kind in _MAG.edges for path in _mag_paths(kind)]
_LARGE_PATHS = ["meta.pt", "split_dict.pt", *_LARGE_PAPERS, *map(_large_path, _LARGE.edges)]

DATASETS = [
    Dataset(
        name="mag",
        family="OGB",
        size=_MAG.size,
        outline=_MAG,
        raw=ogb_files(ogb_table("mag"), _MAG_PATHS, gib=0.41),
        read=_read_mag,
    ),
    Dataset(
        name="MAG240M",
        family="OGB",
        size=_LARGE.size,
        outline=_LARGE,
        raw=RawFiles(
            ("MAG240M", "mag240m_kddcup2021"),
            tuple(map(RawFile, _LARGE_PATHS)),
            archive=_LARGE_URL,
            size_bytes=202 * GIB,
            archive_bytes=168 * GIB,
        ),
        read=_read_large,
    ),
]
