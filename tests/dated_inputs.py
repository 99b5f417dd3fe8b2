"""Seeded payments and dated rows, and their histories worked out row by row with pandas."""

import numpy as np
import pandas as pd

import polyprep

START, DAY = pd.Timestamp("2024-01-01"), pd.Timedelta(days=1)
HALF_LIFE_DAYS = {"1h": 1 / 24, "1d": 1, "7d": 7, "30d": 30, "120d": 120, "1y": 365, "4y": 1461}


def payments(seed=0, count=900, accounts=40):
    """With a hub, many ties, blanks, negative amounts, and accounts that never pay or are paid."""
    rng = np.random.default_rng(seed)
    ends = np.where(rng.random((2, count)) < 0.3, 0, rng.integers(0, accounts - 5, (2, count)))
    amount = np.where(rng.random(count) < 0.2, np.nan, rng.normal(20, 50, count).round(2))
    when = START + DAY * rng.integers(0, 200, count)
    table = {"source": ends[0], "target": ends[1], "at": when, "amount": amount}
    return pd.DataFrame(table | {"late": rng.random(count) < 0.3})


def account_rows(seed=0, count=150, accounts=40):
    rng = np.random.default_rng(seed + 1)
    when = START + 5 * DAY * rng.integers(0, 42, count)
    rows = pd.DataFrame({"id": rng.integers(0, accounts, count), "at": when}).drop_duplicates()
    return rows.assign(label=rng.integers(0, 2, len(rows)))


def dated_store(store, edges, labels, **options):
    made = polyprep.precompute(edges=edges, labels=labels, time_column="at", store=store, **options)
    return polyprep.open_store(made)


def frame(store, view):
    values = store.read(view=view)[:, 0]
    return pd.DataFrame(values, columns=store.view(view).channel_names)


def expected_channel(name, past, time):
    """One channel, from its name and the events before `time`."""
    name, _, life = name.removesuffix(")").partition(" (")
    ages = (time - past["at"]) / DAY
    if name.startswith("days since"):
        return (ages.min() if name.endswith("last") else ages.max()) if len(past) else -1
    life = HALF_LIFE_DAYS[life] if life else np.inf
    if name == "count":
        return (0.5 ** (ages / life)).sum()
    kind, column = name.split(" ", 1)
    values = past[column].dropna().astype(float)
    ages = ages[values.index]
    if not len(values):
        return 0
    if kind == "last":
        return values[ages == ages.min()].mean()
    if kind == "sum":
        return (values * 0.5 ** (ages / life)).sum()
    return np.average(values, weights=0.5 ** ((ages - ages.min()) / life))


def assert_history(store, view, events, on, delay=0 * DAY, every=7):
    """`on` maps each of the events' id columns to the rows' id column that it must equal."""
    found, rows = frame(store, view), pd.DataFrame(store.row_keys())
    for place, row in rows.iloc[::every].iterrows():
        time = row["time"] - delay
        own = np.logical_and.reduce([events[theirs] == row[ours] for theirs, ours in on.items()])
        past = events[own & (events["at"] < time)]
        expected = [expected_channel(name, past, time) for name in found]
        np.testing.assert_allclose(found.loc[place], expected, rtol=1e-5, atol=1e-4, err_msg=view)
