import io
import pickle
import tracemalloc
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.arrays import npy
from polyprep.inputs.arrays.extents import Extent
from polyprep.inputs.arrays.labels import label_stream
from polyprep.inputs.arrays.npy import open_npy, open_npz
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.arrays.streams import edge_stream, feature_stream, split_arrays, split_source
from polyprep.inputs.streams import BATCH_BYTES
from polyprep.store.tasks import portable
from raw_data import workspace_in

NAN = np.nan


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(npy, "BATCH_BYTES", 1000)


def saved(folder, values, form="npy"):
    location = (Location(f"memory://{folder}") if "url" in form else Location.of(folder)) / "file"
    with location.open("wb") as file:
        if "npy" in form:
            np.save(file, values)
        else:
            (np.savez_compressed if "deflated" in form else np.savez)(file, a=[1], values=values)
    return open_npy(location) if "npy" in form else open_npz(location)["values"]


FORMS = pytest.mark.parametrize("form", ["npy", "stored", "deflated", "url npy", "url deflated"])
ORDERS = pytest.mark.parametrize("order", ["C", "F"])


@FORMS
@ORDERS
@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("dtype", ["<i8", ">i4", "u2", "f8"])
def test_edges_come_in_order_from_any_layout(tmp_path, small_batches, form, order, by_row, dtype):
    edges = np.random.default_rng(0).integers(5000, size=(2, 333))
    array = saved(tmp_path, np.asarray(edges.T if by_row else edges, dtype, order), form)
    stream = pickle.loads(pickle.dumps(edge_stream(array)))
    assert (stream.count, stream.seekable) == (333, "deflated" not in form)
    for start, stop in (0, 333), (100, 290):
        batches = [np.stack(batch[:2]) for batch in stream.batches(start, stop)]
        assert all(batch.dtype.kind in "iu" and batch.dtype.isnative for batch in batches)
        assert_array_equal(np.hstack(batches), edges[:, start:stop])


@FORMS
@ORDERS
@pytest.mark.parametrize(
    ("dtype", "read_as"),
    [("f2", "float16"), (">f4", "float32"), ("?", "float32"), ("i8", "float64")],
)
def test_feature_rows_keep_their_values(tmp_path, small_batches, form, order, dtype, read_as):
    values = np.asarray(np.random.default_rng(0).integers(3, size=(90, 7)), dtype, order)
    stream = feature_stream(saved(tmp_path, values, form))
    scratch = tmp_path / "scratch"
    for start, stop in (0, 90), (31, 77):
        batches = list(stream.batches(start, stop, scratch))
        assert all(batch.dtype == read_as and batch.flags.c_contiguous for batch in batches)
        assert_array_equal(np.vstack(batches), values[start:stop])
    assert not list(scratch.glob("*"))


def test_deflated_weights_are_inflated_once_and_stay_with_their_edges(
    tmp_path, small_batches, monkeypatch
):
    edges, weights = np.arange(4000).reshape(2, -1), np.arange(2000) / 4
    np.savez_compressed(tmp_path / "g.npz", edges=edges, weights=weights)
    stream = edge_stream(*open_npz(Location.of(tmp_path / "g.npz")).values())
    opened, open_extent = [], Extent.open
    monkeypatch.setattr(Extent, "open", lambda own: opened.append(own.name) or open_extent(own))
    assert_array_equal(np.hstack([b.weights for b in stream.batches(70, 1900)]), weights[70:1900])
    assert sum("weights.npy" in name for name in opened) == 1


def test_a_deflated_member_streams_in_the_memory_of_a_few_batches(tmp_path):
    stream = edge_stream(saved(tmp_path, np.ones((2, BATCH_BYTES), np.int64), "deflated"))
    tracemalloc.start()
    total = sum(batch.targets.sum() for batch in stream.batches(0, stream.count))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == stream.count
    assert peak < 5 * BATCH_BYTES  # the array is 16 batches


def test_rows_past_byte_2_to_the_32_are_read_exactly(tmp_path):
    count = 2**31 + 5
    with open(tmp_path / "edges.npy", "wb") as file:
        file.write(header((2, count), "|u1"))
        file.seek(2 * count - 3, 1)  # a hole, which takes no disk
        file.write(bytes([7, 8, 9]))
    stream = edge_stream(open_npy(Location.of(tmp_path / "edges.npy")))
    (batch,) = stream.batches(count - 3, count)
    assert (batch.sources.tolist(), batch.targets.tolist()) == ([0, 0, 0], [7, 8, 9])


def header(shape, dtype="<f4"):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype, "fortran_order": False, "shape": shape}
    )
    return file.getvalue()


@pytest.mark.parametrize("shape", [(10**12, 128), (26, 1), (-1, 4)])
def test_a_header_that_claims_too_much_is_refused_on_opening(tmp_path, shape):
    (tmp_path / "x.npy").write_bytes(header(shape) + bytes(100))
    with zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(tmp_path / "x.npy", "x.npy")
    for opener, name in (open_npy, "x.npy"), (open_npz, "x.npz"):
        with pytest.raises(InputError, match=rf"{name}.*header claims shape.*holds 100"):
            opener(Location.of(tmp_path / name))


@pytest.mark.parametrize("form", ["stored", "deflated"])
def test_no_damage_to_an_archive_gives_wrong_values(tmp_path, form):
    values = np.random.default_rng(0).standard_normal((3000, 3), np.float32)
    location = saved(tmp_path, values, form).extent.location
    intact = location.read()
    places = [*range(300), *range(300, len(intact), 499), *range(len(intact) - 150, len(intact))]
    for place in places:
        flipped = intact[:place] + bytes([intact[place] ^ 1 << place % 8]) + intact[place + 1 :]
        for damaged in flipped, intact[:place]:
            location.write(damaged, durable=False)
            try:
                found = open_npz(location, "values")["values"].read()
            except InputError as error:
                assert str(location) in str(pickle.loads(pickle.dumps(portable(error))))  # noqa: PT017
            else:
                assert_array_equal(found, values)


@pytest.mark.parametrize(
    ("values", "reader", "message"),
    [
        (np.zeros((3, 5), int), edge_stream, r"shape \(3, 5\)"),
        (np.array([["a", "b"]]), edge_stream, "node positions"),
        (np.zeros((4, 2, 2)), feature_stream, "nodes, channels"),
        (np.zeros((4, 2), complex), feature_stream, "real numbers"),
        (np.zeros((1, 2**16 + 1), bool), feature_stream, "the limit is 65,536"),
        (np.array([{}, {}]), feature_stream, "pickled"),
        (np.zeros(4), lambda array: label_stream(array, 5), "4 rows, and the graph has 5"),
        (np.array([1, np.inf]), lambda array: label_stream(array, 2), "infinite"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(tmp_path, values, reader, message):
    with pytest.raises(InputError, match=message):
        reader(saved(tmp_path, values))


@pytest.mark.parametrize("wrong", [0.5, NAN, 2.0**25])
def test_floats_that_are_not_exact_positions_are_refused(tmp_path, wrong):
    stream = edge_stream(saved(tmp_path, np.array([[0, 1, 2], [1, 2, wrong]], np.float32)))
    with pytest.raises(InputError, match="not an exact node position"):
        list(stream.batches(0, 3))


@pytest.mark.parametrize(
    ("values", "task", "classes", "codes"),
    [
        ([0, NAN, 2], "binary", (0, 2), [0, NAN, 1]),
        ([[7], [-1], [3], [5]], "multiclass", (3, 5, 7), [2, NAN, 0, 1]),
        (np.array([255, 0], np.uint8), "binary", (0, 255), [1, 0]),
        ([True, False], "binary", (False, True), [1, 0]),
        (["b", "", "007"], "binary", ("007", "b"), [1, NAN, 0]),
        ([b"b", b"a"], "binary", ("a", "b"), [1, 0]),
        ([0.5, -1, NAN], "regression", (), [0.5, -1, NAN]),
        (range(-1, 99), "regression", (), range(-1, 99)),
        ([[1, 0], [-1, 1]], "multilabel", (), [1, 0, NAN, 1]),
        ([[1, 2.5], [-1, 1]], "regression", (), [1, 2.5, -1, 1]),
    ],
)
def test_labels_pose_their_task(tmp_path, values, task, classes, codes):
    stream = label_stream(saved(tmp_path, values), len(values))
    assert (stream.info.task, repr(stream.info.classes)) == (task, repr(classes))
    assert_array_equal(np.vstack(list(stream.batches(0, len(values)))).ravel(), codes)


@pytest.mark.parametrize(
    "arrays",
    [
        {"train": [0, 3], "valid": [1], "test": [4]},
        {"Train_idx": [[0.0], [3.0]], "VAL_IDX": [1], "test_idx": 4},
        {"train_mask": np.eye(5)[0] + np.eye(5)[3], "validation": [1], "test": np.arange(5) == 4},
    ],
)
def test_splits_as_people_save_them_give_the_same_positions(tmp_path, arrays):
    np.savez(tmp_path / "s.npz", **arrays)
    splits = split_source(split_arrays(Location.of(tmp_path / "s.npz")), 5, "s.npz")
    assert [part.tolist() for part in splits.read(0)] == [[0, 3], [1], [4]]


def test_a_split_file_without_a_part_names_what_it_has(tmp_path):
    np.savez(tmp_path / "s.npz", train=[0], holdout=[1])
    with pytest.raises(InputError, match="It has: train, holdout"):
        split_arrays(Location.of(tmp_path / "s.npz"))


@pytest.mark.parametrize("shape", [(2, 2), (2, 9), (9, 2), (2, 0), (9,)])
def test_a_staged_array_reads_back_and_is_known_by_its_values(tmp_path, shape):
    values, workspace = np.arange(np.prod(shape)).reshape(shape), workspace_in(tmp_path)
    first, again = stage(values, "a", workspace), stage(np.asfortranarray(values), "b", workspace)
    assert_array_equal(first.read(), values)
    assert first.fingerprint == again.fingerprint
    assert values.size == 0 or first.fingerprint != stage(values + 1, "a", workspace).fingerprint
