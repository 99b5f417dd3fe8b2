"""A column of dates: how late each is, and where it falls in the year, the week and the day."""

from dataclasses import dataclass

import numpy as np

from polyprep.core.times import DAY
from polyprep.inputs.encoding.encoder import Encoder
from polyprep.inputs.tables.dates import DateOrder
from polyprep.inputs.tables.numbers import FloatRows
from polyprep.inputs.tables.table import Cells
from polyprep.inputs.tables.times import TimeReader, look_like_times

_YEAR = 365.2425 * DAY
_CYCLES = {"season": _YEAR, "weekday": 7 * DAY, "hour": DAY}
_LARGEST_DAY_COUNT = 10**6  # Years and a spreadsheet's day numbers are all below this.


@dataclass(kw_only=True)
class DateEncoder(Encoder):
    """A cell is parsed to epoch seconds. A missing date gets zeros, near each channel's mean."""

    kind = "date"

    origin: int | None = None  # the day of the mean, in epoch seconds
    has_clock: bool = False  # whether any time is not midnight
    first: DateOrder | None = None  # in a date such as 01/02/2024
    format: str | None = None  # as --date-format gave it

    def __post_init__(self) -> None:
        self._times = TimeReader(self.first, self.format)

    def channel_names(self) -> list[str]:
        waves = [f"{cycle}_{wave}" for cycle in self._cycles() for wave in ("sin", "cos")]
        return [f"{self.name}:{part}" for part in ("years", *waves)]

    def parse(self, cells: Cells) -> FloatRows:
        seconds = self._times.read(cells)
        known = seconds[~np.isnan(seconds)]
        if known.any() and abs(known).max() < _LARGEST_DAY_COUNT and not look_like_times(cells):
            at = int(np.nanargmax(abs(seconds)))
            raise cells.error(
                at,
                f"{cells.shown(at)} is too small for epoch seconds. A year, or a count of days "
                "as in a spreadsheet, is a feature as it stands: leave the column out of --dates.",
            )
        if self.origin is None:
            self.format = cells.table.date_format
            self.has_clock |= bool((known % DAY).any())
        return seconds[:, None]

    def fit(self, means: FloatRows) -> None:
        self.origin, self.first = int(DAY) * round(means[0] / DAY), self._times.order

    def expand(self, parsed: FloatRows) -> FloatRows:
        periods = [_CYCLES[cycle] for cycle in self._cycles()]
        angles = [2 * np.pi * (parsed % period) / period for period in periods]
        waves = [wave(angle) for angle in angles for wave in (np.sin, np.cos)]
        years = (parsed - (self.origin or 0)) / _YEAR
        return np.asarray(np.nan_to_num(np.hstack([years, *waves])))

    def _cycles(self) -> list[str]:
        return [cycle for cycle in _CYCLES if cycle != "hour" or self.has_clock]
