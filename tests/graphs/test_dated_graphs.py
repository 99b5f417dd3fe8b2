"""--time-column and --until, and the nodes' times."""

from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest

from own_inputs import read
from polyprep import InputError

PAIRS = [("a", "b"), ("b", "c"), ("c", "d")]
DAYS = [datetime(2024, 1, day, tzinfo=UTC).timestamp() for day in (20, 10, 30)]


@pytest.fixture
def dated(write):
    def save(*times):
        rows = (f"{a},{b},{time}\n" for (a, b), time in zip(PAIRS, times, strict=True))
        return write("e.csv", "src,dst,at\n" + "".join(rows))

    return save


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-20", "2024-01-10", "2024-01-30"),
        ("2024-01-20T01:00+01:00", "2024-01-10T00:00Z", "2024-01-29T19:00-05:00"),
        ("20/01/2024", "10/01/2024", "30/01/2024"),
        [int(day) for day in DAYS],
    ],
)
@pytest.mark.parametrize("until", ["2024-01-30", date(2024, 1, 30)])
def test_until_keeps_the_earlier_edges_and_the_nodes_that_they_name(dated, times, until):
    graph = read(edges=dated(*times), time_column="at", until=until)
    assert (graph.ids, graph.edges) == (["a", "b", "c"], PAIRS[:2])
    assert graph.times.tolist() == [DAYS[0], DAYS[1], DAYS[1]]
    assert "left out 1 of 3 rows" in graph.notes


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["01/02/2024"] * 3, {}, "line 2.*ambiguous: the day or the month"),
        (["2024-01-01"] * 3, {"until": "01/02/2024"}, "--until '01/02/2024' is ambiguous"),
        (["2024-01-01", "", "2024-01-01"], {}, "line 3.*the time is blank"),
        (["2024-01-01"] * 3, {"until": "7"}, "from 2024-01-01 UTC.*--until 7 leaves nothing"),
        ([2019, 2020, 2021], {}, "from 2019 to 2021.*is a date, and those are not"),
        ([1, 2, 3], {"time_column": "when"}, "No table has the column 'when'.*'at'"),
        ([1, 2, 3], {"time_column": None}, "--until needs --time-column"),
    ],
)
def test_time_that_is_in_doubt_is_refused(dated, times, options, message):
    with pytest.raises(InputError, match=message):
        read(edges=dated(*times), **{"time_column": "at", "until": "2024-06-01"} | options)


@pytest.mark.parametrize("until", ["2025", 2025])
@pytest.mark.parametrize(
    "times",
    [
        ("2024-12-31T23:59", "1969-01-01T00:00", "2025-01-01T00:00"),
        (1_735_689_599, 1_600_000_000, 1_735_689_600),
        (2024, 2020, 2025),
    ],
)
def test_until_may_be_a_year(dated, times, until):
    assert read(edges=dated(*times), time_column="at", until=until).edges == PAIRS[:2]


def test_a_misspelt_time_column_in_a_graph_file_is_refused(write):
    write("e.csv", "source,target,step\na,b,1\nb,c,2\n")
    sections = '[nodes.user]\n[edges.pays]\nfile = "e.csv"\n'
    read(graph=write("right.toml", f'time_column = "step"\n{sections}'))
    with pytest.raises(InputError, match=r"No table has the column 'stpe'.*'step'"):
        read(graph=write("wrong.toml", f'time_column = "stpe"\n{sections}'))


def test_unused_time_column_gets_a_warning(dated, write):
    assert "--time-column at --until" in read(edges=dated(*["2024-01-20"] * 3)).warnings
    seconds = write("e.txt", "1 2 1289241912\n")
    assert "--time-column 3" in read(edges=seconds, source_column="1", target_column="2").warnings
    assert read(edges=dated(5, 6, 7)).warnings == ""
    for name, value in ("eventTime", 3), ("year", 2020), ("time_step", 1), ("when", 1.7e12):
        assert "--time-column" in read(edges=write("e.csv", f"u,v,{name}\n1,2,{value}")).warnings


def test_until_leaves_out_later_nodes_with_their_edges_and_labels(write):
    nodes = write("n.csv", "id,x,year\na,1,2019\nb,2,2022\nc,3,\nd,4,2020\n")
    labels = write("l.csv", "id,label\na,0\nb,1\nd,1\n")
    options = {"features": nodes, "labels": labels, "time_column": "year", "until": 2021}
    graph = read(edges=PAIRS, **options)
    assert (graph.ids, graph.edges, graph.labels) == (["a", "c", "d"], PAIRS[2:], [0, None, 1])
    assert (graph.names, graph.features) == (("x",), [[1], [3], [4]])
    np.testing.assert_array_equal(graph.times, [2019, np.nan, 2020])
    assert "Left out 2 rows of the edges argument" in graph.notes
    with pytest.raises(InputError, match="'z' is not a node's id"):
        read(edges=[*PAIRS, ("a", "z")], **options)
    with pytest.raises(InputError, match="--until left some out"):
        read(edges=np.array([[0], [1]]), **options)


def test_labels_give_the_node_times_and_may_come_after_until(dated):
    seen = pd.to_datetime(["2024-03-01", "2024-02-01"])
    labels = pd.DataFrame({"id": ["a", "b"], "fraud": [0, 1], "seen": seen})
    columns = "edges=at,labels=seen"
    graph = read(edges=dated(*DAYS), labels=labels, time_column=columns, until="2024-01-25")
    assert (graph.edges, graph.labels) == (PAIRS[:2], [0, 1, None])
    np.testing.assert_array_equal(graph.times, [*(day.timestamp() for day in seen), np.nan])
    with pytest.raises(InputError, match="--time-column has label=, which names no file"):
        read(edges=dated(*DAYS), labels=labels, time_column="edges=at,label=seen")


def test_seconds_from_another_start_are_not_cut_at_a_date(dated, write):
    edges = dated(86400, 12000000, 15811131)
    with pytest.raises(InputError, match=r"from 86400 to 15811131.*is a date, and those are not"):
        read(edges=edges, time_column="at", until="2018-03-01")
    graph = read(edges=edges, time_column="at", until=15000000)
    assert (graph.edges, graph.warnings) == (PAIRS[:2], "")
    assert "is 15000000 or later" in graph.notes
    options = {"time_column": "at", "until": "2018-03-01"}
    assert "another start" in read(edges=dated(0, 5, 300000000), **options).warnings
    nodes = write("n.csv", "id,x,at\n0,1,0\n1,2,300000000\n")
    assert "another start" in read(edges=[[0], [1]], features=nodes, **options).warnings


def test_until_that_cuts_nothing_shows_the_last_time(dated):
    edges = dated("1960-01-01", "1961-01-01", "1962-01-01")
    graph = read(edges=edges, time_column="at", until="2024-01-01")
    assert (graph.edges, "The last is 1962-01-01 UTC" in graph.notes) == (PAIRS, True)


def test_time_from_is_refused_for_a_pyg_graph(write):
    data = pytest.importorskip("torch_geometric.data").Data(
        edge_index=np.array([[0], [1]]), edge_attr=np.ones(1)
    )
    times = write("t.csv", "id,at\n0,1\n")
    with pytest.raises(InputError, match="A PyG graph takes no time_from"):
        read(edges=data, weight_column="edge_attr", time_from=str(times))
