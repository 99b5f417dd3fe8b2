"""A fault in a file's first lines is refused before any cluster starts."""

import re

import numpy as np
import pytest

import polyprep
from own_inputs import read
from polyprep.inputs.locate import locate
from polyprep.settings.inputs import InputSettings

EDGES, NODES = "src,dst,at\n0,1,5\n", "id,x\n0,1\n1,2\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_column": "cost"}, "no column 'cost'"),
        ({"label_column": "churn"}, "no column 'churn'"),
        ({"time_column": "at", "until": "soon"}, "'soon' is not a time"),
        ({"edges": np.zeros((3, 3), int)}, r"shape \(3, 3\)"),
        ({"features": np.ones(4), "labels": np.zeros(5)}, "has 5 rows"),
        ({"features": "id,x\n0,FR\n1,NO\n"}, "--categorical x"),
        ({"features": "id,x\n0,1\n1,\n"}, "--missing indicator"),
        ({"features": "id,label\n0,1\n"}, "no feature columns"),
        ({"edges": EDGES + "1,0,6\n1,0\n"}, "line 4 has 2 cells"),
        ({"edges": EDGES + "1,0,-6\n", "weight_column": "at"}, "the weight is '-6'"),
        ({"edges": "src,dst,at\n0,1,01/02/2024", "time_column": "at", "until": 5}, "ambiguous"),
    ],
)
def test_refusal_needs_no_cluster(tmp_path, write, options, message):
    options = {"edges": EDGES, "features": NODES} | options
    for part in options.keys() & {"edges", "features", "labels"}:
        if isinstance(options[part], str):
            options[part] = write(f"{part}.csv", options[part])
        else:
            np.save(tmp_path / f"{part}.npy", options[part])
            options[part] = tmp_path / f"{part}.npy"
    with pytest.raises(polyprep.InputError, match=message):
        # Connecting to this would fail with another message.
        polyprep.precompute(**options, store=tmp_path / "s", scheduler=object())


def test_one_refusal_gives_the_lines_for_every_type_in_a_graph_file(write):
    write("users.csv", "id,sex\n1,F\n2,F\n3,M\n")
    write("items.csv", "id,price\n1,\n2,3\n")
    write("e.txt", "1 2\n")
    text = """target = "user"
        edges.buys = { file = "e.txt", from = "user", to = "item" }
        [nodes.user]
        features = "users.csv"
        [nodes.item]
        features = "items.csv"
    """
    with pytest.raises(polyprep.InputError) as refusal:
        locate(InputSettings(graph=write("g.toml", text))).check({})
    advice = re.findall(r"under (\S+) in the graph file:\n(.*)", str(refusal.value))
    assert [lines for _, lines in advice] == ['categorical = "sex"', 'missing = "indicator"']
    for section, lines in advice:
        text = text.replace(section, f"{section}\n{lines}")
    assert read(graph=write("g.toml", text)).names == ("sex=F", "sex=M")


@pytest.mark.parametrize(
    ("edges", "nodes", "options"),
    [
        ("a\tb\nb\ta\nb b\n", "id,x\na,1\nb,2\n", {}),
        (EDGES + "9,0,-6\n", NODES, {"weight_column": "at", "unknown_ids": "drop"}),
        (EDGES, "id,x,at\n0,1,1\n1,2,1\n2,,9\n", {"time_column": "at", "until": 7}),
    ],
)
def test_rows_that_the_whole_reading_mends_or_drops_are_let_through(write, edges, nodes, options):
    files = {"edges": write("e.txt", edges), "features": write("n.csv", nodes)}
    assert locate(InputSettings(**files, **options)).check({}) is None
