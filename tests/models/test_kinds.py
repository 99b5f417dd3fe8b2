"""The MLP on many views, trees, and the blend."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import minimize

import polyprep
from polyprep import InputError
from polyprep.core.events import Notice
from polyprep.models.blend.weights import weigh
from polyprep.runs.reader import open_run
from training_inputs import QUICK, Interrupt, saved, scores_of

TREES = {"model": "trees", "epochs": 6}


def test_useless_views_do_the_mlp_little_harm(graph, store_of_all):
    own = {"store": store_of_all, "labels": (graph.features[:, 0] > 0).astype(int), "epochs": 20}
    alone, among = (polyprep.train(views=views, **own) for views in ("features", None))
    assert among.test > alone.test - 0.01 > 0.97
    shares = open_run(among).seed(0).outcome["importance"]
    assert max(shares, key=shares.get) == "features"


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression"])
def test_each_kind_learns_each_task_and_predicts_what_it_scored(graph, store_of_all, model, task):
    near = polyprep.open_store(store_of_all).read(view="features/edges")[:, 0]
    labels = {
        "binary": (near[:, 0] > np.median(near[:, 0])).astype(int),
        "multiclass": graph.labels,
        "multilabel": np.where(np.arange(1800).reshape(-1, 2) % 7, near[:, :2] > 0.1, np.nan),
        "regression": 5e6 + 1e6 * near[:, 0].astype(float),
    }[task]
    parts = {"train": np.arange(500), "valid": np.arange(500, 700), "test": np.arange(700, 900)}
    given = {"labels": labels, "splits": parts, "views": "features,features/edges,labels:far"}
    sizes = {"epochs": 6} | (
        {"tree_learning_rate": 0.1} if model == "trees" else {"batch_size": 64}
    )
    result = polyprep.train(store=store_of_all, model=model, order=1, **given, **sizes)
    predictions = polyprep.predict(result)
    if task == "regression":
        errors = (predictions.to_pandas()["prediction"] - labels)[700:]
        assert result.test == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
        assert result.test < 0.4 * labels.std()
    else:
        assert result.test > 0.9
    if task == "multiclass":
        assert result.test == (scores_of(predictions).argmax(1) == labels)[700:].mean()


def test_trees_are_plain_text_and_the_same_for_any_threads(store_of_all):
    runs = [polyprep.train(store=store_of_all, threads=n, out=f"{n}", **TREES) for n in (1, 2)]
    assert saved(runs[0]) == saved(runs[1])
    assert Path("1/seed-0/trees.txt").read_text().startswith("tree\n")


def test_trees_keep_the_columns_that_follow_the_labels(graph, store_of_all):
    labels = (graph.features[:, 4] > 0).astype(int)
    result = polyprep.train(store=store_of_all, labels=labels, max_columns=2, **TREES)
    assert 4 in open_run(result).seed(0).arrays()["columns.features"]
    assert result.test > 0.97


def test_a_flag_that_the_sample_misses_still_gets_a_bin(graph, tmp_path, monkeypatch):
    monkeypatch.setattr("polyprep.models.trees.table.bin_rows", lambda columns: 3)
    flags = np.eye(4, dtype=np.float32)[np.minimum(np.arange(900) // 30, 3), :3]
    store = replace(graph, features=flags, labels=flags.sum(1).astype(int)).precompute(tmp_path)
    result = polyprep.train(store=store, order=0, **TREES)
    assert result.metrics["accuracy"]["test"] == 1


@pytest.mark.parametrize("values", [(1, 2, 2), (0, 1, 2), (-2, -1, 0), (-1, 1, 2)], ids=str)
def test_trees_tell_a_columns_greatest_value_from_the_next(graph, tmp_path, values):
    column = np.float32(values)[graph.labels]
    labels = np.where(np.arange(900) % 50, column == column.max(), 0)
    store = replace(graph, features=column[:, None], labels=labels).precompute(tmp_path, order=0)
    assert polyprep.train(store=store, **TREES).test > 0.95


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_the_absolute_error_is_least_at_the_median(graph, store, model):
    # A fifth of the targets are far too high, which moves the mean by 20 and the median by little.
    clean = graph.features[:, 0]
    amounts = clean + 100 * (np.random.default_rng(0).random(900) < 0.2)
    options = {"store": store, "labels": amounts, "model": model, "order": 0, "epochs": 15}
    result = polyprep.train(metric="mae", **options)
    guessed = polyprep.predict(result, with_splits=True).to_pandas()
    misses = abs(guessed["prediction"] - amounts)[guessed["split"] == "test"]
    assert result.test == pytest.approx(misses.mean(), rel=1e-5)
    assert abs(guessed["prediction"] - clean).mean() < 2


def test_trees_score_in_a_forked_process(store):
    script = """
import multiprocessing, polyprep
model = polyprep.load_run("run")
model.score(range(50))
child = multiprocessing.get_context("fork").Process(target=model.score, args=(range(50),))
child.start(), child.join(60), child.kill()
raise SystemExit(child.exitcode != 0)
"""
    polyprep.train(store=store, out="run", **TREES)
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )


def test_trees_score_another_store_as_their_own(graph, store, tmp_path):
    result = polyprep.train(store=store, **TREES)
    # An unconnected second copy of the graph changes every stored vector, and no true value.
    edges = np.hstack([graph.edges, graph.edges[:, ::2] + 900])
    features, labels = np.vstack([graph.features, 3 * graph.features]), np.tile(graph.labels, 2)
    larger = replace(graph, edges=edges, features=features, labels=labels).precompute(tmp_path)
    own, other = (scores_of(polyprep.predict(result, store=s))[:900] for s in (store, larger))
    assert np.mean(abs(own - other).max(1) < 1e-6) > 0.98  # rounding can cross a threshold


def test_trees_are_tuned_and_refused_beyond_memory(store):
    found = polyprep.tune(store=store, trials=2, out="t.toml", **TREES)
    assert polyprep.train(config="t.toml").valid == found.valid
    with pytest.raises(InputError, match="lower --max-columns"):
        polyprep.train(store=store, memory="100MiB", **TREES)
    with pytest.raises(InputError, match="is not tuned"):
        polyprep.tune(store=store, model="blend")


def test_a_blend_resumes_candidate_by_candidate_to_the_same_bytes(store_of_all, cli_here):
    options, events = QUICK | {"store": store_of_all, "model": "blend"}, []
    whole = polyprep.train(out="whole", **options)
    with pytest.raises(KeyboardInterrupt):
        polyprep.train(out="cut", progress=Interrupt("seed 0, mlp-structure", 2), **options)
    polyprep.train(out="cut", progress=events.append, **options)
    assert saved("cut") == saved("whole")
    kept = [e.text for e in events if isinstance(e, Notice) and "already trained" in e.text]
    assert len(kept) == 3
    no_graph, *others = whole.candidates
    assert no_graph.name == "no-graph"
    assert no_graph.valid < 0.6 < max(each.valid for each in others)
    assert sum(each.weight for each in whole.candidates) == pytest.approx(1)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    shown = cli_here("train", *flags, "--out=cut").stdout
    assert all(word in shown for word in ("optimistic", "no-graph", "trees-structure"))
    assert json.loads(cli_here("train", *flags, "--out=cut", "--json").stdout)["candidates"]


def test_blend_weights_for_the_absolute_error_are_not_moved_by_outliers():
    outliers = 100.0 * (np.arange(300) % 5 == 0)
    errors = [-outliers, 20 - outliers]  # those of the median, and of the mean
    assert (weigh(errors).tolist(), weigh(errors, absolute=True).tolist()) == ([0, 1], [1, 0])


def test_blend_weights_are_the_least_squares_on_the_simplex():
    rng = np.random.default_rng(0)
    errors = rng.standard_normal((4, 300)) * [[1], [1.5], [2], [1]]
    errors[3] = 2 * errors[0] + 0.1 * errors[3]
    sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1}
    expected = minimize(
        lambda w: np.mean((w @ errors) ** 2),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints=sums_to_one,
    )
    np.testing.assert_allclose(weigh(list(errors)), expected.x, atol=2e-3)
