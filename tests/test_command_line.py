import json
import subprocess
import sys

import polyprep
from polyprep.events import Advance
from polyprep_cli.progress import _figures, _Task
from polyprep_cli.terminal import plain


def test_the_demo_shows_the_graphs_gain_and_leaves_no_files(cli, tmp_path):
    result = json.loads(cli("demo", "--json").stdout)
    assert result["without_graph"] < 0.35
    assert result["with_graph"] > 0.7
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "polyprep_cli", "precompute", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "--memory SIZE" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "torch", "dask", "pyarrow", "numba", "zarr"}


def test_every_public_name_exists():
    assert all(callable(getattr(polyprep, name)) for name in polyprep.__all__)


def test_users_text_is_not_markup_or_control_codes(cli):
    assert plain("a\x1b[2J\rb").plain == r"a\x1b[2J\rb"
    assert "[bold]x[/bold] does not exist" in cli("status", "[bold]x[/bold]", status=2).stderr


def test_work_from_a_checkpoint_does_not_shorten_the_time_left():
    task = _Task(started=0, done_at_start=300, logged=0)
    event = Advance("basis", 400, 800, "values", restored=80)
    assert _figures(event, task, now=10) == "400/800 values, 2/s, 0:03:20 left"
