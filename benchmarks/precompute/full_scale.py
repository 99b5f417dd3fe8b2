"""A generated graph of ogbn-papers100M's shape, through the real commands, with a kill -9.

python -m benchmarks.precompute.full_scale [--scale 1.0] [--precision half] [--memory 8.5GiB]
[--folder .]

It precomputes, is killed in the basis stage, resumes, checks v_1 and v_2 against the generator,
times a bare gather of the same work, and trains for two epochs. The inputs are never saved.

Its figures and a log of memory and disk lie beside the store, so the same command carries on after
any interruption, and the times are those of all attempts together. At the end it deletes the store.
"""

import argparse
import json
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

import polyprep
from benchmarks.fixtures import papers100m, scaled_memory
from benchmarks.measuring import GIB, POLYPREP, machine
from benchmarks.precompute import source_check
from benchmarks.precompute.ceiling import bare_seconds
from benchmarks.precompute.journal import Journal

ORDER = 10
# Hop 8 of 10, in the fourth of eight groups: late enough in a block to follow any checkpoint.
KILL_AFTER = "basis/features/*/vectors/c.0.8.3"
GRAPH_DONE = "graph/*/done/complete"
SAVED = GRAPH_DONE, "basis/*/*/done/*", "work/tmp/blocks/*/*/*/*/state"


def last_written(store: Path, *patterns: str) -> float:
    """When the latest of these files was written, or 0."""
    with suppress(FileNotFoundError):
        times = [file.stat().st_mtime for pattern in patterns for file in store.glob(pattern)]
        return max(times, default=0.0)
    return 0.0


def precompute(journal: Journal, command: list[object], store: Path) -> dict:
    def stage() -> str:
        return "basis" if last_written(store, GRAPH_DONE) else "start-up and graph"

    def until_killed() -> float:
        run = journal.run(command, stage, lambda: bool(last_written(store, KILL_AFTER)))
        assert run.killed, "the job ended before it could be killed"
        return time.time() - last_written(store, *SAVED)

    journal.step("seconds lost to the kill", until_killed)
    return journal.step("precompute", lambda: json.loads(journal.run(command, stage).output))


def train(journal: Journal, store: Path, memory: str, order: int) -> float:
    """Returns the test accuracy."""
    shutil.rmtree(out := store.with_name("run"), ignore_errors=True)
    flags = "--store", store, "--order", order, "--epochs", 2, "--hidden", 256, "--memory", memory
    run = journal.run(
        [*POLYPREP, "train", *flags, "--out", out, "--json"], lambda: f"train {order}"
    )
    shutil.rmtree(out)
    return json.loads(run.output)["test"]


def report(figures: dict) -> None:
    steps, seconds, peaks = figures["steps"], figures["seconds"], figures["peak_bytes"]
    result, lost = steps["precompute"], steps["seconds lost to the kill"]
    plan, basis, bare = result["plan"], seconds["basis"] - lost, steps["bare gather"]
    print(f"{result['entries']:,} entries, {result['rows']:,} rows, width {plan['block_channels']}")
    for name, taken in seconds.items():
        print(f"{name}: {taken:.0f} s, peak {peaks[name] / GIB:.2f} GiB")
    print(f"the kill lost {lost:.0f} s; without that, the basis stage took {basis:.0f} s")
    print(f"a bare float32 gather takes {bare:.0f} s: the basis stage took {basis / bare:.2f}x")
    print(
        f"planned memory {plan['peak_memory_bytes'] / GIB:.2f} GiB; peak disk "
        f"{figures['peak_disk'] / GIB:.1f} GiB, planned {plan['peak_disk_bytes'] / GIB:.1f}"
    )
    print(f"v_1 and v_2: {steps['check']}")
    print(f"test accuracy {steps[f'train {ORDER}']:.4f}; without the graph {steps['train 0']:.4f}")


def refuse_after_a_crash(folder: Path) -> None:
    """A run that the machine did not survive may have been the cause."""
    for figures in folder.glob("full-scale-*/figures.json"):
        if (journal := Journal(figures.parent)).was_cut_off_by_a_restart():
            last = journal.log.read_text().splitlines()[-5:] if journal.log.exists() else []
            sys.exit(
                "\n".join([f"The machine went down during {figures.parent}:", *last])
                + "\nAdd --after-restart to run anyway."
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--precision", choices=["half", "single"], default="half")
    parser.add_argument("--memory", help="default: 8.5GiB, scaled so that the blocks stay as wide")
    parser.add_argument("--folder", type=Path, default=Path())
    parser.add_argument("--after-restart", action="store_true")
    given = parser.parse_args()
    graph, memory = papers100m(given.scale), given.memory or scaled_memory(8.5, given.scale)
    if not given.after_restart:
        refuse_after_a_crash(given.folder)
    folder = given.folder / f"full-scale-{given.scale:g}-{given.precision}-{memory}"
    journal, path = Journal(folder), folder / "store.zarr"
    print(f"{machine()}; {graph.name}; --memory {memory}; log in {journal.log}", flush=True)
    command = [*POLYPREP, "precompute", "--dataset", graph.name, "--order", ORDER, "--json"]
    command += ["--precision", given.precision, "--memory", memory, "--store", path]
    result = precompute(journal, command, path)
    journal.step("check", lambda: source_check.check(graph, polyprep.open_store(path)))
    journal.step("bare gather", lambda: bare_seconds(result))
    for order in 0, ORDER:
        journal.step(f"train {order}", lambda order=order: train(journal, path, memory, order))
    shutil.rmtree(path, ignore_errors=True)
    report(journal.figures)


if __name__ == "__main__":
    main()
