"""Damage is never read in silence, `verify` finds it, and `precompute` redoes only that."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import polyprep
from graph_reference import bits, random_input, redone, save_input
from polyprep.core.files import Location
from polyprep.store.markers import Marker, Markers


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 4
    file.write_bytes(data)


def truncate(file):
    file.write_bytes(file.read_bytes()[:-8])


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    edges, x = random_input(channels=300)
    labels = np.where(np.arange(300) % 2, np.arange(300) % 3, -1)
    options = save_input(tmp_path_factory.mktemp("whole"), edges, x, labels=labels) | {"order": 3}
    polyprep.precompute(**options)
    return options


@pytest.fixture
def options(original, tmp_path):
    return original | {"store": shutil.copytree(original["store"], tmp_path / "copy.zarr")}


def find(options, pattern):
    (file,) = options["store"].glob(pattern)
    return file


@pytest.mark.parametrize("harm", [flip, truncate, Path.unlink])
def test_a_damaged_vector_chunk(original, options, harm):
    harm(find(options, "basis/features/*/vectors/c.0.2.1"))
    with pytest.raises(polyprep.DamagedStoreError, match=r"c\.0\.2\.1 (fails|is missing)"):
        polyprep.open_store(options["store"]).read()
    with pytest.raises(polyprep.DamagedStoreError):
        polyprep.train(store=options["store"], epochs=1, out=options["store"].parent / "run")
    found = polyprep.verify(options["store"])
    assert [(problem.stage, problem.unit) for problem in found.problems] == [("basis", "1")]
    assert polyprep.status(options["store"]).state == "damaged"
    result = polyprep.precompute(**options)
    assert redone(result) == {"graph": 0, "features": 0, "nodes": 0, "basis": 1}
    assert bits(result) == bits(original["store"])
    assert polyprep.verify(result).ok


@pytest.mark.parametrize(
    "pattern",
    [
        "graph/*/neighbors/c.0",
        "features/*/values/c.0.2",
        "nodes/*/labels/c.0.0",
        "basis/features/*/gamma/c.0.0",
        "basis/features/*/vectors/zarr.json",
        "basis/features/*/done/2",
    ],
)
def test_any_damaged_file_is_found_and_mended(original, options, pattern):
    file, stage = find(options, pattern), pattern.partition("/")[0]
    whole = file.read_bytes()
    flip(file)
    assert {problem.stage for problem in polyprep.verify(options["store"]).problems} == {stage}
    assert {name for name, count in redone(polyprep.precompute(**options)).items() if count} <= {
        stage
    }
    assert file.read_bytes() == whole


def test_precompute_mends_a_damaged_graph_that_it_meets(original, options, tmp_path):
    flip(find(options, "graph/*/neighbors/c.0"))
    with pytest.warns(UserWarning, match="is being redone"):
        result = polyprep.precompute(**options | {"order": 2}, overwrite=True)
    expected = polyprep.open_store(original["store"]).read(order=2)
    np.testing.assert_array_equal(polyprep.open_store(result).read(), expected)


def test_a_chunk_in_anothers_place_is_found(options):
    folder = find(options, "basis/features/*/vectors")
    shutil.copy(folder / "c.0.1.0", folder / "c.0.2.0")
    assert "not what was written" in polyprep.verify(options["store"]).problems[0].detail


@pytest.mark.parametrize(("nodes", "hop"), [("all", 3), ("labeled", 1)])
def test_wrong_vectors_under_right_checksums_fail_the_recurrence(options, nodes, hop):
    polyprep.precompute(**options, nodes=nodes, overwrite=True)
    assert polyprep.verify(options["store"]).ok
    vectors = polyprep.open_store(options["store"]).array("basis", "vectors")
    receipt = vectors.write_chunk((0, hop, 2), vectors.read_chunk((0, hop, 2))[::-1])
    markers = Markers(Location.of(find(options, "basis/features/*/done").parent))
    files = [receipt if old.name == receipt.name else old for old in markers.read("2").files]
    markers.write(Marker("2", files))
    (problem,) = polyprep.verify(options["store"]).problems
    assert (problem.unit, problem.detail) == ("2", "fails the recurrence check")
    with pytest.raises(polyprep.DamagedStoreError):
        polyprep.open_store(options["store"])


def test_a_damaged_manifest_is_named(options):
    manifest = options["store"] / "zarr.json"
    manifest.write_text(manifest.read_text().replace('"nodes": 300', '"nodes": 301'))
    with pytest.raises(polyprep.DamagedStoreError, match=r"zarr\.json is damaged"):
        polyprep.open_store(options["store"])


def test_a_cleaned_and_moved_store_still_trains(options, tmp_path, cli):
    assert "Predicting other nodes" in cli("clean", options["store"]).stdout
    assert not list(options["store"].glob("graph/*/neighbors"))
    moved = shutil.move(options["store"], tmp_path / "elsewhere")
    assert len(polyprep.train(store=moved, epochs=1, out=tmp_path / "run").runs) == 1
    checks = json.loads(cli("verify", moved, "--json").stdout)["checks"]
    assert {c["name"]: c["ran"] for c in checks} == {"checksums": 1, "length": 1, "recurrence": 0}
    assert not any(redone(polyprep.precompute(**options | {"store": moved})).values())
    back = redone(polyprep.precompute(**options | {"store": moved}, overwrite=True))
    assert back == {"graph": 4, "features": 1, "nodes": 0, "basis": 0}
    flip(next(Path(moved).glob("graph/*/offsets/c.0")))
    assert "fails its checksum" in cli("verify", moved, status=1).stdout


def test_a_flipped_bit_in_an_arrays_shape_is_not_read(original, options):
    metadata = find(options, "basis/features/*/vectors/zarr.json")
    metadata.write_text(metadata.read_text().replace("300", "200", 1))
    with pytest.raises(polyprep.DamagedStoreError, match="not what was written"):
        polyprep.open_store(options["store"]).read()
    assert bits(polyprep.precompute(**options)) == bits(original["store"])
