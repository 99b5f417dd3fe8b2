"""Stores of every released format keep working, and a later release's are treated with care."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray

import polyprep
from graph_reference import gram_schmidt, operator, precomputed, random_input, redone
from path_reference import assert_paths_match, both_ways, degrees, mean, step_matrix
from polyprep.core.files import fingerprint

FIXTURES = Path(__file__).parents[1] / "fixtures"
NODES, EDGES = (FIXTURES / "format-1" / name for name in ("nodes.csv", "edges.csv"))
INPUTS = {"edges": EDGES, "features": NODES, "weight_column": "weight", "order": 3}
COMMAND_1 = INPUTS | {"labels": NODES, "splits": NODES}  # what made format-1/store.zarr


def tables():
    """The fixture's node table, its edges as positions, and their weights."""
    nodes, edges = (np.loadtxt(file, str, delimiter=",", skiprows=1) for file in (NODES, EDGES))
    pairs = [[list(nodes[:, 0]).index(name) for name in row[:2]] for row in edges]
    return nodes, np.array(pairs), edges[:, 2].astype(float)


def copied(name, tmp_path):
    return Path(shutil.copytree(FIXTURES / name, tmp_path / "store.zarr"))


def manifest_of(store):
    return json.loads(Path(store, "zarr.json").read_text())["attributes"]["polyprep"]


def rewrite(store, record):
    """As a later release would write it: with a right checksum."""
    record.pop("checksum")
    attributes = {"polyprep": record | {"checksum": fingerprint(record)}}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    Path(store, "zarr.json").write_text(json.dumps(group))


def work_done(result):
    return {stage for stage, units in redone(result).items() if units}


def test_a_format_1_store_opens_whole():
    (nodes, pairs, weights), store = tables(), polyprep.open_store(FIXTURES / "format-1/store.zarr")
    p = operator(pairs.T, len(nodes), weights=weights)
    expected, _ = gram_schmidt(p, nodes[:, 1:4].astype(float), 3)
    np.testing.assert_allclose(store.read(), expected, atol=1e-5)
    assert store.views == ["features"]
    assert list(store.node_ids) == list(nodes[:, 0])
    assert [store.label_info.classes[int(code)] for code in store.labels[:, 0]] == list(nodes[:, 4])
    roles = [("train", "valid", "test")[role - 1] for role in store.splits[:, 0]]
    assert roles == list(nodes[:, 5])
    assert polyprep.status(store.path).state == "complete"
    assert polyprep.verify(store.path).ok


def assert_as_in_format_1(store):
    """To the last digit or so: the fixture may come from another processor."""
    old = polyprep.open_store(FIXTURES / "format-1/store.zarr")
    np.testing.assert_allclose(polyprep.open_store(store).read(), old.read(), atol=2e-7)


def test_a_format_1_store_is_left_alone_until_it_gains_views(tmp_path):
    store, (nodes, pairs, weights) = copied("format-1/store.zarr", tmp_path), tables()
    assert not work_done(polyprep.precompute(**COMMAND_1, store=store))
    assert manifest_of(store)["format"] == 1
    result = polyprep.precompute(**COMMAND_1, store=store, signals="features,degree", paths=1)
    assert work_done(result) == {"view:features/edges", "view:degree", "view:degree/edges"}
    assert_as_in_format_1(store)
    matrices = {"edges": step_matrix(pairs.tolist(), (len(nodes),) * 2, weights, both=True)}
    signals = {"features": nodes[:, 1:4].astype(float), "degree": degrees(matrices, matrices)}
    assert assert_paths_match(polyprep.open_store(store), signals, matrices) == 3
    assert polyprep.verify(store).ok


def test_a_format_1_store_gains_direction(tmp_path):
    store, (nodes, pairs, weights) = copied("format-1/store.zarr", tmp_path), tables()
    assert not work_done(polyprep.precompute(**COMMAND_1, store=store, directed=True)) & {
        "graph",
        "basis",
    }
    matrices = both_ways("edges", pairs, (len(nodes),) * 2, square=True, weights=weights)
    signals = {"features": nodes[:, 1:4].astype(float)}
    assert assert_paths_match(polyprep.open_store(store), signals, matrices) == 6


@pytest.mark.parametrize("stage", ["graph", "features", "nodes", "basis"])
def test_a_format_1_store_is_repaired(tmp_path, stage):
    store = copied("format-1/store.zarr", tmp_path)
    chunk = min((store / manifest_of(store)["current"]["paths"][stage]).glob("*/c.*"))
    whole = chunk.read_bytes()
    chunk.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    assert not polyprep.verify(store).ok
    assert work_done(polyprep.precompute(**COMMAND_1, store=store)) == {stage}
    assert_as_in_format_1(store)
    assert polyprep.verify(store).ok


def test_an_unfinished_format_1_store_resumes(tmp_path):
    store = copied("format-1-unfinished.zarr", tmp_path)
    assert polyprep.status(store).state == "interrupted"
    assert work_done(polyprep.precompute(**INPUTS, store=store)) == {"basis"}
    assert_as_in_format_1(store)


def test_a_format_2_store_opens_whole_and_is_what_its_command_still_makes(tmp_path):
    folder = FIXTURES / "format-2"
    old = polyprep.open_store(folder / "store.zarr")
    assert polyprep.verify(old).ok
    assert list(old.node_ids) == [f"u{n}" for n in range(30)]
    assert old.channel_names == ("age", "country=DE", "country=FR")
    command = {"graph": folder / "graph.toml", "order": 2, "transform": "standardize"}
    command["views"] = old.views
    assert not work_done(polyprep.precompute(**command, store=copied(old.path, tmp_path)))
    new = polyprep.open_store(polyprep.precompute(**command, store=tmp_path / "new"))
    assert len(old.views) == 5
    for name in old.views:
        np.testing.assert_allclose(new.read(view=name), old.read(view=name), atol=1e-6)


def test_a_half_precision_store_of_format_2_opens_whole_and_gains_views(tmp_path):
    store, (nodes, pairs, weights) = copied("format-2-half.zarr", tmp_path), tables()
    command = COMMAND_1 | {"precision": "half", "store": store}
    assert not work_done(polyprep.precompute(**command, paths=1))
    assert work_done(polyprep.precompute(**command, paths=2)) == {"view:features/edges/edges"}
    opened, x = polyprep.open_store(store), nodes[:, 1:4].astype(float)
    expected, _ = gram_schmidt(operator(pairs.T, len(x), weights=weights), x, 3)
    np.testing.assert_allclose(opened.read(), expected, atol=2e-3)
    step = step_matrix(pairs.tolist(), (len(x),) * 2, weights, both=True)
    found = opened.read(view="features/edges/edges")[:, 0]
    np.testing.assert_allclose(found, mean(step, mean(step, x)), atol=2e-3)
    assert polyprep.verify(store).ok


@pytest.mark.parametrize("precision", ["single", "half"])
def test_a_tiny_graph_makes_a_tiny_store(tmp_path, precision):
    polyprep.precompute(**COMMAND_1, store=tmp_path, precision=precision, signals="all", paths=1)
    assert max(file.stat().st_size for file in tmp_path.rglob("c.*")) < 2**16


def test_a_later_format_or_capability_is_refused_by_name(tmp_path):
    store = precomputed(tmp_path, *random_input(), order=1, paths=1)
    record = manifest_of(store)
    assert record["requires"] == ["path-views"]
    rewrite(store, record | {"requires": ["path-views", "hyperedges"]})
    with pytest.raises(polyprep.InputError, match=r"understands hyperedges, .*Upgrade"):
        polyprep.open_store(store)
    rewrite(store, record | {"format": 3})
    with pytest.raises(polyprep.InputError, match=r"format 3.*Upgrade"):
        polyprep.open_store(store)
    del record["current"]["views"]["features"]["terms"]
    rewrite(store, record)
    with pytest.raises(polyprep.DamagedStoreError, match="lacks the key 'terms'"):
        polyprep.open_store(store)


@pytest.mark.parametrize("more", [{"paths": 2}, {"signals": "sketch"}])
def test_a_later_release_keeps_its_keys_and_its_views(tmp_path, more):
    edges, x = random_input()
    store = precomputed(tmp_path, edges, x, order=1, paths=1)
    record, expected = manifest_of(store), store.read(view="features/edges")
    current = record["current"]
    places = record, current, current["relations"]["edges"], current["views"]["features"]
    for place in places:
        place["colour"] = "blue"
    current["views"]["features/edges"]["operator"] = "median"
    rewrite(store, record)
    again = precomputed(tmp_path, edges, x, order=1, **more)
    assert len(again.views) > 2
    assert json.dumps(manifest_of(store)).count('"colour": "blue"') == len(places)
    np.testing.assert_array_equal(again.read(view="features/edges"), expected)


@pytest.mark.filterwarnings("error::zarr.errors.ZarrUserWarning")
def test_xarray_opens_every_stage(tmp_path):
    result = polyprep.precompute(**INPUTS, store=tmp_path / "s", signals="features,labels", paths=1)
    store = polyprep.open_store(result)
    groups = {
        stage: xarray.open_zarr(store.path, group=path, consolidated=False).load()
        for stage, path in store.contents.paths.items()
    }
    assert groups["basis"]["vectors"].dims == ("row", "term", "channel")
    assert list(groups["nodes"]["ids"].values) == list(store.node_ids)
    for name in store.views[1:]:
        np.testing.assert_array_equal(groups[f"view:{name}"]["vectors"], store.read(view=name))
