"""Precompute from objects, beside the user's own Dask client and inside a running event loop."""

import asyncio

import distributed
import numpy as np
import pandas as pd
import pytest

import polyprep

NODES = pd.DataFrame({"id": list("abcd"), "x": [1.0, -2, 4, 0.5]})
RING = pd.DataFrame({"source": list("abcd"), "target": list("bcda")})


def check_precompute(folder, **options):
    result = polyprep.precompute(
        edges=RING, features=NODES, order=1, store=folder / "s.zarr", **options
    )
    neighbor_means = polyprep.open_store(result).read("monomial")[:, 1, 0]
    np.testing.assert_allclose(neighbor_means, [-0.75, 2.5, -0.75, 2.5], atol=1e-5)


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "4GiB"}
    with distributed.Client(processes=False, protocol="tcp://", n_workers=1, **options) as own:
        yield own


@pytest.mark.parametrize("passed", [False, True])
def test_the_user_s_client_is_used_only_if_passed_and_stays_the_default(client, tmp_path, passed):
    check_precompute(tmp_path, scheduler=client if passed else None)
    groups = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert ("basis" in groups) == passed
    assert distributed.default_client() is client
    assert distributed.get_client() is client
    assert client.submit(abs, -1).result() == 1


def test_inside_a_running_event_loop(tmp_path):
    async def cell():
        check_precompute(tmp_path)

    asyncio.run(cell())
