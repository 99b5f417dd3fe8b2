"""Ways in which a dated row, or a row about a pair, could still learn what it should not."""

import numpy as np
import pandas as pd
import pytest

import polyprep
from dated_inputs import DAY, START, account_rows, dated_store, frame, payments

PAIRS = {"row_ids": "source,target"}


def as_steps(table, steps_in_a_day):
    return table.assign(at=(table["at"] - START) // DAY * steps_in_a_day)


def test_an_event_with_only_a_date_is_hidden_from_that_whole_day(tmp_path):
    rows, events = account_rows(), payments()
    midnight = dated_store(tmp_path / "a", events, rows)
    morning = dated_store(tmp_path / "b", events, rows.assign(at=rows["at"] + DAY / 3))
    np.testing.assert_array_equal(morning.read(), midnight.read())


def test_half_lives_suit_steps_of_any_size(tmp_path):
    store = dated_store(
        tmp_path / "s", as_steps(payments(), 86400), as_steps(account_rows(), 86400)
    )
    counts = frame(store, "history/edges").filter(like="count").mean()
    assert list(counts.index[[0, -2]]) == ["count (4096 steps)", "count (16777216 steps)"]
    assert counts.iloc[0] < 0.01 * counts.iloc[-1] < counts.iloc[-4]


def test_months_packed_as_numbers_are_dates(tmp_path):
    events, rows = (
        t.assign(at=t["at"].dt.strftime("%Y%m").astype(int)) for t in (payments(), account_rows())
    )
    store = dated_store(tmp_path / "s", events, rows.drop_duplicates(["id", "at"]))
    assert store.row_keys()["time"].max() == np.datetime64("2024-07-01")


def test_until_cuts_later_labels_too(tmp_path):
    rows = account_rows().query("at > '2024-02-15'")
    store = dated_store(tmp_path / "s", payments(), rows, until="2024-02-15", label_delay="1d")
    assert not frame(store, "history:labels")["count"].any()


def test_a_later_store_keeps_the_runs_clock_and_delay(tmp_path):
    events, rows = payments(), account_rows()
    accounts = pd.DataFrame({"id": range(40), "age": np.arange(40.0)})
    store = dated_store(tmp_path / "a", events, rows, label_delay="30d", features=accounts)
    run = polyprep.train(store=store, epochs=1, views="features,history/*", out=tmp_path / "run")
    like = {"like": run, "features": accounts, "store": tmp_path / "b"}
    with pytest.raises(polyprep.InputError, match="were dates, and these are steps"):
        polyprep.precompute(**like, edges=as_steps(events, 1))
    now = polyprep.open_store(polyprep.precompute(**like, edges=events)).row_keys()["time"]
    assert set(now) == {np.datetime64(events["at"].max() + DAY)}
    sooner = dated_store(tmp_path / "c", events, rows, label_delay="1d", features=accounts)
    with pytest.raises(polyprep.InputError, match="another --label-delay"):
        polyprep.predict(run, store=sooner)


def test_an_unseen_node_is_scored_by_the_features_that_its_row_brings(tmp_path):
    rows, accounts = account_rows(), pd.DataFrame({"id": range(40), "age": np.arange(40.0)})
    store = dated_store(
        tmp_path / "s", payments(), rows.assign(label=rows.id > 20), features=accounts
    )
    run = polyprep.train(store=store, epochs=20, hidden=16, out=tmp_path / "run")
    # Account 39 has no past either.
    new = [
        {"id": id_, "at": "2024-06-01", "age": age} for id_, age in [(39, 39), (99, 39), (99, 1)]
    ]
    known, twin, young = polyprep.load_run(run).score_new(new).to_pandas()["score_True"]
    assert twin == pytest.approx(known, abs=1e-6)
    assert young < twin


def test_rows_of_one_date_are_split_at_random(tmp_path):
    rows = pd.DataFrame({"id": range(40), "at": START + 90 * DAY, "label": [0, 1] * 20})
    store = dated_store(tmp_path / "s", payments(), rows)
    assert (
        polyprep.train(store=store, model="trees", epochs=1, out=tmp_path / "run").test is not None
    )


def test_a_label_cannot_be_the_edges_type(tmp_path):
    events = payments().rename(columns={"late": "label"})
    with pytest.raises(polyprep.InputError, match="cannot be the edges' type"):
        dated_store(tmp_path / "s", events, events, edge_type_column="label", **PAIRS)


@pytest.mark.filterwarnings("ignore:.*have no edge")
def test_pairs_without_times_may_not_see_their_own_edge(tmp_path):
    events = payments().drop(columns="at").rename(columns={"late": "label"})
    options = PAIRS | {"edges": events, "store": tmp_path / "s"}
    with pytest.raises(polyprep.InputError, match="would see its own amount"):
        polyprep.precompute(**options, labels=events)
    strangers = pd.DataFrame({"source": range(50, 90), "target": 0, "label": False})
    links = pd.concat([events.head(40).assign(label=True), strangers])
    with pytest.raises(polyprep.InputError, match="says whether its two nodes are joined"):
        polyprep.precompute(**options, labels=links)
    made = polyprep.precompute(**options, labels=events, edge_columns="none")
    assert {"history/edges:source+target", "degree@target"} <= set(made.views)
