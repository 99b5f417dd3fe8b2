"""The data sets of the accuracy table: how each is given to `precompute`, and what others score."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp


class DataSet(NamedTuple):
    # From the data's folder and one to write in, to the arguments of `precompute`.
    inputs: Callable[[Path, Path], dict]
    splits: int
    published: str = ""
    split: str = "default"


def named(name, **options):
    return lambda data, work: {"dataset": name, "data_dir": data, **options}


def masks(work, name, nodes, splits):
    """Several (train, valid, test) lists of nodes, as one file with a mask for each split."""
    path, every = work / f"{name}-splits.npz", np.arange(nodes)
    if not path.exists():
        parts = zip(("train", "valid", "test"), zip(*splits, strict=True), strict=True)
        np.savez(path, **{k: np.stack([np.isin(every, r) for r in v], 1) for k, v in parts})
    return path


def graph_file(work, name, text):
    path = work / f"{name}.toml"
    path.write_text(text)
    return path


def heco(name, target, nodes, edges, with_features=True, **options):
    """HeCo's files name each type by its first letter. Its splits have 20 to 60 labels a class."""

    def inputs(data, work):
        folder = data / name
        parts = ("train", "val", "test")
        splits = [[np.load(folder / f"{part}_{n}.npy") for part in parts] for n in (20, 40, 60)]
        text = f'target = "{target}"\n'
        for kind in nodes:
            features = folder / f"{kind[0]}_feat.npz"
            text += f"[nodes.{kind}]\n" + f"features = '{features}'\n" * (
                with_features and features.exists()
            )
        for relation, kind in edges.items():
            text += f"[edges.{relation}]\nfile = '{folder}/p{kind[0]}.txt'\n"
            text += f'from = "paper"\nto = "{kind}"\n'
        labels = folder / "labels.npy"
        return options | {
            "graph": graph_file(work, name, text),
            "labels": labels,
            "splits": masks(work, name, len(np.load(labels)), splits),
        }

    return inputs


def words(data, work):
    files = {part: data / f"words/{part}.npy" for part in ("edges", "features", "labels")}
    splits = [np.load(data / f"words/split{n}.npz").values() for n in range(3)]
    splits = [list(map(np.flatnonzero, split)) for split in splits]
    nodes = len(np.load(files["labels"]))
    return files | {"splits": masks(work, "words", nodes, splits), "directed": True}


def github(data, work):
    return {"edges": data / "github/git_edges.csv", "labels": data / "github/git_target.csv"}


def twitch(data, work):
    """Its features are lists of numbered words, by node."""
    stem, features = data / "twitch-DE/musae_DE", work / "twitch-DE-features.npz"
    if not features.exists():
        lists = json.loads(Path(f"{stem}_features.json").read_text())
        cells = np.array([(int(node), word) for node in lists for word in set(lists[node])])
        sp.save_npz(features, sp.csr_array((np.ones(len(cells), np.float32), cells.T)))
    files = {"edges": f"{stem}_edges.csv", "features": features, "labels": f"{stem}_target.csv"}
    return files | {"id_column": "new_id", "label_column": "mature"}


def movielens(data, work):
    stem = data / "ml-100k/ml-100k"
    text = f"""target = "user"
[nodes.user]
features = '{stem}.user'
id_column = "user_id:token"
label_column = "gender:token"
categorical = "occupation:token,zip_code:token"
[nodes.film]
features = '{stem}.item'
id_column = "item_id:token"
categorical = "release_year:token"
text = "movie_title:token_seq,class:token_seq"
[edges.rates]
file = '{stem}.inter'
from = "user"
to = "film"
source_column = "user_id:token"
target_column = "item_id:token"
"""
    return {"graph": graph_file(work, "ml-100k", text)}


ACM = {"written_by": "author", "about": "subject"}
DBLP = {"written_by": "author", "at": "conference", "uses": "term"}
SETS = {
    "cora-public": DataSet(named("cora"), 5, split="public"),
    "citeseer-public": DataSet(named("citeseer"), 5, split="public"),
    "pubmed-public": DataSet(named("pubmed"), 5, split="public"),
    "minesweeper": DataSet(named("minesweeper"), 10, "97.9, Luo et al."),
    "chameleon_filtered": DataSet(named("chameleon_filtered"), 10, "46.3, Luo et al."),
    "words": DataSet(words, 3),
    "acm": DataSet(heco("acm", "paper", ["paper", *ACM.values()], ACM), 3, "88.1, HeCo"),
    "dblp": DataSet(heco("dblp", "author", ["paper", *DBLP.values()], DBLP, paths=4), 3),
    "dblp-featureless": DataSet(heco("dblp", "author", ["paper", *DBLP.values()], DBLP, False), 3),
    "chameleon": DataSet(named("chameleon", directed=True), 10, "79.7, Dir-GNN"),
    "squirrel": DataSet(named("squirrel", directed=True), 10, "75.3, Dir-GNN"),
    "github": DataSet(github, 3),
    "ml-100k": DataSet(movielens, 5),
    "cora": DataSet(named("cora"), 10),
    "citeseer": DataSet(named("citeseer"), 10),
    "pubmed": DataSet(named("pubmed"), 10),
    "actor": DataSet(named("actor"), 10),
    "amherst41": DataSet(named("amherst41"), 5),
    "twitch-DE": DataSet(twitch, 5),
}
