"""Whole jobs from tables, as users run them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import polyprep

ROOT = Path(__file__).parents[2]


def blocks(language):
    page = (ROOT / "docs/guide/tutorial.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_tutorial_runs_as_written(cli_here, tmp_path):
    shutil.copytree(ROOT / "data/example", tmp_path / "data/example")
    commands = [shlex.split(block.replace("\\\n", ""))[1:] for block in blocks("sh")]
    results = [cli_here(*words, "--json") for words in commands]
    precompute, late, own, _, _, _, _, checked, _, kinds, _ = results
    assert blocks("text")[-1] in precompute.stderr
    assert not any("Warning" in result.stderr for result in results)
    assert json.loads(late.stdout)["test"] == pytest.approx(0.86, abs=0.03)
    assert json.loads(own.stdout)["test"] == pytest.approx(0.6, abs=0.06)
    assert json.loads(kinds.stdout)["test"] > 0.6

    december, bills = rows(tmp_path / "december.csv"), rows("data/example/bills-december.csv")
    assert [(row["id"], row["time"]) for row in december] == [(b["id"], b["month"]) for b in bills]
    scores = [float(row["score_1"]) for row in december]
    auc = roc_auc_score([int(bill["late"]) for bill in bills], scores)
    assert auc > 0.8
    assert f"{auc:.3f}"[:4] in checked.stdout
    assert len(rows(tmp_path / "why.csv")) >= 3 * len(december)
    assert {row["prediction"] for row in rows("kinds.csv")} == {"business", "charity", "personal"}

    exec(blocks("python")[0], {})
    np.testing.assert_allclose(pq.read_table("december.parquet")["score_1"], scores, atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*standardize")
def test_twitch_tables_need_only_flags(data_dir, tmp_path):
    nodes = data_dir / "twitch-DE/musae_DE_target.csv"
    store = polyprep.precompute(
        edges=data_dir / "twitch-DE/musae_DE_edges.csv",
        features=nodes,
        id_column="new_id",
        label_column="mature",
        transform="standardize",
        store=tmp_path / "twitch.zarr",
    )
    assert polyprep.open_store(store).channel_names == ("days", "views", "partner")
    run = polyprep.train(store=store, epochs=5, out=tmp_path / "run")
    polyprep.predict(run, out=tmp_path / "mature.csv")
    predicted = rows(tmp_path / "mature.csv")
    assert [row["id"] for row in predicted] == [row["new_id"] for row in rows(nodes)]
    assert {row["prediction"] for row in predicted} == {"True", "False"}
    assert run.test > 0.55
