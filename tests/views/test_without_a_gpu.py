"""What can be known of --device cuda on any machine."""

import json
import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

import polyprep
from graph_reference import as_flags, random_input, save_input
from polyprep.core.machine import Machine
from polyprep.engine.opening import needs_for
from polyprep.engine.plan import describe_plan, make_plan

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
    assert "23 passed" in output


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
