import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyprep
from polyprep.apply.reporting.spectrum import quadrature, smoothed_density
from polyprep.runs.reader import open_run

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


def test_the_page_stands_alone_and_users_text_stays_text(store, cli, tmp_path):
    shutil.copytree(store, tmp_path / "copy.zarr")
    result = polyprep.train(store=tmp_path / "copy.zarr", epochs=5, runs=2, out=tmp_path / "run")
    shutil.rmtree(tmp_path / "copy.zarr")
    assert not cli("report", "run", "--out", "page.html").stderr
    page = Page(tmp_path / "page.html")
    assert {*COLUMNS, *LABELS} <= set(page.texts)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert [image[:18] for image in page.images] == ["data:image/svg+xml"] * 6
    assert float(page.texts[page.texts.index("Scores") + 1]) == pytest.approx(result.test, 1e-3)
    recall = np.mean([open_run(result).classes(seed)[1]["recall"] for seed in (0, 1)])
    assert page.texts[page.texts.index("007") + 3] == f"{recall:.3f}"


@pytest.mark.parametrize(
    ("options", "charts", "words"),
    [
        ({"order": 0}, 4, "order of at least 1"),
        ({"head": "concat", "order": 1}, 4, "no one filter"),
        ({"basis": "favard", "labels": X[:, 2], "task": "regression"}, 6, "rmse"),
    ],
)
def test_other_runs_show_what_they_have(store, tmp_path, options, charts, words):
    page = Page(polyprep.report(polyprep.train(store=store, epochs=1, out=tmp_path, **options)).out)
    assert len(page.images) == charts
    assert words in " ".join(page.texts)


@pytest.mark.parametrize(("model", "charts"), [("gcn", 4), ("optbasis", 4), ("favard", 6)])
def test_a_full_graph_run_has_a_report(tmp_path, model, charts):
    graph = {"edges": EDGES, "features": X, "labels": X[:, 0] > 0}
    result = polyprep.train_full(model=model, epochs=2, out=tmp_path, **graph)
    assert len(Page(polyprep.report(result).out).images) == charts
    with pytest.raises(polyprep.InputError, match=r"must end in \.html"):
        polyprep.report(result, out=tmp_path / "run.json")
