"""A table reads the same wherever its first lines, its batches and its parts end."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from own_inputs import read
from polyprep import InputError
from polyprep.inputs.encoding.rows import encode_rows

EDGE = [[0], [1]]
LONG = 250  # more lines than the layout is taken from


def save_parts(folder, *columns):
    """A Parquet file for each of `columns`, with ids that count on."""
    first = 0
    for number, values in enumerate(columns):
        ids = range(first, first := first + len(values))
        pq.write_table(pa.table({"id": ids, "x": values}), folder / f"{number}.parquet")
    return folder


def write_parts(write, *columns):
    first = 0
    for number, cells in enumerate(columns):
        rows = "".join(f"{node};{cell}\n" for node, cell in enumerate(cells, first))
        path, first = write(f"parts/{number}.csv", f"id;x\n{rows}"), first + len(cells)
    return path.parent


def test_float32_and_float64_parts_share_their_categories_and_placeholders(tmp_path):
    values = [0.1, 0.7, -999.9]
    parts = save_parts(tmp_path, np.float32(values), np.float64(values))
    graph = read(edges=EDGE, features=parts, categorical="x")
    assert sorted(graph.names) == ["x=-999.9", "x=0.1", "x=0.7"]
    assert graph.features[:3] == graph.features[3:]
    graph = read(edges=EDGE, features=parts, missing_values="-999.9", missing="zero")
    assert graph.features[2] == graph.features[5] == [0]


@pytest.mark.parametrize(("first", "later"), [("float32", "float64"), ("float64", "float32")])
def test_later_rows_may_hold_a_category_in_another_precision(first, later):
    rows = pd.DataFrame({"x": [0.1, 0.7]})
    graph = read(edges=EDGE, features=rows.astype(first), categorical="x")
    encoded = encode_rows(graph.source.target.features.encoding, rows.astype(later))
    assert encoded.values.tolist() == graph.features


@pytest.mark.parametrize("above", [2, LONG])
@pytest.mark.parametrize("name", ["b", "b, c", 'say "b"', 'b, "c"'])
def test_quotes_after_a_space_enclose_a_cell(write, above, name):
    cell = '"{}"'.format(name.replace('"', '""'))
    edges = write("e.csv", "src, dst\n" + "a, b\n" * above + f"a, {cell}\nb, a\n")
    assert read(edges=edges).edges[above:] == [("a", name), ("b", "a")]


@pytest.mark.parametrize(
    ("top", "last", "message"),
    [
        ("src, dst, note\na, b, x\na, b, \n", 'a, "b, c"', "space before a quote"),
        ("src, dst\na, b\n", 'a, "b, c', "seems not to be closed"),
        ("1,2,\n", "1,2,5", "column 3, which is blank"),
    ],
)
def test_late_row_that_would_shift_or_lose_a_cell_is_refused(write, top, last, message):
    edges = write("e.csv", top + top.splitlines(True)[-1] * LONG + last)
    with pytest.raises(InputError, match=message):
        read(edges=edges)


@pytest.mark.parametrize("blank", [pa.nulls(2), pa.nulls(2, pa.list_(pa.float32())), [[], []]])
def test_vectors_may_follow_a_part_of_blanks(tmp_path, blank):
    parts = save_parts(tmp_path, blank, [[0.1, 2.5], [], None])
    graph = read(edges=EDGE, features=parts, missing="zero")
    assert graph.features == [[0, 0], [0, 0], [0.1, 2.5], [0, 0], [0, 0]]


@pytest.mark.parametrize("blank", ["", "NA", "[]"])
def test_written_vectors_may_follow_a_part_of_blanks(write, blank):
    parts = write_parts(write, [blank] * 2, [blank], [blank, "[0.5, 2.5]"])
    graph = read(edges=EDGE, features=parts, missing="zero")
    assert (graph.names, graph.features) == (("x_0", "x_1"), [[0, 0]] * 4 + [[0.5, 2.5]])


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("whole", "fraction"), [("7,000", "1,234.5"), ("7.000", "1.234,5")])
def test_a_decimal_mark_in_one_part_explains_the_thousands_in_another(write, whole, fraction, step):
    parts = write_parts(write, *[[whole], [fraction]][::step])
    assert read(edges=EDGE, features=parts).features == [[7000], [1234.5]][::step]


@pytest.mark.parametrize(("cell", "form"), [("02/01/24", "%d/%m/%y"), ("240102", "%y%m%d")])
def test_dates_may_take_up_their_format_after_a_part_of_iso_dates(write, cell, form):
    parts = write_parts(write, ["2024-01-02", "2024-03-04"], [cell])
    rows = read(edges=EDGE, features=parts, dates="x", date_format=form).features
    assert rows[0] == rows[2] != rows[1]
