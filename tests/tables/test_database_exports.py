"""Blanks, quotes and booleans as databases and Spark write them."""

import numpy as np
import pandas as pd
import pytest

from own_inputs import read
from polyprep import InputError
from polyprep.inputs.encoding.rows import encode_rows

PAIRS = [(0, 1), (1, 2), (2, 0)]


@pytest.mark.parametrize("blank", ["\\N", "NULL", "(null)"])
@pytest.mark.parametrize("separator", [",", " "])
def test_a_null_is_a_blank_in_every_kind_of_column(write, blank, separator):
    def saved(name, text):
        return write(name, text.replace("_", blank).replace(",", separator))

    edges = saved("e.txt", "src,dst\n0,1\n1,_\n1,2\n2,0\n")
    graph = read(edges=edges, unknown_ids="drop")
    assert (graph.ids, graph.edges) == ([0, 1, 2], PAIRS)
    nodes = saved("n.txt", "id,c,label,split\n0,_,t,train\n1,x,f,valid\n2,x,_,_\n")
    graph = read(edges=edges, features=nodes, categorical="c", unknown_ids="drop")
    assert (graph.names, graph.labels) == (("c=(blank)", "c=x"), ["t", "f", None])


@pytest.mark.parametrize(("yes", "no"), [("t", "f"), ("Yes", "No"), ("Y", "n"), ("true", "False")])
def test_yes_is_the_positive_class_however_common(yes, no):
    assert f"{yes!r} is the positive" in read(edges=PAIRS, labels=[yes, yes, no]).notes


@pytest.mark.parametrize(
    ("text", "escape", "ids"),
    [
        (
            'src,dst\n"a \\"b\\", c",C:\\d\n"e\\\\",f\n',
            "backslash",
            ['a "b", c', "C:\\d", "e\\", "f"],
        ),
        ('src\tdst\n"a\tb\\\tc\nd\\\ne\tf\\\\\n', "mysql", ['"a', "b\tc", "d\ne", "f\\"]),
        ('src\tdst\n"a\tb\n"c\td\\\n', "none", ['"a', "b", '"c', "d\\"]),
    ],
)
def test_a_refusal_names_the_escape_that_reads_the_file(write, text, escape, ids):
    header, rows = text.split("\n", 1)
    plain = header.replace("src", "x1").replace("dst", "x2") + "\n"
    file = write("e.txt", f"{header}\n{plain * 3}{rows}")
    with pytest.raises(InputError, match=f"--escape {escape}"):
        read(edges=file)
    assert [end for edge in read(edges=file, escape=escape).edges[3:] for end in edge] == ids


def test_a_null_stays_one_under_an_escape(write):
    edges = write("e.tsv", "src\tdst\na\tN\nb\t\\N\n")
    assert read(edges=edges, escape="mysql", unknown_ids="drop").edges == [("a", "N")]


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("closing", ['"Weird Al', 'a 12"'])
def test_two_stray_quotes_swallow_no_rows(write, separator, place, closing):
    notes = ["note", "fine", '"So good', "fine", closing, "fine"]
    rows = [["src", "dst"], *([str(at), str(at + 1)] for at in range(5))]
    lines = [separator.join([*r[:place], n, *r[place:]]) for r, n in zip(rows, notes, strict=True)]
    file = write("e.txt", "\n".join(lines))
    with pytest.raises(InputError, match="line 3 opens a quote"):
        read(edges=file)
    assert len(read(edges=file, escape="none").edges) == 5


def test_an_address_on_two_lines_is_one_cell(write):
    nodes = write("n.csv", 'id,address\n0,"1 High St\nLeeds, UK"\n1,x\n2,y\n')
    assert read(edges=PAIRS, features=nodes, text="address").ids == [0, 1, 2]


def test_rows_with_both_tabs_and_spaces(write):
    konect = write("out.e", "% sym\n0 1 1\t1200000000\n1 2 1\t1200000001\n")
    assert read(edges=konect, source_column="1", target_column="2").edges == PAIRS[:2]
    with pytest.raises(InputError, match=r"line 301.*spaces where other rows have tabs"):
        read(edges=write("e.txt", "0\t1\n" * 300 + "1 2\n"))


def test_pandas_header_above_unsorted_edges_is_no_edge(write):
    pairs = [(7, 9), (4, 0), (8, 1), (5, 2), (6, 3)]
    assert read(edges=write("e.csv", pd.DataFrame(pairs).to_csv(index=False))).edges == pairs


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        ([["a"], ["a", "b"], []], "--text tags"),
        ([[7], [7, 8], [9]], "--text tags"),
        (["{a,b}", "{a}", "{}"], "--text tags"),
        (["2024-01-31", "0000-00-00", "2024-02-01"], "--dates tags"),
    ],
)
def test_a_refusal_suggests_the_flag_for_tags_and_dates(column, advice):
    with pytest.raises(InputError, match=f"Suggested: {advice}"):
        read(edges=PAIRS, features=pd.DataFrame({"id": range(3), "tags": column}))


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ([True, False, None], [1, 0, None]),
        ([1, 0, 1], ["t", "f", "YES"]),
        (["FR", "de", "x"], ["fr", "DE", "X"]),
    ],
)
def test_a_category_in_a_new_spelling_is_the_old_one(trained, later):
    graph = read(
        edges=PAIRS, features=pd.DataFrame({"id": range(3), "c": trained}), categorical="c"
    )
    rows = encode_rows(graph.source.target.features.encoding, [{"C": value} for value in later])
    np.testing.assert_array_equal(rows.values, graph.features)


@pytest.mark.parametrize("count", [5, 120_000])
def test_blank_cells_at_the_end_of_a_row_may_be_left_off(write, count):
    rows = [
        f"{at},{at + 1}" + ("" if at % 4 == 2 or at > count - 2 else ",\\N,") for at in range(count)
    ]
    edges = write("e.csv", "src,dst,note,more\n" + "\n".join(rows))
    assert read(edges=edges).edges == [(at, at + 1) for at in range(count)]
    with pytest.raises(InputError, match="line 3 has 2 cells where the table has 3"):
        read(edges=write("e.csv", "src,note,dst\n0,a,1\n1,2\n2,,3\n"))


def test_an_unused_column_may_be_in_another_encoding(write):
    assert read(
        edges=write("e.csv", b"src,note,dst\n" + b"0,a,1\n" * 900_000 + b"1,\xe9,2\n")
    ).edges[-1] == (1, 2)
