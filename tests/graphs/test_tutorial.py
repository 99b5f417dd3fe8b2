"""Whole jobs from tables, as users run them."""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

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
    precompute, graph, no_graph, _, _, like, _ = (cli_here(*words, "--json") for words in commands)
    assert blocks("text")[-1] in precompute.stderr
    assert "Warning" not in precompute.stderr + like.stderr
    assert json.loads(graph.stdout)["test"] > json.loads(no_graph.stdout)["test"] + 0.1
    ids = [row["id"] for row in rows(ROOT / "data/example/accounts.csv")]
    june, july = rows(tmp_path / "kinds.csv"), rows(tmp_path / "july.csv")
    assert [row["id"] for row in june] == [row["id"] for row in july] == ids
    assert {row["prediction"] for row in june} == {"business", "charity", "personal"}
    same = [old["prediction"] == new["prediction"] for old, new in zip(june, july, strict=True)]
    assert 0.8 < np.mean(same) < 1
    assert "charity" in (tmp_path / "kinds.html").read_text(encoding="utf-8")

    names = {}
    exec(blocks("python")[0], names)
    assert names["predictions"]["id"].tolist() == ids
    files, frames = (polyprep.open_store(f"stores/{name}.zarr") for name in ("june", "frames"))
    assert files.views == frames.views
    assert all(np.array_equal(files.read(view=v), frames.read(view=v)) for v in files.views)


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
