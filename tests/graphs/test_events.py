"""Edge tables as events: their columns, their times, and the times that they borrow."""

import pickle

import numpy as np
import pandas as pd
import pytest

from own_inputs import opened, read
from polyprep import InputError
from polyprep.inputs.source import events_key

HISTORIES = {"histories": True}


def seconds(dates):
    return (pd.to_datetime(pd.Series(dates)) - pd.Timestamp(0)).dt.total_seconds().tolist()


@pytest.fixture
def payments():
    rng, count = np.random.default_rng(0), 300
    return pd.DataFrame(
        {
            "number": np.arange(count) + 1000,
            "source": rng.integers(0, 30, count),
            "target": rng.integers(0, 30, count),
            "amount": np.where(rng.random(count) < 0.2, np.nan, rng.integers(-9, 9, count) / 2),
            "abroad": rng.random(count) < 0.5,
            "method": rng.choice(["card", "wire", None], count),
            "shop_id": rng.integers(0, 9, count),
            "settled": 1.7e9 + rng.integers(0, 10**6, count),
            "label": rng.integers(0, 2, count),
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, count), "D"),
        }
    )


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_events_have_the_quantities_and_the_named_categories(payments, tmp_path, ending):
    getattr(payments, f"to_{ending}")(file := tmp_path / f"e.{ending}", index=False)
    graph = read(edges=file, time_column="at", categorical="method", given=HISTORIES)
    expected = payments[["source", "target"]].assign(time=seconds(payments["at"]))
    expected = expected.join(payments[["amount", "abroad"]].astype(float))
    for method in "card", "wire":
        expected[f"method={method}"] = (payments.method == method).where(payments.method.notna())
    pd.testing.assert_frame_equal(graph.events["edges"].astype(float), expected.astype(float))
    assert graph.source.relations[0].events.flags == (False, True, True, True)
    plain = read(edges=file, time_column="at")
    assert (plain.events, plain.fingerprints) == ({"edges": None}, graph.fingerprints)


def test_events_can_be_pickled_and_read_from_anywhere(payments):
    with opened(edges=payments, time_column="at", given=HISTORIES) as (source, _):
        events = pickle.loads(pickle.dumps(source.relations[0].events))
        (batch,) = events.batches(17, 40)
    assert batch.times.tolist() == seconds(payments["at"])[17:40]
    np.testing.assert_array_equal(batch.values[:, 0], payments.amount[17:40])


def test_a_category_that_no_table_has_is_refused(payments):
    with pytest.raises(InputError, match="no column 'metod' for --categorical"):
        read(edges=payments, categorical="metod")


def test_each_type_of_edge_has_its_own_events(payments):
    payments = payments.dropna(subset="method")
    graph = read(edges=payments, edge_type_column="method", edge_columns="amount,shop_id")
    for method, own in payments.groupby("method"):
        names = ["source", "target", "amount", "shop_id"]
        np.testing.assert_array_equal(graph.events[method][names], own[names])


def test_a_label_column_is_no_edge_column(payments):
    labels = pd.DataFrame({"id": [1, 2, 3], "at": "2024-02-01", "label": [0, 1, 0]})
    options = {"edges": payments, "labels": labels, "time_column": "at"}
    assert read(**options).label_events is None
    graph = read(**options, label_delay="7d")
    assert graph.label_events.label.tolist() == payments.label.tolist()
    assert "label" not in graph.events["edges"]
    with pytest.raises(InputError, match=r"'label' .* holds labels.*--label-delay"):
        read(**options, edge_columns="amount,label")


@pytest.mark.parametrize(
    ("values", "unlabeled", "expected"),
    [
        ([0, 1, -100], None, [0, 1, np.nan]),
        ([0, 1, -1], "-1", [0, 1, np.nan]),
        ([0.5, 1, -100], None, [0.5, 1, -100]),
    ],
)
def test_an_edges_missing_label_is_no_number(values, unlabeled, expected):
    edges = pd.DataFrame({"src": 1, "dst": 2, "at": "2024-01-01", "label": values, "sum": values})
    labels = pd.DataFrame({"id": [1, 2], "at": "2024-02-01", "label": [0, 1]})
    graph = read(
        edges=edges, labels=labels, time_column="at", label_delay="7d", unlabeled=unlabeled
    )
    np.testing.assert_array_equal(graph.label_events.label, expected)
    assert graph.events["edges"]["sum"].tolist() == values


def test_a_column_that_stops_being_numbers_is_given_up_unless_it_was_named(write):
    edges = write("e.csv", "src,dst,a,b\n" + "1,2,3,4\n" * 20 + "2,3,oops,5\n")
    graph = read(edges=edges, given=HISTORIES)
    assert list(graph.events["edges"]) == ["source", "target", "b"]
    assert "'oops' is not a number. So that column is left out" in graph.notes
    with pytest.raises(InputError, match=r"line 22, column 'a'"):
        read(edges=edges, edge_columns="a")
    assert read(edges=edges, edge_columns="none").events == {"edges": None}


def test_an_earlier_encoding_is_followed(payments):
    first = read(edges=payments, categorical="method", given=HISTORIES).source.relations[0].events
    later = payments[::-1].iloc[:, ::-1].rename(columns=str.upper).assign(METHOD="wire", new=1.5)
    given = HISTORIES | {"encodings": {events_key("edges"): first.encoding}}
    graph = read(edges=later, given=given)
    again = graph.source.relations[0].events
    assert (again.columns, again.flags) == (first.columns, first.flags)
    assert graph.events["edges"][["method=card", "method=wire"]].mean().tolist() == [0, 1]


RACES = "raceId,name,date\n7,Spa,1960-06-19\n8,Monza,1960-09-04\n"
RESULTS = "raceId,driverId,teamId,points\n8,1,5,6\n7,1,5,0\n7,2,6,8\n"
GRAPH = """target = "driver"
time_column = "date"
[nodes.driver]
[nodes.team]
{}
[edges.results]
file = "results.csv"
from = "driver"
{}
"""
RACE_TYPE = '[nodes.race]\nfeatures = "races.csv"\nexclude_columns = "name"'


@pytest.mark.parametrize(
    "keys",
    [
        ("", 'to = "team"\ntime_from = "races.csv"'),
        (RACE_TYPE, 'to = "team"\ntime_from = "race"'),
        (RACE_TYPE, 'to = "team"'),
    ],
)
def test_events_take_the_time_of_the_row_that_they_point_to(write, keys):
    write("races.csv", RACES), write("results.csv", RESULTS)
    graph = write("g.toml", GRAPH.format(*keys))
    events = read(graph=graph, given=HISTORIES).events["results"]
    assert list(events) == ["source", "target", "time", "points"]
    assert events.time.tolist() == seconds(["1960-09-04", "1960-06-19", "1960-06-19"])
    assert read(graph=graph, until="1960-07-01").edges == [(1, 5), (2, 6)]
    write("results.csv", RESULTS + "9,1,5,0\n")
    with pytest.raises(InputError, match=r"line 5, column 'raceId': '9' is not in .*races.csv"):
        read(graph=graph, given=HISTORIES)


def test_events_take_the_time_of_their_end(write):
    write("races.csv", RACES), write("results.csv", RESULTS)
    graph = write("g.toml", GRAPH.format(RACE_TYPE, 'to = "race"').replace("[nodes.team]", ""))
    events = read(graph=graph, given=HISTORIES).events["results"]
    assert events.time.tolist() == seconds(["1960-09-04", "1960-06-19", "1960-06-19"])


def test_until_refuses_a_relation_whose_time_has_another_name(write):
    write("a.csv", "src,dst,ts\n1,2,2024-01-01\n"), write("b.csv", "src,dst,made\n2,3,2025-01-01\n")
    text = '[nodes.u]\n[edges.a]\nfile="a.csv"\n[edges.b]\nfile="b.csv"\n'
    options = {"time_column": "ts", "until": "2024-06-01"}
    with pytest.raises(InputError, match=r"b.csv have no time.*'made' looks like one.*\[edges.b\]"):
        read(graph=write("g.toml", text), **options)
    for key, edges in ("made", []), ("none", [(2, 3)]):
        graph = read(graph=write("g.toml", f'{text}time_column="{key}"'), **options)
        assert (graph.relations["b"], graph.warnings) == (edges, "")


@pytest.mark.parametrize("null", ["", "\\N", "NULL", "NA", "nan"])
def test_an_edge_with_a_null_end_is_no_edge(write, null):
    graph = read(edges=write("e.csv", f"employee,manager\n1,{null}\n2,1\n3,1\n"))
    assert (graph.ids, graph.edges) == ([1, 2, 3], [(2, 1), (3, 1)])
    assert "Skipped 1 row" in graph.notes


def test_a_word_for_null_can_be_an_id(write):
    assert read(edges=write("e.csv", "src,dst\nNA,ZA\n")).edges == [("NA", "ZA")]
    nodes = write("n.csv", "id,x\nnan,1\nbo,2\n")
    assert read(edges=write("e.csv", "src,dst\nnan,bo\n"), features=nodes).edges == [("nan", "bo")]


@pytest.mark.parametrize(
    "cells",
    [["x|y|z", "y", "z|x"], ["['x', 'y', 'z']", "['y']", "['z' 'x']"], ["x; y; z", "y", "z;x"]],
)
def test_a_list_at_an_end_is_an_edge_for_each_id(cells):
    expected = [("a", "x"), ("a", "y"), ("a", "z"), ("b", "y"), ("c", "z"), ("c", "x")]
    assert read(edges=pd.DataFrame({"src": [*"abc"], "dst": cells})).edges == expected
    lists = [[*"xyz"], ["y"], [*"zx"]]
    assert read(edges=pd.DataFrame({"src": [*"abc"], "dst": lists})).edges == expected


@pytest.mark.parametrize(
    "ids",
    [
        ["auth0|1", "auth0|2", "github|1"],
        ["James, Ann", "Lee, James", "Cher"],
        ["1|2", "2|1", "3|1"],
    ],
)
def test_an_id_with_a_mark_in_it_stays_whole(ids):
    graph = read(edges=pd.DataFrame({"src": [*"abc"], "dst": ids}))
    assert [target for _, target in graph.edges] == ids


def test_a_table_that_is_nodes_and_edges_gives_its_features_to_its_events(write):
    write("orders.csv", "order_id,user_id,at,total,refund,way\n7,1,5,2.5,1,web\n")
    graph = write(
        "g.toml",
        'target="user"\ntime_column="at"\n[nodes.user]\n[nodes.order]\nfeatures="orders.csv"\n'
        'exclude_columns="user_id,refund"\ncategorical="way"\n'
        '[edges.places]\nfile="orders.csv"\nfrom="user"\nto="order"\n',
    )
    events = read(graph=graph, given=HISTORIES).events["places"]
    assert events.iloc[0].to_dict() == {
        "source": 1,
        "target": 7,
        "time": 5,
        "total": 2.5,
        "way=web": 1,
    }


def test_users_and_items_with_equal_ids_do_not_become_one_node(write):
    with pytest.raises(InputError, match=r"two kinds of node.*the id '2'.*--graph"):
        read(edges=write("e.csv", "user_id,item_id\n1,2\n2,3\n"))
    one_kind = read(graph=write("g.toml", '[nodes.n]\n[edges.e]\nfile="e.csv"'))
    apart = read(edges=write("apart.csv", "user_id,item_id\nu1,i1\n"))
    assert (one_kind.edges, one_kind.warnings, apart.warnings) == ([(1, 2), (2, 3)], "", "")


def test_a_category_is_known_in_its_other_spellings():
    edges = pd.DataFrame({"src": 1, "dst": 2, "way": ["card", "card", "Card", "wire"]})
    first = read(edges=edges, edge_columns="way", categorical="way")
    given = {"encodings": {"": first.source.relations[0].events.encoding}}
    later = read(
        edges=edges.assign(way=["CARD", "card", "Card", "WIRE"]), edge_columns="way", given=given
    )
    for events in first.events["edges"], later.events["edges"]:
        assert events.iloc[:, 2:].to_dict("list") == {
            "way=card": [1, 1, 1, 0],
            "way=wire": [0, 0, 0, 1],
        }


@pytest.mark.parametrize("slip", ["1.23457E+11", '"1,001"'])
def test_an_id_that_a_spreadsheet_rewrote_is_refused(write, slip):
    with pytest.raises(InputError, match="spreadsheet may have rewritten it"):
        read(edges=write("e.csv", f"src,dst\n11,12\n{slip},12\n"))
