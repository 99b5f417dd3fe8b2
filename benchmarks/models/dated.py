"""The dated tasks of docs/results/accuracy.md, with no hand-made feature.

python -m benchmarks.models.dated DATA [--tasks ...] [--models mlp,trees,blend] [--snapshots N]

DATA holds f1/ and bitcoin-otc/, each with its task tables of an id, a date, a label and a split.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from statistics import mean, stdev

import pandas as pd

import polyprep

RATINGS = "bitcoin-otc/soc-sign-bitcoinotc.csv"
F1_GRAPH = """
target = "driver"
time_column = "date"
nodes = {{ driver = {{ labels = '{f1}/{task}.csv' }}, constructor = {{}}, race = {{}} }}

[edges.results]
file = '{f1}/results.csv'
from = "driver"
to = "constructor"
time_from = '{f1}/races.csv'
categorical = "statusId"

[edges.qualifying]
file = '{f1}/qualifying.csv'
from = "driver"
to = "constructor"
time_from = '{f1}/races.csv'

[edges.standings]
file = '{f1}/driver_standings.csv'
from = "driver"
to = "race"
time_from = '{f1}/races.csv'
"""
TASKS = "driver-dnf", "driver-top3", "driver-position", "accounts", "ratings"


def inputs(task: str, data: Path, folder: Path) -> dict[str, object]:
    if task == "ratings":
        ratings = pd.read_csv(data / RATINGS, names=["source", "target", "rating", "time"])
        ratings["label"] = ratings["rating"] < 0
        return {
            "edges": ratings,
            "labels": ratings,
            "row_ids": "source,target",
            "time_column": "time",
        }
    if task == "accounts":
        columns = {"source_column": "1", "target_column": "2", "time_column": "edges=4,labels=date"}
        return {"edges": data / RATINGS, "labels": data / "bitcoin-otc/accounts.csv", **columns}
    (folder / "f1.toml").write_text(F1_GRAPH.format(f1=data.resolve() / "f1", task=task))
    return {"graph": folder / "f1.toml"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--models", default="mlp,trees,blend")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--snapshots", type=int)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for task in given.tasks.split(","):
        metric, scale = ("mae", 1) if task == "driver-position" else ("roc-auc", 100)
        with tempfile.TemporaryDirectory() as name:
            folder, threads = Path(name), given.threads
            options = inputs(task, given.data, folder) | {"snapshots": given.snapshots}
            store = polyprep.precompute(**options, store=folder / "store", threads=threads)
            for model in given.models.split(","):
                how = {"model": model, "metric": metric, "runs": given.runs, "threads": threads}
                run = polyprep.train(store=store, out=folder / model, **how)
                tests = [scale * each.test for each in run.runs]
                print(
                    f"{task}, {model}: validation {scale * run.valid:.2f}, "
                    f"test {mean(tests):.2f} ± {stdev(tests):.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
