"""The tables of docs/results/accuracy.md: every basis with default settings, or the tuned configs.

Stores and finished runs are kept under --work, so the same command carries on after a stop.
"""

import argparse
from pathlib import Path
from statistics import mean, stdev

from scipy import stats

import polyprep
from polyprep.nn.bases import BASES
from polyprep.paper.fullgraph.published import ACCURACY

SPLITS = {
    "chameleon": "balanced",
    "squirrel": "balanced",
    "actor": "balanced",
    "citeseer": "balanced",
    "pubmed": "balanced",
    "chameleon_filtered": "default",
    "minesweeper": "default",
}
MODELS = {"no graph": {"order": 0}} | {name: {"basis": name} for name in BASES}
CONFIGS = Path(__file__).parents[2] / "configs"
# PageRank's α is the same filter in every basis, so it would hide their differences.
LEARNED = {"alpha": "channel", "weight_decay": 5e-5}


def interval(result):
    """The mean test score in percent, with Student's 95% interval."""
    scores = [100 * run.test for run in result.runs]
    half = stats.t.ppf(0.975, len(scores) - 1) * stdev(scores) / len(scores) ** 0.5
    return f"{mean(scores):.1f} ± {half:.1f}"


def train(arguments, dataset, name, **options):
    store = arguments.work / f"{dataset}.zarr"
    resources = {"threads": arguments.threads}
    polyprep.precompute(
        dataset=dataset, data_dir=arguments.data_dir, store=store, dtype="float16", **resources
    )
    out = arguments.work / "runs" / dataset / name
    return polyprep.train(store=store, runs=arguments.runs, out=out, **resources, **options)


def bases_row(arguments, dataset):
    split = SPLITS[dataset]
    results = (train(arguments, dataset, k, split=split, **LEARNED, **v) for k, v in MODELS.items())
    return [dataset, *map(interval, results)]


def tuned_row(arguments, dataset):
    result = train(arguments, dataset, "tuned", config=CONFIGS / f"{dataset}.toml")
    published = 100 * ACCURACY["optbasis", dataset].mean
    return [dataset, interval(result), f"{published:.2f}", f"{100 * result.test - published:+.1f}"]


def show(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", help="default: all of the table's")
    parser.add_argument("--tuned", action="store_true", help="run configs/<dataset>.toml")
    parser.add_argument("--runs", type=int, default=3, help="splits, at least 2")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--data-dir")
    parser.add_argument("--work", type=Path, default=Path("runs/bases-table"))
    arguments = parser.parse_args()
    if arguments.runs < 2 or not set(arguments.datasets) <= set(SPLITS):
        parser.error(f"--runs must be at least 2, and the data sets among {', '.join(SPLITS)}")
    if arguments.tuned:
        row, header = tuned_row, ["mini-batch", "published OptBasisGNN", "difference"]
        datasets = [name for name, split in SPLITS.items() if split == "balanced"]
    else:
        row, header, datasets = bases_row, list(MODELS), list(SPLITS)
    show(["", *header])
    show(["---"] * (len(header) + 1))
    for dataset in arguments.datasets or datasets:
        show(row(arguments, dataset))


if __name__ == "__main__":
    main()
