"""Real processes, really killed. POLYPREP_KILLS=50 makes the long run."""

import json
import os
import random
import signal
import subprocess
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
import pytest

import polyprep
from benchmarks.measuring import POLYPREP
from graph_reference import as_flags, bits, random_input, redone, save_input
from polyprep.views.spectral.checkpoints import worth_saving
from servers import dask_cluster, wait_until

# For each moment of the job, a file that first appears then.
MOMENTS = {
    "sort": "work/tmp/sort/*/runs/*/*",
    "checkpoint": "work/tmp/blocks/*/*/*/*/c.*",
    "features": "features/*/values/*",
    "merge": "work/tmp/sort/*/merge/*/*",
    "basis": "basis/features/*/vectors/c.0.1.*",
    "start": "work",
    "nodes": "nodes/*/index",
    "graph": "graph/*/offsets",
    "end": "basis/features/*/done/2",
}
KILLS = int(os.environ.get("POLYPREP_KILLS", 4))
NARROW, ONE_GROUP = "590MiB", "620MiB"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The options of a job with several units in each large stage, and its result's bits."""
    edges, x = random_input(nodes=200_000, edges=2_200_000, channels=40)
    labels = np.where(np.arange(len(x)) % 5, -1, np.arange(len(x)) % 3)
    options = save_input(tmp_path_factory.mktemp("job"), edges, x, labels=labels)
    options |= {"order": 6, "nodes": "labeled"}
    return options, bits(polyprep.precompute(**options))


@pytest.fixture
def options(job, tmp_path):
    return job[0] | {"store": tmp_path / "store.zarr", "checkpoint_seconds": 0}


@pytest.fixture
def start():
    """Starts the command, and returns once it has reached a moment."""
    started = []

    def run(options, moment):
        command = [*POLYPREP, "precompute", "--json", *as_flags(options)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen(command, start_new_session=True, preexec_fn=hear_ctrl_c, **pipes)
        started.append(process)
        pattern = MOMENTS.get(moment, moment)
        wait_until(lambda: process.poll() is not None or appears(options["store"], pattern))
        return process

    yield run
    for process in started:
        process.kill()
        process.wait()


def hear_ctrl_c():
    """A shell makes its background jobs, and so their children, ignore it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def appears(folder, pattern):
    with suppress(FileNotFoundError):
        return any(folder.glob(pattern))


def survivors(process):
    def session(pid):
        with suppress(OSError):
            return os.getsid(pid)

    return [pid for pid in psutil.pids() if session(pid) == process.pid]


def assert_tidy_and_right(store, expected):
    assert bits(store) == expected
    assert polyprep.verify(store).ok
    assert not list(store.rglob("*.partial"))
    assert not (store / "work/tmp").exists()


@pytest.mark.parametrize("seed", range(KILLS - KILLS // 3))
def test_the_command_resumes_after_kill_9(job, options, start, seed):
    rng = random.Random(seed)
    memories = [NARROW, ONE_GROUP, "2GiB"]
    process = start(options | {"memory": rng.choice(memories)}, [*MOMENTS][seed % len(MOMENTS)])
    time.sleep(rng.uniform(0, 0.03))
    process.kill()
    assert process.wait() == -signal.SIGKILL, process.communicate()[1]
    assert not survivors(process)
    assert polyprep.status(options["store"]).state in ("empty", "interrupted", "complete")
    polyprep.precompute(**options, memory=rng.choice(memories), threads=rng.randint(1, 4))
    assert_tidy_and_right(options["store"], job[1])


@pytest.mark.parametrize("seed", range(KILLS // 3))
def test_a_cluster_carries_on_after_a_worker_is_killed(job, options, start, seed):
    moments = [moment for moment in MOMENTS if moment not in ("start", "end")]
    with dask_cluster(options["store"].parent, workers=2) as cluster:
        process = start(options | {"scheduler": cluster.address}, moments[seed % len(moments)])
        assert process.poll() is None, process.communicate()[1]
        random.Random(seed).choice(cluster.busy_workers() or cluster.workers).kill()
        assert process.wait(120) == 0, process.communicate()[1]
    assert_tidy_and_right(options["store"], job[1])


@pytest.fixture(scope="module")
def path_job(tmp_path_factory):
    edges, x = random_input(nodes=200_000, edges=600_000, channels=40)
    labels = np.where(np.arange(len(x)) % 5, -1, np.arange(len(x)) % 40)
    options = save_input(tmp_path_factory.mktemp("paths"), edges, x, labels=labels)
    views = "features,features/edges,features/~edges/edges,features/edges:max,labels/edges/~edges"
    options |= {"order": 0, "nodes": "labeled", "directed": True, "views": views}
    return options, bits(polyprep.precompute(**options))


@pytest.mark.parametrize("seed", range(KILLS // 3))
def test_path_views_resume_after_kill_9(path_job, start, tmp_path, seed):
    options = path_job[0] | {"store": tmp_path / "store.zarr"}
    moments = "views/*/done/1", "views/*/vectors/c.*", "graph/*/offsets", "views/*/done/complete"
    first, second = [(NARROW, "2GiB"), ("2GiB", NARROW), (ONE_GROUP, ONE_GROUP)][seed % 3]
    process = start(options | {"memory": first}, moments[seed % len(moments)])
    process.kill()
    assert process.wait() == -signal.SIGKILL, process.communicate()[1]
    polyprep.precompute(**options, memory=second, threads=1 + seed % 3)
    assert_tidy_and_right(options["store"], path_job[1])


@pytest.mark.parametrize("memory", [ONE_GROUP, "2GiB"])
def test_a_block_restarts_from_its_checkpoint_at_any_width(job, options, start, memory):
    process = start(options | {"memory": "2GiB"}, "work/tmp/blocks/*/1/whole/3/state")
    process.kill()
    process.wait()
    status = polyprep.status(options["store"])
    assert [stage.finished for stage in status.stages] == [True, True, True, False]
    early = {f: f.stat().st_ino for f in options["store"].glob("basis/*/*/vectors/c.0.[0-3].[01]")}
    events = []
    result = polyprep.precompute(**options, memory=memory, progress=events.append)
    last = [event for event in events if getattr(event, "task", "") == "basis"][-1]
    assert 0.3 * last.total < last.restored < last.done == last.total
    assert redone(result) == {"graph": 0, "features": 0, "nodes": 0, "basis": 3}
    assert len(early) == 8
    assert early == {file: file.stat().st_ino for file in early}
    assert_tidy_and_right(options["store"], job[1])


@pytest.mark.parametrize(
    ("moment", "pattern"),
    [
        ("work/tmp/blocks/*/1/whole/2/state", "work/tmp/blocks/*/1/whole/*/c.0.0.0"),
        ("work/tmp/sort/*/runs/done/0", "work/tmp/sort/*/runs/keys/0/*"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*being redone")
def test_temporary_files_that_a_power_cut_spoiled_are_redone(job, options, start, moment, pattern):
    process = start(options, moment)
    process.kill()
    process.wait()
    files = list(options["store"].glob(pattern))
    assert files
    for file in files:
        file.write_bytes(bytes(file.stat().st_size))
    polyprep.precompute(**options)
    assert_tidy_and_right(options["store"], job[1])


def test_a_checkpoint_is_saved_only_when_it_is_cheap_and_work_remains():
    assert worth_saving(unsaved_seconds=430, seconds_left=430, write_seconds=35)
    assert not worth_saving(unsaved_seconds=300, seconds_left=430, write_seconds=35)
    assert not worth_saving(unsaved_seconds=430, seconds_left=48, write_seconds=35)
    assert not worth_saving(unsaved_seconds=100, seconds_left=430, write_seconds=0.1)


def test_a_checkpoint_is_not_trusted_without_the_chunks_it_lists(job, options, start):
    process = start(options, "work/tmp/blocks/*/1/whole/2/state")
    process.kill()
    process.wait()
    next(options["store"].glob("basis/*/*/vectors/c.0.1.1")).unlink()
    assert_tidy_and_right(Path(polyprep.precompute(**options)), job[1])


def test_a_second_command_is_refused_and_ctrl_c_stops_the_first(job, options, start, cli):
    process = start(options, "basis")
    process.send_signal(signal.SIGSTOP)
    with pytest.raises(polyprep.InputError, match=f"in use .*process {process.pid}"):
        polyprep.precompute(**options)
    assert polyprep.status(options["store"]).state == "running"
    process.send_signal(signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "Traceback" not in errors
    with pytest.raises(polyprep.InputError, match="not finished"):
        polyprep.open_store(options["store"])
    assert json.loads(cli("status", options["store"], "--json").stdout)["state"] == "interrupted"
    polyprep.precompute(**options)
    assert_tidy_and_right(options["store"], job[1])


def test_everything_listens_on_loopback_and_torch_is_not_loaded(options, start):
    process = psutil.Process(start(options, "basis").pid)
    process.suspend()
    listening = [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}
    assert not [area.path for area in process.memory_maps() if "libtorch" in area.path]


def test_a_local_job_takes_no_tasks_from_other_processes(tmp_path):
    """Its only ports are those of Dask's web servers, which know no page."""

    def ports():
        return {c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before, answers = ports(), {}

    def knock(_):
        for port in ports() - before - set(answers):
            with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
                connection.request("GET", "/health")
                answers[port] = connection.getresponse().status

    polyprep.precompute(dataset="generated:nodes=99", store=tmp_path / "s", progress=knock)
    assert set(answers.values()) == {404}


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("task", ["graph: merge", "basis"])
def test_a_full_disk_loses_nothing(job, options, small_disk, task):
    options["store"], filler = small_disk / "store.zarr", small_disk / "filler"
    with pytest.raises(polyprep.InputError, match=r"store needs .* free"):
        polyprep.precompute(**options | {"nodes": "all", "order": 20})

    def fill_up():
        with filler.open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(2**24))

    def fill(event):
        if getattr(event, "task", "") == task:
            fill_up()

    # The sort frees its runs as it goes. If that lets it finish, the views' plan notices instead.
    noticed = "disk is full" if task == "basis" else r"disk is full|store needs .* free"
    with pytest.raises(polyprep.PolyprepError, match=noticed):
        polyprep.precompute(**options, progress=fill)
    filler.unlink()
    assert redone(polyprep.precompute(**options))["features"] == 0
    assert_tidy_and_right(options["store"], job[1])
    fill_up()
    assert polyprep.clean(options["store"]).freed_bytes > 0
    assert not polyprep.verify(options["store"]).problems
