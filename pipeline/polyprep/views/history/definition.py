"""Histories worked out straight from their definition, for `verify`: no order, and no kernel."""

import numpy as np

from polyprep.core.arrays import Floats, Keys
from polyprep.views.history import sweep
from polyprep.views.history.events import Events, StoredEvents


def history_by_definition(
    stored: StoredEvents, keys: Keys, times: Floats, half_lives: list[float], time_scale: float
) -> Floats:
    """All the sweep's figures, for a few rows."""
    lives, columns = np.full(sweep.LANES, np.inf), len(stored.shape.record.columns)
    lives[: len(half_lives)] = half_lives
    out = np.zeros((len(keys), sweep.FIRST_COLUMN + sweep.PER_COLUMN * columns))
    for figures, key, time in zip(out, keys, times, strict=True):
        chunks = map(stored.read, stored.chunks_of(np.array([key])).tolist())
        parts = [c.take(np.flatnonzero((c.keys == key) & (c.times < time))) for c in chunks]
        past = Events.joined([Events.zeros(0, columns), *parts])
        ages = time - past.times
        figures[: sweep.LANES] = [np.exp2(-ages / life).sum() for life in lives]
        since = (ages.min() * time_scale, ages.max() * time_scale) if len(ages) else sweep.NEVER
        figures[[sweep.SINCE_LAST, sweep.SINCE_FIRST]] = since
        by_column = figures[sweep.FIRST_COLUMN :].reshape(columns, sweep.PER_COLUMN)
        for own, values in zip(by_column, past.values.T, strict=True):
            if (known := ~np.isnan(values)).any():
                own[:] = _column_figures(values[known].astype(float), ages[known], lives)
    return out.clip(-sweep.LARGEST, sweep.LARGEST)


def _column_figures(values: Floats, ages: Floats, lives: Floats) -> list[float]:
    means = [np.average(values, weights=np.exp2((ages.min() - ages) / life)) for life in lives]
    sums = [values @ np.exp2(-ages / life) for life in lives]
    return [*means, *sums, values[ages == ages.min()].mean()]
