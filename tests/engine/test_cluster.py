"""An ordinary Dask cluster, over a shared folder and over S3."""

import json
import os
import re
import signal
import subprocess
import time
from collections import Counter

import distributed
import fsspec
import pytest

import polyprep
from benchmarks.measuring import POLYPREP
from graph_reference import as_flags, bits, interrupt_at, random_input, redone, save_input
from polyprep.core.events import quiet
from polyprep.core.files import Location, fingerprint
from polyprep.core.upgrade import format_1_identities
from polyprep.engine.execution.cluster import open_cluster
from polyprep.settings.resources import Resources
from polyprep.store.lease import hold
from polyprep.store.tasks import Watch
from servers import dask_cluster, free_port, s3_server, wait_until
from shop_graph import shop_graph


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    return tmp_path_factory.mktemp("servers")


@pytest.fixture(scope="module")
def s3(logs):
    with s3_server(logs) as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        files = fsspec.filesystem("s3")
        files.mkdir("bucket")
        yield files
        files.clear_instance_cache()


@pytest.fixture(scope="module")
def cluster(logs, s3):
    with dask_cluster(logs, workers=2, threads=2) as running:
        yield running


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    edges, x = random_input(nodes=140_000, edges=200_000, channels=48)
    options = save_input(tmp_path_factory.mktemp("job"), edges, x) | {"order": 3}
    return options, bits(polyprep.precompute(**options))


def test_a_shared_folder_and_only_paths_through_the_scheduler(job, cluster, tmp_path):
    def watch_sizes(dask_scheduler):
        import pickle

        from distributed import SchedulerPlugin

        class Sizes(SchedulerPlugin):
            def transition(self, key, start, finish, *args, **kwargs):
                if finish == "memory":
                    task = dask_scheduler.tasks[key]
                    size = len(pickle.dumps(task.run_spec)) + task.nbytes
                    dask_scheduler.log_event("sizes", (key, kwargs["worker"], size))

        dask_scheduler.add_plugin(Sizes(), name="sizes")

    cluster.client.run_on_scheduler(watch_sizes)
    options = job[0] | {"store": tmp_path / "store.zarr", "scratch": tmp_path / "scratch"}
    result = polyprep.precompute(**options, scheduler=cluster.client)
    assert bits(result) == job[1]
    assert not list((tmp_path / "scratch").iterdir())
    tasks = [event for _, event in cluster.client.get_events("sizes")]
    assert max(size for _, _, size in tasks) < 8000
    assert len({worker for key, worker, _ in tasks if key.startswith("basis")}) == 2
    assert len(cluster.client.nthreads()) == 2


def test_each_worker_answers_a_question_or_raises_its_error(cluster, tmp_path):
    resources = Resources(scheduler=cluster.client)
    with hold(Location.of(tmp_path)) as lease, open_cluster(resources, lease, quiet) as running:
        assert len({os.getpid(), *running.ask(os.getpid)}) == 3
        with pytest.raises(ValueError, match="invalid literal"):
            running.ask(int, "x")


def test_a_job_moves_between_a_cluster_and_one_machine(job, cluster, tmp_path):
    options = job[0] | {"store": tmp_path / "store.zarr"}

    with pytest.raises(KeyboardInterrupt):
        polyprep.precompute(**options, progress=interrupt_at("graph: merge"))
    with pytest.raises(KeyboardInterrupt):
        polyprep.precompute(**options, scheduler=cluster.address, progress=interrupt_at("basis"))
    assert not any(cluster.client.processing().values())
    assert redone(polyprep.precompute(**options))["graph"] == 0
    assert bits(options["store"]) == job[1]


def test_a_cluster_makes_the_views_of_a_typed_graph(cluster, tmp_path):
    options = shop_graph(tmp_path, channels=130).options
    options |= {"views": "user.features,user.*/buys/~buys,item.degree/~buys"}
    here = polyprep.precompute(**options)
    there = polyprep.precompute(**options | {"store": tmp_path / "s"}, scheduler=cluster.client)
    assert len(there.views) == 6
    assert bits(there) == bits(here)


def test_inputs_and_store_on_s3(job, cluster, s3, logs, tmp_path):
    options = job[0] | {"store": "s3://bucket/store.zarr", "scheduler": cluster.address}
    for name in "edges", "features":
        s3.put_file(str(options[name]), f"bucket/{name}.npy")
        options[name] = f"s3://bucket/{name}.npy"
    command = subprocess.Popen([*POLYPREP, "precompute", *as_flags(options)])
    try:
        wait_until(lambda: command.poll() or "/vectors/c." in (logs / "s3.log").read_text())
        command.send_signal(signal.SIGSTOP)  # or it may finish before the second one starts
        with pytest.raises(polyprep.InputError, match="in use"):
            polyprep.precompute(**options)
    finally:
        command.kill()
        command.wait()
    assert bits(polyprep.precompute(**options, scratch=tmp_path)) == job[1]
    assert polyprep.verify(options["store"]).ok
    assert polyprep.status(options["store"]).state == "complete"
    assert polyprep.clean(options["store"]).freed_bytes > 140_000 * 48 * 4


def test_a_remote_graph_is_fetched_once(s3, logs, tmp_path):
    options = save_input(tmp_path, *random_input(channels=300)) | {"store": "s3://bucket/once"}
    polyprep.precompute(**options, scratch=tmp_path / "scratch")
    fetches = re.findall(
        r"GET /bucket/once/graph/\w+/neighbors/(c\S+)", (logs / "s3.log").read_text()
    )
    assert Counter(fetches) == {"c.0": 1}


def test_a_lease_from_another_machine_holds_until_it_expires(s3):
    root = Location.of("s3://bucket/leased")
    lease = {"token": "theirs", "host": "elsewhere", "pid": 1, "expires": time.time() + 999}
    (root / "work/lease.json").write(json.dumps(lease).encode())
    with pytest.raises(polyprep.InputError, match="process 1 on elsewhere"), hold(root):
        pass
    (root / "work/lease.json").write(json.dumps(lease | {"expires": time.time() - 1}).encode())
    with hold(root) as ours:
        watch = Watch(ours, lambda *counts: None)
        watch.check()
        (root / "work/lease.json").write(json.dumps(lease).encode())
        with pytest.raises(polyprep.PolyprepError, match="no longer holds"):
            watch.check()


def test_more_memory_than_a_worker_has_is_refused(job, cluster, tmp_path):
    with pytest.raises(polyprep.InputError, match=r"worker's limit is 2\.00 GiB"):
        polyprep.precompute(
            **job[0] | {"store": tmp_path}, scheduler=cluster.address, memory="3GiB"
        )


def test_a_frozen_worker_is_passed_over(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("polyprep.engine.execution.workers._ANSWER_SECONDS", 0.3)
    options = save_input(tmp_path, *random_input())
    cluster.workers[0].send_signal(signal.SIGSTOP)
    try:
        result = polyprep.precompute(**options, scheduler=cluster.address)
    finally:
        cluster.workers[0].send_signal(signal.SIGCONT)
    assert bits(result) == bits(polyprep.precompute(**options | {"store": tmp_path / "local"}))


def test_an_adaptive_cluster_is_asked_for_a_worker_and_a_lost_one_is_named(tmp_path):
    options = save_input(tmp_path, *random_input())
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.SpecCluster(
        scheduler={"cls": distributed.Scheduler, "options": loopback | {"dashboard": False}},
        worker={"cls": distributed.Worker, "options": loopback | {"nthreads": 1}},
    ) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="50ms")
        assert polyprep.verify(polyprep.precompute(**options, scheduler=adaptive)).ok

        def close(event):
            if getattr(event, "text", "").startswith("Plan"):
                adaptive.close()

        with pytest.raises(polyprep.PolyprepError, match="scheduler was lost"):
            polyprep.precompute(
                **options, order=3, overwrite=True, scheduler=adaptive, progress=close
            )


def test_folder_markers_are_not_files(s3, tmp_path):
    for key in "marked/", "marked/store/", "marked/store_$folder$":
        s3.call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    assert Location.of("s3://bucket/marked").children() == ["store"]
    options = save_input(tmp_path, *random_input()) | {"store": "s3://bucket/marked/store/"}
    assert polyprep.precompute(**options, dry_run=True).dry_run


def test_an_object_is_known_by_its_bytes_and_not_by_its_upload(s3):
    file = Location.of("s3://bucket/again.csv")
    file.write(b"0,1\n")
    with format_1_identities():
        by_upload = file.identity()
    assert by_upload == fingerprint(4, s3.ukey(file.url))
    first = file.identity()
    wait_until(lambda: file.write(b"0,1\n") or fingerprint(4, s3.ukey(file.url)) != by_upload)
    assert file.identity() == first
    file.write(b"0,2\n")
    assert file.identity() != first


def test_a_server_that_goes_away_gives_an_os_error(s3, monkeypatch):
    (file := Location.of("s3://bucket/gone.csv")).write(b"0,1\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(type(s3), "retries", 1)
    s3.clear_instance_cache()
    try:
        with pytest.raises(ConnectionError, match=r"Cannot use s3://bucket/gone\.csv: Could not"):
            Location(file.url).read()
    finally:
        s3.clear_instance_cache()
