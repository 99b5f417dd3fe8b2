"""What each output gives for rows that have a time."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import polyprep
from dated_inputs import DAY, account_rows, dated_store, expected_channel, payments

EDGES = payments()
UNTIL = "2024-07-15"


@pytest.fixture(scope="module")
def rows():
    """An account is positive if the last payments that it made were late."""
    rows = account_rows(count=900).query("at < @UNTIL")
    pasts = (EDGES[(EDGES["source"] == r.id) & (EDGES["at"] < r.at)] for r in rows.itertuples())
    late = [expected_channel("last late", p, at) for p, at in zip(pasts, rows["at"], strict=True)]
    return rows.assign(label=(np.array(late) > 0.5).astype(int)).sort_values(["id", "at"])


@pytest.fixture(scope="module")
def store(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("dated") / "s.zarr"
    return dated_store(path, EDGES, rows, directed=True, until=UNTIL)


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return polyprep.train(store=store, model="trees", epochs=20, out=tmp_path_factory.mktemp("run"))


def test_predictions_carry_ids_and_dates_and_are_split_by_time(rows, run):
    found = polyprep.predict(run, with_splits=True).to_pandas()
    assert found[["id", "time"]].to_numpy().tolist() == rows[["id", "at"]].to_numpy().tolist()
    spans = found.groupby("split")["time"]
    assert spans.max()["train"] < spans.min()["valid"] <= spans.max()["valid"] < spans.min()["test"]
    polyprep.predict(run, nodes=[3], out="p.csv")
    dates = rows.query("id == 3")["at"].dt.strftime("%Y-%m-%d")
    assert list(pd.read_csv("p.csv")["time"]) == list(dates)


def test_a_table_of_ids_and_times_picks_single_rows(rows, run):
    some = rows[["id", "at"]].iloc[[5, 200]]
    found = polyprep.explain(run, nodes=some, top=1).to_pandas().query("rank == 1")
    assert found[["id", "time"]].to_numpy().tolist() == some.to_numpy().tolist()


def test_later_labels_are_scored_by_date(rows, run):
    later = rows.assign(label=np.random.default_rng(0).integers(2, size=len(rows)))
    found = polyprep.predict(run, labels=later[::-1], with_splits=True)
    tested = found.to_pandas().assign(label=list(later["label"])).query("split == 'test'")
    expected = {
        f"{time:%Y-%m-%d}": roc_auc_score(each["label"], each["score_1"])
        for time, each in tested.groupby("time")
    }
    assert {each.date: each.score for each in found.evaluation.by_date} == pytest.approx(expected)


def test_a_historys_causes_have_the_values_that_pandas_gives(run):
    why = polyprep.explain(run, nodes=[3], top=0).to_pandas().query("view == 'history/~edges'")
    assert {"count", "mean amount", "days since last", "last late"} <= set(why["column"])
    for cause in why[::5].itertuples():
        past = EDGES[(EDGES["source"] == 3) & (EDGES["at"] < cause.time)]
        expected = expected_channel(cause.channel, past, cause.time)
        assert cause.value == pytest.approx(expected, rel=1e-4, abs=1e-4)


def test_an_export_has_the_times_and_the_runs_split(store, run):
    polyprep.export(store, flat=True, with_labels=True, out="t.parquet")
    found, predicted = pd.read_parquet("t.parquet"), polyprep.predict(run, with_splits=True)
    keys = ["id", "time", "split"]
    pd.testing.assert_frame_equal(found[keys], predicted.to_pandas()[keys])
    last = found.iloc[-1]
    past = EDGES[(EDGES["target"] == last["id"]) & (EDGES["at"] < last["time"])]
    decayed = (0.5 ** ((last["time"] - past["at"]) / (30 * DAY))).sum()
    assert_allclose(last["count_30d_history_edges"], decayed, rtol=1e-5)
    polyprep.export(store, out="t.npy")
    assert list(np.load("t.times.npy")) == list(found["time"])


def test_the_report_gives_the_cut_off_and_the_history_that_mattered(run):
    page = Path(polyprep.report(run).out).read_text(encoding="utf-8")
    assert f"before its own time. Nothing from {UNTIL} on was read." in page
    tested = polyprep.predict(run, with_splits=True).to_pandas().query("split == 'test'")["time"]
    assert f"from {tested.min():%Y-%m-%d} to {tested.max():%Y-%m-%d}" in page
    assert "<tbody><tr><td>last late</td><td>past edges from the node</td>" in page
