"""Categories, dates, text and missing values as channels, fitted once and then followed."""

import datetime
import json
import math
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from polyprep import InputError
from polyprep.core.errors import NeedsFlagsError
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.inputs.encoding.encoder import stable_hash
from polyprep.inputs.encoding.rows import channel_columns, encode_rows
from polyprep.inputs.locate import locate
from polyprep.inputs.source import LONE_TYPE
from polyprep.inputs.workspace import Workspace
from polyprep.settings.inputs import InputSettings

ACCOUNTS = """id,age,country,tier,opened,bio,label
0,20,FR,2,2024-01-01,"Red, red wine",a
1,,DE,10,2024-01-08,,b
2,40,FR,,2024-01-15,WINE,a
3,60,,2.0,,green tea,b
"""
FLAGS = {"categorical": "country,tier", "dates": "opened", "text": "bio", "missing": "indicator"}


def encoded(features, like=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        encodings = {LONE_TYPE: like} if like else {}
        shared = Location.of(folder) / "shared"
        workspace = Workspace(shared, Path(folder), 2**31, quiet, encodings=encodings)
        settings = InputSettings(edges=np.array([[1], [1]]), features=features, **options)
        source = locate(settings).open(workspace)
        stream = source.features
        values = np.concatenate(list(stream.batches(0, source.nodes, Path(folder))))
    assert (values.shape[1], values.dtype) == (stream.channels, stream.dtype)
    return SimpleNamespace(
        frame=pd.DataFrame(values, columns=stream.channel_names),
        encoding=json.loads(json.dumps(stream.encoding, allow_nan=False)),
        fingerprint=stream.fingerprint,
        notes="\n".join(source.notes),
    )


@pytest.fixture
def accounts(write):
    return encoded(write("n.csv", ACCOUNTS), **FLAGS)


def test_categories_and_gaps_get_named_channels(accounts):
    assert accounts.frame.iloc[:, :8].to_dict("list") == {
        "age": [20, 40, 40, 60],
        "age:missing": [0, 1, 0, 0],
        "country=(blank)": [0, 0, 0, 1],
        "country=DE": [0, 1, 0, 0],
        "country=FR": [1, 0, 1, 0],
        "tier=(blank)": [0, 0, 1, 0],
        "tier=2": [1, 0, 0, 1],
        "tier=10": [0, 1, 0, 0],
    }
    owners = channel_columns(accounts.encoding, None, 0)
    assert owners == ["age"] * 2 + ["country"] * 3 + ["tier"] * 3 + ["opened"] * 6 + ["bio"] * 64


def test_dates_become_a_trend_and_cycles(accounts):
    frame = accounts.frame
    np.testing.assert_allclose(frame["opened:years"] * 365.2425, [-7, 0, 7, 0])
    monday = 2 * math.pi * 4 / 7  # 1970 began on a Thursday.
    np.testing.assert_allclose(frame["opened:weekday_sin"], [math.sin(monday)] * 3 + [0])
    assert frame["opened:missing"].tolist() == [0, 0, 0, 1]
    times = pa.table({"id": [0, 1], "at": ["2024-01-01T06:00:00Z", "2024-07-01T20:00:00+02:00"]})
    frame = encoded(times, dates="at").frame
    np.testing.assert_allclose(frame["at:hour_sin"], [1, -1])
    np.testing.assert_allclose(frame["at:season_cos"], [1, -1], atol=1e-3)


def test_text_is_hashed_words_of_length_one(accounts):
    assert stable_hash("wine") == 262633892915676  # Stores and runs depend on it.
    expected = np.zeros((4, 64))
    for row, words in enumerate(["red red wine", "", "wine", "green tea"]):
        for word in words.split():
            expected[row, stable_hash(word) % 64] += 1
    expected /= np.maximum(np.linalg.norm(expected, axis=1, keepdims=True), 1)
    np.testing.assert_allclose(accounts.frame.filter(like="bio:"), expected)
    tags = pa.table({"id": [0, 1], "bio": [["red", "Wine", "red"], None]})
    np.testing.assert_allclose(encoded(tags, text="bio").frame, expected[:2])


def test_rare_categories_share_hashed_channels_in_any_row_order():
    codes = np.concatenate([np.repeat([7, 8, 9, 10], 40_000), np.arange(100, 1100)])
    found = encoded(
        pa.table({"id": np.arange(len(codes)), "c": codes}), categorical="c", max_categories=4
    )
    assert [*found.frame] == ["c=7", "c=8", "c=9", "c=10", "c=(other 1)", "c=(other 2)"]
    assert (found.frame.sum(axis=1) == 1).all()
    np.testing.assert_allclose(found.frame.sum(), [40_000] * 4 + [500] * 2, atol=60)
    turned = pa.table({"id": np.arange(len(codes)), "c": codes[::-1].astype(str)})
    assert encoded(turned, categorical="c", max_categories=4).encoding == found.encoding


def test_typed_columns_encode_as_their_text_does(accounts, write):
    frame = pd.read_csv(
        write("n.csv", ACCOUNTS), parse_dates=["opened"], dtype={"country": "category"}
    )
    assert encoded(frame, **FLAGS).fingerprint == accounts.fingerprint


def test_recorded_encoding_is_followed_exactly(accounts, write):
    text = "Bio,tier,extra,id,opened,country,age\nWINE,,x,0,2024-01-15,FR,\ntea,2,y,1,,JP,99\n"
    later = encoded(write("later.csv", text), like=accounts.encoding)
    assert later.encoding == accounts.encoding
    expected = accounts.frame.iloc[2].copy()
    expected["age:missing"] = 1
    pd.testing.assert_series_equal(later.frame.iloc[0], expected, check_names=False)
    assert later.frame.filter(like="country").iloc[1].tolist() == [0, 0, 0]
    assert "1 row with an unseen category, such as 'JP'" in later.notes
    assert "Not features of the run: 'extra'" in later.notes
    with pytest.raises(InputError, match=r"lacks 2 columns .*: 'tier', 'bio'"):
        encoded(write("few.csv", "id,age,country,opened\n0,1,FR,\n"), like=accounts.encoding)


def test_gap_that_training_never_met_needs_a_rule():
    like = encoded(pa.table({"id": [0, 1], "x": [1.0, 5.0]})).encoding
    later = pa.table({"id": [0, 1], "x": [None, 100.0]})
    with pytest.raises(InputError, match="row 1, column 'x': a value is missing"):
        encoded(later, like=like)
    assert encoded(later, like=like, missing="mean").frame["x"].tolist() == [3, 100]


@pytest.mark.parametrize(
    "shape",
    [
        lambda row: row,
        lambda row: [row],
        pd.Series,
        lambda row: pd.DataFrame([row]),
        lambda row: pa.Table.from_pylist([row]),
        lambda row: {name: [value] for name, value in row.items()},
        lambda row: [[row[name] for name in ("age", "country", "tier", "opened", "bio")]],
    ],
)
def test_new_rows_encode_as_the_stored_ones(accounts, shape):
    row = {"id": 9, "bio": "wine", "opened": datetime.date(2024, 1, 15), "tier": None}
    values, *_ = encode_rows(accounts.encoding, shape(row | {"country": "FR", "age": 40}))
    np.testing.assert_allclose(values, accounts.frame.iloc[[2]])


def test_new_rows_of_plain_numbers():
    like = encoded(pa.table({"id": [0, 1], "e": [[1, 2], [3, 4]], "x": [5, 6]})).encoding
    row = {"x": 9, "e": [7, 8], "id": 3}
    for encoding, rows in (
        (like, row),
        (like, [7, 8, 9]),
        (None, row),
        (None, np.array([[7, 8, 9]])),
    ):
        assert encode_rows(encoding, rows, ["e_0", "e_1", "x"]).values.tolist() == [[7, 8, 9]]
    with pytest.raises(InputError, match="a row needs 3 values"):
        encode_rows(like, np.ones((1, 4)))


def test_one_refusal_lists_every_column_and_its_flags_mend_them(write):
    rows = [
        f"{n},{'?' if n == 2 else n},{'FR' if n % 2 else 'DE'},2024-01-0{n + 1},we met {n} times,"
        for n in range(5)
    ]
    nodes = write("n.csv", "\n".join(["id,age,country,opened,bio,spare", *rows]))
    with pytest.raises(NeedsFlagsError, match="5 columns in need of attention") as refusal:
        encoded(nodes)
    assert "line 4, column 'age': '?' is not a number" in str(refusal.value)
    assert refusal.value.flags == {
        "--missing-values": "?",
        "--missing": "indicator",
        "--categorical": "country",
        "--dates": "opened",
        "--text": "bio",
        "--exclude-columns": "spare",
    }
    options = {flag[2:].replace("-", "_"): value for flag, value in refusal.value.flags.items()}
    assert encoded(nodes, **options).frame["age"].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "$7.50"], "Save amounts as plain numbers"),
        (["5", "12%"], "Save amounts as plain numbers"),
        (["5", "about 12"], "Correct it"),
        (["5", "1 234 567"], "thousands marks"),
        (["tensor([1., 2.])", "tensor([3., 4.])"], "as a program prints it"),
        (["(3,[0],[1.0])", "(3,[1],[2.0])"], "as a program prints it"),
    ],
)
def test_no_flag_is_advised_that_would_lose_numbers(cells, message):
    with pytest.raises(InputError, match=message) as refusal:
        encoded(pa.table({"id": [0, 1], "x": cells}))
    assert not isinstance(refusal.value, NeedsFlagsError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dates": "age", "exclude_columns": "country,opened,bio"}, "too small for epoch seconds"),
        (FLAGS | {"text": "bio,tier"}, "both --categorical and --text"),
        (FLAGS | {"missing": "error"}, "column 'opened': a value is missing"),
    ],
)
def test_flag_that_does_not_suit_its_column_is_refused(write, options, message):
    with pytest.raises(InputError, match=message):
        encoded(write("n.csv", ACCOUNTS), **options)


@pytest.mark.parametrize(
    "times",
    [
        [14102100, 14102100, None],
        ["09123123", "10010100", "10010101"],
        [1410210930, 1410222359, 1411010000],
        [141021093000, 141022235959, 141101000000],
    ],
)
def test_packed_times_without_a_century_are_not_read_as_epoch_numbers(times):
    with pytest.raises(InputError, match="year has only two digits"):
        encoded(pa.table({"id": [0, 1, 2], "at": times}), dates="at", missing="indicator")


@pytest.mark.parametrize("start", [1710201600, 14102100, -86400 * 400])
def test_epoch_seconds_that_start_like_a_packed_time_are_read(start):
    times = start + np.array([0, 1, 86400])
    found = encoded(pa.table({"id": [0, 1, 2], "at": times}), dates="at").frame["at:years"]
    assert (found[2] - found[0]) * 365.2425 == pytest.approx(1, abs=1e-4)


def test_label_is_never_encoded_as_a_feature(write):
    with pytest.warns(UserWarning, match="'label' .* is not a feature"):
        found = encoded(write("n.csv", ACCOUNTS), **FLAGS | {"categorical": "country,label"})
    assert not [name for name in found.frame if name.startswith("label")]


def test_movielens_tables_read_as_they_are(data_dir):
    folder = Path(data_dir) / "ml-100k"
    if not folder.exists():
        pytest.skip("needs ml-100k")
    options = {"label_column": "gender*", "categorical": "occupation*,zip*"}
    users = encoded(folder / "ml-100k.user", **options).frame
    assert users.shape == (943, 1 + 21 + 32 + 16)
    assert users["occupation:token=student"].sum() == 196
    options = {"text": "movie*,class*", "missing_values": "unkonwn,V", "missing": "indicator"}
    films = encoded(folder / "ml-100k.item", **options).frame
    assert (len(films), films["release_year:token:missing"].sum()) == (1682, 2)


def test_many_columns_with_one_remedy_share_a_line():
    columns = {"id": [0, 1, 2], "kind": ["a", "b", "a"]} | {name: [1, None, 2] for name in "uvwxz"}
    with pytest.raises(NeedsFlagsError, match="6 columns in need") as refusal:
        encoded(pa.table(columns))
    _, words, blanks, _ = str(refusal.value).splitlines()
    assert "--categorical" in words
    assert blanks.endswith("Likewise 'v', 'w', 'x', 'z'.")
