"""The sort and the plan past entries 2³¹ and 2³², without the terabytes before them."""

import os

import numpy as np

from benchmarks.precompute.sizing import needs_for
from polyprep.core.files import Location
from polyprep.core.machine import Machine
from polyprep.engine.ingest.graph import GraphStage, lay_out
from polyprep.engine.ingest.sorted_runs import LAST_KEY
from polyprep.engine.ingest.sorting import Sort
from polyprep.engine.plan import make_plan
from polyprep.inputs.named.generator import GeneratedGraph
from polyprep.store.arrays import write_checked
from polyprep.store.grids import graph_grid
from polyprep.store.markers import Marker, Markers
from polyprep.store.matrix_shape import MatrixShape, Placement
from stored_matrices import UNWATCHED, backend_for, one_step


def sort_of(folder, nodes, edges, run_edges):
    stream = GeneratedGraph.parse(f"generated:nodes={nodes},edges={edges}").source().edges
    placement = Placement("edges", edges, (nodes, nodes), (0, 0), (True, True), True)
    grid = graph_grid(nodes, 2 * edges, False) | {"run_edges": run_edges}
    shape = MatrixShape((placement,), nodes, nodes, 0, False, False, grid)
    return Sort(shape, {"edges": stream}, Location.of(folder))


def test_edges_past_2_to_the_32_between_nodes_past_2_to_the_31(tmp_path):
    """The earlier runs are left empty, so that only the last 9,000 edges are read."""
    sort = sort_of(tmp_path, nodes=2**32 - 2, edges=2**32 + 9000, run_edges=2**31)
    for number in range(2):
        sort.disk.write_run(number, [np.empty(0, np.uint64)])
    list(sort.spill_edges([2], UNWATCHED))
    list(sort.merge(0, 0, LAST_KEY, UNWATCHED))

    ((a, b, _),) = sort.edges["edges"].batches(2**32, 2**32 + 9000)
    expected = np.unique(np.c_[np.r_[a, b], np.r_[b, a]], axis=0)
    rows = np.repeat(sort.disk.read_merged("rows", 0), sort.disk.read_merged("counts", 0))
    assert (expected > 2**31).all(axis=1).sum() > 1000
    assert np.array_equal(np.c_[rows, sort.disk.read_merged("neighbors", 0)], expected)


def link_merged_ranges(sort, neighbors, counts):
    """Every range gets the same neighbours and counts, for rows of its own."""
    folder, rows = sort.merged.folder, np.arange(len(counts), dtype=np.uint32)
    for name, values in {"neighbors": neighbors, "counts": counts}.items():
        write_checked(folder / name / 0, values, durable=False)
        for number in range(1, sort.shape.runs):
            os.link((folder / name / 0).url, (folder / name / number).url)
    for number in range(sort.shape.runs):
        write_checked(folder / "rows" / number, rows + number * len(rows), durable=False)
        sort.merged.write(Marker(str(number), [], {"entries": len(neighbors)}))


def test_offsets_entries_and_means_past_2_to_the_31_and_2_to_the_32(tmp_path):
    ranges, rows, random = 520, 2000, np.random.default_rng(0)
    nodes, counts = ranges * rows, random.integers(0, 8400, rows, np.uint32)
    neighbors = random.integers(0, nodes, counts.sum(), np.uint32)
    sort = sort_of(tmp_path / "sort", nodes, ranges * 2**23, run_edges=2**23)
    link_merged_ranges(sort, neighbors, counts)
    stage = GraphStage("graph", sort, Markers(Location.of(tmp_path / "graph")))
    arrays = lay_out(stage.markers.folder, sort.shape, ranges * len(neighbors))
    write_offsets, *write_entries = next(stage.phases()).tasks

    list(write_offsets.make(UNWATCHED))
    offsets = np.r_[0, np.cumsum(np.tile(counts, ranges), dtype=np.int64)]
    assert np.array_equal(arrays.offsets.read(), offsets)
    x = random.integers(-9, 10, (nodes, 1)).astype(np.float32)
    for boundary in 2**31, 2**32:
        unit = boundary // len(neighbors)
        for task in write_entries[unit - 1 : unit + 2]:
            list(task.make(UNWATCHED))
        around = np.arange(boundary - 2**21, boundary + 2**21)
        found = arrays.neighbors.read(slice(around[0], around[-1] + 1))
        assert np.array_equal(found, neighbors[around % len(neighbors)])
        near = np.searchsorted(offsets, boundary) + np.arange(-300, 300, 30)
        near = near[offsets[near + 1] > offsets[near]]
        own = [neighbors[np.arange(*offsets[r : r + 2]) % len(neighbors)] for r in near]
        with backend_for("single") as backend:
            means = one_step(backend, "mean", arrays, x, near)
        np.testing.assert_allclose(means[:, 0], [x[ids].mean() for ids in own], atol=1e-6)


def test_the_plan_past_2_to_the_32_entries(tmp_path):
    name = "generated:nodes=1e6,edges=2.2e9,labeled=0.001"
    needs = needs_for(dataset=name, store=tmp_path / "s")
    tight, roomy = (make_plan(needs, Machine(gib * 2**30, 2)) for gib in (4, 32))
    assert (tight.holds_graph, roomy.holds_graph) == (False, True)
    assert 4 * 4.4e9 < roomy.peak_memory_bytes < 4 * 4.4e9 + 2**31
    assert 4 * 4.4e9 < tight.store_bytes < 4.1 * 4.4e9
    assert 8 * 4.4e9 < tight.peak_disk_bytes < 8.2 * 4.4e9
