"""Where a sort waits, flushing behind the job, and a compressed input on several threads."""

import json
import threading
import time
import zipfile
from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp

import polyprep
from benchmarks.precompute.sizing import needs_for
from graph_reference import bits, random_input, redone, save_input
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.ingest.costs import SortPlan
from polyprep.engine.plan import make_plan
from polyprep.inputs.arrays import inflating
from polyprep.store import grids, matrix_shape
from polyprep.store.matrices import GraphArrays
from polyprep.views.signals import features
from stored_matrices import graph_files, hub_edges, sorted_graph

GIB = 2**30


@pytest.mark.parametrize(("weighted", "adds"), [(False, False), (True, False), (True, True)])
def test_a_sort_in_memory_gives_the_arrays_of_one_on_the_disk(tmp_path, weighted, adds):
    on_disk = sorted_graph(tmp_path / "disk", SortPlan(), weighted, adds)
    in_memory = sorted_graph(tmp_path / "memory", SortPlan(in_memory=True), weighted, adds)
    assert graph_files(in_memory) == graph_files(on_disk)

    (sources, targets), weights = hub_edges()
    graph, real = GraphArrays.open(Location.of(on_disk), weighted), sources != targets
    ends = np.r_[sources[real], targets[real]], np.r_[targets[real], sources[real]]
    expected = sp.csr_array((np.tile(weights[real], 2).astype(float), ends))
    assert np.array_equal(graph.offsets.read(), expected.indptr)
    assert np.array_equal(graph.neighbors.read(), expected.indices)
    if adds:
        np.testing.assert_allclose(graph.weights.read(), expected.data, 1e-6)


@pytest.mark.parametrize(
    ("memory_gib", "card_gib", "expected"),
    [
        (15, 0, SortPlan()),
        (100, 0, SortPlan(in_memory=True)),
        (30, 15, SortPlan(on_card=True)),
        (100, 15, SortPlan(in_memory=True, on_card=True)),
        (30, 78, SortPlan(in_memory=True, on_card=True, card_holds_runs=True)),
    ],
)
def test_where_papers100m_is_sorted(tmp_path, memory_gib, card_gib, expected):
    needs = needs_for(dataset="papers100M", data_dir=tmp_path, device="cuda" if card_gib else "cpu")
    machine = Machine(memory_gib * GIB, 16, device_bytes=card_gib * GIB, hands_on=True)
    plan = make_plan(needs, machine)
    assert plan.sort == expected
    assert plan.peak_memory_bytes <= machine.memory_bytes
    assert plan.peak_device_bytes <= machine.device_bytes


def test_views_begin_before_the_flush_and_no_marker_does(tmp_path, monkeypatch):
    options, may_flush = save_input(tmp_path, *random_input()), threading.Event()
    flush = Location.flush

    def slow_flush(file):
        if file.parent.name in ("values", "neighbors", "offsets") and file.name != "zarr.json":
            may_flush.wait(60)
        flush(file)

    monkeypatch.setattr(Location, "flush", slow_flush)
    early = []

    def watch(event):
        if getattr(event, "task", "") == "basis" and not may_flush.is_set():
            early.extend(file.parts[-4] for file in options["store"].glob("*/*/done/0"))
            may_flush.set()

    polyprep.precompute(**options, progress=watch)
    assert early == ["nodes"]
    assert polyprep.verify(options["store"]).ok
    assert not any(redone(polyprep.precompute(**options, overwrite=True)).values())


@pytest.mark.parametrize("checkpoint_seconds", [None, 0])
def test_no_marker_or_checkpoint_is_written_before_its_files_are_flushed(
    tmp_path, monkeypatch, checkpoint_seconds
):
    flushed, checked, flush, write = set(), Counter(), Location.flush, Location.write

    def slow_flush(file):
        time.sleep(0.005)
        flush(file)
        flushed.add(file.url)

    def checked_write(file, *parts, durable=True):
        if durable and file.name != "zarr.json" and file.parent.name == "done":
            listed = json.loads(bytes(parts[0]))["files"]
            assert {f"{file.parent.parent}/{name}" for name, _, _ in listed} <= flushed
            checked["markers"] += 1
        elif file.name == "state":
            listed = json.loads(bytes(parts[0]))["files"]
            assert all(any(url.endswith(name) for url in flushed) for name, _, _ in listed)
            assert {f"{file.parent}/{name}" for name in file.parent.children()} <= flushed
            checked["checkpoints"] += 1
        write(file, *parts, durable=durable)

    monkeypatch.setattr(Location, "flush", slow_flush)
    monkeypatch.setattr(Location, "write", checked_write)
    options = save_input(tmp_path, *random_input())
    polyprep.precompute(**options, paths=1, checkpoint_seconds=checkpoint_seconds)
    assert checked["markers"] > 8
    assert bool(checked["checkpoints"]) == (checkpoint_seconds == 0)


@pytest.mark.parametrize(("array", "stage"), [("values", "features"), ("vectors", "basis")])
def test_a_flush_that_fails_fails_the_job_and_its_units_are_redone(
    tmp_path, monkeypatch, array, stage
):
    def fail(file):
        if file.parent.name == array and file.name != "zarr.json":
            raise OSError(5, "Input/output error")

    options = save_input(tmp_path, *random_input())
    with monkeypatch.context() as patch:
        patch.setattr(Location, "flush", fail)
        with pytest.raises(OSError, match="Input/output"):
            polyprep.precompute(**options)
    again = redone(polyprep.precompute(**options))
    assert (again["nodes"], again[stage]) == (0, 1)
    assert polyprep.verify(options["store"]).ok


@pytest.fixture
def deflated(tmp_path, monkeypatch):
    """A job on an npz that is cut into many units, and the threads of each rapidgzip reader."""
    edges, x = random_input(nodes=30_000, edges=300_000, channels=20)
    np.savez_compressed(tmp_path / "graph.npz", edge_index=edges.astype(np.int64), x=x)
    grid = {"chunk_rows": 2000, "unit_rows": 6000, "group_channels": 32}
    monkeypatch.setattr(features, "features_grid", lambda *_: grid)
    small_runs = lambda *shape: grids.graph_grid(*shape) | {"run_edges": 40_000}  # noqa: E731
    monkeypatch.setattr(matrix_shape, "graph_grid", small_runs)
    monkeypatch.setattr(inflating, "LEAST_BYTES", 2**20)
    threads, inflated = [], inflating.AsGzip.inflated

    def counted(source, ratio):
        threads.append(inflating.INFLATING_THREADS.get())
        return inflated(source, ratio)

    monkeypatch.setattr(inflating.AsGzip, "inflated", counted)
    return {"edges": tmp_path / "graph.npz", "order": 1, "precision": "half"}, threads


def test_a_compressed_input_gives_the_same_bits_on_one_thread_or_many(tmp_path, deflated):
    options, threads = deflated
    alone = polyprep.precompute(**options, store=tmp_path / "alone", threads=1)
    assert not threads
    shared = polyprep.precompute(**options, store=tmp_path / "shared", threads=8, memory="4GiB")
    assert sorted(threads) == [4, 4, 8]
    assert bits(shared) == bits(alone)


@pytest.mark.parametrize("member", ["x.npy", "edge_index.npy"])
def test_damage_to_a_member_is_found_by_many_threads_too(tmp_path, deflated, member):
    options, threads = deflated
    with zipfile.ZipFile(options["edges"]) as archive:
        entry = archive.getinfo(member)
    data = bytearray(options["edges"].read_bytes())
    data[data.rindex(entry.CRC.to_bytes(4, "little"))] ^= 1
    options["edges"].write_bytes(data)
    with pytest.raises(polyprep.InputError, match=rf"{member}\) is damaged"):
        polyprep.precompute(**options, store=tmp_path / "s", threads=8, memory="4GiB")
    assert threads
