"""The settings of `datasets`, which every command that reads a named set shares."""

from dataclasses import dataclass

from polyprep.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class DatasetsSettings(Settings):
    section = "datasets"
    heading = "The graph"

    data_dir: str | None = option(
        None, "Where named sets are kept. Default: $POLYPREP_DATA_DIR, or data.", metavar="DIR"
    )
