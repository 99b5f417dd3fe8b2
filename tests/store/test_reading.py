"""Reading a store: every basis, any rows, and with plain zarr."""

import re
from math import comb
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import special

import polyprep
from graph_reference import operator, precomputed, random_input
from polyprep.store.folder import StoreFolder

ORDER = 8
ROOT = Path(__file__).parents[2]
FIXTURE = ROOT / "tests/fixtures/format-1"
POINTS = np.cos((np.arange(ORDER + 1) + 0.5) * np.pi / (ORDER + 1))


def lagrange(k, mu):
    others = np.delete(POINTS, k)
    return np.prod((mu[:, None] - others) / (POINTS[k] - others), axis=1)


RESPONSES = {
    "monomial": lambda k, mu: mu**k,
    "chebyshev": special.eval_chebyt,
    "chebyshev-interp": lagrange,
    "legendre": special.eval_legendre,
    "jacobi": lambda k, mu: special.eval_jacobi(k, 1, 1, mu),
    "bernstein": lambda k, mu: comb(ORDER, k) * ((1 - mu) / 2) ** k * ((1 + mu) / 2) ** (ORDER - k),
    "favard": lambda k, mu: special.eval_chebyu(k, mu / 2),
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    return {
        dtype: precomputed(
            tmp_path_factory.mktemp(dtype), *random_input(), order=ORDER, dtype=dtype
        )
        for dtype in ("float32", "float16")
    }


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 2e-3)])
@pytest.mark.parametrize("basis", RESPONSES)
def test_every_basis_matches_an_eigendecomposition(stores, basis, dtype, tolerance):
    edges, x = random_input()
    mu, u = np.linalg.eigh(operator(edges, len(x)).toarray())
    got = stores[dtype].read(basis)
    assert got.dtype == np.float32
    for k in range(ORDER + 1):
        expected = (u * RESPONSES[basis](k, mu)) @ u.T @ x
        assert np.linalg.norm(got[:, k] - expected) < tolerance * np.linalg.norm(expected)


def test_a_lower_order_and_a_basis_parameter(stores):
    store = stores["float32"]
    legendre = store.read("legendre")[:, :4]
    np.testing.assert_allclose(store.read("jacobi", 3, a=0, b=0), legendre, atol=1e-5)
    with pytest.raises(polyprep.InputError, match="orders 0 to 8"):
        store.read(order=9)


def test_rows_are_chosen_as_numpy_chooses_them(tmp_path):
    store = precomputed(tmp_path, *random_input(nodes=20_000, channels=130), order=1)
    everything = store.read()
    assert StoreFolder.open(store).view().chunk_rows < 8000
    mask = np.arange(20_000) % 977 == 0
    for rows in (
        slice(6000, 14_000),
        slice(None, None, -4001),
        slice(5, 5),
        [19_999, 3, -2, 3],
        mask,
    ):
        np.testing.assert_array_equal(store.read(rows=rows), everything[rows])
    with pytest.raises(IndexError):
        store.read(rows=[20_000])


def test_the_format_page_reads_a_store_with_plain_zarr(monkeypatch, tmp_path):
    inputs = {"edges": FIXTURE / "edges.csv", "features": FIXTURE / "nodes.csv", "paths": 1}
    polyprep.precompute(**inputs, weight_column="weight", store=tmp_path / "stores/example.zarr")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/reference/store.md").read_text(), re.S)[1],
        names,
    )
    store = polyprep.open_store("stores/example.zarr")
    np.testing.assert_allclose(names["v"], store.read(), rtol=1e-6)
    np.testing.assert_allclose(names["means"], store.read(view="features/edges"))
    assert list(names["ids"]) == list(store.node_ids)


def test_plain_zarr_reads_every_array():
    store = polyprep.open_store(FIXTURE / "store.zarr")
    root = zarr.open_group(store.path, mode="r")
    names = [
        (stage, file.parent.name)
        for stage, path in store.contents.paths.items()
        for file in Path(store.path, path).glob("*/zarr.json")
    ]
    assert len(names) == 16
    for stage, name in names:
        theirs = root[f"{store.contents.paths[stage]}/{name}"][:]
        np.testing.assert_array_equal(theirs, store.array(stage, name).read().astype(theirs.dtype))


def test_a_store_and_its_views_show_only_what_the_manual_does():
    store = polyprep.open_store(FIXTURE / "store.zarr")
    page = (ROOT / "docs/reference/python.md").read_text()
    public = {name for name in [*dir(store), *dir(store.view())] if not name.startswith("_")}
    assert public <= set(re.findall(r"`(\w+)", page))
