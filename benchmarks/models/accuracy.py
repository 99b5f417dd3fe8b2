"""The main table of docs/results/accuracy.md: two commands and no tuning, on public data sets.

    python -m benchmarks.models.accuracy [SET ...] [--splits N] [--models default,half,mlp,blend]

`default` is precompute and train with no further flags, and `half` adds --precision half. `mlp`
and `blend` train on a store made with --signals all. Stores and scores are kept under --work, so
the same command carries on after a stop. Times are a split's median, in processor seconds.
"""

import argparse
import json
import os
import shutil
import time
from functools import cache
from pathlib import Path
from statistics import mean, median, stdev

import polyprep
from benchmarks.measuring import machine
from benchmarks.models.accuracy_sets import SETS

STORES = {"default": {}, "half": {"precision": "half"}, "all": {"signals": "all"}}
# Each column's store and --model.
MODELS = {
    "default": ("default", "mlp"),
    "half": ("half", "mlp"),
    "mlp": ("all", "mlp"),
    "blend": ("all", "blend"),
}


@cache
def store_for(data_dir, work, name, kind):
    store = work / f"{name.removesuffix('-public')}-{kind}.zarr"
    inputs = SETS[name].inputs(data_dir.resolve(), work.resolve())
    polyprep.precompute(**inputs, **STORES[kind], store=store, threads=1)
    return store


def train(store, model, split, seed, out):
    started = time.process_time()
    result = polyprep.train(store=store, model=model, split=split, seed=seed, out=out, threads=1)
    seconds = time.process_time() - started
    shutil.rmtree(out)
    candidates = {each.name: [each.valid, each.weight] for each in result.candidates}
    return {"valid": result.valid, "test": result.test, "seconds": seconds} | candidates


def warm_up(work):
    """Import and compile now what the first timed run would otherwise pay for."""
    store, out = work / "warm-up.zarr", work / f"warm-up-{os.getpid()}"
    polyprep.precompute(dataset="generated:nodes=200,channels=2", signals="all", store=store)
    polyprep.train(store=store, model="blend", epochs=1, split="random", out=out, threads=1)
    shutil.rmtree(out)


def measure(arguments, name, column, split):
    """The scores and the time on one split."""
    (kind, model), kept = MODELS[column], arguments.work / f"{name}-{column}-{split}.json"
    if not kept.exists():
        store = store_for(arguments.data_dir, arguments.work, name, kind)
        shutil.rmtree(out := kept.with_suffix(""), ignore_errors=True)  # or its time would be short
        kept.write_text(json.dumps(train(store, model, SETS[name].split, split, out)))
    return json.loads(kept.read_text())


def cell(found, part):
    scores = [100 * each[part] for each in found]
    spread = f" ± {stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{mean(scores):.1f}{spread} ({median(each['seconds'] for each in found):.0f} s)"


def show(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--splits", type=int, default=10, help="the most of each set's splits")
    parser.add_argument("--models", type=lambda text: text.split(","), default="default,blend")
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument(
        "--data-dir", type=Path, default=os.environ.get("POLYPREP_DATA_DIR", "data")
    )
    parser.add_argument("--work", type=Path, default=Path("runs/accuracy"))
    arguments = parser.parse_args()
    if not (set(arguments.sets) <= set(SETS) and set(arguments.models) <= set(MODELS)):
        parser.error(f"the sets are {', '.join(SETS)}, and the models {', '.join(MODELS)}")
    arguments.work.mkdir(parents=True, exist_ok=True)
    warm_up(arguments.work)
    print(machine())
    show(["", "splits", *arguments.models, "best published"])
    show(["---"] * (len(arguments.models) + 3))
    for name in arguments.sets:
        splits = range(min(SETS[name].splits, arguments.splits))
        found = [[measure(arguments, name, c, s) for s in splits] for c in arguments.models]
        cells = [cell(each, arguments.part) for each in found]
        show([name, str(len(found[0])), *cells, SETS[name].published])


if __name__ == "__main__":
    main()
