"""Label tables whose rows are moments or events, and the leaks that are refused."""

import numpy as np
import pandas as pd
import pytest

import polyprep
from own_inputs import read
from polyprep import InputError
from polyprep.inputs.events.rows import match_rows
from polyprep.inputs.labels import TEST, TRAIN, UNUSED, VALID, LabelInfo
from polyprep.inputs.source import ROWS_KEY
from polyprep.settings.inputs import LabelSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.user_tables import read_labels, read_rows, read_splits

EDGES = "src,dst,at,kind\na,b,1,old\nb,c,2,old\nc,a,5,new\na,c,6,new\nb,a,7,new\n"
LABELS = (
    "id,at,label,split\na,3,1,train\nb,3,0,train\na,5,0,valid\nd,5,1,valid\na,8,,\nb,8,1,test\n"
)


@pytest.fixture
def tables(write):
    return {"edges": write("e.csv", EDGES), "labels": write("l.csv", LABELS), "time_column": "at"}


def test_a_label_table_with_times_gives_rows(tables):
    graph = read(**tables)
    assert graph.rows.to_dict("list") == {"id": [*"abadab"], "time": [3, 3, 5, 5, 8, 8]}
    assert (graph.ids, graph.labels) == ([*"abcd"], [1, 0, 0, 1, None, 1])
    assert graph.splits == [[0, 1], [2, 3], [5]]
    assert not graph.source.times_are_dates


def test_until_cuts_the_rows_too(tables):
    graph = read(**tables, until=6)
    assert (graph.rows.time.tolist(), graph.splits) == ([3, 3, 5, 5], [[0, 1], [2, 3], []])
    assert (graph.events["edges"].time.tolist(), graph.source.until) == ([1, 2, 5], 6)


def test_categories_come_from_the_training_period(tables, write):
    assert list(read(**tables, categorical="kind").events["edges"])[3:] == ["kind=old"]
    tables["labels"] = write("l.csv", "id,at,label\na,3,1\nb,4,0\na,6,0\nb,8,1\nc,9,1\n")
    columns = list(read(**tables, categorical="kind").events["edges"])[3:]
    assert columns == ["kind=new", "kind=old"]


def test_a_split_table_is_matched_by_id_and_time_or_by_id_alone(tables, write):
    splits = write("s.csv", "split,at,id\ntest,8,a\ntrain,3,b\nvalid,5,a\ntrain,4,a\n")
    assert read(**tables, splits=splits).splits == [[1], [2], [4]]
    by_node = write("s.csv", "id,split\na,train\nb,valid\n")
    assert read(**tables, splits=by_node).splits == [[0, 2, 4], [1, 5], []]
    with pytest.raises(InputError, match=r"same id and time, and another split"):
        read(**tables, splits=write("s.csv", "id,at,split\na,3,train\na,3,test\n"))


def test_matching_rows_agrees_with_a_dict():
    rng = np.random.default_rng(0)
    given, wanted = (rng.integers(0, top, (3, 200)) for top in (6, 7))
    found, keys = match_rows([*wanted], [*given]), {*map(tuple, given.T)}
    assert (found >= 0).tolist() == [tuple(row) in keys for row in wanted.T]
    np.testing.assert_array_equal(given[:, found[found >= 0]], wanted[:, found >= 0])


@pytest.fixture
def payments():
    return pd.DataFrame(
        {
            "source": [*"abcab"],
            "target": [*"bcacc"],
            "at": [1, 2, 3, 4, 5],
            "amount": [2, None, 4, 100, None],
            "method": ["card", "wire", "card", "cash", "card"],
            "fraud": [0, 1, 0, 1, None],
            "split": ["train", "train", "train", "valid", "test"],
        }
    )


ROWS = {"row_ids": "source,target", "time_column": "at", "label_column": "fraud"}


def test_the_edge_table_can_be_the_label_table(payments):
    columns = {"row_columns": "amount,method", "categorical": "method", "missing": "mean"}
    graph = read(edges=payments, labels=payments, **ROWS, **columns)
    assert graph.rows.to_dict("list") == {
        "source": [*"abcab"],
        "target": [*"bcacc"],
        "time": [1, 2, 3, 4, 5],
        "amount": [2, 3, 4, 100, 3],
        "method=card": [1, 0, 1, 0, 1],
        "method=wire": [0, 1, 0, 0, 0],
    }
    assert list(graph.events["edges"])[3:] == ["amount", "method=card", "method=wire"]
    assert graph.labels == [0, 1, 0, 1, None]
    with pytest.raises(InputError, match=r"'fraud' .* cannot be in --row-columns"):
        read(edges=payments, labels=payments, **ROWS, row_columns="fraud")


def test_rows_that_an_earlier_run_scores_need_no_labels(payments):
    options = ROWS | {"row_columns": "amount"}
    first = read(edges=payments, labels=payments, **options, missing="mean").source
    encodings = {ROWS_KEY: first.rows.features.encoding}
    given = {"encodings": encodings, "inferred": first.inferred, "labels": first.labels.info}
    new = pd.DataFrame({"target": ["a"], "source": ["z"], "at": [9], "amount": [np.nan]})
    graph = read(edges=payments, labels=new, given=given, **options)
    assert (graph.labels, graph.rows.values.tolist()) == (None, [["z", "a", 9, 3]])


def test_the_ids_of_a_row_find_their_node_types(write):
    write("o.csv", "buyer,sku,at,label\n1,1,1,0\n2,1,2,1\n2,7,3,1\n")
    graph = write(
        "g.toml",
        'target="user"\ntime_column="at"\n[nodes.user]\nlabels="o.csv"\nrow_ids=["buyer","sku"]\n'
        '[nodes.item]\n[edges.buys]\nfile="o.csv"\nfrom="user"\nto="item"\n'
        'source_column="buyer"\ntarget_column="sku"\n',
    )
    result = read(graph=graph)
    assert result.source.rows.ends == {"buyer": "user", "sku": "item"}
    assert (result.rows.sku.tolist(), result.types["item"]) == ([1, 1, 7], [1, 7])


def test_times_that_no_flag_names_are_refused_with_both_ways_on(write):
    edges = write("e.csv", "src,dst,paid_on\na,b,2024-01-05\n")
    labels = write("l.csv", "id,month,fraud\na,2024-01-01,1\nb,2024-02-01,0\n")
    both = "edges=paid_on,labels=month"
    for flag, other in (None, "none"), ("month", "none"), ("paid_on", "edges=paid_on,labels=none"):
        with pytest.raises(InputError, match=f"--time-column {both}.*--time-column {other}"):
            read(edges=edges, labels=labels, time_column=flag)
    assert len(read(edges=edges, labels=labels, time_column=both).rows) == 2
    graph = read(edges=edges, labels=labels, time_column="none", label_column="fraud")
    assert (graph.rows, graph.labels, graph.warnings) == (None, [1, 0], "")


def test_edges_with_no_time_must_be_declared_static(tables, write):
    tables["edges"] = write("e.csv", "src,dst\na,b\n")
    with pytest.raises(InputError, match=r"no time.*--time-from.*--time-column edges=none"):
        read(**tables)
    assert len(read(**tables | {"time_column": "at,edges=none"}).rows) == 6
    write("dated.csv", EDGES)
    text = '[nodes.n]\nlabels="l.csv"\n[edges.x]\nfile="dated.csv"\n[edges.y]\nfile="e.csv"\n'
    with pytest.raises(InputError, match=r"e.csv have no time, so a dated row.*\[edges.y\]"):
        read(graph=write("g.toml", text), time_column="at")


@pytest.mark.parametrize("times", [("2024-01-01", "2024-02-01"), (2019, 2020)])
def test_times_on_different_scales_are_refused(tables, write, times):
    tables["labels"] = write("l.csv", "id,at,label\na,{},1\nb,{},0\n".format(*times))
    with pytest.raises(InputError, match=r"from 1 to 7.*different scales"):
        read(**tables)


def test_a_date_feature_from_the_future_is_refused(write):
    edges = write("e.csv", "src,dst,at\na,b,2024-01-01\n")
    nodes = write("n.csv", "id,closed\na,2024-09-01\nb,\nc,2023-01-01\n")
    options = {"edges": edges, "features": nodes, "dates": "closed", "missing": "indicator"}
    labels = write("l.csv", "id,at,label\na,2024-03-01,1\nb,2024-03-01,0\n")
    for cut in {"until": "2024-07-01"}, {"labels": labels}:
        with pytest.raises(InputError, match=r"'closed' .* 2024-09-01 UTC, which is after"):
            read(**options, **cut, time_column="at")
        assert read(**options, **cut, time_column="at,features=none").names[0] == "closed:years"


def test_labels_in_a_dated_feature_table_may_not_see_later_edges(write):
    edges = write("e.csv", "src,dst,at\na,b,5\n")
    nodes = write("n.csv", "id,x,at,label\na,1,3,0\nb,2,6,1\n")
    with pytest.raises(InputError, match=r"1 labelled nodes have an edge that is later.*--labels"):
        read(edges=edges, features=nodes, time_column="at")
    assert len(read(edges=edges, features=nodes, labels=nodes, time_column="at").rows) == 2
    assert read(edges=edges, features=nodes, time_column="edges=at,features=at").rows is None


def test_equal_labels_may_be_given_twice(write):
    options = {
        "edges": [("a", "b")],
        "labels": write("l.csv", "id,label,split\n" + "a,1,train\nb,0,val\n" * 2),
    }
    assert (read(**options).labels, read(**options).splits) == ([1, 0], [["a"], ["b"], []])
    with pytest.raises(InputError, match=r"line 3.*repeated from .*line 2.*do not agree"):
        read(edges=[("a", "b")], labels=write("l.csv", "id,label\na,1\na,0\n"))


@pytest.mark.parametrize(
    ("known", "cells", "expected"),
    [
        (LabelInfo("regression", ("visits",)), "3,3,8", [[3], [3], [8]]),
        (LabelInfo("multiclass", ("visits",), (1, 3, 8)), "8.0,8,", [8, 8, None]),
        (LabelInfo("binary", ("visits",), (False, True)), "TRUE,FALSE,", [True, False, None]),
        (LabelInfo("binary", ("visits",), ("no", "yes")), "Yes,maybe,No", ["yes", None, "no"]),
    ],
)
def test_labels_are_read_as_an_earlier_run_read_them(write, known, cells, expected):
    rows = "".join(f"{node},{cell}\n" for node, cell in zip("abc", cells.split(","), strict=True))
    labels = write("l.csv", f"id,Visits\n{rows}")
    graph = read(edges=[("a", "b"), ("b", "c"), ("c", "a")], labels=labels, given={"labels": known})
    assert (graph.info, graph.labels) == (known, expected)
    assert ("'maybe'" in graph.warnings) == ("maybe" in cells)


def test_the_order_of_day_and_month_is_carried_over(write):
    options = {"time_column": "at", "until": "2024-07-05"}
    first = read(edges=write("e.csv", "src,dst,at\na,b,24/06/2024\n"), **options).source
    later = write("later.csv", "src,dst,at\na,b,02/07/2024\nb,c,06/07/2024\n")
    assert read(edges=later, given={"inferred": first.inferred}, **options).edges == [("a", "b")]


def test_later_labels_and_splits_find_the_rows_of_a_store(payments, tmp_path):
    payments = pd.concat([payments, payments[:1].assign(fraud=1)], ignore_index=True)
    made = polyprep.precompute(edges=payments, labels=payments, **ROWS, store=tmp_path / "s")
    store = StoreFolder.open(made)
    later = (
        payments.assign(other=np.arange(6) / 2).iloc[[4, 0, 3, 1, 5]].rename(columns={"at": "time"})
    )
    settings = LabelSettings(labels=later, splits=later, label_column="other")
    keys = pd.DataFrame(store.row_keys())
    assert keys.values.tolist() == [
        *(["a", "b", 1], ["a", "b", 1], ["a", "c", 4]),
        *(["b", "c", 2], ["b", "c", 5], ["c", "a", 3]),
    ]
    np.testing.assert_array_equal(
        read_labels(store, settings)[0][:, 0], [0, 2.5, 1.5, 0.5, 2, np.nan]
    )
    assert read_rows(store, later[:1], LabelSettings()).tolist() == [4]
    assert read_rows(store, later[["source"]], LabelSettings()) is None
    assert read_splits(store, settings)[:, 0].tolist() == [TRAIN, TRAIN, VALID, TRAIN, TEST, UNUSED]


def test_a_later_label_that_the_store_holds_as_a_feature_is_refused(tmp_path):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame({"id": range(80), "x": rng.random(80), "left": rng.integers(0, 2, 80)})
    made = polyprep.precompute(edges=[[0], [1]], features=nodes, order=1, store=tmp_path / "s")
    labels = nodes[["id", "left"]].rename(columns={"left": "Left"})[:9]
    with pytest.raises(InputError, match=r"also the feature 'left'"):
        read_labels(StoreFolder.open(made), LabelSettings(labels=labels))


@pytest.mark.parametrize("header", ["at,account,label", "label,account,at", "id,src,at,label"])
def test_the_ids_of_dated_rows_are_found_in_any_column(tables, write, header):
    cells = {"at": "34", "account": "ab", "src": "ab", "id": "12", "label": "10"}
    rows = zip(*(cells[name] for name in header.split(",")), strict=True)
    tables["labels"] = write("l.csv", "\n".join([header, *map(",".join, rows)]))
    graph = read(**tables)
    assert (graph.rows.values.tolist(), graph.labels) == ([["a", 3], ["b", 4]], [1, 0])


def test_rows_about_two_nodes_ask_for_row_ids(payments):
    with pytest.raises(InputError, match="--row-ids source,target"):
        read(edges=payments, labels=payments, time_column="at", label_column="fraud")


def test_rows_whose_ids_no_edge_has_get_a_warning(tables, write):
    tables["labels"] = write("l.csv", "id,at,label\nA,3,1\nB,4,0\n")
    assert "2 of the 2 labelled nodes have no edge" in read(**tables).warnings
