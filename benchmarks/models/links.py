"""A film's rating from one wide table, with and without `--links`.

python -m benchmarks.models.links DATA/imdb/movie_metadata.csv [--models mlp,trees]

Repeated films are dropped, so that no twin lies on both sides of the split. Only columns that are
known before a film is released are features.
"""

import argparse
import tempfile
import warnings
from pathlib import Path
from statistics import stdev

import pandas as pd

import polyprep

COLUMNS = {
    "label_column": "imdb_score",
    "id_column": "movie_imdb_link",
    "feature_columns": "duration,budget,title_year,color,language,country,content_rating,genres",
    "categorical": "color,language,country,content_rating",
    "text": "genres",
    "missing": "indicator",
    "transform": "log",
}
LINKS = "director_name,actor_*_name,plot_keywords"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--models", default="mlp,trees")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    films = pd.read_csv(given.table).drop_duplicates("movie_imdb_link")
    with tempfile.TemporaryDirectory() as folder:
        store = polyprep.precompute(features=films, links=LINKS, store=f"{folder}/s", **COLUMNS)
        for model in given.models.split(","):
            for name, order in ("with links", None), ("without", 0):
                how = {"model": model, "order": order, "runs": given.runs, "threads": given.threads}
                run = polyprep.train(store=store, out=f"{folder}/{model} {name}", **how)
                print(
                    f"{model}, {name}: validation {run.valid:.3f}, "
                    f"test {run.test:.3f} ± {stdev(each.test for each in run.runs):.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
