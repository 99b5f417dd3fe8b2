"""Ids, columns, labels, splits and weights, from text and from Parquet."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from own_inputs import opened, read
from polyprep import InputError
from polyprep.inputs.locate import locate
from polyprep.settings.inputs import InputSettings


def label_file(write, values):
    rows = (f"{node},{value}\n" for node, value in zip("abc", values, strict=True))
    return write("l.csv", "id,label\n" + "".join(rows))


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        (["007", "7", "07"], ["007", "7", "07"]),
        (["1.0", "-5", "0"], [1, -5, 0]),
        (["9007199254740993", "9007199254740992.0", "2"], [2**53 + 1, 2**53, 2]),
        ([str(2**64 - 1), "1", str(2**63)], [2**64 - 1, 1, 2**63]),
        ([str(2**64 - 1), "-1", "2"], [str(2**64 - 1), "-1", "2"]),
        (["1" * 25, "1", "2"], ["1" * 25, "1", "2"]),
        (["NA", "null", "0x1f"], ["NA", "null", "0x1f"]),
        (["1.10", "1.1", "1e5"], ["1.10", "1.1", "1e5"]),
    ],
)
def test_ids_come_back_unchanged(write, written, ids):
    a, b, c = written
    nodes = write("n.csv", f"id,x\n{a},1\n{b},2\n{c},3\n")
    graph = read(edges=write("e.csv", f"src,dst\n{c},{a}\n{b},{c}\n"), features=nodes)
    assert graph.ids == ids
    assert graph.edges == [(ids[2], ids[0]), (ids[1], ids[2])]


@given(
    st.lists(st.text(min_size=1), min_size=1, unique=True)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1, unique=True),
    st.randoms(),
)
def test_join_agrees_with_a_lookup(ids, random):
    pairs = [(random.choice(ids), random.choice(ids)) for _ in range(600)]
    edges = pa.table(list(zip(*pairs, strict=True)), names=["from", "to"])
    graph = read(edges=edges, features=pa.table({"id": ids, "x": [1.0] * len(ids)}))
    assert (graph.ids, graph.edges) == (ids, pairs)


def test_ids_join_across_many_batches(write):
    ids = [f"user-{n:x}" for n in np.random.default_rng(0).permutation(150_000)]
    pairs = list(zip(ids[::-1], ids, strict=True))
    nodes = write("n.csv", "id,x\n" + "".join(f"{name},1\n" for name in ids))
    edges = write("e.csv", "".join(f"{a},{b}\n" for a, b in pairs))
    graph = read(edges=edges, features=nodes)
    assert (graph.ids, graph.edges) == (ids, pairs)


def test_wide_table_spans_many_batches(write):
    values = np.random.default_rng(0).normal(size=(900, 200)).tolist()
    lines = [f"{node}," + ",".join(map(repr, row)) for node, row in enumerate(values)]
    lines[800] = "800," + "," * 199
    values[800] = [0] * 200
    graph = read(edges=[[0], [1]], features=write("n.csv", "\n".join(lines)), missing="zero")
    assert graph.features == values


def test_ids_that_outgrow_the_memory_are_joined_on_the_disk():
    ids = np.arange(2_000_000)[::-1]
    nodes = pa.table({"id": ids, "x": np.ones(len(ids), np.float32)})
    with opened(edges=np.array([[0], [1]]), features=nodes, memory=2**28) as (source, _):
        (batch,) = source.edges.batches(0, 1)
    assert (batch.sources.tolist(), batch.targets.tolist()) == ([1_999_999], [1_999_998])


def test_accents_match_in_either_form(write):
    nodes = write("n.csv", "id,x\nZoe\u0308,1\nb,2\n")
    assert read(edges=write("e.csv", "Zo\xeb,b\n"), features=nodes).edges == [("Zoe\u0308", "b")]


def test_unknown_ids_are_refused_or_counted(write, graph):
    graph["edges"] = write("e.csv", "source,target\na,b\nb,z\n,a\nc,a\n")
    with pytest.raises(InputError, match=r"line 3, column 'target': 'z' .*--unknown-ids drop"):
        read(**graph)
    result = read(**graph, unknown_ids="drop")
    assert result.edges == [("a", "b"), ("c", "a")]
    assert "Dropped 1 row with an unknown id. The first is 'z'" in result.notes


@pytest.mark.parametrize(("missing", "fill"), [("zero", 0), ("mean", 3)])
def test_missing_values_are_filled_and_counted(write, graph, missing, fill):
    graph["features"] = write("n.csv", "id,x,on\na,1,TRUE\nb,NA,no\nc,5,true\n")
    result = read(**graph, missing=missing)
    assert result.features == [[1, 1], [fill, 0], [5, 1]]
    assert "Filled 1 missing value in 1 column" in result.notes


def test_columns_are_chosen_and_left_out_by_flag(write, graph):
    rows = "".join(f"9,{node},Oslo,1,2,3,{n}\n" for n, node in enumerate("abc"))
    graph["features"] = write("n.csv", "id,User Name,city,e_1,e_2,age,churn\n" + rows)
    graph |= {"id_column": "user_name", "label_column": "Churn"}
    assert read(**graph, exclude_columns="city").names == ("e_1", "e_2", "age")
    assert read(**graph, feature_columns="age,e_*", exclude_columns=["e_1"]).names == ("age", "e_2")
    assert read(**graph, feature_columns="6,churn").names == ("age",)
    with pytest.raises(InputError, match=r"no column 'town' for --exclude-columns.*'city'"):
        read(**graph, exclude_columns="town")


def test_a_copy_of_the_label_is_not_a_feature(write, graph):
    graph["features"] = write("n.csv", "id,x,Churn\na,1,0\nb,2,1\nc,3,0\n")
    assert read(**graph, labels=write("l.csv", "id,churn\na,0\nb,1\n")).names == ("x",)


def test_edge_columns_are_never_guessed_among_more_than_two(write, graph):
    graph["edges"] = write("e.csv", "amount,shop,supplier\n2.5,a,b\n0,c,a\n")
    with pytest.raises(InputError, match=r"'amount', 'shop', 'supplier'.*--source-column"):
        read(**graph)
    plain = read(**graph, source_column="shop", target_column="supplier")
    weighted = read(**graph, weight_column="amount")
    assert plain.edges == weighted.edges == [("a", "b"), ("c", "a")]
    assert (plain.weights, weighted.weights) == ([], [2.5, 0])
    assert "Not used: 'amount'" in plain.notes


@pytest.mark.parametrize("weight", ["-1", "inf", "nan", "", "1e39", "heavy"])
def test_bad_weight_is_refused_with_its_line(write, graph, weight):
    graph["edges"] = write("e.csv", f"src,dst,w\na,b,1\nb,c,{weight}\n")
    with pytest.raises(InputError, match=r"line 3, column 'w'.*Weights are finite"):
        read(**graph, weight_column="w")


@pytest.mark.parametrize(
    ("written", "task", "labels"),
    [
        (["True", "FALSE", ""], "binary", ["True", "False", None]),
        (["10", "2.0", "NA"], "binary", [10, 2, None]),
        (["-1", "1", "1"], "binary", [-1, 1, 1]),
        (["01", "a", "b"], "multiclass", ["01", "a", "b"]),
        (["01", "02", "10"], "multiclass", ["01", "02", "10"]),
        (["e\u0301", "\xe9", "=1+1"], "binary", ["\xe9", "\xe9", "=1+1"]),
        (["0.5", "", "-1"], "regression", [[0.5], [None], [-1]]),
    ],
)
def test_labels_come_back_as_they_were(write, graph, written, task, labels):
    result = read(**graph, labels=label_file(write, written))
    assert (result.info.task, result.labels, result.warnings) == (task, labels, "")


@pytest.mark.parametrize(
    ("written", "odd"),
    [(["unknown", "1", "2"], "unknown"), (["-1", "0", "1"], "-1"), (["NA", "EU", "AS"], "NA")],
)
def test_class_that_may_mean_unlabelled_is_kept_with_a_warning(write, graph, written, odd):
    graph["labels"] = label_file(write, written)
    assert f"--unlabeled={odd}" in read(**graph).warnings
    assert read(**graph).info.task == "multiclass"
    assert read(**graph, unlabeled=odd).labels[0] is None


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["spam", "Spam", "Ham"], ["Spam", "Spam", "Ham"]),
        (["spam", "NA", "ham"], ["spam", None, "ham"]),
        (["EU", "NA", "SA"], ["EU", "NA", "SA"]),
        (["1", "unlabeled", "2"], [1, None, 2]),
    ],
)
def test_other_spellings_of_a_class_and_of_no_label(write, graph, cells, labels):
    assert read(**graph, labels=label_file(write, cells)).labels == labels


def test_several_label_and_split_columns(write, graph):
    rows = "c,1,0,train,test\na,,true,test,train\n"
    table = write("l.csv", "id,t1,t2,fold1,fold2\n" + rows)
    result = read(**graph, labels=table, label_column="t*", split_column="fold1,fold2")
    assert (result.info.task, result.info.columns) == ("multilabel", ("t1", "t2"))
    assert result.labels == [[None, 1], [None, None], [1, 0]]
    assert (result.split_count, result.splits) == (2, [["c"], [], ["a"]])


@pytest.mark.parametrize(
    ("part", "contents", "message"),
    [
        ("splits", "id,split\na,train\nb,val\na,test\n", "line 4.*'a' is repeated from .*line 2"),
        ("splits", "id,split\na,train\nb,holdout\n", "line 3.*'holdout' is not a split"),
        ("labels", "id,label\na,1\nz,0\n", "line 3.*'z' is not a node"),
        ("labels", "id,p,q\na,1,2\n", "It could be 'p', 'q'.*--label-column"),
        ("labels", "id,label\na,0.5\nb,#REF!\nc,2\n", "line 3.*'#REF!' is not a number"),
        ("labels", 'id,label\na,0.5\nb,"1,000"\nc,2\n', "line 3.*thousands marks"),
        ("splits", "id,split\na,\n", "puts no node in a split"),
        ("labels", "0\n1\n0\n", "has no id column, and the nodes of .*n.csv have ids"),
        ("labels", "id\na\n", "need an id and a label column"),
        ("labels", "id,label\na,\n", "has no labels"),
        ("labels", "id,label\na,0.5\nb,inf\n", "line 3.*infinite"),
        ("nodes", "a\nz\n", "line 2.*'z' is not a node"),
    ],
)
def test_faulty_table_is_refused(write, graph, part, contents, message):
    with pytest.raises(InputError, match=message):
        read(**graph, **{part: write("t.csv", contents)})


def test_new_labels_change_only_the_label_stream(write, graph):
    streams = []
    for first in "xy":
        graph["features"] = write("n.csv", f"id,x,label\na,1,{first}\nb,2,x\nc,3,y\n")
        streams.append(read(**graph).fingerprints)
    assert [old == new for old, new in zip(*streams, strict=True)] == [
        True,
        True,
        False,
        True,
        True,
    ]


def test_identity_follows_the_files_and_the_flags(write, graph):
    before = locate(InputSettings(**graph))
    flagged = locate(InputSettings(**graph, missing="mean", exclude_columns=["p", "q"]))
    write("e.csv", "a,c\n")
    after = locate(InputSettings(**graph)).identity
    assert before.name == "e"
    assert flagged.identity == before.identity | {"--missing": "mean", "--exclude-columns": "p,q"}
    assert [part for part in after if after[part] != before.identity[part]] == ["--edges"]
