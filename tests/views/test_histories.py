"""Dated rows and their histories, against pandas, and against anything from the future."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import polyprep
from dated_inputs import DAY, START, account_rows, assert_history, dated_store, frame, payments
from graph_reference import interrupt_at, redone
from polyprep.core.times import parse_duration
from polyprep.store import grids
from polyprep.store.arrays import write_checked
from polyprep.store.folder import StoreFolder
from polyprep.views.rows.ordering import in_order
from polyprep.views.rows.stage import RowStage

FIXTURE = Path(__file__).parents[1] / "fixtures/format-2-dated.zarr"
PAIRS = {"row_ids": "source,target", "label_column": "fraud"}


@pytest.fixture
def many_runs(monkeypatch):
    """Cuts so small that the hub's events lie in every run, and its rows in several units."""
    monkeypatch.setattr(grids, "_EVENT_CHUNK_BYTES", 24 * 30)
    monkeypatch.setattr(grids, "_RUN_CHUNKS", 8)
    monkeypatch.setattr(grids, "SPAN_ROWS", 100)
    monkeypatch.setattr(grids, "_MOST_UNIT_ROWS", 200)


def labelled_payments(seed=0):
    return payments(seed).assign(fraud=np.random.default_rng(seed).integers(0, 2, 900))


def every_view(store):
    return np.concatenate([store.read(view=name)[:, 0] for name in store.views], axis=1)


@given(st.integers(0, 2**32 - 1), st.integers(0, 400), st.sampled_from([1, 3, 200, 2**63]))
def test_ordering_is_numpys_stable_sort(seed, count, keys):
    rng = np.random.default_rng(seed)
    keys, times = rng.integers(0, keys, count, np.uint64), rng.integers(-9, 9, count).astype(float)
    np.testing.assert_array_equal(in_order(keys, times), np.lexsort((times, keys)))


@pytest.mark.parametrize("seed", [0, 1])
def test_a_rows_history_is_what_pandas_finds_before_its_time(tmp_path, many_runs, seed):
    events, rows = payments(seed), account_rows(seed)
    store = dated_store(tmp_path / "s", events, rows)
    assert store.views == ["history/edges", "history/~edges"]
    assert_history(store, "history/edges", events, {"target": "id"})
    assert_history(store, "history/~edges", events, {"source": "id"})
    assert (frame(store, "history/edges")["count"] == 0).any()
    stored = pd.DataFrame(store.row_keys()).assign(label=store.labels[:, 0]).to_numpy()
    np.testing.assert_array_equal(stored, rows.sort_values(["id", "at"]).to_numpy())
    np.testing.assert_array_equal(store.row_times, store.row_keys()["time"].astype(int) / 1e6)
    assert polyprep.verify(store).ok


def test_a_payment_gets_both_accounts_their_pair_and_labels_that_are_known(tmp_path, many_runs):
    events = labelled_payments()
    accounts = pd.DataFrame({"id": np.arange(40), "age": np.arange(40.0) + 20})
    options = PAIRS | {"row_columns": "amount", "missing": "zero", "features": accounts}
    store = dated_store(tmp_path / "s", events, events, label_delay="30d", **options)
    for view, on in {
        "history/edges:source": {"target": "source"},
        "history/~edges:target": {"source": "target"},
        "history/edges:source+target": {"source": "source", "target": "target"},
        "history/edges:target+source": {"source": "target", "target": "source"},
    }.items():
        assert not any("fraud" in name for name in store.view(view).channel_names)
        assert_history(store, view, events, on, every=90)
    labels = events.assign(**{"fraud=1": events["fraud"]})
    assert_history(store, "history:labels:target", labels, {"target": "target"}, 30 * DAY, 60)
    np.testing.assert_array_equal(
        frame(store, "features:target").age, store.row_keys()["target"] + 20
    )
    by_row = events.sort_values(["source", "at"], kind="stable")
    np.testing.assert_allclose(frame(store, "row").amount, by_row.amount.fillna(0), rtol=1e-6)
    assert polyprep.verify(store).ok


@pytest.mark.parametrize("options", [{}, {"label_delay": 0}, {"snapshots": 2, "order": 2}])
def test_nothing_from_a_rows_time_on_changes_its_views(tmp_path, options):
    cut, rows = START + 100 * DAY, account_rows()
    accounts = pd.DataFrame({"id": np.arange(40), "x": np.cos(np.arange(40))})
    first, other = payments(), payments(seed=5, count=1500)
    other.loc[other["at"] > START + 190 * DAY, "at"] += 500 * DAY
    events = pd.concat([first[first["at"] < cut], other[other["at"] >= cut]])
    flipped = rows.assign(label=np.where(rows["at"] >= cut, 1 - rows.label, rows.label))
    before = dated_store(tmp_path / "a", first, rows, features=accounts, **options)
    after = dated_store(tmp_path / "b", events, flipped, features=accounts, **options)
    early = before.row_keys()["time"] <= cut
    assert (before.row_keys()["time"] == cut).any()
    np.testing.assert_array_equal(every_view(after)[early], every_view(before)[early])
    assert (every_view(after)[~early] != every_view(before)[~early]).any()
    assert any("labels" in name for name in before.views) == ("label_delay" in options)


def test_a_dry_run_counts_the_disk_that_snapshots_take(tmp_path):
    ends = np.random.default_rng(0).integers(500, size=(20_000, 2))
    edges = pd.DataFrame(ends, columns=["source", "target"]).assign(at=np.arange(len(ends)))
    rows = pd.DataFrame({"id": range(99), "at": 19_000 + np.arange(99), "label": np.arange(99) % 2})
    given = {"edges": edges, "labels": rows, "time_column": "at", "store": tmp_path / "s"}
    plan = polyprep.precompute(**given, snapshots=2, dry_run=True).plan
    assert plan.peak_disk_bytes > plan.store_bytes + 2 * 4 * len(edges)  # a snapshot's graph


def test_a_snapshot_is_the_graph_before_a_date_that_is_not_after_the_row(tmp_path):
    events, rows, x = payments(count=120), account_rows(), np.cos(np.arange(40))
    accounts = pd.DataFrame({"id": np.arange(40), "x": x})
    store = dated_store(
        tmp_path / "s", events, rows, features=accounts, snapshots=2, order=1, paths=1
    )
    keys = store.row_keys()
    middle = np.sort(keys["time"])[(store.rows - 1) // 2]
    past = events[(events["at"] < middle) & (events.source != events.target)]
    into = (
        sparse.coo_array((np.ones(len(past)), (past.target, past.source)), (40, 40)).toarray() > 0
    )
    both, late = into | into.T, keys["time"] >= middle
    scale = np.maximum(both.sum(1), 1) ** -0.5
    for view, expected in {
        "features/edges@id": into @ x / np.maximum(into.sum(1), 1),
        "features@id": scale * (both @ (scale * x)),
    }.items():
        np.testing.assert_allclose(
            frame(store, view)[late].iloc[:, 0], expected[keys["id"][late]], atol=1e-5
        )
    assert not list((tmp_path / "s/work").glob("tmp/*"))


def test_a_damaged_snapshot_is_made_again(tmp_path):
    inputs, options = (payments(), account_rows()), {"snapshots": 2, "views": "degree@id"}
    whole = dated_store(tmp_path / "a", *inputs, **options).read()
    progress = interrupt_at("degree@id, sorting rows")
    with pytest.raises(KeyboardInterrupt):
        dated_store(tmp_path / "b", *inputs, **options, progress=progress)
    next(tmp_path.glob("b/work/tmp/snapshot-*/views/*/vectors/c.*")).write_bytes(b"damaged")
    with pytest.warns(UserWarning, match="is being redone"):
        np.testing.assert_array_equal(dated_store(tmp_path / "b", *inputs, **options).read(), whole)


def test_without_times_a_history_is_counts_sums_and_means(tmp_path):
    events = payments().drop(columns="at")
    options = {"edges": events, "signals": "history", "store": tmp_path / "s"}
    store = polyprep.open_store(polyprep.precompute(**options))
    found = frame(store, "history/edges").set_index(store.node_ids)
    groups = events.melt(["amount", "late"], value_name="id").groupby("id").amount
    expected = {"count": groups.size(), "sum amount": groups.sum(), "mean amount": groups.mean()}
    for name, values in expected.items():
        np.testing.assert_allclose(found[name][values.index], values, rtol=1e-5)


def test_an_interrupted_or_damaged_job_ends_with_the_same_bits(tmp_path, many_runs, monkeypatch):
    events = labelled_payments()
    options = PAIRS | {"views": "history/edges:target,history/edges:source"}
    whole = every_view(dated_store(tmp_path / "a", events, events, threads=1, **options))
    join = RowStage._join

    def _join(self, units, watch):
        if 2 in units:
            raise OSError("interrupted")
        return join(self, units, watch)

    with monkeypatch.context() as patch:
        patch.setattr(RowStage, "_join", _join)
        with pytest.raises(OSError, match="interrupted"):
            dated_store(tmp_path / "b", events, events, threads=2, **options)
    piece = next((tmp_path / "b").glob("views/*/pieces/0.2"))
    piece.write_bytes(bytes(piece.stat().st_size - 1) + b"x")
    with pytest.warns(UserWarning, match="is being redone"):
        store = dated_store(tmp_path / "b", events, events, threads=2, **options)
    np.testing.assert_array_equal(every_view(store), whole)
    assert not list((tmp_path / "b").glob("views/*/pieces"))
    next((tmp_path / "b").glob("events/*/values/c.1.0")).unlink()
    next((tmp_path / "b").glob("views/*/vectors/c.0.0.0")).write_bytes(b"")
    assert len(polyprep.verify(store).problems) == 2
    np.testing.assert_array_equal(
        every_view(dated_store(store.path, events, events, **options)), whole
    )


def test_verify_works_a_history_out_again(tmp_path):
    store = dated_store(tmp_path / "s", payments(), account_rows())
    folder = StoreFolder.open(store)
    view, markers = folder.view("history/edges"), folder.markers("view:history/edges")
    marker = markers.read("0")
    marker.files[:] = [write_checked(view.vectors.file((0, 0, 0)), view.read() * 1.001)]
    markers.write(marker)
    assert [fault.detail for fault in polyprep.verify(store).problems] == [
        "fails the history check"
    ]


def test_like_with_until_scores_every_node_as_of_then(tmp_path):
    events, rows, now = payments(), account_rows(), START + 150 * DAY
    store = dated_store(tmp_path / "a", events, rows, label_delay="10d")
    run = polyprep.train(store=store, model="trees", epochs=1, out=tmp_path / "run")
    options = {"like": run, "edges": events, "until": now, "store": tmp_path / "b"}
    with pytest.raises(polyprep.InputError, match="reads earlier labels"):
        polyprep.precompute(**options)
    later = polyprep.open_store(polyprep.precompute(**options, labels=rows))
    assert set(later.node_ids) >= set(events.source[events["at"] < now])
    assert set(later.row_keys()["time"]) == {np.datetime64(now)}
    assert_history(later, "history/edges", events, {"target": "id"})
    labels = rows.assign(**{"label=1": rows.label})
    assert_history(later, "history:labels", labels, {"id": "id"}, 10 * DAY)
    assert len(polyprep.predict(run, store=later).to_pandas()) == later.rows


def test_views_that_would_see_the_future_are_refused(tmp_path):
    for options, way_on in [
        ({"signals": "labels"}, "--label-delay"),
        ({"paths": 2}, "--snapshots"),
    ]:
        with pytest.raises(polyprep.InputError, match=way_on):
            dated_store(tmp_path / "s", payments(), account_rows(), **options)


def test_durations():
    texts = ["30d", "30 days", "720h", "2592000s", 30 * DAY]
    assert {parse_duration(text, "date", "") for text in texts} == {30 * 86400}
    assert parse_duration(3, "step", "") == 3
    for text, unit in ("30", "date"), ("5m", "date"), ("-1d", "date"), ("3d", "step"):
        with pytest.raises(polyprep.InputError, match="must be a number"):
            parse_duration(text, unit, "--label-delay")


def test_a_stored_table_of_dated_rows_opens_whole(tmp_path):
    store = polyprep.open_store(shutil.copytree(FIXTURE, tmp_path / "s"))
    events = labelled_payments().head(12)
    assert_history(store, "history/edges:target", events, {"target": "target"}, every=1)
    assert polyprep.verify(store).ok


def test_bringing_a_cleaned_stores_events_back_keeps_its_views(tmp_path):
    accounts = pd.DataFrame({"id": np.arange(40), "age": np.arange(40.0)})
    inputs = {"edges": payments(), "labels": account_rows(), "features": accounts}
    polyprep.clean(first := polyprep.precompute(**inputs, time_column="at", store=tmp_path))
    again = polyprep.precompute(**inputs, time_column="at", store=tmp_path, overwrite=True)
    assert again.views == first.views == ["features", "history/edges", "history/~edges"]
    assert not any(units for stage, units in redone(again).items() if stage.startswith("view"))
