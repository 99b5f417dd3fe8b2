"""What a job tells its caller as it runs. The library itself prints nothing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Advance:
    """`done` of `total` `unit`s of `task` are finished; `total` is None when unknown."""

    task: str
    done: int
    total: int | None
    unit: str
    detail: str = ""
    restored: int = 0  # the part of `done` that came from checkpoints, and so took no time


@dataclass(frozen=True)
class Notice:
    """One sentence for the user."""

    text: str
    warning: bool = False


Event = Advance | Notice
Progress = Callable[[Event], None]


def quiet(event: Event) -> None:
    """The default listener: it passes on warnings and ignores the rest."""
    if isinstance(event, Notice) and event.warning:
        warnings.warn(event.text, stacklevel=2)
