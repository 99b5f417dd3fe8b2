import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import polyprep
from account_inputs import Accounts
from polyprep.apply.reporting.intervals import run_score, wilson_interval
from polyprep.apply.reporting.spectral import quadrature, smoothed_density
from polyprep.runs.reader import open_run

FIXTURES = Path(__file__).parents[1] / "fixtures"
NODES = 120
RNG = np.random.default_rng(0)
EDGES = RNG.integers(NODES, size=(2, 400))
X = RNG.standard_normal((NODES, 3)) * [1, 0, 1] + [0, 0, 1]
COLUMNS = ["<script>alert(1)</script>", "zero", r"$\bad{ 年齢 &amp;"]
LABELS = ['"><img src=x onerror=alert(1)>', "</table>", "007"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.images = [given["src"] for tag, given in self.tags if tag == "img"]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def after(self, text, cells=1):
        return self.texts[self.texts.index(text) + cells]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "store.zarr"
    labels = np.array(LABELS)[np.digitize(X[:, 0], [-0.5, 0.5])]
    features = pd.DataFrame(X, columns=COLUMNS).assign(id=range(NODES))
    polyprep.precompute(edges=EDGES, features=features, labels=labels, order=4, store=path)
    return path


def test_quadrature_has_the_moments_of_the_true_spectrum(store):
    adjacency = np.zeros((NODES, NODES))
    adjacency[*EDGES] = adjacency[*EDGES[::-1]] = 1
    np.fill_diagonal(adjacency, 0)
    scale = np.maximum(adjacency.sum(0), 1) ** -0.5
    mu, u = np.linalg.eigh(scale[:, None] * adjacency * scale)
    energy = (u.T @ X[:, ::2]) ** 2 / (X[:, ::2] ** 2).sum(0)
    opened = polyprep.open_store(store)
    nodes, weights = quadrature(opened.gamma, opened.sqrt_beta)
    for power in range(8):
        assert_allclose((weights * nodes**power).sum(1), (1 - mu) ** power @ energy, rtol=1e-4)
    grid = np.linspace(0, 2, 101)
    assert np.trapezoid(smoothed_density(nodes, weights, grid), grid) == pytest.approx(1, 1e-3)


def test_the_page_stands_alone_and_users_text_stays_text(store, cli_here, tmp_path):
    shutil.copytree(store, tmp_path / "copy.zarr")
    result = polyprep.train(store=tmp_path / "copy.zarr", epochs=5, runs=2, out=tmp_path / "run")
    shutil.rmtree(tmp_path / "copy.zarr")
    assert "--store" in cli_here("report", "run", "--out", "page.html").stderr
    page = Page(tmp_path / "page.html")
    assert {*COLUMNS, *LABELS} <= set(page.texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert [image[:18] for image in page.images] == ["data:image/svg+xml"] * 6
    assert page.after("test accuracy") == f"{result.test:.3f}"
    recall = np.mean(
        [open_run(result).seed(seed).outcome["classes"][1]["recall"] for seed in (0, 1)]
    )
    assert page.after("007", 3) == f"{recall:.1%}"


def test_the_page_has_what_a_colleague_asks(tmp_path):
    accounts = Accounts.make(2000)
    options = {"store": accounts.precompute(tmp_path / "bank.zarr", order=2), "epochs": 12}
    run = polyprep.train(**options)
    page = Page(polyprep.report(run).out)
    assert page.texts[1] == "Predicting “fraud” in bank"
    assert page.after("without the graph") == f"{polyprep.train(**options, order=0).test:.3f}"
    assert (page.after("share"), page.after("share", 2)) == ("amount", "nearby nodes")
    test = accounts.table["split"] == "test"
    actual = accounts.table["label"][test] == "fraud"
    said = polyprep.predict(run, threshold="auto").to_pandas()[test]
    assert page.texts.count("recall") == 1
    recall = metrics.recall_score(actual, said["prediction"] == "fraud")
    assert page.after("recall") == f"{recall:.1%}"
    # DeLong's standard error, from each row's share of the pairs that are in the right order.
    right = (
        said["score_fraud"][actual].to_numpy()[:, None] > said["score_fraud"][~actual].to_numpy()
    )
    error = np.hypot(stats.sem(right.mean(0)), stats.sem(right.mean(1)))
    low, high = run_score(open_run(run)).interval
    assert low < run.test < high
    assert high - low == pytest.approx(2 * 1.96 * error, rel=0.2)


def test_an_accuracy_has_wilsons_interval():
    expected = stats.binomtest(37, 40).proportion_ci(method="wilson")
    assert_allclose(wilson_interval(37 / 40, 40), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "absent"),
    [
        ({"order": 0}, {"Learned filters", "without the graph", "Decisions", "Errors"}),
        ({"labels": X.sum(1), "task": "regression"}, {"Results by label", "Decisions"}),
    ],
)
def test_a_section_with_nothing_to_show_is_left_out(store, tmp_path, options, absent):
    page = Page(polyprep.report(polyprep.train(store=store, epochs=1, out=tmp_path, **options)).out)
    assert {"Columns that mattered", "Learning curves"} <= set(page.texts)
    assert not absent & set(page.texts)


@pytest.mark.parametrize(("number", "name"), [(1, "concat"), (2, "trees")])
def test_a_run_of_an_earlier_format_has_the_whole_report(number, name):
    run, store = FIXTURES / f"run-format-{number}/{name}", FIXTURES / f"format-{number}/store.zarr"
    page = Page(polyprep.report(run, store=store, out="page.html").out)
    assert {"Columns that mattered", "without the graph"} <= set(page.texts)


@pytest.mark.parametrize(("model", "charts"), [("optbasis", 4), ("favard", 6)])
def test_a_full_graph_run_has_a_report(tmp_path, model, charts):
    graph = {"edges": EDGES, "features": X, "labels": X[:, 0] > 0}
    result = polyprep.train_full(model=model, epochs=2, out=tmp_path, **graph)
    assert len(Page(polyprep.report(result).out).images) == charts
    with pytest.raises(polyprep.InputError, match=r"must end in \.html"):
        polyprep.report(result, out=tmp_path / "run.json")
