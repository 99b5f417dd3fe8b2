"""What a job may use. None of these changes its result."""

from dataclasses import dataclass

from polyprep.core.limits import MAX_THREADS
from polyprep.settings.base import Scheduler, Settings, option


@dataclass(frozen=True, kw_only=True)
class LocalResources(Settings):
    heading = "Resources"

    memory: str | int | None = option(
        None,
        "Cap on resident memory, such as 16GiB; per worker on a cluster. Default: most of what "
        "is free.",
        metavar="SIZE",
    )
    threads: int | None = option(
        None, "Threads; per worker on a cluster. Default: all.", minimum=1, maximum=MAX_THREADS
    )
    scratch: str | None = option(None, "A folder for temporary files.", metavar="DIR")


@dataclass(frozen=True, kw_only=True)
class Resources(LocalResources):
    heading = "Resources"

    scheduler: Scheduler | None = option(
        None, "A running Dask scheduler. Default: a local cluster.", metavar="ADDRESS"
    )
    checkpoint_seconds: float | None = option(
        None,
        "Least time between a channel block's checkpoints. Default: so that they cost under 10%.",
        minimum=0,
    )
