"""Files as other libraries write them are read rightly, or refused by their format's name."""

import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import datetime

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import torch

from own_inputs import read
from polyprep import InputError
from polyprep.core.files import Location
from polyprep.inputs.formats.tensors import torch_members

X = np.array([[0.5, 0, 2], [0, -1.25, 3], [4, 0, 0], [0, 0, 8]], np.float32)
EDGES = np.array([[0, 1, 3], [1, 2, 0]])
PAIRS = [(0, 1), (1, 2), (3, 0)]
ADJACENCY = scipy.sparse.csr_array((np.ones(3), tuple(EDGES)), shape=(4, 4))
LABELS = [1, 0, 0, 1]
MASKS = {"train_mask": [1, 1, 0, 0], "val_mask": [0, 0, 1, 0], "test_mask": [0, 0, 0, 1]}
SPLITS = [[0, 1], [2], [3]]


def saved(save, *arguments, **options):
    buffer = io.BytesIO()
    save(buffer, *arguments, **options)
    return buffer.getvalue()


def torch_file(value, **options):
    return saved(lambda file: torch.save(value, file, **options))


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def spark_file():
    fields = {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32())}
    kind = pa.struct(fields | {"values": pa.list_(pa.float64())})
    sparse = [{"type": 0, "size": 3, "indices": [at], "values": [v]} for at, v in ((0, 4), (2, 8))]
    vectors = pa.array([{"type": 1, "values": row} for row in X[:2].tolist()] + sparse, kind)
    return saved(lambda file: pq.write_table(pa.table({"id": range(4), "features": vectors}), file))


def in_one_cell(cell, separator=","):
    rows = (f"{at}{separator}{cell.format(*row)}\n" for at, row in enumerate(X))
    return f"id{separator}feat\n" + "".join(rows)


FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).rename_axis("id").reset_index()


def zipped(contents):
    def save(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("export/x", contents)
            archive.writestr("__MACOSX/export/._x", "")

    return saved(save)


def arrow_stream(file):
    with pa.ipc.new_stream(file, pa.table(FRAME).schema) as writer:
        writer.write_table(pa.table(FRAME), max_chunksize=3)


def database(**frames):
    with closing(sqlite3.connect(":memory:")) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection)
        return connection.serialize()


def workbook(**sheets):
    def save(file):
        with pd.ExcelWriter(file, engine="openpyxl") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False, startrow=2, startcol=1)
                book.sheets[name]["A1"] = "Exported on Monday" if len(frame) else None

    return saved(save)


FEATURE_FILES = {
    "x.feather": lambda: saved(FRAME.to_feather),
    "arrow_stream": lambda: saved(arrow_stream),
    "records.json": lambda: FRAME.to_json(orient="records", indent=2),
    "x.orc": lambda: saved(FRAME.to_orc),
    "x.db": lambda: database(nodes=FRAME),
    "x.xlsx": lambda: workbook(Empty=pd.DataFrame(), Nodes=FRAME),
    "x.csv.zip": lambda: zipped(FRAME.to_csv(index=False)),
    "parquet.zip": lambda: zipped(FRAME.to_parquet()),
    "word2vec.emb": lambda: "4 3\n" + FRAME.to_csv(sep=" ", index=False, header=False),
    "short_header.csv": lambda: "id,emb\n" + FRAME.to_csv(index=False, header=False),
    "numpy.pt": lambda: torch_file({"x": X}),
    "sparse.mtx": lambda: saved(scipy.io.mmwrite, scipy.sparse.coo_array(X)),
    "dense.mtx.gz": lambda: gzip.compress(saved(scipy.io.mmwrite, X)),
    "x.mat": lambda: saved(scipy.io.savemat, {"anything": X}),
    "x.pt": lambda: torch_file(torch.tensor(X)),
    "parameter.pth": lambda: torch_file(torch.nn.Parameter(torch.tensor(X))),
    "view.pt": lambda: torch_file(torch.tensor(np.repeat(X, 2, axis=1))[:, 1::2]),
    "bfloat.pt": lambda: torch_file(torch.tensor(X).bfloat16()),
    "coo.pt": lambda: torch_file(torch.tensor(X).to_sparse()),
    "legacy.bin": lambda: torch_file(
        {"other": torch.ones(5), "x": torch.tensor(X)}, _use_new_zipfile_serialization=False
    ),
    "x.jsonl.gz": lambda: gzip.compress(
        json_lines(
            {"id": at, "a": {"b": r[0]}, "e": r[1:]} for at, r in enumerate(X.tolist())
        ).encode()
    ),
    "spark.parquet": spark_file,
    "dgl.csv": lambda: in_one_cell('"{}, {}, {}"'),
    "neo4j.csv": lambda: in_one_cell("{};{};{}"),
    "spaces.csv": lambda: in_one_cell("{} {} {}"),
    "commas.tsv": lambda: in_one_cell("{},{},{}", "\t"),
    "pandas.csv": lambda: pd.DataFrame(X).to_csv(index=False),
    "x.csv.xz": lambda: lzma.compress(in_one_cell("{}|{}|{}").encode()),
    "no_suffix": lambda: saved(np.save, X),
}


@pytest.mark.parametrize("name", FEATURE_FILES)
def test_features_in_each_format(write, name):
    graph = read(edges=EDGES, features=write(name, FEATURE_FILES[name]()))
    assert (graph.ids, graph.features, graph.warnings) == ([0, 1, 2, 3], X.tolist(), "")


EDGE_FILES = {
    "g.mtx.gz": lambda: gzip.compress(saved(scipy.io.mmwrite, ADJACENCY, field="pattern")),
    "dense.mat": lambda: saved(scipy.io.savemat, {"A": ADJACENCY.toarray()}),
    "logical.mat": lambda: saved(scipy.io.savemat, {"G": ADJACENCY.astype(bool)}),
    "suitesparse.mat": lambda: saved(scipy.io.savemat, {"Problem": {"id": 7, "A": ADJACENCY}}),
    "turned.pt": lambda: torch_file(torch.tensor(PAIRS).t()),
    "e.json": lambda: json_lines({"dst": b, "src": a} for a, b in PAIRS),
}


@pytest.mark.parametrize("name", EDGE_FILES)
def test_edges_in_each_format(write, name):
    graph = read(edges=write(name, EDGE_FILES[name]()), features=X)
    assert sorted(map(sorted, graph.edges)) == sorted(map(sorted, PAIRS))
    assert graph.weights == []


def csr_arrays(prefix, matrix):
    return {
        f"{prefix}_{key}": getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")
    }


def pyg_file():
    from torch_geometric.data import Data

    masks = {key: torch.tensor(mask).bool() for key, mask in MASKS.items()}
    data = Data(torch.tensor(X), torch.tensor(EDGES), y=torch.tensor(LABELS), **masks)
    return torch_file(data)


GRAPH_FILES = {
    "heterophilous.npz": lambda: saved(
        np.savez,
        edges=EDGES.T,
        node_features=X,
        node_labels=LABELS,
        **{f"{key}s": np.array([mask, mask], bool) for key, mask in MASKS.items()},
    ),
    "benchmark.npz": lambda: saved(
        np.savez_compressed,
        **csr_arrays("adj", ADJACENCY),
        **csr_arrays("attr", scipy.sparse.csr_array(X)),
        **MASKS,
        labels=LABELS,
        metadata=np.array({"pickled": True}),
    ),
    "g.mat": lambda: saved(
        scipy.io.savemat, {"Network": ADJACENCY, "Attributes": X, "Label": LABELS, **MASKS}
    ),
    "data.pt": pyg_file,
}


@pytest.mark.parametrize("name", GRAPH_FILES)
def test_whole_graph_in_one_file(write, name):
    file = write(name, GRAPH_FILES[name]())
    graph = read(edges=file, features=file, labels=file, splits=file)
    assert sorted(map(sorted, graph.edges)) == sorted(map(sorted, PAIRS))
    assert (graph.features, graph.labels, graph.splits) == (X.tolist(), LABELS, SPLITS)


def test_member_of_a_file_is_chosen_by_name(write):
    file = write("x.npz", saved(np.savez, raw=X, scaled=2 * X))
    with pytest.raises(InputError, match=r"\(raw, scaled\).*as in .*x.npz:raw"):
        read(edges=EDGES, features=file)
    assert read(edges=EDGES, features=f"{file}:scaled").features == (2 * X).tolist()
    with pytest.raises(InputError, match=r"no array 'z'. It has: raw, scaled"):
        read(edges=EDGES, features=f"{file}:z")


@pytest.mark.parametrize(("name", "save"), [("shop.xlsx", workbook), ("shop.sqlite", database)])
def test_sheet_or_table_is_chosen_by_name(write, name, save):
    days = [datetime(2024, 1, day, 9) for day in (1, 2, 3)]
    edges = pd.DataFrame({"src": EDGES[0], "dst": EDGES[1], "at": days})
    file = write(name, save(**{"Paid to": edges, "nodes": FRAME}))
    with pytest.raises(InputError, match=f"'Paid to', 'nodes'. Choose one, as in {name}:Paid to"):
        read(edges=file)
    cut = {"time_column": "at", "until": "2024-01-03"}
    graph = read(edges=f"{file}:Paid to", features=f"{file}:NODES", **cut)
    assert (graph.edges, graph.features) == (PAIRS[:2], X.tolist())


def test_tensor_is_streamed_from_its_place_in_the_file(write):
    tensors = {"other": torch.ones(9), "x": torch.tensor(np.vstack([2 * X, X]))[4:]}
    file = Location.of(write("x.pt", torch_file(tensors)))
    member = torch_members(file, "x.pt")["x"]
    assert (member.extent.location, member.read().tolist()) == (file, X.tolist())


@pytest.mark.parametrize("name", ["g.npz", "g.pt"])
def test_arrays_beside_the_edges_give_times_types_and_weights(write, name):
    arrays = {"edge_index": EDGES, "x": X, "edge_timestamp": [5, 9, 1], "edge_type": [0, 0, 1]}
    arrays |= {"edge_weight": [0.5, 1, 2]}
    tensors = {key: torch.tensor(values) for key, values in arrays.items()}
    file = write(
        name, torch_file(tensors) if name == "g.pt" else saved(np.savez_compressed, **arrays)
    )
    early = read(edges=file, time_column="edge_timestamp", until=6)
    assert (early.edges, early.weights, early.features) == ([(0, 1), (3, 0)], [0.5, 2], X.tolist())
    assert list(read(edges=file, edge_type_column="edge_type").relations.values()) == [
        PAIRS[:2],
        PAIRS[2:],
    ]


@pytest.mark.parametrize("as_saved", [lambda data: data, lambda data: data.to_dict()])
def test_hetero_data_in_a_file(write, as_saved):
    from torch_geometric.data import HeteroData

    data = HeteroData(user={"x": torch.tensor(X), "y": torch.tensor(LABELS)}, item={"num_nodes": 3})
    data["user", "buys", "item"].edge_index = torch.tensor(EDGES)
    graph = read(edges=write("g.pt", torch_file(as_saved(data))))
    assert (graph.relations, graph.features, graph.labels) == ({"buys": PAIRS}, X.tolist(), LABELS)


def test_hetero_data_s_nodes_are_cut_by_their_own_times():
    from torch_geometric.data import HeteroData

    data = HeteroData(user={"x": torch.ones(2, 1), "y": torch.tensor([0, 1])})
    data["order"].x, data["order"].node_time = torch.ones(3, 1), torch.tensor([1, 9, 2])
    data["order", "of", "user"].edge_index = torch.tensor([[0, 1, 2], [0, 0, 1]])
    data["user", "knows", "user"].edge_index = torch.tensor([[0, 1], [1, 0]])
    data["user", "knows", "user"].time = torch.tensor([3, 7])
    relations = read(edges=data, time_column="time", until=5).relations
    assert relations == {"of": [(0, 0), (2, 1)], "knows": [(0, 1)]}


def test_labels_of_temporal_data_s_events_do_not_make_nodes():
    from torch_geometric.data import TemporalData

    src, dst = torch.tensor(EDGES).repeat(1, 3)
    events = TemporalData(src, dst, torch.arange(9), torch.ones(9, 2), y=torch.arange(9) % 2)
    graph = read(edges=events, time_column="t", until=3)
    assert (graph.ids, graph.edges, graph.labels) == ([0, 1, 2, 3], PAIRS, None)
    assert "labels its events" in graph.warnings


def test_spark_s_far_date_and_impala_s_bytes(write):
    days = pa.array([datetime(2024, 1, 1), datetime(9999, 12, 31)], pa.timestamp("us"))
    table = pa.table({"src": [b"a", b"b"], "dst": ["é".encode(), b"a"], "at": days})
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    file = write("e.parquet", saved(lambda file: pq.write_table(table, file, **options)))
    assert read(edges=file, time_column="at", until="2024-07-01").edges == [("a", "é")]


def test_arrow_stream_is_read_once_with_polars_types():
    words = pa.array(["FR", "DE"], pa.string_view())
    country = pa.DictionaryArray.from_arrays(pa.array([0, 1, None, 0], pa.uint32()), words)
    tags = pa.array([["a"], None, ["a", "b"], []], pa.large_list(pa.string_view()))
    table = pa.table({"id": range(4), "country": country, "tags": tags, "label": LABELS})

    class Stream:
        __arrow_c_stream__ = table.to_reader().__arrow_c_stream__

    nodes = Stream()
    options = {"categorical": "country", "text": "tags", "text_channels": 1}
    graph = read(edges=EDGES, features=nodes, labels=nodes, **options)
    assert graph.features == [[0, 0, 1, 1], [0, 1, 0, 0], [1, 0, 0, 1], [0, 0, 1, 0]]
    assert graph.labels == LABELS


def test_torch_file_s_code_never_runs(write, tmp_path):
    class Opens:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    with pytest.raises(InputError, match=r"would run .*open"):
        read(edges=EDGES, features=write("x.pt", torch_file({"x": Opens()})))
    assert not (tmp_path / "ran").exists()


def test_raw_floats_need_their_width(write):
    file = write("node_feat.npy", X.tobytes())
    with pytest.raises(InputError, match=r"np.memmap.*--feature-width"):
        read(edges=EDGES, features=file)
    assert read(edges=EDGES, features=file, feature_width=3).features == X.tolist()
    half = write("x.bin", X.astype(np.float16).tobytes())
    assert (
        read(edges=EDGES, features=half, feature_width=3, feature_dtype="float16").features
        == X.tolist()
    )
    with pytest.raises(InputError, match="48 bytes, which is no whole number of rows of 5"):
        read(edges=EDGES, features=file, feature_width=5)
    with pytest.raises(InputError, match="is a text file, not raw floats"):
        read(edges=EDGES, features=write("x.csv", "1,2\n" * 4), feature_width=1)


def tar_file(file):
    with tarfile.open(fileobj=file, mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo("out.edges"))


def zip_file(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("e.csv", "0,1\n")
        archive.writestr("n.csv", "0,1\n")


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("e.npy", "version https://git-lfs.github.com/spec/v1\nsize 9\n", "Git LFS pointer"),
        ("e.csv", "<!DOCTYPE html>\n<html>", "a web page"),
        ("e.gz", gzip.compress(b"<?xml version='1.0'?>\n<graphml>"), "a .graphml file"),
        ("e.tar.bz2", saved(tar_file), "a tar archive"),
        ("e.csv.zip", saved(zip_file), "a zip archive"),
        ("e.npy.gz", gzip.compress(saved(np.save, EDGES)), "an npy file, compressed"),
        ("e.dat", pickle.dumps(PAIRS), "a pickle"),
        ("e.dat", EDGES.tobytes(), "a binary file"),
        ("e.txt", "1 1:0.5 4:2\n0 2:1 3:1\n", "LIBSVM"),
        ("e.txt", "0 1 2 3\n1 2\n2\n3 0 1\n", "an adjacency list"),
        ("e.mat", b"MATLAB 7.3 MAT-file\0", "option -v7"),
        ("e.mat", saved(scipy.io.savemat, {"A": ADJACENCY})[:-20], "damaged or cut short"),
        ("e.mtx", saved(scipy.io.mmwrite, ADJACENCY)[:-7], "damaged or cut short"),
        ("e.mtx", saved(scipy.io.mmwrite, ADJACENCY[:, :3]), "Matrix Market.*two kinds of node"),
        ("e.json", '{"nodes": [{"id": 0}], "links": []}', "single JSON document"),
        ("e.json", "[[0, 1]]", "Each line must be one object"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_other_formats_are_named(write, name, contents, message):
    with pytest.raises(InputError, match=message):
        read(edges=write(name, contents), features=X)


def test_json_lines_may_change_type_and_leave_out_nulls(write):
    rows = [{"id": at, "x": 1, "pad": "-" * 1000} for at in range(5000)]
    rows[0]["z"], rows[1]["z"], rows[-1]["x"] = 7, float("nan"), 0.5
    options = {"edges": EDGES, "exclude_columns": "pad", "missing": "zero"}
    features = read(features=write("n.jsonl", json_lines(rows)), **options).features
    assert (features[0], features[-1]) == ([1, 7], [0.5, 0])
    rows[-1]["late"] = 1
    with pytest.raises(InputError, match="has the key 'late' after row"):
        read(features=write("n.jsonl", json_lines(rows)), **options)


def test_wildcard_takes_the_matching_parts_in_order(write, tmp_path):
    for name, text in {
        "a/e-10.csv": "3,0",
        "a/e-9.csv": "1,2",
        "e-1.csv": "0,1",
        "n.csv": "x",
    }.items():
        write(name, f"src,dst\n{text}\n")
        fsspec.filesystem("memory").pipe(f"/wild/{name}", (tmp_path / name).read_bytes())
    for root in tmp_path, "memory://wild":
        assert read(edges=f"{root}/a/e-*.csv", features=X).edges == PAIRS[1:]
        assert sorted(read(edges=f"{root}/**/e-*", features=X).edges) == PAIRS
    with pytest.raises(InputError, match="matches no file"):
        read(edges=tmp_path / "*.parquet", features=X)


def test_folder_of_split_lists(write):
    for name, ids in zip(("train", "valid", "test"), SPLITS, strict=True):
        text = write(f"text/time/{name}.csv.gz", gzip.compress("\n".join(map(str, ids)).encode()))
        array = write(f"arrays/{name}.npy", saved(np.save, ids))
    for folder in text.parent, text.parent.parent, array.parent:
        assert read(edges=EDGES, features=X, splits=folder).splits == SPLITS


@pytest.fixture
def parts(write):
    for at, (source, target) in enumerate(PAIRS):
        path = write(f"e/part {at}.parquet", "")
        pq.write_table(pa.table({"src": [source], "dst": [target]}), path)
    return path.parent


def test_parquet_part_of_no_bytes_is_refused(parts):
    (parts / "part 1.parquet").write_bytes(b"")
    with pytest.raises(InputError, match=r"part 1.parquet has 0 bytes"):
        read(edges=parts, features=X)


def test_delta_table_gives_only_its_current_files(parts, write):
    def commit(version, *actions):
        return write(f"e/_delta_log/{version:020}.json", json_lines(actions))

    first = commit(0, {"add": {"path": "part%200.parquet"}})
    commit(1, {"remove": {"path": "part%200.parquet"}}, {"add": {"path": "part%201.parquet"}})
    assert read(edges=parts, features=X).edges == [(1, 2)]
    first.unlink()
    with pytest.raises(InputError, match=r"_delta_log.*commits are missing"):
        read(edges=parts, features=X)
    checkpoint = pa.table({"add": [{"path": "part%200.parquet"}, {"path": "part%202.parquet"}]})
    pq.write_table(checkpoint, first.with_suffix(".checkpoint.parquet"))
    assert read(edges=parts / "*.parquet", features=X).edges == PAIRS[1:]
    commit(2, {"add": {"path": "part%201.parquet", "deletionVector": {"cardinality": 1}}})
    with pytest.raises(InputError, match="deletion vectors"):
        read(edges=parts, features=X)


@pytest.mark.parametrize("path", ["t/day=1", "t/day=1/*.parquet", "t", "."])
def test_delta_log_is_followed_from_a_partition_or_from_above(write, tmp_path, path):
    for name, (source, target) in zip(("old", "new"), PAIRS, strict=False):
        file = write(f"t/day=1/{name}.parquet", "")
        pq.write_table(pa.table({"src": [source], "dst": [target]}), file)
    write(f"t/_delta_log/{0:020}.json", json_lines([{"add": {"path": "day=1/new.parquet"}}]))
    assert read(edges=tmp_path / path, features=X).edges == [PAIRS[1]]
    (tmp_path / "t/.hoodie").mkdir()
    with pytest.raises(InputError, match="Hudi"):
        read(edges=tmp_path / path, features=X)


def test_a_matrix_market_file_that_is_longer_than_scipys_buffer(tmp_path, cli):
    scipy.io.mmwrite(tmp_path / "e.mtx", scipy.sparse.eye(400, k=1))
    assert '"nodes": 400' in cli("precompute", "--edges", "e.mtx", "--dry-run", "--json").stdout
