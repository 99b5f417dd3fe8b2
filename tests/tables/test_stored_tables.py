"""Stores made from tables, and tables read against a store."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import polyprep
from polyprep.settings.inputs import LabelSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.user_tables import read_labels, read_selection, read_splits

EDGES = "source,target,weight\n{0},{1},2\n{1},{2},0.5\n{2},{3},1\n{3},{0},4\n"
NODES = "id,x,label\n{0},1,a\n{1},-2,\n{2},4,b\n{3},0.5,a\n"
IDS = {"text": ["007", "7", "é", "z"], "sparse": [2**64 - 1, 5, 2**40, 0], "rows": [0, 1, 2, 3]}


def precompute(folder, edges, nodes, /, **options):
    for name, text in ("e.csv", edges), ("n.csv", nodes):
        (folder / name).write_text(text, encoding="utf-8")
    files = {"edges": folder / "e.csv", "features": folder / "n.csv", "store": folder / "s.zarr"}
    return polyprep.precompute(**files, weight_column="weight", order=1, **options)


@pytest.fixture(scope="module", params=IDS)
def stored(request, tmp_path_factory):
    """A store that kept the labelled nodes 0, 2 and 3, and the ids of all four."""
    ids, folder = IDS[request.param], tmp_path_factory.mktemp("stored")
    result = precompute(folder, EDGES.format(*ids), NODES.format(*ids), nodes="labeled")
    return StoreFolder.open(result), ids


def test_store_has_the_user_s_ids_and_the_weighted_graph(stored):
    store, ids = polyprep.open_store(stored[0]), stored[1]
    half = np.zeros((4, 4))
    half[[0, 1, 2, 3], [1, 2, 3, 0]] = 2, 0.5, 1, 4
    scale = (half + half.T).sum(axis=1) ** -0.5
    expected = scale * ((half + half.T) @ (scale * [1, -2, 4, 0.5]))
    assert store.node_ids.tolist() == [ids[0], ids[2], ids[3]]
    np.testing.assert_allclose(store.read("monomial")[:, 1, 0], expected[[0, 2, 3]], atol=1e-5)


def test_new_labels_go_to_the_stored_rows(stored, write):
    store, ids = stored
    table = write("l.csv", f"id,churn\n{ids[3]},no\n{ids[1]},no\n{ids[0]},yes\n")
    with pytest.warns(UserWarning, match=r"1 of the nodes .* --nodes all"):
        labels, info = read_labels(store, LabelSettings(labels=table))
    assert info.classes == ("no", "yes")
    np.testing.assert_array_equal(labels, [[1], [np.nan], [0]])
    labels, _ = read_labels(store, LabelSettings(labels=np.array([1, -1, 0, 1])))
    assert labels.tolist() == [[1], [0], [1]]


def test_new_splits_go_to_the_stored_rows(stored, write):
    store, ids = stored
    table = write("s.csv", f"id,split\n{ids[3]},train\n{ids[0]},test\n")
    assert read_splits(store, LabelSettings(splits=table)).tolist() == [[3], [0], [1]]


def test_selection_may_name_nodes_that_were_not_kept(stored, write):
    store, ids = stored
    assert read_selection(store, [ids[1], ids[0], ids[1]]).tolist() == [0, 1]
    with pytest.raises(polyprep.InputError, match=r"line 2.*'9' is not a node's id"):
        read_selection(store, write("nodes.txt", f"{ids[1]}\n9\n"))


def test_only_changed_values_redo_a_stage(tmp_path):
    def redone(*tables):
        stages = precompute(tmp_path, *tables, overwrite=True).stages
        return [stage.name for stage in stages if stage.reused < stage.units]

    edges, nodes = EDGES.format(*"pqrs"), NODES.format(*"pqrs")
    assert len(redone(edges, nodes)) == 4
    assert redone(edges.replace(",", ";"), "Accounts\n\n" + nodes) == []
    assert redone(edges, nodes.replace("-2,", "-2,b")) == ["nodes"]


def test_the_parts_that_dask_writes_keep_their_order(tmp_path):
    x = np.random.default_rng(0).standard_normal((120, 2))
    frame = dd.from_pandas(pd.DataFrame(x, columns=["a", "b"]), npartitions=12)
    frame.to_parquet(tmp_path / "x", write_index=False, compute_kwargs={"scheduler": "sync"})
    options = {"edges": np.array([[0, 1, 2], [1, 2, 3]]), "order": 0, "store": tmp_path / "s"}
    store = polyprep.open_store(polyprep.precompute(features=tmp_path / "x", **options))
    np.testing.assert_allclose(store.read("monomial")[:, 0], x, atol=1e-5)


@pytest.mark.parametrize(
    ("labels", "unlabeled", "classes"),
    [
        (np.array([3, -100, 5, -100]), -100, (3, 5)),
        (np.uint8([3, 255, 5, 254]), "255,254", (3, 5)),
        (np.float32([3, -9.9, 5, -9.9]), [-9.9], (3, 5)),
        (np.array(["a", "?", "b", "?"]), "?", ("a", "b")),
    ],
)
def test_unlabeled_values_of_an_array_are_no_class(tmp_path, labels, unlabeled, classes):
    options = {"edges": np.array([[0, 1, 2], [1, 2, 3]]), "features": np.eye(4), "order": 0}
    made = polyprep.precompute(labels=labels, unlabeled=unlabeled, store=tmp_path / "s", **options)
    store = polyprep.open_store(made)
    assert store.label_info.classes == classes
    np.testing.assert_array_equal(store.labels[:, 0], [0, np.nan, 1, np.nan])
