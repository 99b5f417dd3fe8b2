"""`score` by id beside `predict(nodes=...)`, on a generated store under a memory cap.

    python -m benchmarks.scoring.scoring --nodes 5000000 --memory 1GiB

The store has text ids, 16 channels and order 3, so that making it takes little of the time.
Scoring runs in a process of its own, whose peak memory includes building the lookup.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import compute, parquet

from benchmarks.measuring import GIB, machine, measure

CHANNELS, ORDER, LABELLED = 16, 3, 20_000


def names(nodes: np.ndarray) -> pa.Array:
    return compute.binary_join_element_wise("account-", pa.array(nodes).cast(pa.string()), "")


def prepare(folder: Path, nodes: int) -> None:
    import polyprep

    rng = np.random.default_rng(0)
    features = rng.standard_normal((CHANNELS, nodes), np.float32)
    label = pa.array(features[0] + features[1] > 1, mask=np.arange(nodes) >= LABELLED)
    columns = {f"x{channel}": values for channel, values in enumerate(features)}
    table = pa.table({"id": names(np.arange(nodes)), **columns, "label": label})
    parquet.write_table(table, folder / "nodes.parquet", compression="none", use_dictionary=False)
    ends = {end: names(rng.integers(nodes, size=nodes)) for end in ("source", "target")}
    parquet.write_table(pa.table(ends), folder / "edges.parquet", use_dictionary=False)
    del features, columns, table, ends
    files = {"edges": folder / "edges.parquet", "features": folder / "nodes.parquet"}
    polyprep.precompute(**files, order=ORDER, nodes="all", store=folder / "store.zarr")
    polyprep.train(store=folder / "store.zarr", out=folder / "run", epochs=2)


def timed(function, *arguments, **options) -> tuple[float, int, object]:
    """Seconds, the bytes read (from the disk or its cache), and the result."""
    read, started = psutil.Process().io_counters().read_chars, time.perf_counter()
    result = function(*arguments, **options)
    seconds = time.perf_counter() - started
    return seconds, psutil.Process().io_counters().read_chars - read, result


def score(folder: Path, nodes: int, memory: str) -> dict[str, float]:
    import polyprep

    load_run, run, rng = polyprep.load_run, folder / "run", np.random.default_rng(1)
    building, _, _ = timed(load_run, run, memory=memory)
    loading, _, model = timed(load_run, run, memory=memory)
    ids = names(rng.choice(nodes, 12_001, replace=False)).to_pylist()
    model.score(ids.pop())
    seconds, read, _ = zip(*(timed(model.score, [one]) for one in ids[10_000:]), strict=True)
    batches = [timed(model.score, ids[at : at + 1000]) for at in range(0, 10_000, 1000)]
    return {
        "building": building,
        "loading": loading,
        "median": np.median(seconds),
        "p99": np.quantile(seconds, 0.99),
        "read": max(read),
        "thousand": np.median([batch[0] for batch in batches]),
        "scores": batches[0][2].select(["id", "score_True"]).to_pydict(),
    }


def predict(folder: Path, ids: list[str]) -> dict[str, float]:
    import polyprep

    polyprep.predict(folder / "run", nodes=ids[1:2])  # loads the libraries
    one, read, _ = timed(polyprep.predict, folder / "run", nodes=ids[:1])
    thousand, _, found = timed(polyprep.predict, folder / "run", nodes=ids)
    scores = dict(zip(*found.table.select(["id", "score_True"]).to_pydict().values(), strict=True))
    return {"one": one, "read": read, "thousand": thousand, "scores": [scores[i] for i in ids]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5_000_000)
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--score-in", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.score_in:
        print(json.dumps(score(given.score_in, given.nodes, given.memory)))
        return
    with tempfile.TemporaryDirectory() as name:
        prepare(folder := Path(name), given.nodes)
        child = measure([sys.executable, "-m", __spec__.name, *sys.argv[1:], "--score-in", folder])
        ours = json.loads(child.output)
        theirs = predict(folder, ours["scores"]["id"])
        lookup = sum(f.stat().st_size for f in (folder / "store.zarr/lookup").rglob("*"))
    gap = np.abs(np.subtract(ours["scores"]["score_True"], theirs["scores"])).max()
    print(f"{machine()}. {given.nodes:,} generated rows, {CHANNELS} channels, order {ORDER}.\n")
    print("| | `score` | `predict(nodes=...)` |\n|---|---|---|")
    print(f"| One id, median | {1e3 * ours['median']:.2f} ms | {1e3 * theirs['one']:,.0f} ms |")
    print(f"| One id, 99th percentile | {1e3 * ours['p99']:.2f} ms | |")
    print(f"| Read for one id | {ours['read'] / 1e3:,.0f} kB | {theirs['read'] / 1e6:,.0f} MB |")
    rates = (f"{1000 / each['thousand']:,.0f}" for each in (ours, theirs))
    print(f"| Rows a second, for 1,000 ids | {' | '.join(rates)} |\n")
    print(
        f"The lookup ({lookup / GIB:.2f} GiB) took {ours['building']:.1f} s to build, and a later "
        f"`load_run` {ours['loading']:.2f} s. The scoring process peaked at "
        f"{child.peak_bytes / GIB:.2f} GiB under a cap of {given.memory}. Scores differ from "
        f"`predict`'s by at most {gap:.1g}."
    )


if __name__ == "__main__":
    main()
