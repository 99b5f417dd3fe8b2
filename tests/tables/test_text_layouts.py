"""Text files as people save them give what the clean file gives, or a message with the cause."""

import bz2
import gzip
import re

import pytest

from own_inputs import read
from polyprep import InputError

NODES = """id,age,score,label,split
ann,31,0.5,fraud,train
007,1200,-1.25,honest,valid
cy d,45,1234.5,,test
7,27,3.125,honest,train
"""
EDGES = "source,target\nann,007\n007,cy d\n7,ann\n"
NUMBERED = "id,x\n10,1\n200000,2\n3,3\n"


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def quoted(separator):
    return each_line(lambda line: separator.join(f'"{cell}"' for cell in line.split(",")))


def after_second_line(extra):
    return lambda text: re.sub(r"\A(.*\n.*\n)", lambda match: match[1] + extra, text)


FORMS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "spaces and quotes": quoted(" "),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "quotes": quoted(","),
    "quotes after spaces": quoted(", "),
    "spaces": lambda text: text.replace(",", " , "),
    "header case": lambda text: re.sub(r"\A.*", lambda match: match[0].upper(), text),
    "empty rows": after_second_line("\n  \n,\n,,,,\n"),
    "comment": after_second_line("# checked\n"),
    "title": lambda text: "Accounts, March 2024, draft\n\n" + text,
    "padded title": lambda text: "Accounts" + "," * text.split("\n")[0].count(",") + "\n" + text,
    "export details": lambda text: "Source,warehouse\nRows,4\n\n" + text,
    "sep line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "commented header": lambda text: "# " + text,
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator below the header": lambda t: t.replace("\n", ",\n").replace(",\n", "\n", 1),
    "index column": lambda text: "".join(
        f"{n - 1 if n else ''},{line}\n" for n, line in enumerate(text.splitlines())
    ),
    "split words": lambda text: text.replace("valid", "Validation").replace("train", "TRAINING"),
    "val": lambda text: text.replace("valid", "val"),
}


def test_one_node_table_gives_features_labels_and_splits(write):
    graph = read(edges=write("e.csv", EDGES), features=write("n.csv", NODES))
    assert graph.ids == ["ann", "007", "cy d", "7"]
    assert graph.edges == [("ann", "007"), ("007", "cy d"), ("7", "ann")]
    assert graph.features == [[31, 0.5], [1200, -1.25], [45, 1234.5], [27, 3.125]]
    assert graph.names == ("age", "score")
    assert graph.labels == ["fraud", "honest", None, "honest"]
    assert graph.splits == [["ann", "7"], ["007"], ["cy d"]]
    assert "from 'age', 'score'. Not features: 'label', 'split'." in graph.notes


@pytest.mark.parametrize("form", FORMS)
def test_messy_file_gives_the_clean_file_s_streams(write, form):
    clean = read(edges=write("e.csv", EDGES), features=write("n.csv", NODES))
    edges, nodes = write("me.csv", FORMS[form](EDGES)), write("mn.csv", FORMS[form](NODES))
    assert read(edges=edges, features=nodes).fingerprints == clean.fingerprints


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("e.csv", "10,200000\n3,10\n"),
        ("e.csv", "a,b\n10.0,200000.0\n3.0,10.00\n"),
        ("e.csv", "0,1\n10,200000\n3,10\n"),
        ("e.csv", ":START_ID,:END_ID,:TYPE\n10,200000,PAYS\n3,10,PAYS\n"),
        ("e.csv", "10,2e+05\n3,10\n"),
        ("e.csv", ",0,1\n0,10,200000\n1,3,10\n"),
        ("e.txt", '"from" "to"\n"1" 10 200000\n"2" 3 10\n'),
        ("e.txt", f"{10:.18e} {200000:.18e}\n{3:.18e} {10:.18e}\n"),
        (
            "e.txt",
            "# Directed graph: a, b\n# Nodes: 3\n# FromNodeId\tToNodeId\n10\t200000\n3\t10\n",
        ),
        ("e.txt", "% sym unweighted\n   10  200000 \n# more\n\n    3\t10\n"),
        ("e.CSV.GZ", gzip.compress(b"Src,Dst\n10,200000\n") + gzip.compress(b"3,10\n")),
        ("e.tsv.bz2", bz2.compress(b"to\ttime\tfrom\n200000\tx\t10\n10\ty\t3\n")),
    ],
    ids=range(12),
)
def test_edge_lists_of_numbers(write, name, contents):
    graph = read(edges=write(name, contents), features=write("n.csv", NUMBERED))
    assert graph.edges == [(10, 200000), (3, 10)]


def test_files_without_headers_lose_no_row(write):
    graph = read(
        edges=write("e.csv", "#a,b\nb,c\n"),
        features=write("n.csv", "#a,1,2\nb,3,4\nc,5,6\n"),
        labels=write("l.csv", "c,yes\nb,no\n"),
        splits=write("s.csv", "b,train\nc,test\n"),
        nodes=write("keep.txt", "c\n#a\n"),
    )
    assert graph.edges == [("#a", "b"), ("b", "c")]
    assert graph.features == [[1, 2], [3, 4], [5, 6]]
    assert (graph.labels, graph.splits) == ([None, "no", "yes"], [["b"], [], ["c"]])
    assert graph.selected == ["#a", "c"]
    assert "read the first row as data" in graph.notes


@pytest.mark.parametrize("blank", ["NA", "\\N", "null"])
def test_first_row_with_a_missing_value_is_not_a_header(write, blank):
    nodes = write("n.tsv", f"a\t{blank}\t3\nb\t1\t2\n")
    graph = read(edges=write("e.csv", "b,b\n"), features=nodes, missing="zero")
    assert (graph.ids, graph.features) == (["a", "b"], [[0, 3], [1, 2]])


def test_node_with_a_column_s_name_is_not_a_header(write):
    nodes = write("n.csv", "id,x\nclass,1\nroom,2\ndesk,3\n")
    graph = read(edges=write("e.csv", "class,room\ndesk,room\n"), features=nodes)
    assert graph.edges == [("class", "room"), ("desk", "room")]


def test_first_edge_of_unknown_ids_is_never_lost_in_silence(write):
    nodes = write("n.csv", "id,x\nu1,1\nu2,2\n")
    with pytest.raises(InputError, match=r"line 1, column 1: 'u88' is not a node"):
        read(edges=write("e.csv", "u88,u9\nu1,u2\n"), features=nodes)
    graph = read(edges=write("e.csv", "zed,yan\nu1,u2\n"), features=nodes)
    assert "read 'zed yan' as the header; if it is data, pass --header no" in graph.notes


def test_numbered_header_above_text_ids(write):
    graph = read(edges=write("e.csv", "0,1\nb,a\n"), features=write("n.csv", "0,1\na,5\nb,6\n"))
    assert (graph.edges, graph.features) == ([("b", "a")], [[5], [6]])


@pytest.mark.parametrize("rest", ["3,10,x\n10,3,y\n", '3,10,x\r\n10,3,"y"\r\n3,3,z\r\n'])
def test_open_quote_in_an_unused_last_column_swallows_no_rows(write, rest):
    nodes, start = write("n.csv", NUMBERED), 'src,dst,note\n10,10,\n3,3,"tall'
    with pytest.raises(InputError, match="line 3 opens a quote"):
        read(edges=write("e.csv", f"{start}\n{rest}"), features=nodes)
    closed = write("e.csv", f'{start}\nOslo, Norway, Europe"\n{rest}')
    assert len(read(edges=closed, features=nodes).edges) == 2 + rest.count("\n")


def test_row_of_group_names_above_the_header(write):
    edges = write("e.csv", "Payer,Payee\nsource,target\n10,3\n")
    assert read(edges=edges, features=write("n.csv", NUMBERED)).edges == [(10, 3)]


def test_header_of_unusual_names_is_not_a_row(write):
    graph = read(
        edges=write("e.csv", "Payments, March, 2024\npayer,payee\nb,a\na,a\n"),
        features=write("n.csv", "account,age\na,1\nb,2\n"),
        labels=write("l.csv", "account,churn\nb,yes\na,no\n"),
    )
    assert graph.edges == [("b", "a"), ("a", "a")]
    assert (graph.names, graph.labels) == (("age",), ["no", "yes"])


def test_header_flag_settles_a_header_of_numbers(write):
    files = {
        "edges": write("e.csv", "0,1\n1,2\n"),
        "features": write("n.csv", "id,x\n0,1\n1,1\n2,1"),
    }
    assert read(**files).edges == [(0, 1), (1, 2)]
    assert read(**files, header="yes").edges == [(1, 2)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_other_encodings_need_the_flag(write, encoding):
    edges = write("e.csv", "source,target\nZoë,b\n".encode(encoding))
    nodes = write("n.csv", "id,x\nZoë,1\nb,2\n".encode(encoding))
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read(edges=edges, features=nodes)
    assert read(edges=edges, features=nodes, encoding=encoding).edges == [("Zoë", "b")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
def test_a_byte_order_mark_gives_the_encoding(write, encoding):
    edges = write("e.txt", "\ufeffsource\ttarget\r\nZoë\tb\r\n".encode(encoding))
    assert read(edges=edges).edges == read(edges=edges, encoding="cp1252").edges == [("Zoë", "b")]


def test_comma_that_may_mark_thousands_is_not_guessed(write):
    files = {"edges": write("e.csv", "a,b\n"), "features": write("n.csv", "id;x\na;1,234\nb;2\n")}
    with pytest.raises(InputError, match=r"line 2, column 'x': '1,234' is not a number.*--decimal"):
        read(**files)
    assert read(**files, decimal="comma").features == [[1.234], [2]]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("", "n.csv is empty"),
        ("id,x\n", "n.csv has no rows"),
        ("id,x", "n.csv has no rows"),
        ("id,x\na,1\nb,2,3\nc,4\n", "line 3 has 3 cells where the table has 2"),
        ("id,x\na,1\n\n# note\nb,\n", "line 5, column 'x': a value is missing.*--missing"),
        ("id,x\na,1\nb,n/a\n", "line 3, column 'x': a value is missing"),
        ("id,x\na,1\nb,inf\n", "line 3, column 'x': a value is infinite"),
        ("id,x\na,1\nb,#DIV/0!\n", "line 3, column 'x': '#DIV/0!' is not a number"),
        ("id,city,x\na,Oslo,1\n", "line 2, column 'city': 'Oslo' is not a.*--exclude-columns"),
        ("id;x\na;0,5\nb;1.234\n", "is not a number.*--decimal"),
        ("id,x\na,1\nb,2\na,3\n", "line 4, column 'id': the id 'a' is repeated from .*line 2"),
        ("id,x\na,1\n,2\n", "line 3, column 'id': the id is blank"),
        ("id,x\na,1\nb,2\nTotal,3\n", "line 4, column 'id': 'Total' is a row of totals"),
        ("id,label\na,1\nb,2\n", "no feature columns"),
        ('id,x\na,1\n"b,2\nc,3\nd,4\n', "line 3 has 1 cell"),
    ],
)
def test_faulty_node_table_is_refused_with_the_place(write, nodes, message):
    with pytest.raises(InputError, match=message):
        read(edges=write("e.csv", "source,target\na,b\n"), features=write("n.csv", nodes))


def test_line_numbers_stay_right_across_blocks(write):
    lines = ["source,target"] + ["10,200000"] * 300_000
    for line in 50, 150_000, 250_000:
        lines[line] = "# a note"
    lines[280_000 - 1] = "10,4"
    with pytest.raises(InputError, match="line 280,000, column 'target': '4' is not a node"):
        read(edges=write("e.csv", "\n".join(lines)), features=write("n.csv", NUMBERED))


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("e.csv.gz", gzip.compress(b"10,3\n" * 1000)[:-12], "Cannot read .*e.csv.gz"),
        ("e.parquet", b"PAR1 cut short", "Cannot read .* as Parquet"),
        ("e.xlsx", b"PK\3\4", "Cannot read .* as a workbook"),
        ("e.csv", b"10,3\n" * 1_000_000 + b"\xff,3\n", "--encoding"),
    ],
    ids=range(4),
)
def test_unreadable_file_is_refused(write, name, contents, message):
    with pytest.raises(InputError, match=message):
        read(edges=write(name, contents), features=write("n.csv", NUMBERED))


@pytest.mark.parametrize(
    "rows",
    [
        [[0.5, 1.0], [2.0, 3.0]],
        [[0.5, 1, 2], [2.0, 3, 4]],
        [[True, False], [False, True], [True, True]],
        [[0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]],
    ],
)
def test_numbered_header_of_pandas_is_no_node(write, rows):
    text = "\n".join(",".join(map(str, row)) for row in [range(len(rows[0])), *rows])
    assert read(edges=[[0], [1]], features=write("x.csv", text)).features == rows


def test_numbered_first_row_that_is_too_short_is_refused_with_its_line(write):
    with pytest.raises(InputError, match="line 1 has 2 cells where the table has 3"):
        read(edges=write("e.csv", "0,1\n" + "1,2,5\n" * 4), source_column="1", target_column="2")


def test_first_row_that_may_be_a_numbered_header_gets_a_warning(write):
    graph = read(edges=[[0], [1]], features=write("x.csv", "0,1,2\n1,5,0.5\n"))
    assert graph.features == [[1, 2], [5, 0.5]]
    assert "if it is a header, pass --header" in graph.warnings


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_hash_and_percent_can_be_nodes(write, separator):
    nodes = write("n.txt", "# 1 2\nword 3 4\n% 5 6\n".replace(" ", separator))
    edges = write("e.txt", "# a list of pairs\n" + "# %\nword #\n% word\n".replace(" ", separator))
    graph = read(edges=edges, features=nodes)
    assert graph.ids == ["#", "word", "%"]
    assert graph.edges == [("#", "%"), ("word", "#"), ("%", "word")]


def test_comment_of_one_word_is_no_edge(write):
    edges = write("e.txt", "# edges\na b\n# more\nb a\n")
    graph = read(edges=edges, features=write("n.csv", "id,x\na,1\nb,2\n"))
    assert (graph.edges, graph.warnings) == ([("a", "b"), ("b", "a")], "")


def test_tabs_and_spaces_may_mix_and_a_stray_count_is_named(write):
    nodes = write("n.csv", NUMBERED)
    graph = read(edges=write("e.txt", "3 10\n10\t3\n3\t3\n"), features=nodes)
    assert graph.edges == [(3, 10), (10, 3), (3, 3)]
    with pytest.raises(InputError, match="line 1 has 1 cell where the table has 2"):
        read(edges=write("e.txt", "3\n3 10\n10 3\n3 3\n"), features=nodes)


def test_comma_that_may_part_two_numbers_is_not_guessed(write):
    files = {"edges": [[0], [1]], "features": write("n.tsv", "id\txy\n0\t3,7\n1\t2,10\n")}
    with pytest.raises(InputError, match=r"decimal comma .*or a list of two numbers"):
        read(**files)
    assert read(**files, decimal="point").features == [[3, 7], [2, 10]]
    assert read(**files, decimal="comma").features == [[3.7], [2.1]]
    graph = read(**files | {"features": write("n.tsv", "id\tx\n0\t3,7\n1\t2,25\n")})
    assert (graph.features, "read as one number" in graph.warnings) == ([[3.7], [2.25]], True)


@pytest.mark.parametrize("cell", ["1,234,567", "1 234 567", "12,34,567"])
def test_thousands_are_never_read_as_a_list(write, cell):
    files = {"edges": [[0], [1]], "features": write("n.tsv", f"id\tx\n0\t{cell}\n1\t{cell}\n")}
    with pytest.raises(InputError, match="thousands marks"):
        read(**files)
    assert read(**files, decimal="point").features == [[1234567]] * 2


@pytest.mark.parametrize(
    "cells", ["1,234.5 7,000 8.25", "1.234,5 7.000,0 8,25", "1'234.5 7'000 8.25"]
)
def test_thousands_marks_beside_a_decimal_mark_have_one_reading(write, cells):
    nodes = write("n.csv", "id;x\n" + "".join(f"{i};{c}\n" for i, c in enumerate(cells.split())))
    graph = read(
        edges=[[0], [1]],
        features=nodes,
        labels=write("l.csv", nodes.read_text()),
        feature_columns="x",
    )
    assert graph.features == graph.labels == [[1234.5], [7000], [8.25]]


@pytest.mark.parametrize("name", ["e.jsonl", "e.txt"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-8"])
@pytest.mark.parametrize("form", ["{}\r\n{}\r\n", "[\r\n  {},\r\n  {}\r\n]\r\n"])
def test_json_may_be_in_any_unicode_encoding(write, name, encoding, form):
    text = form.format('{"src": "Zoë", "dst": "b"}', '{"src": "b", "dst": "上"}')
    edges = write(name, f"\ufeff{text}".encode(encoding))
    assert read(edges=edges).edges == [("Zoë", "b"), ("b", "上")]


def test_json_in_a_code_page_needs_the_flag_which_leaves_utf8_alone(write):
    text = '{"src": "Zoë", "dst": "b"}\n{"src": "b", "dst": "c"}\n'
    edges = write("e.jsonl", text.encode("cp1252"))
    with pytest.raises(InputError, match=r"not utf-8 text.*--encoding"):
        read(edges=edges)
    for file in edges, write("utf8.jsonl", text):
        assert read(edges=file, encoding="cp1252").edges == [("Zoë", "b"), ("b", "c")]
