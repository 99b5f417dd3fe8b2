"""Label views: their values against scipy, and that nothing leaks into them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import polyprep
from graph_reference import random_input
from path_reference import along, both_ways
from polyprep.core.events import quiet
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.label_views import with_training_labels
from polyprep.inputs.node_keys import folds_of
from polyprep.settings.resources import LocalResources
from polyprep.store.folder import StoreFolder
from polyprep.views.labels.operator import LabelOperator
from polyprep.views.operators.operator import Site

NODES, TRAINING = 300, 150
EDGES = random_input(NODES, edges=1200)[0]
EDGES[1, :250] = 0
MATRICES = both_ways("edges", EDGES.T, (NODES, NODES), square=True)
CLASSES = np.random.default_rng(1).integers(0, 4, NODES)
SPLIT = dict(zip(("train", "valid", "test"), np.split(np.arange(NODES), [150, 220]), strict=True))


def label_store(folder, labels, **options):
    inputs = {"edges": EDGES, "labels": labels, "splits": SPLIT, "views": "labels/*"}
    made = polyprep.precompute(**inputs, store=folder, directed=True, **options)
    assert polyprep.verify(made).ok
    return StoreFolder.open(made)


def views_of(store):
    return np.stack([store.view(name).read()[:, 0] for name in store.views])


def known(values):
    return np.where(np.arange(NODES)[:, None] < TRAINING, values, 0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return label_store(tmp_path_factory.mktemp("labels") / "s", CLASSES)


def remade(store, folder, rows, classes):
    labels, resources = classes[rows, None].astype(np.float32), LocalResources()
    return with_training_labels(store, rows, labels, store.label_info, folder, resources, quiet)


def test_other_nodes_see_the_plain_mean_of_the_training_labels(store):
    assert len(store.views) == 6
    for name in store.views:
        expected = along(name, {"labels": known(np.eye(4)[CLASSES])}, MATRICES)
        got, rows = (
            store.view(name).read()[:, 0],
            slice(TRAINING if name.count("/") > 1 else 0, None),
        )
        np.testing.assert_allclose(got[rows], expected[rows], atol=1e-6)


def test_a_training_node_sees_the_nine_folds_that_it_is_not_in(store):
    folds, name = folds_of(np.arange(NODES, dtype=np.uint64), 10), "labels/edges/~edges"
    assert set(folds[:TRAINING]) == set(range(10))
    for fold in range(10):
        signal = known(np.eye(4)[CLASSES]) * (folds != fold)[:, None] * 10 / 9
        rows = np.flatnonzero(folds[:TRAINING] == fold)
        expected = along(name, {"labels": signal}, MATRICES)[rows]
        np.testing.assert_allclose(store.view(name).read(rows=rows)[:, 0], expected, atol=1e-6)


def test_validation_and_test_labels_change_no_view(store, tmp_path):
    others = np.where(np.arange(NODES) < TRAINING, CLASSES, (CLASSES + 1) % 4)
    np.testing.assert_array_equal(views_of(label_store(tmp_path / "s", others)), views_of(store))


@pytest.mark.parametrize("settings", [{"paths": 3}, {"self_loops": True, "precision": "half"}])
def test_a_training_label_never_reaches_its_own_node(tmp_path, settings):
    store = label_store(tmp_path / "s", CLASSES, **settings)
    before = views_of(store)
    for node in 0, EDGES[0][EDGES[0] < TRAINING][1]:  # the hub, and one of its neighbours
        changed = np.where(np.arange(NODES) == node, (CLASSES + 1) % 4, CLASSES)
        after = views_of(remade(store, tmp_path / "other", np.arange(TRAINING), changed))
        np.testing.assert_array_equal(after[:, node], before[:, node])
        assert (after != before).any()


def test_another_split_gets_its_own_views(store, tmp_path):
    assert remade(store, tmp_path, np.arange(TRAINING), CLASSES) is store
    other = remade(store, tmp_path, np.arange(TRAINING, NODES), CLASSES)
    signal = np.eye(4)[CLASSES] - known(np.eye(4)[CLASSES])
    for name in store.views:
        expected = along(name, {"labels": signal}, MATRICES)[:TRAINING]
        np.testing.assert_allclose(other.view(name).read()[:TRAINING, 0], expected, atol=1e-6)


def test_a_target_travels_as_its_mean_and_the_share_known(tmp_path):
    targets = np.random.default_rng(0).normal(1000, 50, NODES)
    got = label_store(tmp_path / "s", targets, paths=1).view("labels/edges").read()[:, 0]
    total, share = along(
        "labels/edges", {"labels": known(np.c_[targets, 0 * targets + 1])}, MATRICES
    ).T
    np.testing.assert_allclose(got[:, 1], share, atol=1e-6)
    np.testing.assert_allclose(got[share > 0, 0], total[share > 0] / share[share > 0], rtol=1e-5)
    # Where no label arrives there is the training mean, for a training node without its own fold.
    folds = folds_of(np.arange(NODES, dtype=np.uint64), 10)
    assert share[:TRAINING].min() == share[TRAINING:].min() == 0
    for node in np.flatnonzero(share == 0):
        seen = (folds[:TRAINING] != folds[node]) | (node >= TRAINING)
        assert got[node, 0] == pytest.approx(targets[:TRAINING][seen].mean(), rel=1e-6)


def test_each_yes_or_no_column_travels_alone(tmp_path):
    flags = (np.random.default_rng(0).random((NODES, 5)) < 0.4).astype(int)
    got = label_store(tmp_path / "s", flags, paths=1).view("labels/~edges").read()[:, 0]
    expected = along("labels/~edges", {"labels": known(flags)}, MATRICES)
    np.testing.assert_allclose(got, expected, atol=1e-6)


def test_a_block_that_overflows_is_cut_and_gives_the_same_bits(store, tmp_path):
    def made_in(room_bytes):
        folder = Location.of(tmp_path / str(room_bytes))
        places = {view.stage: folder / view.fingerprint for view in contents.views.values()}
        other, work = (
            StoreFolder(store.root, contents, places),
            LabelOperator(contents, (*store.views,)),
        )
        plan = replace(work.plan(Machine(2**30, threads=1), 0), block_bytes=room_bytes)
        for phase in work.phases(Site(store=other, scratch=folder), plan):
            for unit in phase.tasks[0].make(SimpleNamespace(advance=lambda groups: None)):
                unit.markers.write(unit.marker)
        return views_of(other)

    contents = store.contents
    np.testing.assert_array_equal(made_in(2400), views_of(store))
    with pytest.raises(polyprep.InputError, match=r"One class .* Raise --memory"):
        made_in(400)
