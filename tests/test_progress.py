"""The time left, and the lines that a log gets. The clock is the test's own."""

import io
import re
from types import SimpleNamespace

import pytest
from rich.console import Console

from polyprep.core.events import Advance
from polyprep_cli import progress


@pytest.fixture
def log_of(monkeypatch):
    """The lines for a task of 1,000 units, from pairs of seconds and units done."""

    def run(steps):
        output, clock = io.StringIO(), SimpleNamespace()
        monkeypatch.setattr(progress, "time", clock)
        monkeypatch.setattr(progress, "_LOG_SECONDS", 0)
        display = progress.ProgressDisplay(Console(file=output))
        for seconds, done in steps:
            clock.monotonic = lambda seconds=seconds: seconds
            display.show(Advance("basis", done, 1000, "values"), "basis", "")
        return output.getvalue().splitlines()

    return run


def seconds_left(line):
    found = re.search(r"(\d+):(\d+):(\d+) left", line)
    return found and 3600 * int(found[1]) + 60 * int(found[2]) + int(found[3])


def test_a_long_load_does_not_enter_the_time_left(log_of):
    lines = log_of([(t, 0) for t in range(75)] + [(75 + t, 5 + 90 * t) for t in range(11)])
    assert [seconds_left(line) for line in lines[-11:]] == [None, None, *range(9, 0, -1)]


def test_a_slow_first_pass_is_forgotten(log_of):
    lines = log_of([(t, 5 * t) for t in range(21)] + [(20 + t, 100 + 50 * t) for t in range(1, 6)])
    assert seconds_left(lines[-1]) == 13


def test_a_brief_task_leaves_no_line(log_of):
    assert log_of([(0, 1000)]) == []
    assert log_of([(0, 0), (4, 1000)]) == ["basis: 1.0k/1.0k values, 250/s, took 0:00:04"]
