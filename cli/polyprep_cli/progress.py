"""Progress with rate and time left: live bars on a terminal, occasional lines in a log."""

import time
from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from rich.console import Console

from polyprep.core.events import Advance

_LOG_SECONDS = 15
_BRIEF_SECONDS = 1  # a task that ends sooner, with no result to show, leaves no line
_LEAST_SECONDS = 2  # of work, from which a rate is estimated


@dataclass
class _Task:
    started: float
    done_at_start: int  # resumed work does not count towards the rate
    logged: float
    bar: Any = None
    finished: bool = False
    recent: deque[tuple[float, int]] = field(default_factory=deque)  # times, and the work by then

    def rate(self, now: float, done: int) -> float | None:
        """The pace over the later half of the work so far, once there is enough of it to tell.

        What came before the first advance, such as loading or compiling, does not count.
        """
        recent = self.recent
        if done > (recent[-1][1] if recent else self.done_at_start):
            recent.append((now, done))
        half = (self.done_at_start + done) / 2
        while len(recent) > 2 and recent[1][1] <= half and now - recent[1][0] >= _LEAST_SECONDS:
            recent.popleft()
        if len(recent) < 2 or now - recent[0][0] < _LEAST_SECONDS:
            return None
        return (recent[-1][1] - recent[0][1]) / (now - recent[0][0])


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
        text = ", ".join(filter(None, [_figures(event, task, now), detail]))
        was_brief = finished and now - task.started < _BRIEF_SECONDS and not detail
        if self._console.is_terminal:
            self._draw(event, task, name, text, visible=not was_brief)
        elif (finished and not was_brief) or now - task.logged > _LOG_SECONDS:
            task.logged = now
            self._console.out(f"{name}: {text}", highlight=False)

    def stop(self) -> None:
        if self._bars is not None:
            self._bars.stop()
        self._bars, self._tasks = None, {}

    def _draw(self, event: Advance, task: _Task, name: str, text: str, visible: bool) -> None:
        from rich.progress import BarColumn, Progress, TextColumn

        if self._bars is None:
            label = TextColumn("{task.description}", markup=False)
            figures = TextColumn("{task.fields[text]}", markup=False)
            self._bars = Progress(label, BarColumn(16), figures, console=self._console)
            self._bars.start()
        if task.bar is None:
            task.bar = self._bars.add_task(name, text=text)
        self._bars.update(
            task.bar, completed=event.done, total=event.total, text=text, visible=visible
        )


def _figures(event: Advance, task: _Task, now: float) -> str:
    total = "" if event.total is None else f"/{_short(event.total)}"
    parts = [f"{_short(event.done)}{total} {event.unit}"]
    seconds, done = now - task.started, event.done - event.restored
    if task.finished:
        if seconds > 0 and done > task.done_at_start:
            parts.append(f"{_short((done - task.done_at_start) / seconds)}/s")
            parts.append(f"took {timedelta(seconds=round(seconds))}")
    elif rate := task.rate(now, done):
        parts.append(f"{_short(rate)}/s")
        if event.total is not None:
            parts.append(f"{timedelta(seconds=round((event.total - event.done) / rate))} left")
    return ", ".join(parts)


def _short(number: float) -> str:
    for size, suffix in (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if number >= size:
            return f"{number / size:.1f}{suffix}"
    return f"{number:.3g}"
