import pytest

from training_inputs import Graph


@pytest.fixture(scope="session")
def graph():
    return Graph.make()


@pytest.fixture(scope="session")
def store(graph, tmp_path_factory):
    return graph.precompute(tmp_path_factory.mktemp("training"))


@pytest.fixture(scope="session")
def store_of_all(graph, tmp_path_factory):
    return graph.precompute(tmp_path_factory.mktemp("all"), signals="all", paths=1)


@pytest.fixture(autouse=True)
def _work_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
