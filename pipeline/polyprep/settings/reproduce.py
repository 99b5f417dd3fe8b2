"""The settings of `reproduce classification` and `reproduce regression`."""

from dataclasses import dataclass

from polyprep.core.limits import MAX_THREADS
from polyprep.settings.base import Names, option
from polyprep.settings.inputs import DatasetsSettings
from polyprep.settings.names import Device

PUBLISHED_RUNS = 20


@dataclass(frozen=True, kw_only=True)
class _ReproduceSettings(DatasetsSettings):
    out: str = option("runs/reproduce", "The folder for the results.", metavar="DIR")
    threads: int | None = option(None, "Threads. Default: all.", minimum=1, maximum=MAX_THREADS)


@dataclass(frozen=True, kw_only=True)
class ClassificationSettings(_ReproduceSettings):
    section = "reproduce-classification"

    models: Names = option("optbasis,favard", "Models, with commas, or all.", metavar="NAMES")
    datasets: Names = option(
        "chameleon,squirrel,actor,citeseer,pubmed", "Data sets, with commas.", metavar="NAMES"
    )
    runs: int = option(5, "Runs for each figure.", minimum=1, maximum=PUBLISHED_RUNS)
    device: Device = option("auto", "Where to train.")
    overwrite: bool = option(False, "Replace kept runs whose data or settings have changed.")


@dataclass(frozen=True, kw_only=True)
class RegressionSettings(_ReproduceSettings):
    section = "reproduce-regression"
