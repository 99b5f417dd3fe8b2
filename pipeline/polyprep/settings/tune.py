"""The settings of `tune`."""

from dataclasses import dataclass

from polyprep.settings.base import option
from polyprep.settings.train import TrainSettings


@dataclass(frozen=True, kw_only=True)
class TuneSettings(TrainSettings):
    """A model setting that is given is held fixed, and the others are searched."""

    section = "tune"
    heading = "The search"

    trials: int = option(40, "Settings to try, those of earlier searches included.", minimum=1)
    out: str | None = option(
        None, "The config to write. Default: <name>-tuned.toml.", metavar="FILE"
    )
    overwrite: bool = option(False, "Replace --out, and a search with other settings.")
