import pytest

from training_inputs import Graph


@pytest.fixture(scope="session")
def graph():
    return Graph.make()


@pytest.fixture(scope="session")
def store(graph, tmp_path_factory):
    return graph.precompute(tmp_path_factory.mktemp("training"))


@pytest.fixture(autouse=True)
def _work_in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
