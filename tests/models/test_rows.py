import json
import os
import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import polyprep
from benchmarks.measuring import POLYPREP, measure
from graph_reference import powers
from polyprep.core.events import quiet
from polyprep.core.sizes import MIB
from polyprep.inputs.streams import Split
from polyprep.models.batches.rows import ResidentRows, RowRequest
from polyprep.models.batches.sampler import Sampler
from polyprep.models.batches.streaming import StreamedRows
from polyprep.models.learning.inputs import Input
from polyprep.models.learning.memory import Headroom
from polyprep.runs.reader import open_run
from polyprep.store.folder import StoreFolder
from training_inputs import ORDER, QUICK

CPU = torch.device("cpu")
STORE_PER_CAP = float(os.environ.get("POLYPREP_STORE_PER_CAP", 1.5))  # a long run sets 4 or more


@given(st.integers(1, 400), st.integers(1, 150), st.integers(0, 9))
def test_an_epoch_visits_each_training_row_once(rows, batch_size, seed):
    train = 2 * np.arange(rows)
    sampler = Sampler.of(Split(train, train + 1, train[:0]), batch_size, seed)
    batches = [sampler.rows(batch) for batch in sampler.epoch(seed)]
    assert sorted(np.concatenate(batches)) == list(train)
    assert all(1 <= len(batch) <= batch_size for batch in batches)


def test_batches_mix_the_whole_store_and_change_each_epoch():
    rows = np.arange(10_000)
    sampler = Sampler.of(Split(rows, rows[:0], rows[:0]), 500, 0)
    first, second = ([sampler.rows(batch) for batch in sampler.epoch(n)] for n in (1, 2))
    assert all(abs(batch.mean() - 5000) < 600 for batch in first)
    assert max(len(np.intersect1d(first[0], batch)) for batch in second) < 250


@pytest.mark.parametrize("streamed", [False, True])
def test_batches_hold_the_stored_vectors_of_their_rows(store, tmp_path, streamed):
    store, kept = StoreFolder.open(store), np.arange(1, 900, 2)
    request = RowRequest(
        [Input(store.view(), terms) for terms in (3, 1)], kept, quiet, span_bytes=5000
    )
    source = StreamedRows(request, CPU, tmp_path) if streamed else ResidentRows(request, CPU, CPU)
    with closing(source):
        for seed in range(2):
            parts = np.split(np.random.default_rng(seed).permutation(450), [250, 330, 400])[:3]
            sampler = Sampler.of(Split(*map(np.sort, parts)), 64, seed)
            source.prepare(sampler)
            for part, plan in zip(
                parts, (sampler.epoch(1), sampler.valid, sampler.test), strict=True
            ):
                seen = []
                for batch in source.batches(sampler, plan):
                    for values, order in zip(batch.values, (2, 0), strict=True):
                        expected = store.view().read_stored(kept, order)[batch.rows]
                        np.testing.assert_array_equal(values[batch.places], expected)
                    seen += batch.rows.tolist()
                assert sorted(seen) == sorted(part)
    assert not list(tmp_path.iterdir())


def test_a_store_larger_than_memory_streams_under_the_cap_to_the_same_model():
    # torch's own size differs tenfold between builds, so the cap is set above it.
    script = "import psutil, polyprep.models.train; print(psutil.Process().memory_info().rss)"
    cap = int(subprocess.check_output([sys.executable, "-c", script])) + 500 * MIB
    rows = int(STORE_PER_CAP * cap) // (11 * 128 * 4)
    store = polyprep.precompute(dataset=f"generated:nodes={rows},edges={3 * rows}").store
    options = {"epochs": 1, "hidden": 16, "layers": 2, "batch_size": 1024, "threads": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    streamed = measure([*POLYPREP, "train", *flags, "--memory", cap, "--out", "streamed", "--json"])
    assert streamed.peak_bytes < cap
    held = polyprep.train(out="held", **options)
    np.testing.assert_equal(open_run("streamed").seed(0).arrays(), open_run(held).seed(0).arrays())
    assert json.loads(streamed.output)["test"] == held.test > 0.2
    cap += 150 * MIB
    scored = measure([*POLYPREP, "predict", "streamed", "--out", "p.csv", "--memory", cap])
    assert scored.peak_bytes < cap
    assert len(Path("p.csv").read_text().splitlines()) == rows + 1
    shutil.rmtree(store)


def test_the_dataset_feeds_any_basis_with_its_labels(graph, store):
    expected = powers(graph.p, graph.features, 2)
    parts = {}
    for part in "train", "valid", "test":
        parts[part] = dataset = polyprep.StoreDataset(
            store, part, basis="monomial", order=2, batch_size=100, shuffle=False
        )
        x, y = map(torch.cat, zip(*dataset, strict=True))
        np.testing.assert_allclose(x, expected[dataset.rows], atol=1e-4)
        assert y.tolist() == graph.labels[dataset.rows].tolist()
    assert [len(dataset) for dataset in parts.values()] == [6, 2, 2]
    assert sorted(np.concatenate([dataset.rows for dataset in parts.values()])) == list(range(900))


def test_the_dataset_reads_any_view_and_a_label_view_holds_its_own_split(graph, store_of_all):
    linked, options = graph.p.toarray() > 0, {"split": "random", "seed": 4}
    known = np.isin(np.arange(900), polyprep.StoreDataset(store_of_all, **options).rows)
    signals = {"features": graph.features, "labels": np.eye(3)[graph.labels] * known[:, None]}
    for name, values in signals.items():
        dataset = polyprep.StoreDataset(store_of_all, "test", view=f"{name}/edges", **options)
        expected = linked @ values / linked.sum(1, keepdims=True)
        np.testing.assert_allclose(next(iter(dataset))[0], expected[dataset.rows, None], atol=1e-5)


def test_a_refused_dataset_leaves_no_label_views_behind(store_of_all, tmp_path, monkeypatch):
    def refuse(*_):
        raise polyprep.InputError("no room")

    monkeypatch.setattr(Headroom, "beside", refuse)
    with pytest.raises(polyprep.InputError, match="no room"):
        polyprep.StoreDataset(store_of_all, view="labels/edges", seed=4, scratch=tmp_path)
    assert not list(tmp_path.iterdir())


def test_spans_that_are_read_on_threads_come_in_order():
    rows = np.array([0, 1, 1, 3, *range(10, 100, 3)])
    view = SimpleNamespace(chunk_rows=10, channels=1, polynomials=None)
    view.read = lambda rows: np.arange(100, dtype=np.float32)[rows, None, None]
    pieces = list(Input(view, 1).read_spans(rows, 4 * 30, threads=8))
    assert len(pieces) == 10
    assert all(values.ravel().tolist() == rows[span].tolist() for span, values in pieces)
    assert np.concatenate([rows[span] for span, _ in pieces]).tolist() == rows.tolist()


def test_the_dataset_refuses_an_option_that_it_would_ignore(store):
    with pytest.raises(polyprep.InputError, match="takes no device"):
        polyprep.StoreDataset(store, device="cuda")


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_data_loader_gets_each_row_once_in_a_new_order(graph, store, workers, persistent):
    dataset = polyprep.StoreDataset(store, "all", batch_size=100, shuffle=True)
    loader = DataLoader(dataset, None, num_workers=workers, persistent_workers=persistent)
    orders = []
    for _ in range(2):
        x, rows = map(torch.cat, zip(*loader, strict=True))
        assert x.shape == (900, ORDER + 1, 6)
        np.testing.assert_allclose(x[:, 0], graph.features[rows], atol=1e-5)
        assert sorted(rows.tolist()) == list(range(900))
        orders.append(rows.tolist())
    assert orders[0] != orders[1]


def test_a_streamed_dataset_pickles_for_spawned_workers(graph, store, monkeypatch):
    monkeypatch.setattr(Headroom, "beside", lambda *_: 1)
    with closing(polyprep.StoreDataset(store, "all", batch_size=100)) as dataset:
        pickled = pickle.dumps(dataset)
        assert len(pickled) < graph.features.nbytes * ORDER  # the rows stay on the disk
        x, rows = map(torch.cat, zip(*pickle.loads(pickled), strict=True))
    np.testing.assert_allclose(x[:, 0], graph.features[rows], atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_rows_that_stream_to_cuda_arrive_whole_and_train(store, tmp_path):
    opened, rows, gpu = StoreFolder.open(store), np.arange(900), torch.device("cuda")
    request, sampler = (
        RowRequest([Input(opened.view(), ORDER + 1)], rows, quiet),
        Sampler.of(Split(rows, rows[:0], rows[:0]), 64, 0),
    )
    for source in StreamedRows(request, gpu, tmp_path), ResidentRows(request, gpu, CPU):
        source.prepare(sampler)
        for batch in source.batches(sampler, sampler.epoch(1)):
            expected = opened.view().read_stored(batch.rows.cpu().numpy())
            np.testing.assert_array_equal(batch.values[0][batch.places].cpu(), expected)
    assert polyprep.train(store=store, device="cuda", **QUICK | {"hidden": 512}).test > 0.5
