"""Few labels: PageRank's α, label spreading, self-training, and Planetoid's public split."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import polyprep
from polyprep import InputError
from polyprep.models.self_training import _surer_half
from polyprep.runs.reader import open_run
from polyprep.store.folder import StoreFolder
from training_inputs import ORDER, QUICK, Interrupt, load_model, saved, scores_of

FEW = {"train": np.arange(12), "valid": np.arange(100, 400), "test": np.arange(400, 900)}


def test_pagerank_is_the_filter_that_is_applied_and_saved(graph, store):
    run = open_run(polyprep.train(store=store, alpha="pagerank", **QUICK))
    expected = x = graph.features.astype(float)
    for _ in range(ORDER):
        expected = 0.9 * (graph.p @ expected) + 0.1 * x
    stored = StoreFolder.open(store).view().read_stored()
    seen = load_model(run).head(torch.from_numpy(stored), torch.arange(900)).numpy()
    kept = np.einsum("nkc,kc->nc", stored, run.weights(StoreFolder.open(store))[0])
    for found in seen, kept:
        assert np.corrcoef(found.T, expected.T).diagonal(6) == pytest.approx(1, abs=1e-5)


def test_validation_takes_pagerank_where_neighbours_agree_and_not_where_they_cancel(graph, store):
    options = {"store": store, "epochs": 45, "hidden": 16}
    alike, learned = (polyprep.train(splits=FEW, alpha=a, **options) for a in (None, "channel"))
    assert open_run(alike).seed(0).outcome["chosen"] == {"alpha": "pagerank"}
    assert alike.test > learned.test + 0.05
    right = scores_of(polyprep.predict(alike)).argmax(1) == graph.labels
    assert alike.test == right[FEW["test"]].mean()

    contrast = (graph.features - 3 * (graph.p @ graph.features))[:, 0] > 0
    unlike, learned = (
        polyprep.train(labels=contrast, alpha=a, **options) for a in (None, "channel")
    )
    assert open_run(unlike).seed(0).outcome["chosen"] == {"alpha": "channel"}
    assert unlike.test == learned.test


def test_spreading_answers_with_the_class_that_arrives_most(graph, store, store_of_all):
    result = polyprep.train(store=store_of_all, model="spreading")
    arrived = polyprep.open_store(store_of_all).read(view="labels:far")[:, 0]
    np.testing.assert_array_equal(scores_of(polyprep.predict(result)).argmax(1), arrived.argmax(1))
    assert result.test > 0.95
    assert len(polyprep.explain(result, nodes=[0, 1]).to_pandas())
    with pytest.raises(InputError, match="--signals labels"):
        polyprep.train(store=store, model="spreading")


def test_each_answer_keeps_its_surer_half():
    answers, sureness = np.array([0, 0, 0, 0, 2, 2]), np.array([0.9, 0.6, 0.7, 0.8, 0.3, 0.4])
    np.testing.assert_array_equal(_surer_half(answers, sureness), [0, np.nan, np.nan, 0, np.nan, 2])


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_self_training_resumes_and_keeps_the_round_that_validated_best(graph, store, model):
    parts = FEW | {"train": np.arange(60)}
    labels = (graph.p @ graph.features)[:, :3].argmax(1)
    options = {"store": store, "splits": parts, "model": model, "epochs": 4, "self_training": 3}
    options["labels"] = labels
    whole, events = polyprep.train(out="whole", **options), []
    first, *kept, last = rounds = open_run(whole).seed(0).outcome["rounds"]
    assert first == polyprep.train(**options | {"self_training": 0}).valid
    assert whole.valid == max(rounds)
    assert np.all(np.diff([first, *kept]) > 0)
    assert len(rounds) == 4 or last <= rounds[-2]
    right = scores_of(polyprep.predict(whole)).argmax(1) == labels
    assert whole.test == right[FEW["test"]].mean()

    with pytest.raises(KeyboardInterrupt):
        polyprep.train(
            out="cut", progress=Interrupt(f"seed 0, round-{len(rounds) - 1}", 2), **options
        )
    polyprep.train(out="cut", progress=events.append, **options)
    assert saved("cut") == saved("whole")
    assert sum("already trained" in getattr(each, "text", "") for each in events) == len(rounds) - 1


def test_a_blend_of_few_labels_teaches_itself_and_never_reads_a_test_label(graph, store_of_all):
    options = QUICK | {"store": store_of_all, "model": "blend", "splits": FEW}
    options["views"] = "features,labels:far"
    wrong = np.where(np.arange(900) < 400, graph.labels, 0)
    true, blind = (polyprep.train(labels=labels, **options) for labels in (graph.labels, wrong))
    assert {"spreading", "self-trained-3"} < {each.name for each in true.candidates}
    assert true.candidates == blind.candidates
    scores = scores_of(polyprep.predict(true))
    np.testing.assert_array_equal(scores, scores_of(polyprep.predict(blind)))
    assert true.test == (scores.argmax(1) == graph.labels)[FEW["test"]].mean() > 0.8


def test_self_training_takes_rows_with_no_label_and_several_columns(graph, tmp_path):
    tags = np.where(np.arange(900)[:, None] < 200, graph.labels[:, None] > [0, 1], np.nan)
    store = replace(graph, labels=tags).precompute(tmp_path, nodes="all")
    result = polyprep.train(store=store, self_training=1, **QUICK)
    assert len(open_run(result).seed(0).outcome["rounds"]) == 2
    with pytest.raises(InputError, match="--self-training needs classes"):
        polyprep.train(store=store, self_training=1, task="regression")


def test_cora_matches_a_gcn_on_its_public_split(data_dir, store):
    cora = polyprep.precompute(dataset="cora", data_dir=data_dir).store
    train, valid, test = (
        polyprep.StoreDataset(cora, part, split="public", order=0)
        for part in ("train", "valid", "test")
    )
    assert np.bincount(next(iter(train))[1]).tolist() == [20] * 7
    assert valid.rows.tolist() == list(range(140, 640))
    assert test.rows.tolist() == sorted(np.loadtxt(data_dir / "cora/ind.cora.test.index"))
    assert polyprep.train(store=cora, split="public").test >= 0.8
    with pytest.raises(InputError, match="is Planetoid's"):
        polyprep.train(store=store, split="public")
