import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import fields

import pytest

import polyprep
from polyprep.core.events import Advance
from polyprep.settings.base import SECTIONS, flag_name
from polyprep.settings.precompute import PrecomputeSettings
from polyprep.settings.signatures import keyword_type
from polyprep_cli.flags import typed_values
from polyprep_cli.progress import _figures, _Task
from polyprep_cli.registry import command_with
from polyprep_cli.terminal import plain


def test_the_demo_shows_the_graphs_gain_and_leaves_no_files(cli_here, tmp_path):
    result = json.loads(cli_here("demo", "--json").stdout)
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
    _figures(Advance("basis", 302, 800, "values"), task, now=1)
    event = Advance("basis", 400, 800, "values", restored=80)
    assert _figures(event, task, now=10) == "400/800 values, 2/s, 0:03:20 left"


@pytest.mark.parametrize("section", sorted(SECTIONS.keys() - {"load-run"}))
def test_help_has_an_example_and_then_every_flag_once(cli_here, section):
    words = section.replace("reproduce-", "reproduce ")
    text = cli_here(*words.split(), "--help").stdout
    flags = [flag_name(s.name) for s in SECTIONS[section].flags()]
    listed = [
        flag.replace("--no-", "--")
        for flag in re.findall(r"^  (--[\w-]+)(?!\S)", text.partition("Common options:")[2], re.M)
    ]
    assert sorted(listed) == sorted([*flags, "--config", "--json", "--help"])
    assert f"Example:\n  polyprep {words}" in text
    assert "object" not in " ".join(map(keyword_type, fields(SECTIONS[section])))


def test_train_full_offers_no_flag_for_events_or_links(cli_here):
    assert "No such option" in cli_here("train-full", "--links", "actor", status=2).stderr


@pytest.mark.parametrize("flag", ["--edges", "--labels", "--dataset", "--config"])
def test_an_input_given_twice_is_refused(cli_here, flag):
    result = cli_here("precompute", flag, "a.csv", f"{flag}=b.csv", status=2)
    assert f"{flag} is given 2 times (a.csv, b.csv)" in result.stderr


def test_a_list_of_columns_given_twice_is_joined():
    given = {"exclude_columns": ["a,b", "c"], "edges": ["e.csv", "e.csv"], "order": None}
    assert typed_values(given, PrecomputeSettings) == {"exclude_columns": "a,b,c", "edges": "e.csv"}
    assert typed_values({"nodes": ["labeled", "all"]}, PrecomputeSettings) == {"nodes": "all"}


def test_a_flag_can_be_repeated_for_each_file(cli_here, tmp_path):
    (tmp_path / "e.txt").write_text("a:b\nb:c\n")
    (tmp_path / "n.txt").write_text("id/x\na/1\nb/2\nc/4\n")
    files = "--edges", "e.txt", "--features", "n.txt", "--dry-run", "--json"
    for others in "/", "features=/":
        done = cli_here("precompute", *files, "--separator", "edges=:", "--separator", others)
        assert json.loads(done.stdout)["edges"] == 2


def test_the_command_to_run_keeps_what_was_typed():
    typed = ["precompute", "--text", "a", "--edges", "my edges.csv", "--dates=d"]
    assert command_with(typed, {"--text": "a,b", "--dates": "d,e"}) == (
        "polyprep precompute --edges 'my edges.csv' --text a,b --dates d,e"
    )


def test_a_job_needs_no_reader_of_its_output(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "polyprep_cli", "precompute", "--store", tmp_path / "s"]
    command += ["--dataset", "generated:nodes=200,edges=900,channels=2"]
    assert subprocess.run(command, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert polyprep.status(tmp_path / "s").state == "complete"


def test_ctrl_c_during_the_imports_gives_one_line():
    process = subprocess.Popen(
        [sys.executable, "-X", "importtime", "-m", "polyprep_cli", "demo"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stderr if "typer" in line)
    process.send_signal(signal.SIGINT)
    said = [line for line in process.stderr if not line.startswith("import time")]
    assert (process.wait(), said) == (130, ["Interrupted. Run the same command to carry on.\n"])


def test_a_kernel_runs_with_nowhere_to_cache_it(monkeypatch):
    from numba.core import caching

    from polyprep.core.compiled import kernel

    def read_only(locator):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", read_only)
    assert kernel(lambda x: x + 1)(2) == 3
