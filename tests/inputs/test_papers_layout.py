import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import polyprep
from polyprep.inputs.in_memory import load_graph
from polyprep.settings.inputs import InputSettings
from raw_data import small_graph, write_papers


@pytest.fixture(scope="module")
def cora(data_dir, tmp_path_factory):
    """Cora with unlabelled nodes, and its store as made from npy files."""
    folder, graph = (
        tmp_path_factory.mktemp("npy"),
        load_graph(InputSettings(dataset="cora", data_dir=data_dir)),
    )
    labels = np.where(np.arange(2708)[:, None] % 3, graph.labels, np.nan)
    arrays = {"edges": graph.edges, "features": graph.features[:, :128], "labels": labels}
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    files = {name: folder / f"{name}.npy" for name in arrays}
    polyprep.precompute(store=folder / "store.zarr", **files)
    return list(arrays.values()), polyprep.open_store(folder / "store.zarr")


@pytest.mark.parametrize("order", ["C", "F"])
def test_real_data_in_papers100ms_layout_gives_the_vectors_of_npy_files(cora, tmp_path, order):
    arrays, expected = cora
    labelled = np.flatnonzero(np.arange(2708) % 3)
    write_papers(tmp_path / "papers100M-bin", *arrays, np.array_split(labelled, 3), order)
    polyprep.precompute(dataset="papers100M", data_dir=tmp_path, store=tmp_path / "store.zarr")
    store = polyprep.open_store(tmp_path / "store.zarr")
    assert_array_equal(store.node_ids, labelled)
    assert_array_equal(store.read(), expected.read(rows=labelled))
    assert_array_equal(store.labels, arrays[2][labelled])


@pytest.mark.parametrize("fault", ["cut", "flipped"])
def test_a_damaged_download_is_refused_and_a_good_copy_then_works(tmp_path, fault):
    write_papers(tmp_path / "papers100M", *small_graph(nodes=3000))
    path = tmp_path / "papers100M/raw/data.npz"
    whole, options = path.read_bytes(), {"data_dir": tmp_path, "store": tmp_path / "store.zarr"}
    path.write_bytes(whole[:-9000] + (b"" if fault == "cut" else bytes(2) + whole[-8998:]))
    with pytest.raises(polyprep.InputError, match=r"data\.npz.* is damaged"):
        polyprep.precompute(dataset="papers100M", order=1, **options)
    path.write_bytes(whole)
    store = polyprep.open_store(polyprep.precompute(dataset="papers100M", order=1, **options))
    expected = small_graph(nodes=3000)[1][store.node_ids]
    assert_allclose(store.read("monomial")[:, 0], expected, rtol=1e-5)
