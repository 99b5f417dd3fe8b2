"""Progress with rate and time left: live bars on a terminal, occasional lines in a log."""

import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from rich.console import Console

from polyprep.core.events import Advance

_LOG_SECONDS = 15


@dataclass
class _Task:
    started: float
    done_at_start: int  # resumed work does not count towards the rate
    logged: float
    bar: Any = None
    finished: bool = False


class ProgressDisplay:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._tasks: dict[str, _Task] = {}
        self._bars: Any = None

    def show(self, event: Advance, name: str, detail: str) -> None:
        now = time.monotonic()
        task = self._tasks.setdefault(name, _Task(now, event.done - event.restored, now))
        finished = event.done == event.total
        if finished and task.finished:
            return
        task.finished = finished
        text = f"{_figures(event, task, now)} {detail}".rstrip()
        if self._console.is_terminal:
            self._draw(event, task, name, text)
        elif finished or now - task.logged > _LOG_SECONDS:
            task.logged = now
            self._console.out(f"{name}: {text}", highlight=False)

    def stop(self) -> None:
        if self._bars is not None:
            self._bars.stop()
        self._bars, self._tasks = None, {}

    def _draw(self, event: Advance, task: _Task, name: str, text: str) -> None:
        from rich.progress import BarColumn, Progress, TextColumn

        if self._bars is None:
            label = TextColumn("{task.description}", markup=False)
            figures = TextColumn("{task.fields[text]}", markup=False)
            self._bars = Progress(label, BarColumn(16), figures, console=self._console)
            self._bars.start()
        if task.bar is None:
            task.bar = self._bars.add_task(name, text=text)
        self._bars.update(task.bar, completed=event.done, total=event.total, text=text)


def _figures(event: Advance, task: _Task, now: float) -> str:
    total = "" if event.total is None else f"/{_short(event.total)}"
    parts = [f"{_short(event.done)}{total} {event.unit}"]
    seconds, advanced = now - task.started, event.done - event.restored - task.done_at_start
    if seconds > 0 and advanced > 0:
        rate = advanced / seconds
        parts.append(f"{_short(rate)}/s")
        if task.finished:
            parts.append(f"took {timedelta(seconds=round(seconds))}")
        elif event.total is not None:
            parts.append(f"{timedelta(seconds=round((event.total - event.done) / rate))} left")
    return ", ".join(parts)


def _short(number: float) -> str:
    for size, suffix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.3g}"
