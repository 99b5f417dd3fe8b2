"""Far labels: their values against scipy, that nothing leaks into them, and many classes."""

from dataclasses import replace

import numpy as np
import pytest

import polyprep
from graph_reference import random_input
from path_reference import mean, step_matrix
from polyprep.core.events import quiet
from polyprep.engine.label_views import with_training_labels
from polyprep.inputs.node_keys import folds_of
from polyprep.settings.resources import LocalResources
from polyprep.store.folder import StoreFolder
from polyprep.views.labels import far, spreading

NODES, TRAINING = 300, 150
EDGES = random_input(NODES, edges=500)[0]
EDGES[1, :60] = 0
MATRIX = step_matrix(EDGES.T.tolist(), (NODES, NODES), both=True)
RANDOM = np.random.default_rng(1)
CLASSES, TARGETS = RANDOM.integers(0, 4, NODES), RANDOM.normal(1000, 50, NODES)
FLAGS = (RANDOM.random((NODES, 3)) < 0.4).astype(int)
SPLIT = dict(zip(("train", "valid", "test"), np.split(np.arange(NODES), [150, 220]), strict=True))


def far_view(folder, labels, edges=EDGES, splits=SPLIT, **options):
    made = polyprep.precompute(
        edges=edges, labels=labels, splits=splits, views="labels:far", store=folder, **options
    )
    assert polyprep.verify(made).ok
    return polyprep.open_store(made).read(view="labels:far")[:, 0]


def expected_means(values, matrix=MATRIX, training=TRAINING, folds=10):
    """Each row leaves out its own fold, and gets the others' plain mean if none reaches it."""
    nodes, out = len(values), np.empty(values.shape)
    own = np.where(np.arange(nodes) < training, folds_of(np.arange(nodes, dtype="u8"), folds), -1)
    for fold in range(-1, folds):
        seen = (own >= 0) & (own != fold)
        x = np.c_[values, np.ones(nodes)] * (seen / np.maximum(matrix.sum(axis=1), 1))[:, None]
        total = sum(x := mean(matrix, x) for _ in range(10))
        overall = np.tile(values[seen].mean(axis=0), (nodes, 1))
        np.divide(total[:, :-1], total[:, -1:], out=overall, where=total[:, -1:] > 0)
        out[own == fold] = overall[own == fold]
    return out


@pytest.mark.parametrize(
    ("labels", "values", "options"),
    [
        (CLASSES, np.eye(4)[CLASSES], {"precision": "half", "directed": True}),
        (FLAGS, FLAGS, {}),
        (TARGETS, TARGETS[:, None], {"precision": "half"}),
    ],
    ids=["classes", "flags", "targets"],
)
def test_a_row_has_the_mean_of_the_labels_that_it_may_see(tmp_path, labels, values, options):
    got = far_view(tmp_path / "s", labels, **options)
    tolerance = 3e-3 if labels is CLASSES else 1e-5
    np.testing.assert_allclose(
        got[:, : values.shape[1]], expected_means(values), tolerance, tolerance
    )
    # The hub's own label, and those of validation and test, are all changed at once.
    changed, is_training = labels.copy(), np.arange(NODES) < TRAINING
    changed[~is_training] = labels[~is_training][::-1]
    np.testing.assert_array_equal(far_view(tmp_path / "held", changed, **options), got)
    changed[0] = next(label for label in labels if np.any(label != labels[0]))
    after = far_view(tmp_path / "own", changed, **options)
    np.testing.assert_array_equal(after[0], got[0])
    assert (after != got).any()


def test_other_training_rows_and_classes_get_far_labels_of_their_own(tmp_path):
    far_view(tmp_path / "s", CLASSES)
    store, rows = StoreFolder.open(tmp_path / "s"), np.arange(40)
    for count in 3, 6:
        classes, info = (
            np.arange(NODES) % count,
            replace(store.label_info, classes=(*range(count),)),
        )
        labels, how = classes[rows, None].astype(np.float32), (tmp_path, LocalResources(), quiet)
        got = with_training_labels(store, rows, labels, info, *how).view("labels:far").read()
        expected = expected_means(np.eye(count)[classes], training=40)
        np.testing.assert_allclose(got[:, 0], expected, atol=1e-5)


def test_an_interrupted_job_keeps_its_blocks_and_their_width_changes_no_bit(tmp_path, monkeypatch):
    whole, plan = far_view(tmp_path / "whole", CLASSES), far.FarOperator.plan
    spread, started = spreading.Spreading._spread_block, []

    def spread_until_stopped(self, backend, graph, lanes):
        started.append(lanes)
        if len(started) == 3:
            raise polyprep.InputError("stopped")
        spread(self, backend, graph, lanes)

    monkeypatch.setattr(spreading.Spreading, "_spread_block", spread_until_stopped)
    with monkeypatch.context() as narrow:
        narrow.setattr(far.FarOperator, "plan", lambda *a: replace(plan(*a), block_channels=4))
        with pytest.raises(polyprep.InputError, match="stopped"):
            far_view(tmp_path / "s", CLASSES)
    np.testing.assert_array_equal(far_view(tmp_path / "s", CLASSES), whole)
    assert started[3:] == [range(8, 40)]


def test_many_classes_share_a_short_code_and_the_likeliest_is_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(far, "_VALUES", 0)  # as on a large graph
    nodes, random = 172 * 20, np.random.default_rng(0)
    classes, sources = np.arange(nodes) % 172, random.integers(0, nodes, 4 * nodes)
    alike = classes[sources] + 172 * random.integers(0, 20, len(sources))
    others = random.integers(0, nodes, len(sources))
    edges = np.stack([sources, np.where(random.random(len(sources)) < 0.6, alike, others)])
    split = dict(zip(SPLIT, np.split(np.arange(nodes), [1720, 2000]), strict=True))
    got = far_view(tmp_path / "s", classes, edges, split, precision="half")
    record = polyprep.open_store(tmp_path / "s").contents.views["labels:far"]
    assert record.parameters == {"hops": 10, "folds": 4, "code": 32}
    matrix = step_matrix(edges.T.tolist(), (nodes, nodes), both=True)
    exact = expected_means(np.eye(172)[classes], matrix, 1720, folds=4)
    np.testing.assert_allclose(got.sum(axis=1), 1, atol=2e-3)
    assert (got.argmax(1) == exact.argmax(1)).mean() > 0.93
    classes[5] += 1
    after = far_view(tmp_path / "own", classes, edges, split, precision="half")
    np.testing.assert_array_equal(after[5], got[5])
