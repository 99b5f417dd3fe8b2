"""Joins an edge table to a node table on generated string ids, beside a pandas merge.

    python -m benchmarks.inputs.id_join [--nodes 20000000] [--edges 20000000] [--memory 1GiB]
        [--only polyprep|pandas|precompute]

Each contender is a whole process that goes from two CSV files to node positions on disk. The last
row is the whole `polyprep precompute` command at order 2, which must stay under the same cap.
At the default sizes the ids take 1 GB with their index, so polyprep joins them on the disk.
"""

import argparse
import hashlib
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import GIB, POLYPREP, machine, measure

ROWS = 1_000_000
DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def ids(numbers):
    """24 characters each, such as account-9e3779b97f4a7c15. An odd factor keeps them distinct."""
    import pyarrow as pa

    codes = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    text = np.empty((len(numbers), 24), np.uint8)
    text[:, :8] = np.frombuffer(b"account-", np.uint8)
    for digit in range(16):
        text[:, 23 - digit] = DIGITS[(codes >> np.uint64(4 * digit)) & np.uint64(15)]
    return pa.array(text.view("S24")[:, 0]).cast(pa.string())


def generate(folder, nodes, edges):
    """Writes the tables, and gives the digest of the right answer."""
    import pyarrow as pa
    import pyarrow.csv

    def append(file, **columns):
        options = pyarrow.csv.WriteOptions(include_header=not file.tell(), quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns), file, options)

    rng, answer = np.random.default_rng(0), hashlib.sha256()
    with (folder / "nodes.csv").open("wb") as file:
        for start in range(0, nodes, ROWS):
            numbers = np.arange(start, min(start + ROWS, nodes))
            append(file, id=ids(numbers), x=rng.integers(-9, 10, len(numbers)))
    with (folder / "edges.csv").open("wb") as file:
        for start in range(0, edges, ROWS):
            pairs = rng.integers(nodes, size=(min(ROWS, edges - start), 2), dtype=np.uint32)
            append(file, source=ids(pairs[:, 0]), target=ids(pairs[:, 1]))
            answer.update(pairs)
    return answer.hexdigest()


def join_with_polyprep(folder, out, memory):
    from polyprep.core.events import quiet
    from polyprep.core.files import Location
    from polyprep.core.sizes import memory_budget
    from polyprep.inputs.locate import locate
    from polyprep.inputs.workspace import Workspace
    from polyprep.settings.inputs import InputSettings

    settings = InputSettings(edges=folder / "edges.csv", features=folder / "nodes.csv")
    workspace = Workspace(Location.of(out), out, memory_budget(memory), quiet)
    edges = locate(settings).open(workspace).edges
    return (np.column_stack(batch[:2]) for batch in edges.batches(0, edges.count))


def join_with_pandas(folder, out, memory):
    import pandas as pd

    nodes = pd.read_csv(folder / "nodes.csv", engine="pyarrow")[["id"]].reset_index()
    edges = pd.read_csv(folder / "edges.csv", engine="pyarrow")
    ends = [
        edges[[end]].merge(nodes, "left", left_on=end, right_on="id")["index"].to_numpy(np.uint32)
        for end in ("source", "target")
    ]
    np.save(out / "edges.npy", pairs := np.column_stack(ends))
    return [pairs]


JOINS = {"polyprep": join_with_polyprep, "pandas": join_with_pandas}
CONTENDERS = [*JOINS, "precompute"]


def run_one(name, folder, memory):
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory(dir=folder) as out:
        for pairs in JOINS[name](folder, Path(out), memory):
            digest.update(pairs)
    print(digest.hexdigest())


def compare(folder, options):
    answer, results = generate(folder, options.nodes, options.edges), {}
    for name in [name for name in JOINS if name in options.only]:
        command = [
            sys.executable,
            "-m",
            __spec__.name,
            "--memory",
            options.memory,
            "--run",
            name,
            folder,
        ]
        results[f"{name} join"] = result = measure(command)
        if result.output.strip() != answer:
            sys.exit(f"The {name} join gave wrong positions.")
    inputs = "--edges", folder / "edges.csv", "--features", folder / "nodes.csv"
    flags = "--store", folder / "store.zarr", "--order", 2, "--memory", options.memory
    if "precompute" in options.only:
        results["polyprep precompute"] = measure([*POLYPREP, "precompute", *inputs, *flags])

    print(f"{options.nodes:,} generated string ids, {options.edges:,} edges; {machine()}")
    print(f"{'--memory ' + options.memory:22}{'seconds':>9}{'peak GiB':>10}")
    for name, result in results.items():
        print(f"{name:22}{result.seconds:9.1f}{result.peak_bytes / GIB:10.2f}")
    if not JOINS.keys() <= {*options.only}:
        return
    ours, theirs = results["polyprep join"], results["pandas join"]
    speed, memory = theirs.seconds / ours.seconds, ours.peak_bytes / theirs.peak_bytes
    print(f"The join runs at {speed:.1f}x pandas' speed, in {memory:.2f} of its memory.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=20_000_000)
    parser.add_argument("--edges", type=int, default=20_000_000)
    parser.add_argument("--memory", default="1GiB")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--scratch", help="where the generated files go")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.run:
        run_one(options.run[0], Path(options.run[1]), options.memory)
    else:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            compare(Path(folder), options)


if __name__ == "__main__":
    main()
