"""A loaded run on dated rows, against the same rows in a store."""

import numpy as np
import pandas as pd
import pytest

import polyprep
from dated_inputs import DAY, START, account_rows, dated_store, payments
from polyprep import InputError
from polyprep.apply.scoring import index


def test_an_id_gives_its_latest_row_and_a_new_row_any_time(monkeypatch):
    monkeypatch.setattr(index, "_READ_IDS", 7)
    features = pd.DataFrame({"id": range(40), "age": np.arange(40.0) % 7})
    store = dated_store("s.zarr", payments(), account_rows(), features=features)
    model = polyprep.load_run(run := polyprep.train(store=store, epochs=2, hidden=8))
    every = polyprep.predict(run).to_pandas()
    latest = every.sort_values("time").groupby("id").tail(1).reset_index(drop=True)
    pd.testing.assert_frame_equal(model.score(latest["id"]).to_pandas(), latest, atol=1e-6)

    asked = every.sample(frac=1, random_state=0).reset_index(drop=True)
    found = model.score_new(pd.DataFrame({"ID": asked["id"], "at": asked["time"].astype(str)}))
    expected = asked.assign(unseen_neighbors=0)
    pd.testing.assert_frame_equal(found.to_pandas(), expected, atol=1e-6)
    (stranger,) = model.score_new({"id": "nobody", "time": START}).to_pylist()
    assert (stranger["id"], stranger["unseen_neighbors"]) == ("nobody", 1)
    for rows, message in (
        ({"id": 3}, "need the column 'at'"),
        ({"id": None, "at": START}, "the id is blank"),
        ({"id": 3, "at": "soon"}, "is not a time"),
    ):
        with pytest.raises(InputError, match=message):
            model.score_new(rows)


def test_a_new_payment_is_scored_as_a_precompute_with_it_would():
    table = payments().rename(columns={"late": "label"})
    how = {
        "row_ids": "source,target",
        "row_columns": "amount",
        "label_delay": "3d",
        "missing": "mean",
    }
    run = polyprep.train(store=dated_store("s.zarr", table, table, **how), epochs=2, hidden=8)
    ends = {"source": [0, 3, 77], "target": [3, 88, 0]}
    new = pd.DataFrame(
        ends | {"at": START + 201 * DAY, "amount": [5.0, np.nan, -40], "label": True}
    )
    both = pd.concat([table, new], ignore_index=True)
    later = polyprep.precompute(like=run, edges=both, labels=both, store="later.zarr")
    every = polyprep.predict(run, store=later).to_pandas()
    expected = every[every["time"] == new["at"][0]].reset_index(drop=True)
    model = polyprep.load_run(run)
    found = model.score_new(new.drop(columns="label")).to_pandas()
    assert found.pop("unseen_neighbors").tolist() == [0, 1, 1]
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)
    assert model.explain_new(new[:1], top=2)["score"][0].as_py() == pytest.approx(
        found["score_True"][0]
    )
    with pytest.raises(InputError, match="about source and target"):
        model.score([0])


def test_a_time_under_another_name_is_not_passed_over_and_cleaning_is_named():
    features = pd.DataFrame({"id": range(40), "age": np.arange(40.0) % 7, "opened": START})
    how = {"features": features, "dates": "opened", "until": str(START + 190 * DAY)}
    run = polyprep.train(store=dated_store("s.zarr", payments(), account_rows(), **how), epochs=1)
    model = polyprep.load_run(run)
    assert model.score_new({"id": 99, "age": 1, "opened": "2020-01-01"}).num_rows == 1
    with pytest.raises(InputError, match="no column 'at', and 'when' looks like a time"):
        model.score_new({"id": 3, "when": "2024-02-01"})
    assert polyprep.predict(run, nodes=features).rows == polyprep.predict(run).rows
    polyprep.clean("s.zarr")
    with pytest.raises(InputError, match="has been cleaned"):
        polyprep.load_run(run).score_new({"id": 3})
