from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import polyprep
from graph_reference import gram_schmidt
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.adam import Adam
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.objective import Objective
from polyprep.models.mlp.heads import FilterHead
from polyprep.models.mlp.recipe import choose_recipe
from polyprep.models.mlp.scaling import measure_scalings
from polyprep.models.mlp.terms import Terms
from polyprep.models.mlp.weighted_sum import weighted_sum
from polyprep.nn.bases import BASES
from polyprep.nn.dropout import Dropout
from polyprep.runs.reader import open_run
from polyprep.runs.records import TrainedView
from polyprep.settings.train import TrainSettings
from polyprep.store.folder import StoreFolder
from training_inputs import ORDER, QUICK, favard_terms, load_model

CONFIGS = Path(__file__).parents[2] / "configs"


def unscaled_terms(store, basis):
    terms = Terms(basis, store.view().polynomials)
    terms.refresh()
    return terms


def recipe_for(settings, training_rows):
    view = TrainedView(
        name="features",
        terms=11,
        channels=6,
        channel_names=None,
        signal_kind="features",
        fingerprint="",
    )
    return choose_recipe(settings, "optbasis", [view], training_rows)


def relative_error(found, expected):
    return float(
        np.linalg.norm(np.asarray(found) - np.asarray(expected)) / np.linalg.norm(expected)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_fused_weighted_sum_equals_plain_torch(dtype, threads):
    torch.manual_seed(0)
    vectors, index = torch.randn(500, 6, 401).to(dtype), torch.randint(500, (2000,))
    weights, upstream = torch.randn(5, 401, requires_grad=True), torch.randn(2000, 401)
    expected = (vectors[index, :5].double() * weights).sum(1)
    with borrow_torch(vectors.device, threads):
        found = weighted_sum(vectors, index, weights)
        gradients = [torch.autograd.grad((z * upstream).sum(), weights) for z in (found, expected)]
    torch.testing.assert_close(found, expected.float(), atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("rectify", [False, True])
def test_dropout_is_unbiased_and_independent_and_has_its_gradient(rectify):
    torch.manual_seed(0)
    dropout, values = Dropout(0.3), torch.randn(1000, 256, requires_grad=True)
    apply = dropout.after_relu if rectify else dropout
    out, live = apply(values), values > 0 if rectify else values != 0
    kept, again = out != 0, apply(values) != 0
    torch.testing.assert_close(out, values * kept / 0.7)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), values)[0], kept / 0.7)
    assert not kept[~live].any()
    assert kept[live].float().mean() == pytest.approx(0.7, abs=0.005)
    for other in again, kept.roll(1, 0), kept.roll(1, 1):
        assert kept[live & other].float().mean() == pytest.approx(0.7, abs=0.01)
    dropout.eval()
    assert torch.equal(apply(values), values * live)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 2e-3)])
def test_the_terms_of_every_basis_match_the_whole_graph(graph, tmp_path, dtype, tolerance):
    store = StoreFolder.open(graph.precompute(tmp_path, dtype=dtype))
    p, x, stored = (
        graph.p,
        graph.features.astype(float),
        torch.from_numpy(store.view().read_stored()),
    )
    for name, basis in BASES.items():
        if name == "optbasis":
            expected = gram_schmidt(p, x, ORDER)[0] * np.linalg.norm(x, axis=0)
        else:
            expected = np.stack(basis.terms(lambda v: p @ v, x, ORDER), axis=1)
        terms = unscaled_terms(store, name)
        assert relative_error(terms(stored).detach(), expected) < tolerance, name
        at_start = weighted_sum(
            stored, torch.arange(len(x)), terms.weights(terms.identity()[:, None])
        )
        assert relative_error(at_start.detach(), x) < tolerance, name


def test_favard_outputs_and_gradients_equal_those_on_the_whole_graph(graph, store):
    store = StoreFolder.open(store)
    head = FilterHead(unscaled_terms(store, "favard"), recipe_for(TrainSettings(), 10**6), 0)
    torch.manual_seed(0)
    learned = [head.alpha_by_channel, head.terms.gamma, head.terms.sqrt_beta]
    for parameter, ends in zip(learned, [(-1, 1), (-0.3, 0.3), (0.4, 1.2)], strict=True):
        parameter.data.uniform_(*ends)
    own, gamma, sqrt_beta = exact = [p.detach().double().requires_grad_() for p in learned]
    batch, target = torch.randperm(store.rows)[:200], torch.randn(200, store.view().channels)

    p, x = torch.tensor(graph.p.toarray()), torch.tensor(graph.features).double()
    terms = torch.stack(favard_terms(p, x, gamma, sqrt_beta))
    expected = ((own + head.alpha.detach())[:, None] * terms).sum(0)[batch]
    found = head(torch.from_numpy(store.view().read_stored()), batch)

    assert relative_error(found.detach(), expected.detach()) < 1e-5
    ours = torch.autograd.grad((found - target).square().sum(), learned)
    theirs = torch.autograd.grad((expected - target).square().sum(), exact)
    assert max(map(relative_error, ours, theirs)) < 1e-4


@pytest.mark.parametrize("basis", ["optbasis", "favard", "bernstein"])
def test_a_saved_response_is_the_filter_that_the_model_applies(graph, store, basis):
    run = open_run(polyprep.train(store=store, basis=basis, filter_learning_rate=0.05, **QUICK))
    mu, u = np.linalg.eigh(graph.p.toarray())
    filtered = u @ (run.seed(0).filter().response(1 - mu) * (u.T @ graph.features))
    stored, head = StoreFolder.open(store).view().read_stored(), load_model(run).head
    with torch.no_grad():
        seen = head(torch.from_numpy(stored), torch.arange(len(stored)))
        expected = torch.from_numpy(filtered - filtered.mean(0)) * head.terms.gain[0]
        assert relative_error(expected, seen - seen.mean(0)) < 1e-4
    assert relative_error(filtered, graph.features) > 0.1


def test_dense_columns_are_standardised_and_sparse_ones_keep_their_proportions(graph, tmp_path):
    rng = np.random.default_rng(0)
    noise, words = rng.standard_normal((900, 3)), rng.random((900, 4)) < [0.02, 0.1, 0.8, 0.1]
    dense, sparse = noise * [1e-3, 1e3, 1] + [0, 0, 5], words * [1, 1, 1, 1e6]
    features = np.hstack([dense, sparse, np.zeros((900, 1))]).astype(np.float32)
    store = StoreFolder.open(replace(graph, features=features).precompute(tmp_path))
    terms = unscaled_terms(store, "optbasis")
    terms.rescale(*measure_scalings([Input(store.view(), ORDER + 1)], np.arange(900)))
    first = terms(torch.from_numpy(store.view().read_stored()))[:, 0]
    expected = np.hstack([(noise - noise.mean(0)) / noise.std(0), words, features[:, -1:]])
    np.testing.assert_allclose(first, expected, atol=1e-3)


def test_calibration_finds_how_sure_a_model_should_have_been():
    torch.manual_seed(0)
    logits, objective = (
        2 * torch.randn(5000, 3),
        Objective(LabelInfo("multiclass", classes=(0, 1, 2))),
    )
    labels = torch.multinomial(logits.softmax(1), 1).float()
    assert objective.calibrate(objective.scores(logits / 2).numpy(), labels.numpy())
    torch.testing.assert_close(objective.scores(logits / 2), logits.softmax(1))


def test_adam_takes_torchs_own_steps():
    torch.manual_seed(0)
    ours, x = torch.nn.Linear(5, 3), torch.randn(20, 5)
    theirs, recipe = deepcopy(ours), SimpleNamespace(learning_rate=0.1, weight_decay=0.01)
    pairs = (
        (ours, Adam(ours, recipe)),
        (theirs, torch.optim.Adam(theirs.parameters(), 0.1, weight_decay=0.01)),
    )
    for model, optimizer in 5 * pairs:
        model(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_default_model_grows_to_the_papers100m_config():
    sizes = 500, 20_000, 90_000, 1_207_179
    recipes = [recipe_for(TrainSettings(), rows) for rows in sizes]
    assert [recipe.hidden for recipe in recipes] == [64, 128, 512, 2048]
    written = TrainSettings.load(CONFIGS / "papers100M.toml")
    assert recipes[-1] == recipe_for(written, 10_000)
    assert (written.layers, written.batch_size, written.learning_rate) == (3, 10_000, 1e-3)
