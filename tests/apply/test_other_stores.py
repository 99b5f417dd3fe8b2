"""On a later store, a node whose part of the graph is unchanged keeps its score."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import polyprep
from polyprep import InputError
from polyprep.inputs.labels import TRAIN
from polyprep.runs.reader import open_run
from training_inputs import scores_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:Drift")
NODES = 90
BRIEFLY = {"epochs": 2, "hidden": 8, "out": "run"}


def week(nodes=NODES, **columns):
    """Any nodes past the first 90 have no edges. `columns` are functions of the ids."""
    ids, rng = np.arange(nodes), np.random.default_rng(0)
    edges = pd.DataFrame(rng.integers(NODES, size=(400, 2)), columns=["source", "target"])
    table = pd.DataFrame({"id": ids, "size": ids % 7 + ids // NODES, "label": ids % 2})
    table = table.assign(**{name: make(ids) for name, make in columns.items()})
    return {"edges": edges, "features": table, "store": "store", "overwrite": True}


def test_each_seed_reads_the_label_views_of_its_own_split():
    unused = {"split": lambda ids: np.array(["train", "valid", "test"])[ids % 3]}
    store = polyprep.precompute(**week(**unused), views="labels/edges")
    run = polyprep.train(store=store, split="random", seed=1, runs=2, **BRIEFLY)
    later = polyprep.precompute(**week(NODES + 9, **unused) | {"store": "later"}, like=run)
    assert polyprep.verify(later).ok
    polyprep.clean(later)
    for seed in 1, 2:
        before, after = (
            scores_of(polyprep.predict(run, store=s, seed=seed)) for s in (store, later)
        )
        np.testing.assert_allclose(after[:NODES], before, atol=1e-6)
    shutil.rmtree(next(Path("later").glob("views/*/label-views")))
    with pytest.raises(polyprep.InputError, match="label views must be made again"):
        polyprep.predict(run, store=later)


def test_no_seed_is_shown_a_label_that_it_held_out():
    store = polyprep.precompute(**week(), views="labels/edges")
    run = polyprep.train(store=store, split="random", runs=2, **BRIEFLY)

    def scores(name, seed, flipped):
        table = week(label=lambda ids: (ids + np.isin(ids, flipped)) % 2) | {"store": name}
        model = polyprep.load_run(run, store=polyprep.precompute(**table, like=run), seed=seed)
        return model.score(range(NODES)), model.score_new([{"size": 1}], [list(range(20))])

    roles = open_run(run).seed(1).evaluation().roles_of(np.arange(NODES))
    same = scores("same", 1, [])
    assert scores("held-out", 1, np.flatnonzero(roles != TRAIN)) == same
    assert scores("trained", 1, np.flatnonzero(roles == TRAIN))[0] != same[0]
    polyprep.train(store=store, split="random", runs=3, **BRIEFLY)  # for which "same" has no split
    with pytest.warns(UserWarning, match="label views from another split"):
        polyprep.predict(run, store="same")


def test_a_higher_order_leaves_each_seed_its_label_views():
    options = week() | {"views": "features,labels/edges", "transform": "standardize"}
    run = polyprep.train(store=polyprep.precompute(**options, order=1), split="random", **BRIEFLY)
    before = scores_of(polyprep.predict(run))
    polyprep.precompute(**options, order=2)
    np.testing.assert_allclose(scores_of(polyprep.predict(run)), before, atol=1e-6)
    with pytest.raises(InputError, match=r"no rule for gaps.*--missing indicator"):
        polyprep.load_run(run).score_new([{"size": None}], [[3]])


@pytest.mark.parametrize(
    ("options", "columns", "fault"),
    [
        ({"transform": "standardize"}, {}, "other means and spreads"),
        ({"dates": "on"}, {"on": lambda ids: np.datetime64("2024-01-01") + ids}, "dates in 'on'"),
        ({"missing": "mean"}, {"age": lambda ids: np.where(ids % 5, ids, np.nan)}, "gaps in"),
        ({"signals": "labels", "views": "labels/edges"}, {}, "another split"),
    ],
)
def test_a_store_that_was_overwritten_and_fitted_afresh_is_refused(options, columns, fault):
    options = options | {"order": 1}
    run = polyprep.train(store=polyprep.precompute(**week(**columns), **options), **BRIEFLY)
    polyprep.precompute(**week(NODES + 30, **columns), **options)
    with pytest.raises(InputError, match=f"overwritten after training.*{fault}.*--like"):
        polyprep.predict(run)
    with pytest.warns(UserWarning, match=fault):
        polyprep.predict(run, store="store")


def test_a_store_that_was_overwritten_like_the_run_needs_only_a_new_load():
    store = polyprep.precompute(**week(), transform="standardize", order=1)
    run = polyprep.train(store=store, **BRIEFLY)
    before, model = scores_of(polyprep.predict(run)), polyprep.load_run(run)
    polyprep.precompute(**week(NODES + 30), like=run)
    np.testing.assert_allclose(scores_of(polyprep.predict(run))[:NODES], before, atol=1e-5)
    polyprep.load_run(run)
    for call in lambda: model.score(3), lambda: model.score_new([{"size": 1}], [[3]]):
        with pytest.raises(polyprep.DamagedStoreError, match="overwritten after `load_run`"):
            call()


def test_a_path_is_not_read_in_a_graph_that_has_become_directed():
    run = polyprep.train(store=polyprep.precompute(**week(), views="features/edges"), **BRIEFLY)
    polyprep.precompute(**week(), views="features/edges", directed=True)
    with pytest.raises(InputError, match="edges was undirected in training"):
        polyprep.predict(run, store="store")


def test_new_nodes_need_no_labels_unless_the_run_reads_label_views():
    store = polyprep.precompute(**week(), label_column="label", views="features,labels/edges")
    plain = polyprep.train(store=store, views="features", **BRIEFLY)
    taught = polyprep.train(store=store, **BRIEFLY | {"out": "taught"})
    new = week(label=lambda ids: ids * np.nan) | {"store": "new"}
    assert polyprep.precompute(**new, label_column="label", like=plain).rows == NODES
    for table in new["features"], new["features"].drop(columns="label"):
        with pytest.raises(InputError, match="reads label views"):
            polyprep.precompute(**new | {"features": table}, like=taught)
