"""Tables as pandas, warehouses and spreadsheets export them keep their ids, ends and blanks."""

import datetime
import decimal
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from own_inputs import read
from polyprep import InputError

EDGES = "source,target\n1,2\n2,3\n"
SHOP = """target = "user"
    nodes.user = {}
    nodes.item = { %s }
    edges.buys = { file = "buys.csv", from = "user", to = "item" }
"""


@pytest.mark.parametrize("ids", [range(1, 4), range(30, 0, -10)])
def test_evenly_spaced_index_in_parquet_is_the_ids(tmp_path, ids):
    frame = pd.DataFrame({"x": [2, 0, 1]}, pd.RangeIndex.from_range(ids, name="account"))
    frame.to_parquet(tmp_path / "n.parquet")
    graph = read(edges=[[ids[0]], [ids[1]]], features=tmp_path / "n.parquet")
    assert (graph.ids, graph.features) == ([*ids], [[2], [0], [1]])
    assert read(edges=[[ids[0]], [ids[1]]], labels=tmp_path / "n.parquet").ids == sorted(ids)


def test_uuids_in_parquet_are_text_ids(tmp_path):
    ids = [uuid.UUID(int=0), uuid.UUID(int=2**127)]
    ends = [pa.array([each.bytes], pa.uuid()) for each in ids]
    pq.write_table(pa.table(ends, ["source", "target"]), tmp_path / "e.parquet")
    assert read(edges=tmp_path / "e.parquet").edges == [tuple(map(str, ids))]


def test_json_text_that_looks_like_a_date_keeps_its_spelling(write):
    rows = '{"id": 1, "label": "2024-01-01"}\n{"id": 2, "label": "2024-02-01"}\n'
    graph = read(edges=[[1], [2]], labels=write("l.jsonl", rows))
    assert graph.labels == ["2024-01-01", "2024-02-01"]


@pytest.mark.parametrize(
    ("nodes", "placeholder"),
    [
        ("id,x\n1,-999.00\n2,5\n3,7\n", "-999"),
        ("id,x\n1,-9.99e+02\n2,5\n3,7\n", "-999"),
        ("id;x\n1;-999,0\n2;5,0\n3;7,0\n", "-999"),
        ("id,x\n1,-999\n2,5\n3,7\n", "-999.0"),
        ([99999999999.0, 5, 7], "99999999999"),
        ([decimal.Decimal("-999.00"), 5, 7], "-999"),
    ],
)
def test_placeholder_is_matched_by_its_value(write, nodes, placeholder):
    is_text = isinstance(nodes, str)
    nodes = write("n.csv", nodes) if is_text else pa.table({"id": [1, 2, 3], "x": nodes})
    graph = read(edges=[[1], [2]], features=nodes, missing_values=placeholder, missing="mean")
    assert graph.features == [[6], [5], [7]]


def test_placeholder_spares_codes_and_matches_a_whole_day(write):
    labels = write("l.csv", "id,label\n1,7.00\n2,007\n3,x\n")
    assert read(edges=[[1], [2]], labels=labels, unlabeled="7").labels == [None, "007", "x"]
    times = [datetime.datetime(9999, 12, 31, 23, 59), datetime.datetime(2024, 1, 1)]
    options = {"dates": "at", "missing": "indicator", "missing_values": "9999-12-31"}
    graph = read(edges=[[1], [2]], features=pa.table({"id": [1, 2], "at": times}), **options)
    assert [row[graph.names.index("at:missing")] for row in graph.features] == [1, 0]


@pytest.mark.parametrize("header", ["payee,payer", "toAccount,fromAccount", "dst_ip,src_ip"])
def test_names_that_put_the_target_first(write, header):
    assert read(edges=write("e.csv", f"{header}\n2,1\n")).edges == [(1, 2)]


@pytest.mark.parametrize("header", ["sku,user_id", "itemId,buyer", "items,users"])
def test_one_column_named_for_its_type_settles_both_ends(write, header):
    write("buys.csv", f"{header}\n2,1\n")
    assert read(graph=write("g.toml", SHOP % "")).edges == [(1, 2)]


@pytest.mark.parametrize("items", ["seller_id,item_id\n1,2\n2,1\n", "item\n2\n1\n"])
def test_column_named_for_the_type_holds_its_ids(write, items):
    write("buys.csv", "user,item\n1,2\n")
    write("items.csv", items)
    assert read(graph=write("g.toml", SHOP % 'features = "items.csv"')).types["item"] == [2, 1]


@pytest.mark.parametrize(
    "header",
    ["# account,age", "Accounts,June\nDate,2024-07-01\n\naccount,age", "# note\n% account,age"],
)
def test_unknown_names_in_a_comment_or_below_a_wide_title(write, header):
    graph = read(edges=[[1], [2]], features=write("n.csv", f"{header}\n1,30\n2,40\n"))
    assert (graph.ids, graph.names) == ([1, 2], ("age",))


def test_first_name_that_starts_like_a_comment(write):
    graph = read(edges=[[1], [2]], features=write("n.csv", "# orders,user_id\n2,1\n1,2\n"))
    assert (graph.ids, graph.features) == ([1, 2], [[2], [1]])


@pytest.mark.parametrize(
    "nodes", [",account,x\n,1,5\n,2,6\n", ",Unnamed: 0.1,Unnamed: 0,id,x\n0,0,0,1,5\n1,1,1,2,6\n"]
)
def test_blank_and_index_columns_are_neither_ids_nor_features(write, nodes):
    graph = read(edges=[[1], [2]], features=write("n.csv", nodes))
    assert (graph.ids, graph.names) == ([1, 2], ("x",))


def test_index_beside_a_column_that_could_be_the_ids(write):
    files = {
        "edges": write("e.csv", EDGES),
        "labels": write("l.csv", '"","account","label"\n"1",3,0\n"2",1,1\n"3",2,1\n'),
    }
    with pytest.raises(InputError, match="could be its index, or column 'account'"):
        read(**files)
    assert read(**files, id_column="account").labels == [1, 1, 0]
    graph = read(**files, id_column="1")
    assert (graph.labels, graph.warnings) == ([0, 1, 1], "")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_headers_of_joined_files(write, mark):
    edges = write("e.csv", f"{mark}payer,payee\n1,2\n2,3\n" * 2)
    assert "header is repeated" in read(edges=edges, header="yes").warnings
    labels = write("l.csv", f"{mark}id,label\n1,a\n{mark}id,label\n2,b\n")
    with pytest.raises(InputError, match="line 3 repeats the header"):
        read(edges=[[1], [2]], labels=labels)


def test_header_of_grouped_columns_makes_no_node(write):
    payments = pd.DataFrame({"id": [1, 1, 2], "amount": [3, 4, 5]})
    nodes = write("n.csv", payments.groupby("id").agg(["mean", "sum"]).to_csv())
    with pytest.raises(InputError, match="header of several rows"):
        read(edges=[[1], [2]], features=nodes, missing="indicator")


def test_line_under_the_header_gets_a_warning(write):
    assert "underlines" in read(edges=write("e.csv", "from|to\n----|---\na|b\n")).warnings


def test_stray_quote_in_an_unused_middle_column_swallows_no_rows(write):
    text = 'src\tnote\tdst\n1\t"So good\t2\n2\tfine\t3\n3\ta 12" record\t1\n'
    with pytest.raises(InputError, match="line 2 opens a quote"):
        read(edges=write("e.tsv", text))
    assert read(edges=write("e.tsv", 'src\tnote\tdst\n1\t"So\ngood too"\t2\n')).edges == [(1, 2)]


def test_double_colons_are_read_as_the_refusal_says(write):
    edges = write("ratings.dat", "1::10::5\n2::10::3\n")
    with pytest.raises(InputError, match="Pass ':', and number the columns 1, 3"):
        read(edges=edges, separator="::")
    graph = read(edges=edges, separator=":", source_column="1", target_column="3")
    assert graph.edges == [(1, 10), (2, 10)]


def test_time_after_its_weekday(write):
    rows = '1,2,"Sun, 30 Jun 2024 23:00:00 GMT"\n2,3,"Monday, July 1, 2024"\n'
    graph = read(edges=write("e.csv", f"src,dst,at\n{rows}"), time_column="at", until="2024-07-01")
    assert graph.edges == [(1, 2)]


def test_warnings_about_labels_can_be_followed(write):
    amounts = "id,label\n" + "".join(f"{at},${at}.50\n" for at in range(30))
    with pytest.raises(InputError, match=r"'\$0.50' is not a number. Labels that seldom repeat"):
        read(edges=[[1], [2]], labels=write("l.csv", amounts))
    labels = write("l.csv", "id,label\n1,t\n2,f\n3,n/a\n")
    assert "--unlabeled=n/a" in read(edges=[[1], [2]], labels=labels).warnings


@pytest.mark.parametrize(
    ("codes", "kind", "labels"),
    [
        ([2**53 + 1, 2**53], pa.decimal128(38, 0), [2**53 + 1, 2**53]),
        ([2**53 + 1, None], pa.decimal128(20, 2), [2**53 + 1, None]),
        ([10**20 + 1, 7], pa.decimal256(40, 0), [str(10**20 + 1), "7"]),
        ([decimal.Decimal("0.5"), 2], pa.decimal64(5, 2), [[0.5], [2]]),
    ],
)
def test_decimal_labels_are_exact(codes, kind, labels):
    table = pa.table({"id": [1, 2], "label": pa.array(codes, kind)})
    assert read(edges=[[1], [2]], labels=table).labels == labels
