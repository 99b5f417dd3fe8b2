import hashlib
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import polyprep
from polyprep import InputError, PolyprepError
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.streams import Split
from polyprep.models.learning.metrics import Scorer
from polyprep.models.learning.splits import choose_split
from polyprep.models.learning.stopping import EarlyStopping, check_loss
from polyprep.models.learning.tasks import as_task
from polyprep.runs.figures import SavedEvaluation
from polyprep.runs.files import read_json, write_sealed
from polyprep.settings.fitting import ProtocolSettings

THREE = LabelInfo("multiclass", classes=(0, 1, 2))
LABELS = np.repeat([0, 1, 2, np.nan], [700, 250, 50, 30]).astype(np.float32)[:, None]


def split(kind, seed=0, given=None, labels=LABELS, info=THREE):
    return choose_split(ProtocolSettings(split=kind), seed, labels, info, given)


def counts(rows):
    return np.bincount(LABELS[rows, 0].astype(int), minlength=3).tolist()


@pytest.mark.parametrize("kind", ["default", "balanced", "random"])
def test_a_split_holds_each_labelled_row_once(kind):
    assert sorted(np.concatenate(split(kind))) == list(range(1000))


def test_the_default_split_is_stratified_and_shared_by_the_runs():
    assert list(map(counts, split("default"))) == [[420, 150, 30], [140, 50, 10], [140, 50, 10]]
    assert np.array_equal(split("default", 0).test, split("default", 1).test)
    assert not np.array_equal(split("random", 0).test, split("random", 1).test)


def test_the_balanced_split_takes_alike_from_each_class():
    train, valid, test = split("balanced")
    assert (counts(train), len(valid), len(test)) == ([200, 200, 50], 200, 350)


def test_balanced_validation_and_test_rows_hold_the_classes_in_like_shares():
    splits = [split("balanced", seed) for seed in range(20)]
    for part in "valid", "test":
        share = np.mean([(LABELS[getattr(each, part)] == 1).mean() for each in splits])
        assert share == pytest.approx(50 / 550, abs=0.015)


def test_runs_take_the_given_splits_in_turn_and_skip_unlabelled_rows():
    given = np.zeros((len(LABELS), 2), np.int8)
    given[[0, 1, 2, 1010], 0], given[[3, 4], 1] = [1, 2, 3, 1], [2, 1]
    found = [[part.tolist() for part in split("default", seed, given)] for seed in range(3)]
    assert found == [[[0], [1], [2]], [[4], [3], []], [[0], [1], [2]]]


def test_unusable_splits_are_refused():
    with pytest.raises(InputError, match="1,000 training and 0 validation"):
        split("default", given=np.ones((len(LABELS), 1), np.int8))
    with pytest.raises(InputError, match="needs classes"):
        split("balanced", info=LabelInfo("regression"))


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    y, scores = rng.integers(0, 3, 200), rng.dirichlet(np.ones(3), 200)
    expected = {
        "accuracy": metrics.accuracy_score(y, scores.argmax(1)),
        "f1": metrics.f1_score(y, scores.argmax(1), average="macro"),
        "roc-auc": metrics.roc_auc_score(y, scores, multi_class="ovr"),
        "average-precision": metrics.average_precision_score(np.eye(3)[y], scores),
    }
    for name, value in expected.items():
        assert Scorer(THREE, name).score(y[:, None], scores) == pytest.approx(value)
    found = Scorer(THREE, "f1").by_class(y[:, None], scores)
    table = metrics.precision_recall_fscore_support(y, scores.argmax(1))
    for key, column in zip(("precision", "recall", "f1", "rows"), table, strict=True):
        assert [row[key] for row in found] == pytest.approx(column)


def test_missing_cells_are_left_out_of_a_score():
    truth = np.array([[1, np.nan], [0, 1], [1, 0]])
    scores = np.array([[0.9, 0.9], [0.1, 0.4], [0.8, 0.2]])
    tags = LabelInfo("multilabel", ("a", "b"))
    assert Scorer(tags, "accuracy").score(truth, scores) == 0.8
    assert Scorer(tags, "roc-auc").score(truth, scores) == 1
    assert Scorer(LabelInfo("regression"), "rmse").score(truth, np.zeros((3, 2))) == 0.6**0.5


@pytest.mark.parametrize(("classes", "rare"), [((0, 1), 1), (("fraud", "ok"), 0)])
def test_a_constant_answer_earns_nothing_on_rare_positives(classes, rare):
    truth = np.where(np.arange(2000) < 2, rare, 1 - rare)[:, None]
    constant, info = np.eye(2)[np.full(2000, 1 - rare)], LabelInfo("binary", classes=classes)
    for metric, expected in (None, 0.5), ("average-precision", 0.001), ("f1", 0):
        assert Scorer.of(truth, info, metric).score(truth, constant) == pytest.approx(expected)


def test_a_metric_that_is_not_defined_is_refused():
    with pytest.raises(InputError, match="rmse does not fit a multiclass"):
        Scorer.of(LABELS, THREE, "rmse")
    with pytest.raises(InputError, match="All 5 validation rows have the same label"):
        Scorer(THREE, "roc-auc").check(LABELS, Split(*np.arange(15).reshape(3, 5)))


def test_ogb_sets_use_its_evaluator_and_start_no_version_check():
    script = """
import sys, numpy as np
from polyprep.inputs.drawn_splits import id_keys
from polyprep.inputs.labels import LabelInfo
from polyprep.models.learning.metrics import Scorer
info = LabelInfo("multiclass", classes=(0, 1), metric="accuracy", evaluator="ogbn-papers100M")
print(Scorer(info, "accuracy").score(np.array([[0], [1], [1], [1]]), np.eye(2)[[0, 1, 1, 0]]))
print(sys.modules["ogb.version"].check_outdated, "outdated" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["0.75", "None", "False"]


def test_labels_can_be_read_as_another_task():
    codes, info = np.float32([[1], [np.nan], [0]]), LabelInfo("binary", classes=(10, 25))
    values, as_numbers = as_task(codes, info, "regression")
    np.testing.assert_array_equal(values, [[25], [np.nan], [10]])
    back, as_classes = as_task(values, as_numbers, "binary")
    np.testing.assert_array_equal(back, codes)
    assert as_classes == info
    with pytest.raises(InputError, match="text such as 'a'"):
        as_task(codes, LabelInfo("binary", classes=("a", "b")), "regression")
    with pytest.raises(InputError, match="run from 10 to 25"):
        as_task(codes, info, "multilabel")
    with pytest.raises(InputError, match="have 3 values"):
        as_task(LABELS, THREE, "binary")


def test_stopping_waits_for_patience_and_breaks_ties_by_loss():
    stopping, epochs = EarlyStopping(99, 2, "f1"), iter([(1, 5), (1, 7), (0, 7), (0, 6), (1, 7)])
    while not stopping.finished:
        stopping.record(0, *next(epochs))
    assert (stopping.best.epoch, len(stopping.history)) == (3, 5)
    with pytest.raises(PolyprepError, match="loss is nan in epoch 3"):
        check_loss(float("nan"), 3)


def test_a_seed_names_the_same_given_split_whichever_seed_came_first():
    given = np.zeros((len(LABELS), 2), np.int8)
    given[[0, 1], 0], given[[3, 4], 1] = [1, 2], [2, 1]
    assert choose_split(ProtocolSettings(seed=1), 1, LABELS, THREE, given).train.tolist() == [4]


@pytest.mark.parametrize(
    ("classes", "positive"), [(("False", "True"), 1), ((False, True), 1), (("fraud", "ok"), 0)]
)
def test_true_is_the_positive_class_however_common(classes, positive):
    labels, info = np.float32([[0], [1], [1]]), LabelInfo("binary", classes=classes)
    assert Scorer.of(labels, info, "f1").positive == positive


def test_a_time_split_trains_on_the_earlier_nodes_and_keeps_a_day_together(graph):
    days = np.random.default_rng(0).permutation(900) // 30
    nodes = pd.DataFrame(graph.features).add_prefix("x").assign(id=range(900), label=graph.labels)
    nodes["at"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    edges = pd.DataFrame(graph.edges.T, columns=["src", "dst"])
    store = polyprep.precompute(edges=edges, features=nodes, time_column="at", order=2).store
    for part, first, last in ("train", 0, 17), ("valid", 18, 23), ("test", 24, 29):
        rows = polyprep.StoreDataset(store, part, split="time").rows
        assert rows.tolist() == np.flatnonzero((first <= days) & (days <= last)).tolist()
    result = polyprep.train(store=store, split="time", epochs=4)
    right = polyprep.predict(result).to_pandas()["prediction"] == graph.labels
    assert result.test == pytest.approx(right[days >= 24].mean())


def test_a_row_has_one_role_whether_its_id_is_a_number_or_text():
    numbers, texts = np.arange(-3, 40), np.array([*map(str, range(-3, 40)), "07", "A7"], object)
    roles = (np.arange(43) % 3 + 1).astype(np.int8)
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts[:43])
    released = np.frombuffer(b"".join(digests), "<u8")  # as 0.1 saved ids that it read as text
    for keys in id_keys(numbers), id_keys(texts[:43]), released:
        saved = SavedEvaluation({"keys": np.sort(keys), "roles": roles[keys.argsort()]})
        assert saved.roles_of(numbers).tolist() == roles.tolist()
        assert saved.roles_of(texts).tolist() == [*roles, 0, 0]


def test_a_dated_row_is_known_by_its_ids_in_order_and_its_time():
    first, second, days = np.indices((20, 20, 5)).reshape(3, -1)
    keys = id_keys(first, second, 86_400.0 * days)
    assert len(set(keys)) == 2000
    same = first.astype(str).astype(object), second, days.astype("datetime64[D]")
    np.testing.assert_array_equal(id_keys(*same), keys)


def test_a_time_split_needs_times(store):
    with pytest.raises(InputError, match="--time-column"):
        polyprep.train(store=store, split="time")


def test_lists_of_tags_are_classes_only_by_the_task_or_if_the_run_has_begun(store, tmp_path):
    ids = np.arange(900)
    labels = pd.DataFrame({"id": ids, "label": np.array(["a", "a|b", "b"])[ids % 3]})
    options = {"store": store, "labels": labels, "epochs": 1, "hidden": 8, "out": tmp_path}
    with pytest.raises(InputError, match=r"'a\|b' looks like several tags.*--task multiclass"):
        polyprep.train(**options)
    first = polyprep.train(**options, task="multiclass")
    saved = read_json(tmp_path / "run.json")
    saved["settings"]["task"] = None  # as in a run from before the refusal
    del saved["checksum"]
    files = {name: (tmp_path / name).read_bytes() for name in saved["files"]}
    write_sealed(tmp_path / "run.json", saved, files)
    assert polyprep.train(**options).test == first.test
