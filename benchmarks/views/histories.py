"""Histories of generated payments under a memory cap: beside Polars and DuckDB, and killed.

python -m benchmarks.views.histories [--nodes 5000000] [--parts job,dates,kill,polars,duckdb]

There are 14 events and 2 dated rows for each node. The peers need `pip install polars duckdb`.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import polyprep
from benchmarks.measuring import GIB, POLYPREP, Measured, machine, measure
from benchmarks.views.resuming import kill_and_resume

START, SPAN = 1_700_000_000, 2 * 365 * 86400  # seconds
_BATCH = 2_000_000


def save_events(folder: Path, nodes: int) -> None:
    """In no order of time. Targets are skewed: the busiest gets about one event in 170."""
    rng, count = np.random.default_rng(0), 14 * nodes
    columns = {"source": "int64", "target": "int64", "at": "int64", "amount": "float32"}
    with parquet.ParquetWriter(folder / "events.parquet", pa.schema(columns.items())) as writer:
        for size in np.diff([*range(0, count, _BATCH), count]):
            targets = (nodes * rng.random(size) ** 3).astype(np.int64)
            times, amounts = START + rng.integers(0, SPAN, size), rng.lognormal(3, 1, size)
            values = rng.integers(0, nodes, size), targets, times, amounts.astype(np.float32)
            writer.write_table(pa.table(values, names=list(columns)))


def save_rows(folder: Path, nodes: int, dates: int) -> None:
    """Each node has a row in the first half of the dates, and one in the second."""
    rng, ids = np.random.default_rng(1), np.tile(np.arange(nodes), 2)
    date = rng.integers(0, dates // 2, 2 * nodes) + np.repeat([0, dates // 2], nodes)
    times = START + (date + 1) * (SPAN // dates)
    table = pa.table({"id": ids, "at": times, "label": rng.integers(0, 2, 2 * nodes)})
    parquet.write_table(table.take(rng.permutation(2 * nodes)), folder / "rows.parquet")


def command(folder: Path, memory: str) -> list[object]:
    inputs = "--edges", folder / "events.parquet", "--labels", folder / "rows.parquet"
    flags = "--time-column", "at", "--store", folder / "s", "--memory", memory, "--json"
    return [*POLYPREP, "precompute", *inputs, *flags]


def report(label: str, run: Measured) -> None:
    print(f"{label}: {run.seconds:.1f} s, peak {run.peak_bytes / GIB:.2f} GiB", flush=True)


def precompute(label: str, folder: Path, memory: str) -> None:
    shutil.rmtree(folder / "s", ignore_errors=True)
    report(label, run := measure(command(folder, memory)))
    result = json.loads(run.output)
    print("   ", ", ".join(f"{s['name']} {s['seconds']:.1f}" for s in result["stages"]), flush=True)
    assert run.peak_bytes <= result["plan"]["memory_bytes"]


def compare_with(peer: str, folder: Path) -> None:
    report(peer, measure([sys.executable, "-m", "benchmarks.views.history_peers", peer, folder]))
    store, some = polyprep.open_store(folder / "s"), slice(0, 10_000)
    channels, ids = store.view("history/edges").channel_names, store.row_keys(some)["id"]
    ours = store.read(view="history/edges", rows=some)[:, 0, channels.index("count")]
    table = parquet.read_table(folder / "peer-target.parquet", filters=[("id", "in", set(ids))])
    theirs = table.sort_by([("id", "ascending"), ("at", "ascending")])["count"].to_numpy()
    np.testing.assert_array_equal(ours[np.argsort(ids, kind="stable")], theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--memory", default="2GiB")
    parser.add_argument("--parts", default="job,dates,kill,polars,duckdb")
    given = parser.parse_args()
    parts = given.parts.split(",")
    print(f"{machine()}; {given.nodes:,} nodes, generated")
    with tempfile.TemporaryDirectory(dir=".") as name:
        save_events(folder := Path(name), given.nodes)
        if "dates" in parts:
            save_rows(folder, given.nodes, dates=SPAN)
            precompute("a time for every row", folder, given.memory)
        save_rows(folder, given.nodes, dates=24)
        precompute("24 dates", folder, given.memory)
        for peer in {"polars", "duckdb"} & set(parts):
            compare_with(peer, folder)
        if "kill" in parts:
            kill_and_resume(command(folder, given.memory), folder / "s")


if __name__ == "__main__":
    main()
