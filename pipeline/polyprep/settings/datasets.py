"""The settings of `datasets`."""

from dataclasses import dataclass

from polyprep.settings.base import Settings, option


@dataclass(frozen=True, kw_only=True)
class DatasetsSettings(Settings):
    data_dir: str | None = option(
        None, "The folder to look in. Default: $POLYPREP_DATA_DIR, or data.", metavar="DIR"
    )
