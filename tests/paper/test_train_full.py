import json
import sys
from typing import get_args

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.special import eval_jacobi
from torch.testing import assert_close
from torch_geometric.nn import APPNP

import polyprep
from polyprep.core.errors import InputError, PolyprepError
from polyprep.models.learning.adam import Adam
from polyprep.nn.dropout import Dropout
from polyprep.nn.sparse import SparseMatrix
from polyprep.paper.fullgraph.fitting import graph_tensors
from polyprep.paper.fullgraph.layers import Noise
from polyprep.paper.fullgraph.models import MODELS
from polyprep.paper.fullgraph.recipes import FullGraphRecipe, choose_recipe
from polyprep.runs.reader import open_run
from polyprep.settings.names import ModelName
from polyprep.settings.train_full import TrainFullSettings
from spectral_reference import random_edges

NODES = 300
RNG = np.random.default_rng(0)
CLASSES = RNG.integers(3, size=NODES)
PAIRS = random_edges(NODES, 5000)
# A node's own features say little about its class, and its neighbours share that class.
GRAPH = {
    "edges": PAIRS[:, CLASSES[PAIRS[0]] == CLASSES[PAIRS[1]]],
    "features": np.float32(RNG.normal(size=(NODES, 8)) + np.eye(3, 8)[CLASSES]),
    "labels": CLASSES,
}


@pytest.fixture
def train(tmp_path):
    def run(**options):
        quick = {"epochs": 40, "hidden": 16, "input_dropout": 0, "learning_rate": 0.03}
        return polyprep.train_full(**GRAPH | quick | {"out": tmp_path / "run"} | options)

    return run


def test_the_settings_offer_every_model():
    assert get_args(ModelName) == tuple(MODELS)


@pytest.mark.parametrize("model", MODELS)
def test_every_model_but_the_mlp_learns_from_the_graph(train, model):
    test = train(model=model, filter_learning_rate=0.05).test
    assert 0.45 < test < 0.75 if model == "mlp" else test > 0.8


@pytest.mark.parametrize("model", MODELS)
def test_sparse_features_give_the_same_outputs_and_gradients_as_dense_ones(model):
    dense = torch.tensor(GRAPH["features"] * (GRAPH["features"] > 1.5))
    x, *graph = graph_tensors(dense.numpy(), GRAPH["edges"], None, torch.device("cpu"))
    assert isinstance(x, SparseMatrix)
    network = MODELS[model](FullGraphRecipe(model=model, transform="none", order=3), 8, 3).eval()
    outputs = [network(features, *graph) for features in (x, dense)]
    assert_close(*outputs, atol=1e-4, rtol=1e-4)
    first = next(network.parameters())
    gradients = [torch.autograd.grad(z.square().mean(), first) for z in outputs]
    assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_appnp_propagates_as_pygs_does():
    layer = MODELS["appnp"](FullGraphRecipe(model="appnp", transform="none"), 8, 3)[-1]
    x, edges = torch.randn(NODES, 3), torch.tensor(GRAPH["edges"])
    assert_close(layer(x, edges), APPNP(K=10, alpha=0.1)(x, edges))


def test_dropout_and_noise_have_the_stated_distributions():
    torch.manual_seed(0)
    ones = torch.ones(333, 301)
    dropped = Dropout(0.7)(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.7, abs=0.005)
    assert dropped.max() == pytest.approx(1 / 0.3)
    assert (Dropout(0.7)(SparseMatrix.from_dense(ones)).values == 0).sum() > 0.69 * ones.numel()
    assert Noise(0.5)(ones).std() == pytest.approx(0.5, abs=0.005)
    assert Dropout(0.7).eval()(ones) is Noise(0.5).eval()(ones) is ones


def test_published_settings_reach_the_three_parameter_groups_unless_overridden():
    settings = TrainFullSettings(model="favard", filter_weight_decay=0)
    recipe = choose_recipe(settings, "squirrel", "row-normalize")
    groups = Adam(MODELS["favard"](recipe, 8, 3), recipe).groups
    assert [(rate, decay, [p.numel() for p in group]) for rate, decay, group in groups] == [
        (0.05, 1e-5, [8 * 64, 64, 64 * 3, 3]),
        (0.04, 0, [21 * 64]),
        (0.0005, 1e-6, [21 * 64, 21 * 64]),
    ]


def test_the_saved_model_is_the_best_epochs_and_scores_as_reported(train):
    result = train(model="favard", epochs=200, patience=5)
    run = open_run(result)
    assert result.runs[0].epochs == run.seed(0).outcome["best_epoch"] + 5
    shorter = train(
        model="favard", epochs=run.seed(0).outcome["best_epoch"], out=f"{result.run}-short"
    )
    assert (shorter.valid, shorter.test) == (result.valid, result.test)
    np.testing.assert_equal(open_run(shorter).seed(0).arrays(), run.seed(0).arrays())
    assert run.seed(0).filter().response([0, 1, 2]).shape == (3, 16)


def test_an_interrupted_command_keeps_its_finished_seeds_and_ends_the_same(train, tmp_path):
    def interrupt(event):
        if getattr(event, "task", "").endswith("seed 1"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(runs=2, epochs=5, progress=interrupt)
    events = []
    resumed = train(runs=2, epochs=5, progress=events.append)
    assert {event.task[-6:] for event in events if hasattr(event, "task")} == {"seed 1"}
    assert resumed.runs == train(runs=2, epochs=5, out=tmp_path / "whole").runs


def test_a_changed_input_is_not_mistaken_for_a_finished_run(train):
    train(epochs=1)
    with pytest.raises(InputError, match="the edges changed"):
        train(epochs=1, edges=GRAPH["edges"][:, 1:])


def test_regression_targets_are_learned_in_their_own_units(train):
    targets = 1000 + 100 * (CLASSES + RNG.normal(0, 0.01, NODES))
    result = train(model="gcn", labels=targets)
    assert (result.metric, result.test < targets.std() / 2) == ("rmse", True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "10MiB"}, "needs about .* `polyprep precompute`"),
        ({"labels": None}, "no labels"),
        ({"labels": 0 * CLASSES}, "training rows have the same label"),
        ({"task": "regression", "class_weight": "balanced"}, "needs classes"),
        ({"model": "transformer"}, "--model must be one of optbasis"),
    ],
)
def test_bad_requests_are_refused_before_a_run_is_made(train, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
    assert not (tmp_path / "run").exists()


def test_a_model_from_pyg_names_the_missing_package(train, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric.nn", None)
    with pytest.raises(InputError, match="pip install torch-geometric"):
        train(model="gat")


def test_an_order_that_the_model_lacks_is_pointed_out(train):
    with pytest.warns(UserWarning, match="gcn model has no --order"):
        train(model="gcn", order=3, epochs=1)


def test_divergence_stops_with_advice(train):
    with pytest.raises(PolyprepError, match=r"diverged.*--learning-rate"):
        train(model="mpnn", learning_rate=1e30)


def test_the_command_refuses_a_giant_graph_without_loading_it(cli_here):
    giant = "generated:nodes=111059956,edges=1615685872,channels=128"
    done = cli_here("train-full", "--dataset", giant, "--memory", "64GiB", status=2)
    assert "polyprep precompute" in done.stderr


def test_the_command_trains_a_named_set_with_its_published_settings(cli_here, data_dir, tmp_path):
    flags = "--dataset", "Citeseer", "--model", "optbasis", "--split", "balanced", "--epochs", 40
    result = json.loads(cli_here("train-full", *flags, "--json", "--data-dir", data_dir).stdout)
    assert set(result) >= {"run", "metric", "valid", "test", "runs"}
    assert result["test"] > 0.75
    assert open_run(tmp_path / result["run"]).record.settings["order"] == 2


def test_a_planetoid_set_has_its_public_split(train, data_dir):
    events, named = [], {"dataset": "cora", "data_dir": data_dir} | dict.fromkeys(GRAPH)
    train(**named, model="gcn", split="public", epochs=1, progress=events.append)
    assert any("140 training, 500 validation and 1,000 test" in str(event) for event in events)
    with pytest.raises(InputError, match="is Planetoid's"):
        train(split="public")


@pytest.mark.parametrize("weight", [-1.0, np.inf, np.nan])
def test_both_commands_name_a_bad_weight_in_a_sparse_matrix(train, tmp_path, weight):
    edges = tmp_path / "edges.npz"
    entries = [1.0, 2.0, weight], ([0, 1, 2], [1, 2, 3])
    sparse.save_npz(edges, sparse.csr_array(entries, shape=(NODES, NODES)))
    message = rf"edges\.npz.* has the weight {weight} in edge 2\b"
    with pytest.raises(InputError, match=message):
        train(edges=edges)
    with pytest.raises(InputError, match=message):
        polyprep.precompute(**GRAPH | {"edges": edges}, store=tmp_path / "store.zarr")


def test_jacobiconv_starts_at_the_published_filter():
    recipe = choose_recipe(TrainFullSettings(model="jacobiconv"), "pubmed", "none")
    layer, x = MODELS["jacobiconv"](recipe, 8, 3)[-1], torch.randn(4, 3)
    cycle = torch.tensor([[0, 1, 2, 3], [1, 2, 3, 0]])
    mu, u = np.linalg.eigh((np.roll(np.eye(4), 1, 0) + np.roll(np.eye(4), -1, 0)) / 2)
    response = sum((0.5 * np.tanh(1)) ** k * eval_jacobi(k, 1.5, 0.25, mu) for k in range(11))
    assert_close(layer(x, cycle), torch.tensor((u * response) @ u.T).float() @ x)
    assert recipe.transform == "row-normalize"
