"""Thresholds, seeds and splits in `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score, roc_auc_score

import polyprep
from account_inputs import BRIEFLY
from polyprep import InputError

FIXTURES = Path(__file__).parents[1] / "fixtures"


def frame(run, **options):
    return polyprep.predict(run, **options).to_pandas()


def test_the_runs_threshold_meets_its_goal_on_the_validation_rows(accounts, fraud_run):
    plain, found = frame(fraud_run), frame(fraud_run, threshold="auto", with_splits=True)
    assert list(plain) == ["id", "prediction", "score_fraud", "score_ok"]
    assert list(found["split"]) == list(accounts.table["split"])
    assert fraud_run.positive == "fraud"
    flagged = found["prediction"] == "fraud"
    assert list(flagged) == list(plain["score_fraud"] >= fraud_run.threshold)
    valid, actual = found["split"] == "valid", accounts.table["label"] == "fraud"
    assert recall_score(actual[valid], flagged[valid]) >= 0.9
    assert recall_score(actual[valid], plain["prediction"][valid] == "fraud") < 0.9
    for number in 0.3, "0.3":
        flagged = frame(fraud_run, threshold=number)["prediction"] == "fraud"
        assert list(flagged) == list(plain["score_fraud"] >= 0.3)


def test_a_row_is_scored_by_the_seeds_that_saw_least_of_its_label(accounts, views_store):
    run = polyprep.train(store=views_store, runs=2, split="random", **BRIEFLY)
    seeds = [frame(run, seed=seed, with_splits=True) for seed in (0, 1)]
    scores = pd.concat([each["score_fraud"] for each in seeds], axis=1)
    seen = np.column_stack(
        [each["split"].map({"test": 0, "valid": 1, "train": 2}) for each in seeds]
    )
    expected, tested = scores.where(seen == seen.min(1, keepdims=True)).mean(axis=1), seen == 0
    np.testing.assert_allclose(frame(run)["score_fraud"], expected, atol=1e-6)
    why = (
        polyprep.explain(run, nodes=accounts.ids[:20], top=0).to_pandas().groupby("id", sort=False)
    )
    np.testing.assert_allclose(
        why["baseline"].first() + why["contribution"].sum(), expected[:20], atol=1e-5
    )
    for seed, rows in enumerate(tested.T):
        score = roc_auc_score(accounts.table["label"][rows] == "fraud", scores.iloc[rows, seed])
        assert score == pytest.approx(run.runs[seed].test, abs=1e-3)
    honest = frame(run, held_out=True, with_splits=True)
    np.testing.assert_allclose(honest["score_fraud"], scores.where(tested).mean(axis=1), atol=1e-6)
    assert list(honest["prediction"].isna()) == list(~tested.any(axis=1))
    assert list(honest["split_1"]) == list(seeds[1]["split"])


def test_a_store_made_like_the_runs_draws_no_warning_and_keeps_the_splits(accounts, fraud_run):
    wild = {"id": "wild", "age": 1e6, "amount": -1e6, "visits": 0, "city": "Rome"}
    later = accounts.with_node(wild).precompute(
        "later.zarr", like=fraud_run, nodes="all", progress=print
    )
    events = []
    found = frame(fraud_run, store=later, with_splits=True, progress=events.append)
    assert not [event for event in events if hasattr(event, "text")]
    pd.testing.assert_frame_equal(found[:-1], frame(fraud_run, with_splits=True), atol=1e-3)
    assert found["split"].isna().iloc[-1]


def test_large_codes_and_targets_come_out_exactly(graph):
    def predictions(name, labels, **options):
        inputs = {"edges": graph.edges, "features": graph.features, "labels": labels}
        store = polyprep.precompute(**inputs, order=0, store=name).store
        return frame(polyprep.train(store=store, **options))["prediction"]

    codes = 2**40 + 1 + 2 * graph.labels
    assert set(predictions("codes", codes, task="multiclass", epochs=5)) == set(codes)
    targets = 1.7e9 + 7 * graph.features[:, :2].sum(1, dtype=float)
    assert np.sqrt(np.mean((predictions("targets", targets, epochs=40) - targets) ** 2)) < 5


def test_unusable_choices_are_refused(store, fraud_run):
    old = FIXTURES / "run-format-1/filter"
    for run, options, message in (
        (fraud_run, {"seed": 7}, "no seed 7. It has: 0, 1"),
        (fraud_run, {"threshold": 30}, "from 0 to 1"),
        (polyprep.train(store=store, epochs=1), {"threshold": 0.5}, "needs a binary task"),
        (old, {"store": FIXTURES / "format-1/store.zarr", "held_out": True}, "before runs kept"),
    ):
        with pytest.raises(InputError, match=message):
            polyprep.predict(run, **options)


def test_unchanged_nodes_keep_every_digit_in_a_store_made_like_the_runs(accounts, views_run):
    """Anything less would let rounding carry a value across a tree's threshold."""
    wild = {"id": "wild", "age": 1e6, "amount": -1e6, "visits": 0, "city": "Rome"}
    later = accounts.with_node(wild).precompute("later.zarr", like=views_run, progress=print)
    found = frame(views_run, store=later, nodes=accounts.ids)
    pd.testing.assert_frame_equal(found, frame(views_run), check_exact=True)
