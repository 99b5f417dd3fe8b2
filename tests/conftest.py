import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so do all that use the costliest session fixtures."""
    for item in items:
        shares = {"views_store", "fraud_run"} & set(item.fixturenames)
        item.add_marker(pytest.mark.xdist_group("accounts" if shares else item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Small stores spend most of their time waiting for flushes, which only a power cut shows.

    Commands that run as processes still flush.
    """
    with mock.patch("os.fsync", return_value=None):
        return (yield)


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture(scope="session")
def data_dir():
    """The real data sets, which are not part of the repository."""
    if not os.environ.get("POLYPREP_DATA_DIR"):
        pytest.skip("POLYPREP_DATA_DIR is not set")
    return Path(os.environ["POLYPREP_DATA_DIR"]).resolve()


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in `tmp_path`, and checks its exit status."""

    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "polyprep_cli", *map(str, arguments)],
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def cli_here(tmp_path, monkeypatch):
    """Like `cli`, but in this process, which saves the seconds that imports take."""
    from typer.testing import CliRunner

    from polyprep_cli.main import app

    def run(*arguments, status=0):
        words = list(map(str, arguments))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["polyprep", *words])
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == status, done.stderr
        return done

    return run


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as they are, and gives the path."""

    def save(name, contents):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    return save


@pytest.fixture
def graph(write):
    return {
        "edges": write("e.csv", "source,target\na,b\nb,c\n"),
        "features": write("n.csv", "id,x\na,1\nb,2\nc,3\n"),
    }
