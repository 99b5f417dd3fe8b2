import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet
from torch_geometric.data import Data
from torch_geometric.nn import APPNP, SGConv
from torch_geometric.transforms import SIGN
from torch_geometric.utils import remove_self_loops, to_undirected

import polyprep
from polyprep.apply.exporting import output
from polyprep.runs.reader import open_run

NODES, ORDER = 150, 8
RNG = np.random.default_rng(0)
EDGES = RNG.integers(NODES - 1, size=(2, 500))  # with repeats, loops and an isolated node
X = RNG.standard_normal((NODES, 3), np.float32) * np.float32([1, 5, 0])
IDS = np.array([*(f"{node:03}" for node in range(NODES - 1)), "=zoë <b>"], object)
EDGE_INDEX = to_undirected(remove_self_loops(torch.tensor(EDGES))[0])


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "plain.zarr"
    nodes = pd.DataFrame(X, columns=list("abc")).assign(id=IDS, label=X[:, 0] > 0)
    edges = pd.DataFrame({"source": IDS[EDGES[0]], "target": IDS[EDGES[1]]})
    polyprep.precompute(edges=edges, features=nodes, labels=nodes, order=ORDER, store=path)
    return path


@pytest.fixture(scope="module")
def looped(tmp_path_factory):
    """With self loops, and only the odd nodes kept."""
    path, odd = tmp_path_factory.mktemp("export") / "looped.zarr", np.arange(1, NODES, 2)
    polyprep.precompute(edges=EDGES, features=X, nodes=odd, order=4, self_loops=True, store=path)
    return path


@pytest.fixture
def exported(tmp_path):
    return lambda store, **o: np.load(polyprep.export(store, out=tmp_path / "x.npy", **o).files[0])


def filtered(response):
    """h(L)x by a dense eigendecomposition; `response` gives a column, or one for each channel."""
    adjacency = np.zeros((NODES, NODES))
    adjacency[*EDGE_INDEX] = 1
    scale = np.maximum(adjacency.sum(0), 1) ** -0.5
    mu, u = np.linalg.eigh(scale[:, None] * adjacency * scale)
    return u @ (response(1 - mu[:, None]) * (u.T @ X))


def test_monomial_terms_equal_pygs_sign(store, exported):
    data = SIGN(ORDER)(Data(x=torch.tensor(X), edge_index=EDGE_INDEX))
    expected = np.stack([X, *(data[f"x{k}"] for k in range(1, ORDER + 1))], axis=1)
    assert_allclose(exported(store, basis="monomial"), expected, atol=2e-5)


@pytest.mark.parametrize("order", [2, 4])
def test_sgc_equals_pygs_sgconv(looped, exported, tmp_path, order):
    layer = SGConv(3, 3, K=order)
    layer.lin = torch.nn.Identity()
    expected = layer(torch.tensor(X), EDGE_INDEX)[1::2]
    assert_allclose(exported(looped, filter="sgc", order=order), expected, atol=2e-5)
    assert_array_equal(np.load(tmp_path / "x.ids.npy"), np.arange(1, NODES, 2))


def test_ppr_equals_pygs_appnp(looped, exported):
    expected = APPNP(K=4, alpha=0.2)(torch.tensor(X), EDGE_INDEX)[1::2]
    assert_allclose(exported(looped, filter="ppr", teleport=0.2), expected, atol=2e-5)


def test_heat_equals_the_matrix_exponential(store, exported):
    expected = filtered(lambda at: np.exp(-2 * at))
    assert_allclose(exported(store, filter="heat", time=2), expected, atol=1e-4)


def test_the_fitting_error_is_that_of_chebyshev_interpolation(store, tmp_path):
    result = polyprep.export(
        store, response=lambda at: math.exp(-at * at), order=5, out=tmp_path / "x.npy"
    )
    fit = np.polynomial.Chebyshev.interpolate(lambda at: np.exp(-at * at), 5, domain=[0, 2])
    grid = np.linspace(0, 2, 10_000)
    assert result.fitting_error == pytest.approx(
        abs(fit(grid) - np.exp(-(grid**2))).max(), rel=1e-3
    )
    assert_allclose(np.load(tmp_path / "x.npy"), filtered(fit), atol=2e-5)


def test_a_response_that_fits_poorly_is_warned_about(store, exported):
    with pytest.warns(UserWarning, match="misses the given response"):
        exported(store, response=lambda at: 1 if at < 0.5 else 0)


def test_a_basis_takes_its_parameters(store, exported):
    from scipy.special import eval_jacobi

    expected = filtered(lambda at: eval_jacobi(3, 0.5, 2, 1 - at))
    assert_allclose(exported(store, basis="jacobi", a=0.5, b=2)[:, 3], expected, atol=1e-4)


def test_a_run_exports_the_filter_of_the_chosen_seed(store, exported, tmp_path):
    result = polyprep.train(store=store, order=3, epochs=5, runs=2, out=tmp_path / "run")
    for seed in 0, 1:
        expected = filtered(
            lambda at, seed=seed: open_run(result).seed(seed).filter().response(at[:, 0])
        )
        assert_allclose(exported(store, run=result, seed=seed), expected, atol=1e-4)
    best = max(result.runs, key=lambda run: run.valid).seed
    assert_array_equal(exported(store, run=result), exported(store, run=result, seed=best))


def read_back(path):
    if path.suffix == ".npy":
        return np.load(path.with_suffix(".ids.npy")), np.load(path)
    if path.suffix == ".zarr":
        return zarr.open_group(path)["ids"][:], zarr.open_group(path)["values"][:]
    columns = parquet.read_table(path).to_pydict()
    return columns.pop("id"), np.stack(list(columns.values()), axis=1).squeeze()


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".zarr"])
def test_each_format_holds_the_rows_and_their_ids(store, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(output, "_LARGEST_BATCH_BYTES", 5000)
    out = tmp_path / f"new/x{suffix}"
    terms = polyprep.open_store(store).read("monomial")
    for options, expected in ({"basis": "monomial"}, terms), ({"filter": "ppr", "teleport": 1}, X):
        polyprep.export(store, out=out, **options)
        ids, values = read_back(out)
        assert list(ids) == list(IDS)
        assert_allclose(values, expected, atol=1e-5)


@pytest.mark.parametrize("suffix", [".npy", ".parquet", ".zarr"])
def test_an_interrupted_export_leaves_the_earlier_one(store, tmp_path, suffix):
    def interrupt(event):
        if event.done:
            raise KeyboardInterrupt

    out = tmp_path / f"x{suffix}"
    files = polyprep.export(store, out=out).files
    with pytest.raises(KeyboardInterrupt):
        polyprep.export(store, out=out, filter="ppr", progress=interrupt)
    assert_array_equal(read_back(out)[1], polyprep.open_store(store).read())
    assert sorted(map(str, tmp_path.iterdir())) == sorted(files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"filter": "sgc"}, "--self-loops"),
        ({"order": 9}, "orders? 0 to 8"),
        ({"filter": "heat", "order": 9}, "holds order 8"),
        ({"basis": "monomial", "filter": "heat"}, "--basis and --filter"),
        ({"filter": "heat", "teleport": 0.5}, "only with --filter ppr"),
        ({"basis": "monomial", "a": 2}, "no parameter 'a'"),
        ({"response": lambda at: math.nan}, "must be finite"),
        ({"basis": "favard", "sqrt_beta": 1e-6}, "float32 cannot hold the favard terms"),
        ({"out": "x.xlsx"}, ".npy, .parquet, .zarr"),
        ({"memory": "50MiB"}, "at least"),
    ],
)
def test_a_bad_request_writes_nothing(store, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(polyprep.InputError, match=message):
        polyprep.export(store, **{"out": "x.npy"} | options)
    assert not list(tmp_path.iterdir())


def test_a_wide_csv_is_turned_into_text_a_few_rows_at_a_time(tmp_path):
    features = RNG.standard_normal((1000, 4000), np.float32)
    store = polyprep.precompute(edges=EDGES, features=features, order=0, store=tmp_path / "s")
    script = (
        "import sys, pyarrow, polyprep; from polyprep.apply.prediction import predictions;"
        "predictions.CSV_BYTES = 2**23; polyprep.export(sys.argv[1], out='x.csv');"
        "print(pyarrow.default_memory_pool().max_memory())"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", script, store.store], cwd=tmp_path))
    assert peak < 2**24 < (tmp_path / "x.csv").stat().st_size / 2


def test_no_folder_but_an_earlier_export_is_replaced(store, looped, tmp_path):
    polyprep.export(store, out=tmp_path / "x.zarr")
    (tmp_path / "x.zarr/notes.txt").write_text("mine")
    for out in store, looped, tmp_path / "x.zarr":
        before = sorted(out.rglob("*"))
        with pytest.raises(polyprep.InputError, match="another"):
            polyprep.export(store, out=out)
        assert sorted(out.rglob("*")) == before


def test_the_command_reports_its_files_and_the_fitting_error(store, cli, tmp_path):
    result = json.loads(
        cli("export", store, "--filter", "heat", "--out", "h.parquet", "--json").stdout
    )
    assert (result["files"], result["shape"]) == ([str(tmp_path / "h.parquet")], [NODES, 3])
    assert 0 < result["fitting_error"] < 1e-7
