"""Arrays, sparse matrices and Python objects, alone and mixed with tables."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse

from own_inputs import read
from polyprep import InputError
from polyprep.inputs.locate import locate
from polyprep.settings.inputs import InputSettings

PAIRS = [(0, 1), (1, 2), (3, 0)]
EDGES = np.array(PAIRS).T
X = np.array([[1, 0], [0, 2.5], [0, 0], [4, 5]], np.float32)
GENERATED = "generated:nodes=4,edges=6,channels=2,classes=2,labeled=1,seed=0"


def adjacency(values):
    return scipy.sparse.coo_array((values, tuple(EDGES)), shape=(4, 4))


def frame(ids):
    return pd.DataFrame({"id": ids, "p": X[:, 0], "q": X[:, 1]})


def test_array_files_never_load_pyarrow(tmp_path):
    np.save(tmp_path / "e.npy", EDGES)
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", [0, -1, 2, 0])
    np.savez(tmp_path / "s.npz", train=[0, 3], val=[1], test=[2])
    script = (
        "import sys; sys.path[:0] = sys.argv[1:]; from own_inputs import read\n"
        "graph = read(edges='e.npy', features='x.npy', labels='y.npy', splits='s.npz')\n"
        "heavy = {'pyarrow', 'pandas', 'scipy', 'torch'} & {*sys.modules}\n"
        "print(graph.labels, graph.splits, heavy)"
    )
    command = [sys.executable, "-c", script, *sys.path]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[0, None, 2, 0] [[0, 3], [1], [2]] set()"


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("saved", [False, True])
def test_sparse_edges_and_features(tmp_path, kind, saved):
    matrices = {"edges": adjacency([2, 0.5, 1]), "features": scipy.sparse.coo_array(X)}
    options = {part: matrix.asformat(kind) for part, matrix in matrices.items()}
    for part in options if saved else ():
        scipy.sparse.save_npz(tmp_path / f"{part}.npz", options[part])
        options[part] = tmp_path / f"{part}.npz"
    graph = read(**options)
    weights = dict(zip(map(frozenset, graph.edges), graph.weights, strict=True))
    assert weights == dict(zip(map(frozenset, PAIRS), [2, 0.5, 1], strict=True))
    assert graph.features == X.tolist()


def test_sparse_features_span_batches():
    features = scipy.sparse.random_array((40, 60_000), density=0.001, format="csr", rng=0)
    assert np.array_equal(read(edges=EDGES, features=features).features, features.toarray())


def test_matrix_of_ones_is_unweighted_and_its_stored_zeros_are_not_edges():
    graph = read(edges=adjacency([1, 0, 1]), features=X)
    assert (graph.edges, graph.weights) == ([(0, 1), (3, 0)], [])


def test_array_features_with_an_edge_table(write):
    assert read(edges=write("e.csv", "0,1\n1,2\n3,0\n"), features=X).edges == PAIRS
    with pytest.raises(InputError, match=r"line 2, column 2: '4' is not a node's id.*0 to 3"):
        read(edges=write("e.csv", "0,1\n1,4\n"), features=X)


@pytest.mark.parametrize(
    "save",
    [
        lambda path, x: np.savetxt(path, x),
        lambda path, x: pd.DataFrame(x, columns=["p", "q"]).to_csv(path, index=False),
        lambda path, x: pd.DataFrame(x, columns=["p", "q"]).to_parquet(path),
        lambda path, x: pd.DataFrame({"embedding": list(x)}).to_parquet(path),
    ],
)
@pytest.mark.parametrize("x", [X[:, ::-1], (X > 0).astype(int)])
def test_feature_table_without_ids_follows_its_rows(tmp_path, save, x):
    save(tmp_path / "x", x)
    graph = read(edges=EDGES, features=tmp_path / "x")
    assert (graph.ids, graph.features) == ([0, 1, 2, 3], x.tolist())
    assert "found no id column" in graph.notes


def test_label_and_split_tables_without_ids_follow_their_rows(write):
    graph = read(edges=EDGES, features=X, labels=write("y.txt", "1\n\n0\n1\n\n"))
    assert graph.labels == [1, None, 0, 1]
    table = write("n.csv", "label,x,split\nb,1,train\n\n,2,\na,3,val\nb,4,test\n")
    graph = read(edges=EDGES, features=table)
    assert (graph.labels, graph.splits) == (["b", None, "a", "b"], [[0], [2], [3]])
    assert graph.features == [[1], [2], [3], [4]]
    for rows in 3, 5:
        with pytest.raises(InputError, match=f"no id column and {rows} rows.* has 4 nodes"):
            read(edges=EDGES, features=X, labels=write("y.txt", "1\n" * rows))


def test_labels_of_minus_one_and_one_are_two_classes():
    graph = read(edges=EDGES, features=X, labels=[1, -1, None, -1])
    assert (graph.info.task, graph.labels) == ("binary", [1, -1, None, -1])
    assert "-1 is taken as a class" in graph.notes
    several = read(edges=EDGES, features=X, labels=[[1, -1], [-1, 1], [-1, -1], [1, 1]])
    assert several.labels == [[1, 0], [0, 1], [0, 0], [1, 1]]


@pytest.mark.parametrize("features", [X, frame(list("abcd"))])
def test_splits_need_no_test_array(features):
    splits = {"train": [0, 3], "val": [1]}
    graph = read(edges=EDGES, features=features, splits=splits)
    assert graph.splits == [[graph.ids[0], graph.ids[3]], [graph.ids[1]], []]
    with pytest.raises(InputError, match="It has: train, val, holdout"):
        read(edges=EDGES, features=features, splits=splits | {"holdout": [2]})


def test_two_tuples_are_two_edges():
    assert read(edges=[(0, 1), (2, 3)], features=X).edges == [(0, 1), (2, 3)]


def test_frame_with_sparse_features_and_binned_labels():
    nodes = pd.DataFrame({"p": pd.arrays.SparseArray(X[:, 0]), "label": pd.cut(X[:, 1], [0, 3, 6])})
    graph = read(edges=EDGES, features=nodes)
    assert graph.features == X[:, :1].tolist()
    assert graph.labels == [None, "(0.0, 3.0]", None, "(3.0, 6.0]"]


def test_arrays_name_nodes_by_their_integer_ids():
    ids = np.array([70, 50, 60, 10])
    splits = {"train": [50, 10], "valid": [], "test": [70]}
    graph = read(
        edges=ids[EDGES], features=frame(ids), labels=[1, 0, None, 1], splits=splits, nodes={60}
    )
    assert graph.edges == [(70, 50), (50, 60), (10, 70)]
    assert (graph.labels, graph.splits) == ([1, 0, None, 1], [[50, 10], [], [70]])
    assert graph.selected == [60]


def test_arrays_name_nodes_by_their_text_ids_or_by_row():
    named = [("a", "b"), ("b", "c"), ("d", "a")]
    assert read(edges=named, features=frame(list("abcd"))).edges == named
    by_row = read(edges=EDGES, features=frame(list("abcd")))
    assert by_row.edges == named
    assert "by their rows" in by_row.notes


def test_label_array_beside_shuffled_positions_is_ambiguous():
    with pytest.raises(InputError, match="could follow the rows or the ids"):
        read(edges=EDGES, features=frame([2, 0, 3, 1]), labels=np.array([0, 1, 0, 1]))


def test_series_from_the_node_frame_follows_its_rows():
    nodes = frame([2, 0, 3, 1]).assign(churn=[1, 0, 0, 0], fold=["train", None, "val", "test"])
    graph = read(edges=EDGES, features=nodes, labels=nodes["churn"], splits=nodes["fold"])
    assert (graph.names, graph.labels) == (("p", "q"), [1, 0, 0, 0])
    assert graph.splits == [[2], [3], [1]]


def test_frames_and_series_are_joined_on_their_index():
    edges = pd.DataFrame({"payer": pd.Categorical(["b", "d"]), "payee": ["a", "c"]}, index=[5, 9])
    labels = pd.Series({"d": True, "a": False})
    graph = read(edges=edges, features=pd.DataFrame(X, index=list("abcd")), labels=labels)
    assert (graph.edges, graph.features) == ([("b", "a"), ("d", "c")], X.tolist())
    assert graph.labels == [False, None, None, True]


def test_frame_arrow_table_and_parquet_give_the_same_streams(tmp_path):
    nodes, edges = frame(list("abcd")), pd.DataFrame({"src": ["a"], "dst": ["d"]})
    nodes.set_index("id").rename_axis("account").to_parquet(tmp_path / "n.parquet")
    forms = nodes, pa.Table.from_pandas(nodes), tmp_path / "n.parquet"
    first, *others = (read(edges=edges, features=form).fingerprints for form in forms)
    assert others == [first, first]


@pytest.mark.filterwarnings("ignore")
def test_pyg_data():
    import torch
    from torch_geometric.data import Data

    masks = torch.eye(4, dtype=torch.bool)
    data = Data(
        x=torch.tensor(X, requires_grad=True),
        edge_index=torch.tensor(EDGES),
        edge_weight=torch.tensor([1, 2, 3.0]),
        y=torch.tensor([0, 1, -1, 1]),
        train_mask=masks[0],
        val_mask=masks[1],
        test_mask=masks[3],
    )
    graph = read(edges=data)
    assert (graph.edges, graph.weights, graph.features) == (PAIRS, [1, 2, 3], X.tolist())
    assert (graph.labels, graph.splits) == ([0, 1, None, 1], [[0], [1], [3]])
    assert read(edges=data, features=data.x.detach().to_sparse() * 2).features == (2 * X).tolist()


@pytest.mark.parametrize("form", [np.asfortranarray, scipy.sparse.csr_array, pd.DataFrame])
def test_identity_of_an_object_follows_its_values(form):
    def identity(values):
        return locate(InputSettings(edges=EDGES, features=form(values))).identity

    assert identity(X) == identity(X.copy()) != identity(X + np.eye(4, 2, dtype=np.float32))


def test_tables_replace_parts_of_a_named_set(write):
    table = write("n.csv", "id,p,kind\n3,30,x\n0,0,y\n1,10,\n")
    with pytest.raises(InputError, match=r"no row for 1 of the 4 nodes.*--missing"):
        read(dataset=GENERATED, features=table, label_column="kind")
    graph = read(dataset=GENERATED, features=table, label_column="kind", missing="zero", nodes=[3])
    assert (graph.features, graph.labels) == ([[0], [10], [0], [30]], ["y", None, None, "x"])
    assert (graph.edges, graph.selected) == (read(dataset=GENERATED).edges, [3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"edges": None}, "--dataset NAME, or --edges"),
        ({"edges": "absent.csv"}, "--edges absent.csv does not exist"),
        ({"edges": 5}, "Cannot use the edges argument"),
        ({"edges": scipy.sparse.eye_array(3)}, r"shape \(3, 3\), and the features have 4 rows"),
        ({"weight_column": "w"}, "is not a table"),
        ({"splits": [0, 1]}, "Splits are train, valid and test"),
        ({"labels": [0, 1]}, "has 2 rows"),
        ({"nodes": [1, 4]}, "row 2.*4 is not a node's id"),
        ({"nodes": []}, "names no nodes"),
    ],
)
def test_unusable_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        read(**{"edges": EDGES, "features": X} | options)
