"""The settings of `report`."""

from dataclasses import dataclass

from polyprep.settings.base import option
from polyprep.settings.resources import LocalResources


@dataclass(frozen=True, kw_only=True)
class ReportSettings(LocalResources):
    section = "report"

    out: str | None = option(None, "The page to write. Default: RUN/report.html.", metavar="FILE")
    store: str | None = option(None, "The run's store, if it has moved.", metavar="PATH")
    baseline: bool = option(
        True, "Whether to train a model without the graph, to compare the run with."
    )
