"""An input with two plausible readings gets the right one, a warning or a refusal."""

import re

import numpy as np
import pandas as pd
import pytest

from own_inputs import read
from polyprep import InputError
from polyprep.settings.inputs import InputSettings

X = np.array([[0.5], [1.5], [2.5], [3.5]])
PAIRS = [(0, 1), (1, 2), (3, 0)]


@pytest.mark.parametrize("unknown_ids", ["error", "drop"])
def test_ids_from_one_are_refused_without_advice_to_drop_rows(write, unknown_ids):
    with pytest.raises(InputError, match="count from 1: pass --first-id 1") as refusal:
        read(edges=write("e.txt", "1 2\n2 3\n4 1\n"), features=X, unknown_ids=unknown_ids)
    assert "drop" not in str(refusal.value)


@pytest.mark.parametrize("as_text", [False, True])
def test_first_id_applies_to_every_part_and_comes_back(write, as_text):
    graph = read(
        edges=write("e.txt", "1 2\n2 3\n4 1\n") if as_text else np.array(PAIRS) + 1,
        features=write("x.txt", "0.5\n1.5\n2.5\n3.5\n") if as_text else X,
        labels=write("y.txt", "7\n8\n8\n7\n") if as_text else [7, 8, 8, 7],
        splits={"train": [1, 4], "valid": [2]},
        first_id=1,
    )
    assert (graph.ids, graph.edges) == ([1, 2, 3, 4], [(1, 2), (2, 3), (4, 1)])
    assert (graph.features, graph.labels) == (X.tolist(), [7, 8, 8, 7])
    assert graph.splits == [[1, 4], [2], []]


def test_text_that_never_names_node_zero_gets_a_warning(write):
    options = {"edges": write("e.txt", "1 2\n2 3\n"), "features": X}
    assert "never names node 0" in read(**options).warnings
    assert read(**options, first_id=0).warnings == ""


@pytest.mark.parametrize("header", ["user_id,item_id", "a,b"])
def test_users_and_items_are_not_told_to_drop_the_items(write, header):
    rows = "".join(f"{user % 4},{user + 10}\n" for user in range(6))
    with pytest.raises(InputError, match=r"two node types in a --graph file\.$"):
        read(edges=write("e.csv", f"{header}\n{rows}"), features=X)


def test_users_and_items_with_the_same_ids_are_not_merged_in_silence(write):
    with pytest.raises(InputError, match="bipartite"):
        read(edges=write("out.ratings", "% bip unweighted\n1 1\n2 1\n"))


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda path: np.savetxt(path, np.eye(6), "%d"), "adjacency matrix"),
        (lambda path: pd.DataFrame(np.eye(5), *[list("abcde")] * 2).to_csv(path), "adjacency"),
        (lambda path: np.savetxt(path, [[0, 1, 2, 3, 1], [1, 2, 3, 0, 3]], "%d"), r"\(2, E\)"),
    ],
)
def test_matrix_saved_as_text_is_not_told_to_choose_two_columns(tmp_path, save, message):
    save(tmp_path / "e.txt")
    with pytest.raises(InputError, match=message) as refusal:
        read(edges=tmp_path / "e.txt", features=X)
    assert "--source-column" not in str(refusal.value)


def test_weight_that_float32_would_lose_is_refused(write):
    with pytest.raises(InputError, match=r"line 2.*'1e-60' is too small"):
        read(edges=write("e.csv", "src,dst,w\n0,1,1e-60\n"), features=X, weight_column="w")


def test_one_file_can_be_read_in_its_own_way(write):
    edges = write("e.txt", "0:1\n1:2\n3:0\n")
    nodes = write("n.csv", "id,é\n0,1\n1,2\n2,3\n3,4\n".encode("cp1252"))
    graph = read(edges=edges, features=nodes, separator="edges=:", encoding="features=cp1252")
    assert (graph.edges, graph.names) == (PAIRS, ("é",))
    assert read(edges=edges, features=nodes, separator=":,features=,", encoding="cp1252").names
    with pytest.raises(InputError, match="--header has edge=, which names no file"):
        InputSettings(header="edge=no")


def test_table_can_be_declared_to_have_no_ids(write):
    counts, labels = write("x.csv", "2,5\n3,6\n2,7\n9,8\n"), write("l.csv", "id,y\n3,1\n0,0\n")
    with pytest.raises(InputError, match="--id-column none"):
        read(edges=PAIRS, features=counts)
    graph = read(edges=PAIRS, features=counts, labels=labels, id_column="none")
    assert (graph.features, graph.labels) == ([[2, 5], [3, 6], [2, 7], [9, 8]], [0, None, None, 1])


@pytest.mark.parametrize("flag", [None, "*_mask"])
def test_mask_columns_are_the_split(flag):
    masks = {"train_mask": [1, 0, 0, 1], "val_mask": [0, 1, 0, 0], "test_mask": [False] * 4}
    nodes = pd.DataFrame({"x": X[:, 0], **masks})
    graph = read(edges=PAIRS, features=nodes, split_column=flag)
    assert (graph.names, graph.split_count, graph.splits) == (("x",), 1, [[0, 3], [1], []])
    with pytest.raises(InputError, match=r"row 1, column 'test_mask'.*two masks"):
        read(edges=PAIRS, features=nodes.assign(test_mask=True), split_column=flag)


def test_excluded_column_is_not_the_label():
    nodes = pd.DataFrame({"Label": list("pqrs"), "x": X[:, 0]})
    graph = read(edges=PAIRS, features=nodes, exclude_columns="Label")
    assert graph.labels is None
    assert "name it with --label-column" in graph.warnings
    classed = nodes.assign(**{"class": [0, 1, 0, 1]})
    assert read(edges=PAIRS, features=classed, exclude_columns="Label").labels == [0, 1, 0, 1]


def test_feature_with_the_name_of_another_files_label(tmp_path):
    pd.DataFrame(np.hstack([X, X])).to_csv(tmp_path / "x.csv")
    pd.DataFrame([0, 1, 1, 0]).to_csv(tmp_path / "y.csv")
    assert read(edges=PAIRS, features=tmp_path / "x.csv", labels=tmp_path / "y.csv").names == (
        "0",
        "1",
    )
    nodes = pd.DataFrame({"x": X[:, 0], "score": X[:, 0]})
    options = {"edges": PAIRS, "features": nodes, "labels": pd.DataFrame({"score": [0, 1, 1, 0]})}
    assert "'score' of the features argument is not a feature" in read(**options).warnings
    assert read(**options, feature_columns="x,score").names == ("x", "score")


@pytest.mark.parametrize("as_table", [False, True])
@pytest.mark.parametrize(
    ("targets", "dtype"),
    [
        (1.7e9 + np.arange(30) * 10.5, "float64"),
        (2**24 + 1 + np.arange(30) * 10**7, "float64"),
        (np.arange(30) / 7, "float32"),
    ],
)
def test_targets_that_float32_would_round_stay_exact(targets, dtype, as_table):
    labels = pd.DataFrame({"label": targets}) if as_table else targets
    graph = read(edges=PAIRS, features=np.ones(30), labels=labels)
    assert graph.source.labels.dtype == dtype
    assert np.array_equal(np.ravel(graph.labels), targets.astype(dtype))


@pytest.mark.parametrize(
    ("labels", "warning"),
    [
        (np.eye(3)[np.arange(60) % 3], "one-hot.*--task multiclass"),
        (np.arange(60) // 2 * 37, "30 whole numbers.*--task regression"),
        (["licit", "illicit", "unknown"] * 20, "--unlabeled=unknown"),
        (np.arange(60) // 2, "^$"),
        (np.tri(3)[np.arange(60) % 3], "^$"),
    ],
)
def test_labels_that_may_mean_something_else_get_a_warning(labels, warning):
    assert re.search(warning, read(edges=PAIRS, features=np.ones(60), labels=labels).warnings)


@pytest.mark.parametrize(("lowest", "task"), [(-10, "regression"), (-2, "multiclass")])
def test_ratings_below_zero_keep_their_minus_one(lowest, task):
    ratings = np.resize(np.arange(lowest, -lowest), 60)
    graph = read(edges=PAIRS, features=np.ones(60), labels=pd.Series(ratings))
    assert (graph.info.task, np.ravel(graph.labels).tolist()) == (task, ratings.tolist())
    assert not graph.warnings


@pytest.mark.parametrize(
    ("labels", "positive"),
    [([0, 1, 1, 1], "1"), (["0", "1", "1", "1"], "'1'"), (["fraud", "ok", "ok", "ok"], "'fraud'")],
)
def test_summary_names_the_positive_class(labels, positive):
    assert f"{positive} is the positive" in read(edges=PAIRS, features=X, labels=labels).notes


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ("id,a,is_train,is_val\n0,1,1,0\n1,2,0,1\n", "'is_train', 'is_val' .* look like a split"),
        ("id,a,train_mask_0,test_mask_0\n0,1,1,0\n1,2,0,1\n", "look like a split"),
        ("id,a,y\n0,1,1\n1,2,0\n", "'y' .* If it is the label"),
        ("0\n0.5\n1.5\n", "if it is a header, pass --header yes"),
        ("id,a,label\n0,1,\n1,2,\n", "Going on without labels"),
        ("id,x,y,train\n0,1,1,0\n1,2,0,1\n", "^$"),
    ],
)
def test_feature_columns_that_may_be_something_else_get_a_warning(write, table, warning):
    assert re.search(warning, read(edges=[[0], [1]], features=write("n.csv", table)).warnings)


@pytest.mark.parametrize("other", ["CARD", "card.", "\uff43ard"])
def test_a_category_or_a_class_typed_another_way_is_the_same(other):
    nodes = pd.DataFrame({"how": [other, "card", "cash"], "grade": ["A", "a", "A+"]})
    nodes["label"] = nodes["how"]
    nodes.loc[3] = "cash", "A", "card"
    graph = read(edges=[[0], [1]], features=nodes, categorical="how,grade", label_column="label")
    assert graph.names == ("how=card", "how=cash", "grade=A", "grade=A+", "grade=a")
    assert [row[0] for row in graph.features] == [1, 1, 0, 0]
    assert graph.labels == ["card", "card", "cash", "card"]
    assert re.search("column 'grade' .* different categories", graph.warnings)


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("ann,bo\nNone,bo", "'None' .* a missing id"),
        ("11,12\n-,12", "'-' .* plain whole numbers"),
        ("Zo\u00eb,bo\nZoe\u0308,bo", "accents"),
        ("ann,Zoe\u0308\n007,10.0.0.1", "^$"),
    ],
)
def test_cell_that_makes_a_doubtful_node_gets_a_warning(write, rows, warning):
    assert re.search(warning, read(edges=write("e.csv", f"src,dst\n{rows}\n")).warnings)


@pytest.mark.parametrize("labels", [[0, 1], [True, False], [0.5, 2.0], ["01", "1"], ["a", "b"]])
def test_partitioning_by_the_label_changes_no_label(tmp_path, labels):
    nodes = pd.DataFrame({"id": range(4), "x": X[:, 0], "label": labels * 2})
    nodes.to_parquet(tmp_path / "parts", partition_cols=["label"], index=False)
    flat, parted = (read(edges=PAIRS, features=table) for table in (nodes, tmp_path / "parts"))
    assert repr(parted.info) == repr(flat.info)
    assert dict(zip(parted.ids, parted.labels, strict=True)) == dict(enumerate(flat.labels))


def test_line_of_counts_above_the_edges_gets_a_warning(write):
    edges = write("e.txt", "5 4\n0 1\n1 2\n2 3\n3 4\n")
    assert "counts the nodes and the edges" in read(edges=edges).warnings
    assert read(edges=edges, header="yes").edges == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_first_column_of_counts_is_not_mended_by_dropping_edges(write):
    features = write("x.csv", "".join(f"{10 * row},1\n" for row in range(7)))
    edges = write("e.csv", "src,dst\n" + "".join(f"{row},{row + 1}\n" for row in range(6)))
    with pytest.raises(InputError, match=r"--id-column none\. 6 of 6 rows"):
        read(edges=edges, features=features)


@pytest.mark.parametrize("saved", ["csv", "parquet"])
def test_ids_that_lost_their_leading_zeros_in_one_file_are_refused(tmp_path, write, saved):
    edges, path = write("e.csv", "src,dst\n0012,3400\n3400,0056\n"), tmp_path / f"l.{saved}"
    labels = pd.DataFrame({"id": [12, 3400], "label": ["a", "b"]})
    getattr(labels, f"to_{saved}")(path, index=False)
    with pytest.raises(InputError, match=r"e\.csv has the id '0012', and \S+ has '12'"):
        read(edges=edges, labels=path)
    both = write("both.csv", "src,dst\n0012,3400\n3400,12\n")
    graph = read(edges=both, labels=labels.astype(str))
    assert dict(zip(graph.ids, graph.labels, strict=True)) == {"0012": None, "12": "a", "3400": "b"}


def test_periods_are_read_from_parquet_as_from_their_frame(tmp_path):
    months = pd.PeriodIndex(["2024-01", "2024-03", None], freq="M")
    nodes = pd.DataFrame({"id": range(3), "month": months})
    nodes.to_parquet(tmp_path / "n.parquet")
    how = {"edges": [[0], [1]], "categorical": "month", "missing": "zero"}
    saved, given = read(features=tmp_path / "n.parquet", **how), read(features=nodes, **how)
    assert saved.names == given.names
    assert {"month=2024-01", "month=2024-03"} <= set(saved.names)


@pytest.mark.parametrize("saved", [None, "csv", "parquet"])
@pytest.mark.parametrize("rows", [slice(None), np.isin(range(8), [0, 1, 4, 6])])
def test_labels_whose_ids_could_be_the_index_or_a_column_are_refused(tmp_path, saved, rows):
    users = np.array([5, 2, 7, 0, 3, 6, 1, 4])
    labels = pd.DataFrame({"user": users, "label": users % 3})[rows]
    expected = [n % 3 if n in users[rows] else None for n in range(8)]
    if saved:
        getattr(labels, f"to_{saved}")(tmp_path / f"l.{saved}")
        labels = tmp_path / f"l.{saved}"
    graph = {"edges": [[0], [7]], "features": np.ones((8, 1))}
    if saved != "parquet" or not isinstance(rows, slice):  # Parquet keeps no index that only counts
        with pytest.raises(InputError, match="could be its index, or column 'user'"):
            read(labels=labels, **graph)
    assert read(labels=labels, id_column="user", **graph).labels == expected


def test_marks_for_no_label_and_lists_of_tags_do_not_pass_for_classes():
    graph = {"edges": [[0], [3]], "features": np.ones((4, 1))}
    masked = np.ma.array([0, 1, 2, 1], mask=[False, False, True, False])
    assert read(labels=masked, **graph).labels == [0, 1, None, 1]
    assert "0/1 column" in read(labels=pd.Series(["a", "a|b", "b", "a"]), **graph).warnings
    with pytest.raises(InputError, match="0/1 column"):
        read(labels=pd.Series([["a"], ["a", "b"], ["b"], []]), **graph)
    with pytest.raises(InputError, match=r"pandas\.Series"):
        read(labels={0: 1, 2: 0}, **graph)


@pytest.mark.parametrize("first", [None, np.float32(1), np.int16(1)])
def test_a_narrow_first_part_does_not_round_the_later_ones(tmp_path, first):
    exact = [1_700_000_001.5, 1_700_000_002.5]
    pd.DataFrame({"id": [0], "x": [first], "label": [first]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"id": [1, 2], "x": exact, "label": exact}).to_parquet(tmp_path / "1.parquet")
    graph = read(edges=[[0], [1]], features=tmp_path, missing="zero")
    assert np.ravel(graph.features)[1:].tolist() == exact
    assert graph.source.labels.dtype == "float64"


def test_numbers_that_follow_a_part_of_flags_are_not_rounded(tmp_path):
    pd.DataFrame({"id": [0], "x": [True]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"id": [1], "x": [1_700_000_001]}).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(InputError, match=r"1700000001.* would be rounded"):
        read(edges=[[0], [1]], features=tmp_path)


def test_a_word_for_no_label_may_follow_a_part_of_numbers(write, tmp_path):
    write("l/0.jsonl", '{"id": 0, "label": 0}\n{"id": 1, "label": 1}\n')
    write("l/1.jsonl", '{"id": 2, "label": "NA"}\n')
    assert read(edges=[[0], [2]], features=np.ones((3, 1)), labels=tmp_path / "l").labels == [
        0,
        1,
        None,
    ]


def test_most_rows_may_leave_off_their_last_cell(write):
    nodes = write("n.csv", "id,a,b\n0,5,2\n1,6\n2,7\n3,8\n4,9\n")
    graph = read(edges=[[0], [1]], features=nodes, missing="zero")
    assert np.transpose(graph.features).tolist() == [[5, 6, 7, 8, 9], [2, 0, 0, 0, 0]]
