"""A signal and an operator that are written here, and registered once, work everywhere."""

from functools import partial

import numpy as np
import pytest

import polyprep
from graph_reference import random_input
from path_reference import along, step_matrix
from polyprep.store.records import SignalRecord
from polyprep.store.tasks import Phase, Task
from polyprep.views.backends.plan import BlockPlan
from polyprep.views.operators.catalog import OPERATORS
from polyprep.views.operators.findings import Finding, wrong_units
from polyprep.views.operators.operator import Operator
from polyprep.views.paths.steps import with_path_view
from polyprep.views.paths.writer import ViewWriter
from polyprep.views.signals.catalog import SIGNALS, open_signal
from polyprep.views.signals.signal import Signal, SignalKind

NODES = 120
EDGES = random_input(NODES, edges=400)[0]


class LastDigit(Signal):
    def raw(self, rows, channels):
        return self.raw_rows(np.arange(rows.start, rows.stop))

    def raw_rows(self, nodes):
        return self.of_ids(nodes)

    def of_ids(self, ids):
        return ids[:, None] % 10.0


def declare_digit(contents, node_type):
    record = SignalRecord(kind="digit", node_type=node_type, channels=1, fingerprint="digit")
    return contents.with_signal(record)


class Square(Operator):
    """`digit:square` is a node's own value, squared."""

    @classmethod
    def offers(cls, contents, signal, length, everything):
        return ["digit:square"] if signal.name == "digit" else []

    @classmethod
    def declare(cls, contents, spec):
        return with_path_view(contents, spec, "square", "float32")

    def least_memory(self, process_bytes):
        return process_bytes

    def plan(self, machine, process_bytes):
        return BlockPlan(
            block_channels=1, threads=1, holds_graph=False, peak_memory_bytes=0, block_bytes=0
        )

    def phases(self, site, plan):
        writer, signal = ViewWriter(site, self.first), open_signal(site.store, "digit")
        tasks = [Task(1, partial(write_squares, writer, signal))]
        yield Phase(self.title, "", "", 1, writer.markers, tasks)
        writer.finish()

    @classmethod
    def new_node_rule(cls, wanted, known):
        signal = open_signal(known.store, wanted.view.signal)
        return lambda nodes: signal.at_new_nodes(nodes)[:, None] ** 2

    def audit(self, store, has_graph):
        view = store.view(self.names[0])
        wrong = view.read()[:, 0] != (store.node_index[:, None] % 10) ** 2
        yield Finding("square", "every row", wrong_units(view, wrong.any(axis=0)))


def write_squares(writer, signal, watch):
    writer.write(0, slice(0, 1), signal.at(np.arange(NODES)) ** 2)
    yield from writer.end(slice(0, 1), np.ones(1))


def test_precompute_train_score_new_and_verify_need_no_other_change(tmp_path, monkeypatch):
    monkeypatch.setitem(
        SIGNALS, "digit", SignalKind(name="digit", declare=declare_digit, open=LastDigit)
    )
    monkeypatch.setitem(OPERATORS, "square", Square)
    features, labels = np.ones((NODES, 1)), np.arange(NODES) % 2
    store = polyprep.precompute(
        edges=EDGES, features=features, labels=labels, signals="digit", store=tmp_path / "s"
    )
    assert store.views == ["digit/edges", "digit/edges/edges", "digit:square"]
    model = polyprep.load_run(polyprep.train(store=store, epochs=1, out=tmp_path / "run"))
    (found,) = model._prepared().batches([{"id": NODES}], [[3, 47]], 1)
    joined = step_matrix([*EDGES.T.tolist(), (3, NODES), (47, NODES)], (NODES + 1,) * 2, both=True)
    digits = {"digit": np.arange(NODES + 1)[:, None] % 10}
    for name in store.views[:2]:
        expected = along(name, digits, {"edges": joined})[NODES, 0]
        assert found.values[name].item() == pytest.approx(expected, rel=1e-5)
    (found,) = model._prepared().batches([{"id": 127}], [[]], 1)
    assert found.values["digit:square"].item() == 49

    checked = polyprep.verify(store)
    assert checked.ok
    assert [c.name for c in checked.checks if c.ran][1:] == ["paths", "square"]
    monkeypatch.setattr(LastDigit, "of_ids", lambda self, ids: ids[:, None] % 9.0)
    assert {problem.stage for problem in polyprep.verify(store).problems} == {
        f"view:{name}" for name in store.views[:2]
    }
