"""The settings of `report`."""

from dataclasses import dataclass

from polyprep.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    section = "report"

    out: str | None = option(None, "The page to write. Default: RUN/report.html.", metavar="FILE")
