import json

import numpy as np
import pytest
import torch
from PIL import Image

import polyprep
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.inputs.named.images import filter_images
from polyprep.paper.fullgraph import recipes
from polyprep.paper.fullgraph.published import REGRESSION_MSE, Estimate
from polyprep.paper.reproduction import regression
from polyprep.paper.reproduction.classification import bootstrap, is_reached
from polyprep.paper.reproduction.image_signals import grid_edges, make_samples, yuv
from spectral_reference import dense_shift

SIDE = 12


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    path = tmp_path_factory.mktemp("images") / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(SIDE, SIDE, 3), dtype="u1")).save(
        path
    )
    return make_samples([Location.of(path)], SIDE)


def test_the_grid_joins_four_neighbours():
    pairs = {(0, 1), (2, 3), (0, 2), (1, 3)}
    assert {tuple(e) for e in grid_edges(2).T.tolist()} == pairs | {pair[::-1] for pair in pairs}


def test_colours_are_converted_clamped_and_truncated(tmp_path):
    Image.new("RGBA", (3, 3), (255, 0, 0, 9)).save(tmp_path / "red.jpg", "png")
    assert yuv(Location.of(tmp_path / "red.jpg"), 1).tolist() == [[-51, -38, 63]]


def test_targets_match_a_dense_eigendecomposition(samples):
    loops = np.tile(np.arange(SIDE**2), (2, 1))
    mu, u = np.linalg.eigh(dense_shift(np.hstack([samples.edges, loops]), SIDE**2))
    low, reject = np.exp(-10 * (1 - mu) ** 2), 1 - np.exp(-10 * mu**2)
    high = 1 - low
    responses = [reject, low, high, high, high, low, high, low, high, low, reject, reject]
    expected = u @ (np.transpose(responses) * (u.T @ samples.signals.numpy()))
    np.testing.assert_allclose(samples.targets, expected, atol=1e-9)


@pytest.mark.parametrize("basis", REGRESSION_MSE)
def test_learning_in_coordinates_equals_learning_one_sample_on_the_graph(samples, basis):
    x, y = samples.signals[:, 3:6], samples.targets[:, 3:6]

    def on_the_graph(layer):
        z = layer(x, samples.edges) * (x.norm(dim=0) if basis == "optbasis" else 1)
        return torch.nn.functional.mse_loss(z, y)[None]

    task = regression.ProjectedTask.of(samples)
    together = regression.learn(regression.starting_filter(basis, 12), task.errors_of, 20)
    alone = regression.learn(regression.starting_filter(basis, 3), on_the_graph, 20)
    np.testing.assert_allclose(together[:, 1], alone[:, 0], rtol=1e-6)


def test_each_sample_stops_for_good_once_its_error_settles():
    errors = iter(torch.tensor([[3, 9], [2, 8], [2.00005, 7], [1, 6], [0, 6], [5, 5]]))
    layer = regression.starting_filter("monomial", 6)
    curve = regression.learn(layer, lambda layer: next(errors) + 0 * layer.alpha.sum())
    np.testing.assert_allclose(curve[-1], [2.00005, 6])
    assert regression.count_steps(curve).tolist() == [3, 5]


def test_optbasis_learns_the_published_filters_best_and_soonest(cli_here, data_dir, tmp_path):
    result = json.loads(
        cli_here("reproduce", "regression", "--data-dir", data_dir, "--json").stdout
    )
    assert result["samples"] == 60
    for figures in result["mse"], result["steps"]:
        assert min(figures, key=figures.get) == "optbasis"
    assert result["mse"]["optbasis"] <= 0.008
    assert result["closed_form_mse"] <= 0.0004
    with Image.open(tmp_path / result["plot"]) as plot:
        assert plot.format == "PNG"


def test_without_self_loops_two_bases_give_their_published_errors(data_dir):
    task = regression.ProjectedTask.of(make_samples(filter_images(str(data_dir), quiet)), False)
    for basis in "bernstein", "chebyshev-interp":
        errors = regression.learn(regression.starting_filter(basis, 180), task.errors_of)[-1]
        assert errors.mean() == pytest.approx(REGRESSION_MSE[basis].mean, abs=0.001)


def test_the_bootstrap_interval_approaches_the_normal_one():
    scores = np.random.default_rng(0).normal(0.7, 0.02, 20)
    found = bootstrap(list(scores))
    assert found.margin == pytest.approx(1.96 * scores.std() / 20**0.5, rel=0.1)
    assert bootstrap([0.7]) == Estimate(0.7)


@pytest.mark.parametrize(
    ("measured", "published", "reached"),
    [
        (Estimate(0.69), Estimate(0.70), True),
        (Estimate(0.75), Estimate(0.70), True),
        (Estimate(0.68, 0.05), Estimate(0.70), False),
        (Estimate(0.68, 0.011), Estimate(0.70, 0.01), True),
        (Estimate(0.68, 0.009), Estimate(0.70, 0.01), False),
    ],
)
def test_a_figure_is_reached_by_closeness_or_overlap(measured, published, reached):
    assert is_reached(measured, published) is reached


def test_classification_adds_to_the_runs_that_it_has_kept(
    cli_here, data_dir, tmp_path, monkeypatch
):
    monkeypatch.setitem(recipes._BY_MODEL, "mlp", {"epochs": 20})
    options = {"data_dir": data_dir, "out": tmp_path, "models": "MLP", "datasets": "chameleon"}
    (first,) = polyprep.reproduce_classification(runs=1, **options).comparisons
    flags = [
        word for name, value in options.items() for word in (f"--{name}".replace("_", "-"), value)
    ]
    done = cli_here("reproduce", "classification", *flags, "--runs", 2, "--json")
    (second,) = json.loads(done.stdout)["comparisons"]
    assert ("seed 0" in done.stderr, "seed 1" in done.stderr) == (False, True)
    assert second["tests"][:1] == first.tests
    assert second["measured"]["mean"] == pytest.approx(np.mean(second["tests"]))
    assert "46.59" in done.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "gcn, resnet"}, "no model 'resnet'"),
        ({"datasets": "chameleon,pubmd"}, "Did you mean pubmed"),
        ({"models": ","}, "one or more names"),
        ({"runs": 21}, "limit is 20"),
    ],
)
def test_bad_requests_are_refused_before_any_training(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        polyprep.reproduce_classification(out=tmp_path / "kept", **options)
    assert not (tmp_path / "kept").exists()
