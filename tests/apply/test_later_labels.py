"""`predict --labels`."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import polyprep
from training_inputs import QUICK


def test_rows_that_the_run_has_seen_are_scored_apart(accounts, fraud_run, cli_here):
    table = accounts.table
    table.assign(label=table["label"].str.upper())[::-1].to_csv("later.csv", index=False)
    done = cli_here("predict", fraud_run.run, "--labels", "later.csv", "--threshold", 0.3, "--json")
    found = json.loads(done.stdout)["evaluation"]
    score, actual = (
        polyprep.predict(fraud_run).to_pandas()["score_fraud"],
        table["label"] == "fraud",
    )
    test = table["split"] == "test"
    assert (found["rows"], found["seen_rows"]) == (test.sum(), 600 - test.sum())
    assert found["score"] == pytest.approx(metrics.roc_auc_score(actual[test], score[test]))
    assert found["seen_score"] == pytest.approx(metrics.roc_auc_score(actual[~test], score[~test]))
    assert found["metrics"]["f1"] == metrics.f1_score(actual[test], score[test] >= 0.3)
    assert f"{found['score']:.4f}" in done.stderr


def test_a_later_file_may_lack_a_class_but_not_add_one(accounts, fraud_run):
    later = accounts.table.query("split == 'test' and label == 'ok'")[["id", "label"]]
    found = polyprep.predict(fraud_run, labels=later.rename(columns={"label": "outcome"}))
    said = found.to_pandas().set_index("id")["prediction"][later["id"]]
    assert found.evaluation.score is None
    assert found.evaluation.metrics["accuracy"] == (said == "ok").mean()
    with pytest.raises(polyprep.InputError, match=r"'closed'.*--unlabeled"):
        polyprep.predict(
            fraud_run, labels=later.assign(label=np.resize(["ok", "closed"], len(later)))
        )


def test_nodes_that_the_store_did_not_keep_are_scored_too(graph, tmp_path):
    values, later = graph.features[:, :2].sum(1, dtype=float), np.arange(1, 900, 30)
    few = replace(graph, labels=np.where(np.arange(900) % 3, np.nan, values))
    run = polyprep.train(store=few.precompute(tmp_path, nodes="labeled", order=1), **QUICK)
    labels = pd.DataFrame({"id": later, "label": values[later].round().astype(int)})
    found = polyprep.predict(run, nodes="all", labels=labels)
    misses = found.table["prediction"].to_numpy()[later] - labels["label"]
    assert found.evaluation.metrics["mae"] == pytest.approx(misses.abs().mean())


def test_the_id_column_that_precompute_found_serves_later_tables():
    names = [f"u{n}@x.org" for n in range(60)]
    users = pd.DataFrame({"email": names, "age": np.arange(60.0) % 7, "label": np.arange(60) % 2})
    edges = pd.DataFrame({"source": names, "target": np.roll(names, 1)})
    users.to_csv("users.csv", index=False)
    store = polyprep.precompute(edges=edges, features="users.csv", order=1, store="s.zarr")
    run = polyprep.train(store=store, epochs=1)
    found = polyprep.predict(run, labels=users[["age", "label", "email"]]).evaluation
    assert found == polyprep.predict(run, labels=users).evaluation
    new = polyprep.load_run(run).score_new([{"email": "new@x.org", "age": 3}], [names[:2]])
    assert new["id"].to_pylist() == ["new@x.org"]
