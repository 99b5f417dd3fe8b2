"""Scoring by id, and the lookup behind it."""

import json
import os
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import polyprep
from account_inputs import BRIEFLY
from polyprep.apply.scoring import index, rows
from training_inputs import Interrupt

ROOT = Path(__file__).parents[2]


def assert_equals_predict(model, ids, **options):
    every = polyprep.predict(model.run, store=model.store, **options).to_pandas().set_index("id")
    expected = every.loc[list(ids)].reset_index()
    pd.testing.assert_frame_equal(model.score(ids).to_pandas(), expected, atol=1e-6)


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(index, "FILE_IDS", 250)
    monkeypatch.setattr(index, "BUCKET_IDS", 16)
    monkeypatch.setattr(rows, "FILE_BYTES", 20_000)


def test_every_kind_of_model_answers_in_order_from_many_threads(accounts, views_run):
    model, rng = polyprep.load_run(views_run), np.random.default_rng(0)
    assert_equals_predict(model, rng.choice(accounts.ids, 900))
    requests = [rng.choice(accounts.ids, size) for size in rng.integers(1, 9, 48)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(model.score, requests)) == list(map(model.score, requests))
    assert model.score([]).schema == model.score(accounts.ids[0]).schema


def test_a_loaded_run_explains_as_the_command_does(accounts, fraud_run):
    model, ids = polyprep.load_run(fraud_run), accounts.ids[[7, 3]]
    expected = polyprep.explain(fraud_run, nodes=ids, top=3).to_pandas().set_index("id")
    found = model.explain(ids, top=3).to_pandas()
    pd.testing.assert_frame_equal(found, expected.loc[ids].reset_index(), atol=1e-5)
    assert model.explain([]).schema == model.explain(ids[0]).schema
    new = accounts.table[:1], [ids]
    causes = model.explain_new(*new, top=2).to_pandas()
    assert causes["score"][0] == pytest.approx(model.score_new(*new)["score_fraud"][0].as_py())
    total = causes["baseline"][0] + causes["contribution"].sum()
    assert total == pytest.approx(causes["score"][0], abs=1e-3)


@pytest.mark.parametrize(
    "ids", [None, 2**40 * np.arange(900) - 7, np.arange(900, dtype="u8") + 2**63]
)
def test_ids_of_any_type_are_found_and_unknown_ones_named(graph, small_files, ids):
    names = np.arange(900) if ids is None else ids
    features = pd.DataFrame(graph.features).add_prefix("x").assign(id=names, label=graph.labels)
    edges = pd.DataFrame(names[graph.edges.T], columns=["source", "target"])
    inputs = {"edges": edges, "features": features, "labels": features, "nodes": names[:600]}
    store = polyprep.precompute(**inputs, order=1, store="s.zarr").store
    model = polyprep.load_run(polyprep.train(store=store, epochs=1))
    assert_equals_predict(model, names[599::-1])
    assert model.score([str(names[5])]) == model.score(pd.Series(names[5:6]))
    unknown = [int(names[700]), "seven", -1, 1.5, None]
    with pytest.raises(
        polyprep.UnknownIdError, match=f"{names[700]}, 'seven'.*--nodes all"
    ) as error:
        model.score([int(names[0]), *unknown])
    assert error.value.ids == unknown


def test_the_lookup_resumes_and_a_damaged_page_is_made_again(accounts, fraud_run, small_files):
    def load(progress=lambda event: None):
        return polyprep.load_run(fraud_run, lookup="kept", threshold="auto", progress=progress)

    with pytest.raises(KeyboardInterrupt):
        load(Interrupt("lookup", 5))
    written = {file: file.stat().st_mtime_ns for file in Path("kept").glob("*/pages/*")}
    model = load()
    assert len(written) == 5
    assert written == {file: file.stat().st_mtime_ns for file in written}
    assert_equals_predict(model, accounts.ids, threshold="auto")
    for file in {file.parent: file for file in written}.values():  # of the index, and of the rows
        data = bytearray(file.read_bytes())
        data[100] ^= 1
        file.write_bytes(data)
        with pytest.raises(polyprep.DamagedStoreError, match="fails its checksum"):
            model.score(accounts.ids)
        assert_equals_predict(model := load(), accounts.ids, threshold="auto")


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux counts the bytes read from its cache")
def test_one_id_reads_two_pages(accounts, fraud_run):
    model, process = polyprep.load_run(fraud_run), psutil.Process()
    model.score(accounts.ids[0])
    before = process.io_counters().read_chars
    model.score(accounts.ids[1])
    assert process.io_counters().read_chars - before < 20_000 < 600 * 5 * 6 * 4


def test_a_changed_store_never_meets_its_old_lookup(accounts):
    run = polyprep.train(store=accounts.precompute("s.zarr", order=1), **BRIEFLY)
    polyprep.load_run(run)
    old = set(Path("s.zarr/lookup").glob("*-*"))
    later = type(accounts).make(seed=1)
    later.precompute("s.zarr", order=1, overwrite=True)
    assert_equals_predict(polyprep.load_run(run), later.ids)
    assert old
    assert not old & set(Path("s.zarr/lookup").iterdir())


@contextmanager
def read_only(folder):
    """The superuser may write anywhere, so it takes another real user id for a while."""
    user = os.getuid()
    folder.chmod(0o555)
    os.setreuid(user or 65534, -1)
    try:
        yield
    finally:
        os.setreuid(user, -1)
        folder.chmod(0o755)


@pytest.mark.skipif(not psutil.POSIX, reason="it sets Unix permissions")
def test_a_read_only_store_serves_its_tables_and_the_run_takes_new_ones(accounts):
    store = Path(accounts.precompute("s.zarr", order=1))
    run = polyprep.train(store=store, epochs=1, out="run")
    polyprep.load_run(run)
    files = set(store.rglob("*"))
    with read_only(store):
        model = polyprep.load_run(run)
        assert not Path("run/lookup").exists()
        assert len(model.score_new(accounts.table[:1], [accounts.ids[:2]])) == 1
    assert_equals_predict(model, accounts.ids[:5])
    assert list(Path("run/lookup").glob("*/pages/*"))
    assert set(store.rglob("*")) == files
    assert polyprep.verify(store).ok


def test_a_run_and_a_store_of_format_1_are_scored():
    store = shutil.copytree(ROOT / "tests/fixtures/format-1/store.zarr", "old.zarr")
    model = polyprep.load_run(ROOT / "tests/fixtures/run-format-1/attention", store)
    expected = pd.read_csv(ROOT / "tests/fixtures/run-format-1/attention.csv")
    found = model.score(expected["id"]).to_pandas()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5)
    assert len(model.score_new(np.ones((1, 3)), [expected["id"][:2]])) == 1


def test_the_production_page_runs_as_written(cli_here):
    page = (ROOT / "docs/guide/production.md").read_text(encoding="utf-8")
    shutil.copytree(ROOT / "data/example", "data/example")
    for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            cli_here(*shlex.split(line)[1:])
    code, names = "".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {}
    exec(code.replace("8000", "0").replace("server.serve_forever()", ""), names)
    server = names["server"]

    def post(request):
        connection = HTTPConnection(*server.server_address)
        connection.request("POST", "/", json.dumps(request))
        response = connection.getresponse()
        return response.status, json.load(response)

    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server:
        assert server.server_address[0] == "127.0.0.1"
        (expected,) = pd.read_parquet("scores.parquet").query("id == '2612'").to_dict("records")
        assert post({"ids": ["2612"]}) == (200, [pytest.approx(expected, abs=1e-6)])
        new = {"features": [names["account"]], "neighbors": [["9041", "2612"]]}
        assert post(new) == (200, names["scores"].to_pylist())
        assert post({"ids": ["2612", "nobody"]}) == (404, {"unknown": ["nobody"]})
        assert post({"features": [{"country": "NO"}], "neighbors": [[]]})[0] == 400
        server.shutdown()
