import pytest

import polyprep
from account_inputs import BRIEFLY, Accounts
from training_inputs import Graph


@pytest.fixture(scope="session")
def graph():
    return Graph.make()


@pytest.fixture(scope="session")
def store(graph, tmp_path_factory):
    return graph.precompute(tmp_path_factory.mktemp("prediction"))


@pytest.fixture(scope="session")
def accounts():
    return Accounts.make()


@pytest.fixture(scope="session")
def fraud_run(accounts, tmp_path_factory):
    """Two seeds on the spectral view and the store's own split."""
    folder = tmp_path_factory.mktemp("fraud")
    made = accounts.precompute(folder / "store.zarr", transform="standardize")
    return polyprep.train(store=made, runs=2, epochs=15, threshold="recall=0.9", out=folder / "run")


@pytest.fixture(scope="session")
def views_store(accounts, tmp_path_factory):
    """Directed, with every signal."""
    folder = tmp_path_factory.mktemp("views")
    return accounts.precompute(folder / "store.zarr", signals="all", directed=True, order=2)


@pytest.fixture(scope="session", params=["mlp", "trees", "blend"])
def views_run(request, views_store, tmp_path_factory):
    options = {"epochs": 3} if request.param == "trees" else BRIEFLY
    out = tmp_path_factory.mktemp(request.param)
    return polyprep.train(store=views_store, model=request.param, out=out, **options)


@pytest.fixture(autouse=True)
def _work_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
