"""What can be known of --device cuda on any machine."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import polyprep
from benchmarks.precompute.sizing import needs_for
from graph_reference import as_flags, random_input, save_input
from polyprep.core.machine import Machine
from polyprep.engine.plan import describe_plan, make_plan
from polyprep.views.backends.plan import Demand
from polyprep.views.backends.registry import choose_device

HERE, GIB = Path(__file__).parent, 2**30
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is only for Linux")


def python(*words, **environment):
    done = subprocess.run(
        [sys.executable, *words], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@needs_triton
def test_the_real_kernels_in_tritons_interpreter():
    files = sorted(HERE.glob("test_cuda_*.py"))
    output = python("-m", "pytest", "-q", "-p", "no:cacheprovider", *files, TRITON_INTERPRET="1")
    assert "28 passed" in output


@needs_triton
def test_the_kernels_compile_for_two_generations_of_card_without_atomics(tmp_path):
    compiled = json.loads(python(HERE / "compile_kernels.py", TRITON_CACHE_DIR=str(tmp_path)))
    assert list(compiled) == ["sm_80", "sm_90"]
    for target, kernels in compiled.items():
        for ptx, machine_code_bytes in kernels:
            assert f".target {target}" in ptx
            assert machine_code_bytes > 1000
            assert not re.search(r"\b(atom|red)\.", ptx)


def test_no_gpu_is_refused_before_any_work(tmp_path, cli_here):
    import torch

    if torch.cuda.is_available():
        pytest.skip("this machine has a GPU")
    options = save_input(tmp_path, *random_input()) | {"device": "cuda"}
    assert "needs an NVIDIA GPU" in cli_here("precompute", *as_flags(options), status=2).stderr
    assert not options["store"].exists()
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster, Client(cluster) as c:
        for dry_run in True, False:
            with pytest.raises(polyprep.InputError, match="needs an NVIDIA GPU"):
                polyprep.precompute(**options, scheduler=c, dry_run=dry_run)
    assert not list(options["store"].glob("graph"))


@pytest.mark.parametrize(
    ("card_gib", "precision", "width", "holds"),
    [(14.5, "half", 16, False), (14.5, "single", 8, False), (78, "half", 128, True)],
)
def test_the_plan_for_papers100m_on_a_card(tmp_path, card_gib, precision, width, holds):
    """A 16 GB card has about 14.5 GiB free once torch has started."""
    needs = needs_for(dataset="papers100M", data_dir=tmp_path, precision=precision, device="cuda")
    plan = make_plan(needs, Machine(8 * GIB, 4, device_bytes=int(card_gib * GIB)))
    assert (plan.block_channels, plan.device_holds_graph) == (width, holds)
    vectors = 2 * 111_059_956 * width * (2 if precision == "half" else 4)
    assert vectors + holds * 8 * 1_615_685_872 < plan.peak_device_bytes <= card_gib * GIB
    assert ("stays on" if holds else "streams to") in describe_plan(needs, plan)


def test_a_card_too_small_for_one_channel_is_named(tmp_path):
    needs = needs_for(dataset="papers100M", data_dir=tmp_path, device="cuda")
    with pytest.raises(polyprep.InputError, match=r"does not fit in the card's 2\S* GiB"):
        make_plan(needs, Machine(8 * GIB, 4, device_bytes=2 * GIB))


PAPERS = Demand(
    block_rows=222 * 10**6,
    matrix_rows=111 * 10**6,
    entries=3230 * 10**6,
    entry_chunk=2**20,
    weighted=False,
    channels=128,
    group_channels=16,
    process_bytes=GIB // 2,
    precision="half",
    multiplies=True,
)


def chosen(demand, memory_gib, answers):
    """The device, and what the user is told. `answers` are two workers' to each question."""
    notices, answers = [], iter(answers)
    machine = Machine(memory_gib * GIB, 16)
    device = choose_device("auto", [demand], 10, machine, notices.append, lambda *_: next(answers))
    return device, " ".join(notice.text for notice in notices)


def test_auto_takes_the_card_for_a_large_job_if_every_worker_can():
    fine, roomy = [None, None], [("a", 78 * GIB), ("b", 15 * GIB)]
    assert chosen(replace(PAPERS, entries=29 * 10**6), 64, []) == ("cpu", "")
    assert chosen(PAPERS, 64, [fine, fine, roomy]) == ("cuda", "")
    for memory_gib, answers, why in [
        (64, [fine, [None, "Triton cannot run a kernel"]], "since Triton cannot run a kernel."),
        (64, [fine, fine, [("a", 78 * GIB), ("b", GIB)]], "not fit in the 1.00 GiB free on the"),
        (64, [fine, fine, [("a", 4 * GIB)] * 2], "not fit in the 2.00 GiB free on the GPU."),
        (3, [fine], "takes a --memory of"),
    ]:
        device, told = chosen(PAPERS, memory_gib, answers)
        assert (device, why in told) == ("cpu", True), told


@needs_triton
def test_auto_says_why_without_importing_torch_when_triton_is_old(tmp_path):
    (tmp_path / "triton.py").write_text("__version__ = '3.3.1'")
    script = (
        "import sys, polyprep, polyprep.views.backends.registry as registry;"
        "registry.LEAST_CARD_BYTES = 0;"
        "polyprep.precompute(dataset='generated:nodes=99', store=sys.argv[1], dry_run=True, "
        "progress=print); assert 'torch' not in sys.modules"
    )
    path = os.pathsep.join([str(tmp_path), *sys.path])
    told = python("-c", script, tmp_path / "s", PYTHONPATH=path, TRITON_INTERPRET="1")
    assert "Using the CPU, since Triton 3.3.1 is too old" in told
