"""`--like` on the same data, saved another way, gives the same scores and the same roles."""

import numpy as np
import pandas as pd
import pytest

import polyprep
from dated_inputs import account_rows, payments

ACCOUNTS = 150


def node_tables():
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(
        {"id": np.arange(ACCOUNTS) * 7, "size": rng.normal(size=ACCOUNTS).round(3)}
    )
    nodes["region"] = rng.choice(["north", "south", "west"], ACCOUNTS)
    labels = pd.DataFrame({"id": nodes["id"], "visits": rng.integers(0, 6, ACCOUNTS)})
    edges = pd.DataFrame(rng.choice(nodes["id"], (600, 2)), columns=["source", "target"])
    return {"edges": edges, "features": nodes, "labels": labels}


TASKS = {
    "nodes": (
        node_tables(),
        {"categorical": "region", "signals": "features,degree,labels", "order": 2},
        {"task": "regression"},
    ),
    "dated rows": (
        {"edges": payments(), "labels": account_rows()},
        {"time_column": "at", "label_delay": "5d"},
        {},
    ),
}


def saved(tables, folder, rng=None):
    """With `rng`: shuffled both ways, in another letter case, perhaps as Parquet with text ids."""
    folder.mkdir()
    files = {}
    for part, table in tables.items():
        files[part] = folder / f"{part}.csv"
        if rng is not None:
            table = table.sample(frac=1, random_state=rng)[rng.permutation(table.columns)]
            if rng.random() < 0.5:
                table = table.astype(dict.fromkeys({"id", "source", "target"} & {*table}, str))
                files[part] = files[part].with_suffix(".parquet")
            table = table.rename(columns=rng.choice([str.upper, str.title]))
        (table.to_csv if files[part].suffix == ".csv" else table.to_parquet)(
            files[part], index=False
        )
    return files | {"store": folder / "store.zarr"}


def outcome(run, store):
    table = polyprep.predict(run, store=store, with_splits=True).to_pandas().astype({"id": int})
    return table.sort_values([key for key in ("id", "time") if key in table], ignore_index=True)


@pytest.mark.parametrize("task", TASKS)
def test_the_same_data_saved_another_way(tmp_path, task):
    tables, reading, training = TASKS[task]
    store = polyprep.precompute(**saved(tables, tmp_path / "first"), **reading)
    run = polyprep.train(store=store, epochs=2, hidden=8, out=tmp_path / "run", **training)
    expected = outcome(run, store)
    for seed in range(4):
        files = saved(tables, tmp_path / str(seed), np.random.default_rng(seed))
        found = outcome(run, polyprep.precompute(like=run, **files))
        pd.testing.assert_frame_equal(found, expected, atol=1e-4)
