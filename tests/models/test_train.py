import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import polyprep
from polyprep import InputError, PolyprepError
from polyprep.core.events import Notice
from polyprep.runs.reader import favard_parameters, open_run
from polyprep.store.folder import StoreFolder
from training_inputs import ORDER, QUICK, Graph, Interrupt, favard_terms, saved, scores_of

LEARN = QUICK | {"epochs": 20, "filter_learning_rate": 0.05}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha": "shared"},
        {"basis": "favard"},
        {"basis": "chebyshev-interp"},
        {"head": "concat", "basis": "monomial"},
        {"head": "attention", "basis": "favard"},
    ],
    ids=str,
)
def test_each_head_learns_what_needs_the_graph(store, options):
    assert polyprep.train(store=store, **LEARN, **options).test > 0.75


def test_order_zero_cannot_use_the_graph(store):
    assert 0.4 < polyprep.train(store=store, order=0, **LEARN).test < 0.6


def test_columns_a_millionfold_apart_train_like_even_ones(graph, store, tmp_path):
    uneven = replace(graph, features=graph.features * np.float32([1e-3, 1e3, 1, 1e6, 1e-6, 30]))
    results = [polyprep.train(store=s, **LEARN) for s in (store, uneven.precompute(tmp_path))]
    assert results[1].test == pytest.approx(results[0].test, abs=0.02)


def test_regression_and_multilabel_targets_replace_the_labels(graph, store):
    near = graph.p @ graph.features
    amounts = 5e6 + 1e6 * near[:, 0]
    result = polyprep.train(store=store, labels=amounts, dropout=0, **LEARN)
    assert result.metric == "rmse"
    assert result.test < 0.4 * amounts.std()
    guessed = polyprep.predict(result).to_pandas()["prediction"]
    assert np.std(guessed - amounts) < 0.4 * amounts.std()

    tags = (near[:, :3] > 0).astype(float)
    tags[::7, 1] = np.nan
    result = polyprep.train(store=store, labels=tags, **LEARN)
    assert result.metric == "roc-auc"
    assert result.test > 0.9
    assert len(polyprep.predict(result).columns) == 5


def test_one_positive_in_a_thousand_is_ranked_and_with_weights_is_named(tmp_path):
    graph = Graph.make(nodes=21_000)
    signal = (graph.p @ graph.features)[:, 0]
    rare = signal > np.quantile(signal, 0.999)
    store = replace(graph, labels=rare.astype(int)).precompute(tmp_path, order=1)
    result = polyprep.train(store=store, epochs=8)
    assert result.metric == "roc-auc"
    assert result.test > 0.9
    weighted = polyprep.train(store=store, epochs=8, class_weight="balanced")
    assert polyprep.predict(weighted).to_pandas()["prediction"][rare].mean() > 0.8


def test_given_splits_decide_the_scores_and_test_labels_never_shape_the_model(graph, store):
    parts = {"train": np.arange(500), "valid": np.arange(500, 700), "test": np.arange(700, 900)}
    np.savez("splits.npz", **parts)
    result = polyprep.train(store=store, splits="splits.npz", **QUICK)
    right = polyprep.predict(result).to_pandas()["prediction"] == graph.labels
    assert (result.valid, result.test) == pytest.approx((right[500:700].mean(), right[700:].mean()))
    wrong = np.where(np.arange(900) < 700, graph.labels, 0)
    other = polyprep.train(store=store, splits="splits.npz", labels=wrong, **QUICK)
    assert other.test != result.test
    np.testing.assert_equal(open_run(other).seed(0).arrays(), open_run(result).seed(0).arrays())


def test_a_favard_store_from_a_run_trains_alpha_on_its_vectors(graph, store, tmp_path):
    learned = polyprep.train(store=store, basis="favard", **LEARN)
    gamma, sqrt_beta = favard_parameters(learned)
    assert np.ptp(gamma[0]) > 1e-3
    inputs = {"edges": graph.edges, "features": graph.features, "labels": graph.labels}
    favard = polyprep.precompute(**inputs, basis="favard", from_run=learned, store=tmp_path / "s")
    assert favard.order == len(gamma) - 1 != 10  # the run's order, and not the default
    result = polyprep.train(store=favard, **LEARN)
    assert result.test > 0.75
    run, opened = open_run(result), StoreFolder.open(favard)
    terms = favard_terms(graph.p, graph.features, gamma, sqrt_beta)
    expected = np.einsum("knc,kc->nc", terms, run.seed(0).filter().alpha) * sqrt_beta[0]
    found = np.einsum("nkc,kc->nc", opened.view().read_stored(), run.weights(opened)[0])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    on_both = [scores_of(polyprep.predict(result, store=s)) for s in (favard, store)]
    np.testing.assert_allclose(*on_both, atol=1e-4)
    with pytest.raises(InputError, match="cannot give --basis monomial"):
        polyprep.train(store=favard, basis="monomial")


@pytest.mark.parametrize("options", [{"basis": "favard"}, {"head": "attention"}], ids=str)
def test_an_interrupted_run_ends_with_the_same_bytes(store, options):
    options = QUICK | options | {"store": store, "runs": 2}
    whole, events = polyprep.train(out="whole", **options), []
    with pytest.raises(KeyboardInterrupt):
        polyprep.train(out="cut", progress=Interrupt("seed 1", 3), **options)
    with pytest.raises(InputError, match="has not finished"):
        polyprep.predict("cut")
    assert polyprep.train(out="cut", progress=events.append, **options).runs == whole.runs
    assert saved("cut") == saved("whole")
    assert any(isinstance(e, Notice) and "Resuming seed 1" in e.text for e in events)
    assert "seed 0" not in {getattr(event, "task", None) for event in events}


def test_the_command_carries_on_after_kill_9_and_keeps_out_a_second_one(store, cli):
    shutil.copytree(store, "stores/only.zarr")
    options = {"epochs": 40, "patience": 40, "threads": 1}
    flags = ["train", "--out=cut", *(f"--{name}={value}" for name, value in options.items())]
    with subprocess.Popen([sys.executable, "-m", "polyprep_cli", *flags]) as process:
        try:
            while process.poll() is None and not Path("cut/seed-0/checkpoint.safetensors").exists():
                time.sleep(0.01)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(InputError, match="Another command"):
                polyprep.train(out="cut", **options)
        finally:
            process.kill()
    done = cli(*flags, "--json")
    whole = polyprep.train(out="whole", **options)
    assert "Resuming seed 0" in done.stderr
    assert saved("cut") == saved("whole")
    scores = {"valid": whole.valid, "test": whole.test}
    runs = [{"seed": 0, "epochs": 40} | scores]
    expected = {"run": "cut", "metric": "accuracy", "runs": runs} | scores
    assert json.loads(done.stdout).items() >= expected.items()


def test_a_run_is_extended_but_never_replaced_unasked(graph, store):
    first = polyprep.train(store=store, out="run", **QUICK)
    assert polyprep.train(store=store, out="run", runs=2, **QUICK).runs[0] == first.runs[0]
    before = saved("run")
    with pytest.raises(InputError, match=f"--order was {ORDER} and is now 2"):
        polyprep.train(store=store, out="run", order=2, **QUICK)
    with pytest.raises(InputError, match="the labels changed"):
        polyprep.train(store=store, out="run", labels=graph.labels[::-1].copy(), **QUICK)
    assert saved("run") == before
    polyprep.train(store=store, out="run", order=2, overwrite=True, **QUICK)
    assert open_run("run").seed(0).filter().order == 2
    assert not Path("run/seed-1").exists()


def test_fewer_runs_keep_the_other_seeds_and_say_so(store):
    both = polyprep.train(store=store, runs=2, **QUICK)
    before = saved(both)
    events = []
    assert polyprep.train(store=store, progress=events.append, **QUICK).runs == both.runs[:1]
    assert any("--runs 2 brings the others back" in getattr(each, "text", "") for each in events)
    assert saved(both) == before


@pytest.mark.parametrize(
    "names", [["seed-0/notes"], ["film.mp4.partial"], ["run.json", "film.mp4.partial"]], ids=str
)
def test_a_folder_that_is_not_a_run_is_left_alone(store, names):
    for name in names:
        Path("mine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("mine", name).write_text("{}")
    before = set(Path("mine").rglob("*"))
    with pytest.raises(InputError, match="is not a run"):
        polyprep.train(store=store, out="mine", overwrite=True, **QUICK)
    assert set(Path("mine").rglob("*")) == before


def test_a_run_under_the_home_folder_opens_by_the_same_name(store, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert polyprep.train(store=store, out="~/run", **QUICK) == open_run("~/run").result()


def test_unused_splits_and_an_empty_label_column_are_pointed_out(graph, store):
    parts = {"train": np.arange(500), "valid": np.arange(500, 700), "test": np.arange(700, 900)}
    with pytest.warns(UserWarning, match="To use --splits"):
        polyprep.train(store=store, splits=parts, split="random", **QUICK)
    targets = graph.p @ graph.features[:, :2]
    targets[:500, 1] = np.nan
    with pytest.warns(UserWarning, match="No training row has a value for label_1,"):
        polyprep.train(store=store, splits=parts, labels=targets, **QUICK)


def test_a_full_gpu_is_reported_with_the_way_out(store):
    def run_out(event):
        if getattr(event, "task", None) == "seed 0":
            raise torch.OutOfMemoryError

    with pytest.raises(InputError, match=r"GPU ran out of memory.* lower --batch-size"):
        polyprep.train(store=store, progress=run_out, **QUICK)


def test_a_diverging_loss_stops_and_the_same_folder_takes_a_lower_rate(store):
    with pytest.raises(PolyprepError, match=r"diverged.*Lower --learning-rate"):
        polyprep.train(store=store, out="run", learning_rate=1e6, **QUICK)
    assert polyprep.train(store=store, out="run", **QUICK).runs[0].epochs == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 9}, "Order 9 is needed"),
        ({"memory": "100MiB"}, "Raise --memory"),
        ({"labels": np.zeros(900, int)}, "training rows have the same label"),
        ({"out": "s3://bucket/run"}, "is a URL"),
        ({"task": "regression", "class_weight": "balanced"}, "needs classes"),
        ({"store": None}, "no such store"),
    ],
)
def test_bad_requests_are_refused(store, options, message):
    with pytest.raises(InputError, match=message):
        polyprep.train(**{"store": store} | options)
    assert not list(Path().iterdir())


def test_a_bare_train_lists_the_stores_and_a_dataset_picks_one(store):
    for name in "cora", "papers100M":
        shutil.copytree(store, f"stores/{name}.zarr")
    with pytest.raises(InputError, match=r"cora\.zarr, stores/papers100M\.zarr"):
        polyprep.train()
    run = open_run(polyprep.train(dataset="ogbn-papers100M", **QUICK))
    assert run.record.store["path"].endswith("papers100M.zarr")


def test_training_leaves_the_callers_torch_state_alone(store):
    before = torch.get_rng_state(), torch.get_num_threads()
    polyprep.train(store=store, threads=before[1] + 1, **QUICK)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.get_num_threads() == before[1]


def test_flags_that_do_not_fit_the_store_are_not_ignored(graph, tmp_path):
    store = graph.precompute(tmp_path, unlabeled="2")
    assert polyprep.train(store=store, unlabeled=2, **QUICK).metric == "roc-auc"
    for options, message in (
        ({"unlabeled": 1}, "--unlabeled says how to read --labels"),
        ({"label_column": "churn"}, "--label-column says how to read --labels"),
        ({"split_column": "fold"}, "--split-column says how to read --splits"),
        ({"dataset": "cora"}, "does not hold --dataset cora"),
    ):
        with pytest.raises(InputError, match=message):
            polyprep.train(store=store, **options, **QUICK)


def test_a_replaced_run_loses_its_report(store):
    page = Path(polyprep.report(polyprep.train(store=store, out="run", **QUICK)).out)
    polyprep.train(store=store, out="run", order=1, overwrite=True, **QUICK)
    assert not page.exists()
