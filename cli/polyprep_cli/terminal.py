"""All terminal output. Results go to stdout, progress and notes to stderr.

Ids, labels and file names come from users' files, so nothing here is read as markup, and
control characters are shown, not obeyed.
"""

import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Self, TextIO, cast

from rich.console import Console
from rich.table import Table
from rich.text import Text

from polyprep.core.events import Advance, Event
from polyprep_cli.progress import ProgressDisplay

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def plain(value: object, style: str = "") -> Text:
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value)), style=style)


def score_text(value: float | None) -> str:
    return "none" if value is None else f"{value:#.4g}".rstrip(".")


class _ForgivingStream:
    """Stdout or stderr. After one of the errors `forgiven`, what is written to it is dropped."""

    def __init__(self, file: TextIO, forgiven: type[OSError]) -> None:
        self._file, self._forgiven = file, forgiven

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def write(self, text: str) -> None:
        try:
            self._file.write(text)
            self._file.flush()
        except self._forgiven:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._file.fileno())


class Terminal:
    """One command's output. Pass `progress` to the library as its listener."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        # A job of hours must outlive the reader of its progress, and a log's full disk.
        self._errors = Console(file=cast(TextIO, _ForgivingStream(sys.stderr, OSError)))
        self._stdout = cast(TextIO, _ForgivingStream(sys.stdout, BrokenPipeError))
        self._output = self._errors if as_json else Console(file=self._stdout)
        self._display = ProgressDisplay(self._errors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._display.stop()

    def progress(self, event: Event) -> None:
        if isinstance(event, Advance):
            self._display.show(event, plain(event.task).plain, plain(event.detail).plain)
        elif event.warning:
            self.note(f"Warning: {event.text}", style="yellow")
        else:
            self.note(event.text)

    def note(self, text: str, style: str = "") -> None:
        self._errors.print(plain(text, style), soft_wrap=True)

    def line(self, text: str) -> None:
        """Part of the result, for people. With --json it moves to stderr."""
        self._display.stop()
        self._output.print(plain(text), soft_wrap=True)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Part of the result, for people. With --json it moves to stderr."""
        self._display.stop()
        table = Table(box=None, pad_edge=False)
        for name in header:
            table.add_column(plain(name), overflow="fold")
        for row in rows:
            table.add_row(*map(plain, row))
        console = self._output
        (console if console.is_terminal else Console(file=console.file, width=1000)).print(table)

    def result(self, value: Any) -> None:
        """The result for programs: a dataclass or a dict, printed only with --json."""
        if self._as_json:
            self._display.stop()
            data = value if isinstance(value, dict) else dataclasses.asdict(value)
            print(json.dumps(data, default=str), file=self._stdout)
