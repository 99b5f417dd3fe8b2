import json
import os
import pickle

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import polyprep
from polyprep.core.errors import InputError
from polyprep.core.events import quiet
from polyprep.inputs.arrays.pickles import load_pickle
from polyprep.inputs.in_memory import load_graph
from polyprep.inputs.locate import locate
from polyprep.inputs.named import number_csv
from polyprep.inputs.named.catalog import canonical_name, find_dataset
from polyprep.inputs.named.images import filter_images
from polyprep.models.learning.ogb_offline import import_ogb
from polyprep.settings.inputs import InputSettings
from raw_data import ROLES, small_graph, write_csv, write_ogb_text, write_papers


def load(name, folder, **options):
    return load_graph(InputSettings(dataset=name, data_dir=folder, **options))


def assert_graph(graph, edges, features, labels, split=None):
    assert_array_equal(graph.edges, edges)
    assert_array_equal(graph.features, features)
    assert_array_equal(graph.labels, labels)
    for role, ids in enumerate(split or (), 1):
        assert_array_equal(np.flatnonzero(graph.splits[:, 0] == role), np.sort(ids))


@pytest.mark.parametrize(
    ("name", "classes", "splits"),
    [
        ("cora", 7, 10),
        ("citeseer", 6, 10),
        ("pubmed", 3, 10),
        ("chameleon", 5, 10),
        ("squirrel", 5, 10),
        ("actor", 5, 10),
        ("texas", 5, 10),
        ("minesweeper", 2, 10),
        ("chameleon_filtered", 5, 10),
        ("amherst41", 2, 0),
    ],
)
def test_real_sets_have_their_published_counts(data_dir, name, classes, splits):
    graph = load(name, data_dir)
    pairs = {(min(pair), max(pair)) for pair in graph.edges.T.tolist() if pair[0] != pair[1]}
    assert (len(graph.features), len(pairs), graph.features.shape[1]) == find_dataset(name).size
    assert len(graph.label_info.classes) == classes
    assert (0 if graph.splits is None else graph.splits.shape[1]) == splits


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "gaps"), [("cora", 0), ("citeseer", 15)])
def test_planetoid_equals_what_pyg_reads(data_dir, name, gaps):
    from torch_geometric.io import read_planetoid_data

    graph, expected = load(name, data_dir), read_planetoid_data(str(data_dir / name), name)
    known = ~np.isnan(graph.labels[:, 0])
    assert_array_equal(graph.features, expected.x)
    assert_array_equal(graph.labels[known, 0], expected.y[known])
    assert (~known).sum() == gaps
    assert not graph.splits[~known].any()


def test_actors_rows_are_put_in_order(data_dir):
    graph = load("film", data_dir)  # its first line is node 4873
    assert np.flatnonzero(graph.features[4873]).tolist() == [77, 92, 111, 521, 770]
    assert (graph.labels[4873], graph.transform) == (3, "row-normalize")


def test_the_filter_images_are_found(data_dir):
    found = {image.name for image in filter_images(str(data_dir), quiet)}
    assert found == set(os.listdir(data_dir / "filter-images"))


def test_a_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "p").write_bytes(pickle.dumps([np.arange(3), Payload()]))
    with open(tmp_path / "p", "rb") as file, pytest.raises(InputError, match="mkdir"):
        load_pickle(file, "p")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("folder", ["papers100M-bin", "ogbn_papers100M", "ogbn_papers100M_pyg"])
def test_papers100m_is_read_under_each_of_ogbs_folder_names(tmp_path, folder, order):
    write_papers(tmp_path / folder, *small_graph(), order)
    graph = load("ogbn-papers100M", tmp_path)
    assert_graph(graph, *small_graph())
    assert (graph.label_info.metric, graph.label_info.evaluator) == ("accuracy", "ogbn-papers100M")


def test_files_that_ogb_itself_wrote_are_read(tmp_path, monkeypatch):
    edges, features, labels, split = small_graph()
    monkeypatch.chdir(tmp_path)
    saver = import_ogb("ogb.io").DatasetSaver("ogbn-papers100M", is_hetero=False, version=1)
    saver.save_graph_list([{"edge_index": edges, "num_nodes": 60, "node_feat": features}])
    saver.save_target_labels(labels)
    for role, ids in zip(ROLES, split, strict=True):
        write_csv(tmp_path / saver.dataset_dir / f"split/time/{role}.csv.gz", ids)
    assert_graph(load("papers100M", saver.submission_dir), edges, features, labels, split)


def test_ogbs_text_layout_is_read_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(number_csv, "_TEXT_BYTES", 100)
    edges, features, labels, split = small_graph()
    write_ogb_text(tmp_path / "ogbn_arxiv", "time", edges, labels, split, node_feat=features)
    assert_graph(load("arxiv", tmp_path), edges, features, labels, split)


@pytest.mark.parametrize("fault", ["cut", "short", "long"])
def test_a_text_file_that_is_not_whole_is_refused(tmp_path, fault):
    edges, features, labels, split = small_graph()
    write_ogb_text(tmp_path / "arxiv", "time", edges, labels, split, node_feat=features)
    path = tmp_path / "arxiv/raw/edge.csv.gz"
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-20])
    else:
        write_csv(path, edges.T[:-1] if fault == "short" else [*edges.T, (0, 1)])
    with pytest.raises(InputError, match=r"edge\.csv\.gz is damaged"):
        load("arxiv", tmp_path)


def test_proteins_features_are_the_means_over_each_nodes_edges(tmp_path, monkeypatch):
    monkeypatch.setattr(number_csv, "_TEXT_BYTES", 8)
    edges, values = np.array([[0, 0, 1], [1, 2, 2]]), [[1, 10], [3, 30], [7, 70]]
    labels = np.eye(4, 3)
    write_ogb_text(
        tmp_path / "proteins", "species", edges, labels, [[0], [1], [2]], edge_feat=values
    )
    graph = load("proteins", tmp_path)
    assert_graph(graph, edges, [[2, 20], [4, 40], [5, 50], [0, 0]], labels)
    assert (graph.label_info.task, graph.label_info.metric) == ("multilabel", "roc-auc")


@pytest.mark.parametrize(
    ("part", "place", "value", "message"),
    [
        (0, (1, 3), 60, r"data\.npz \(edge_index.npy\) names node 60"),
        (0, (0, 3), -1, "names node -1"),
        (1, (7, 2), np.inf, "inf in row 7, column 2"),
        (3, 2, small_graph()[3][0][:1], "both train and test"),
    ],
)
def test_loading_refuses_faults_by_place(tmp_path, part, place, value, message):
    graph = small_graph()
    graph[part][place] = value
    write_papers(tmp_path / "papers100M", *graph)
    with pytest.raises(InputError, match=message):
        load("papers100M", tmp_path)


def save_linkx_splits(path, split):
    np.save(path, [dict(zip(ROLES, split, strict=True))] * 5)


def test_any_facebook_school_is_read_from_its_file(tmp_path):
    profile = [[1, 2, 5, 0, 0, 2008, 9], [1, 0, 6, 0, 0, 2008, 9], [2, 1, 5, 0, 0, 2008, 9]]
    (tmp_path / "facebook100").mkdir()
    matrices = {"A": scipy.sparse.csc_matrix(np.eye(3, k=1)), "local_info": profile}
    scipy.io.savemat(tmp_path / "facebook100/Rutgers89.mat", matrices)
    graph = load("Rutgers89", tmp_path)
    features = [[1, 0, 1, 0, 1, 1, 1, 1], [1, 0, 0, 1, 1, 1, 1, 1], [0, 1, 1, 0, 1, 1, 1, 1]]
    assert_graph(graph, [[0, 1], [1, 2]], features, [[1], [np.nan], [0]])
    assert graph.channel_names[:3] == ("status=1", "status=2", "major=5")


@pytest.mark.parametrize(("name", "metric"), [("genius", "roc-auc"), ("pokec", "accuracy")])
def test_linkx_matrices_come_with_their_splits(tmp_path, name, metric):
    edges, features, labels, split = small_graph()
    (tmp_path / name).mkdir()
    label = np.nan_to_num(labels, nan=-1).astype(int).T
    matrices = {"edge_index": edges, "node_feat": features, "label": label}
    scipy.io.savemat(tmp_path / name / f"{name}.mat", matrices)
    save_linkx_splits(tmp_path / name / f"{name}-splits.npy", split)
    graph = load(name, tmp_path)
    assert_graph(graph, edges, features, labels, split)
    assert (graph.splits.shape[1], graph.label_info.metric) == (5, metric)


def test_twitch_gamers_dates_and_language_become_standard_numbers(tmp_path):
    folder = tmp_path / "twitch-gamer"
    folder.mkdir()
    (folder / "twitch-gamer_edges.csv").write_text("numeric_id_1,numeric_id_2\n0,1\n2,1\n1,0")
    (folder / "twitch-gamer_feat.csv").write_text(
        "views,mature,created_at,numeric_id,language\n"
        "10,1,2016-02-16,0,FR\n30,0,2011-05-19,1,EN\n80,1,2010-12-27,2,FR\n"
    )
    save_linkx_splits(folder / "twitch-gamer-splits.npy", np.arange(3)[:, None])
    graph = load("twitch-gamer", tmp_path)
    raw = np.array([[10, 20160216, 0], [30, 20110519, 1], [80, 20101227, 0]])
    assert_allclose(graph.features, (raw - raw.mean(0)) / raw.std(0), rtol=1e-6)
    assert graph.channel_names == ("views", "created_at", "language")
    assert (graph.labels.T.tolist(), graph.edges.tolist()) == ([[1, 0, 1]], [[0, 2, 1], [1, 1, 0]])


@pytest.mark.parametrize("zipped", [True, False])
def test_wikis_tensors_are_read_as_torch_saved_them(tmp_path, zipped):
    import torch

    edges, features, labels, _ = small_graph()
    (tmp_path / "wiki").mkdir()
    tensors = {
        "edges": torch.tensor(edges).T,
        "features": torch.tensor(np.vstack([features, features]))[60:],
        "views": torch.tensor(labels[:, 0]).nan_to_num(-1).long(),
    }
    for name, tensor in tensors.items():
        torch.save(
            tensor, tmp_path / f"wiki/wiki_{name}2M.pt", _use_new_zipfile_serialization=zipped
        )
    assert_graph(load("wiki", tmp_path), edges, features, labels)


def test_a_set_on_google_drive_says_where_to_get_it_and_where_to_put_it(tmp_path):
    with pytest.raises(InputError, match=rf"drive.google.com/\S+ +-> +{tmp_path}/pokec/pokec.mat"):
        load("Pokec", tmp_path)


def test_names_are_spelled_freely_and_a_typo_gets_a_hint():
    typed = "Cora", "ogbn_arxiv", "Roman-empire", "Johns Hopkins55", "fb100-Penn94"
    names = "cora", "arxiv", "roman_empire", "johnshopkins55", "penn94"
    assert tuple(map(canonical_name, typed)) == names
    with pytest.raises(InputError, match="Did you mean chameleon"):
        canonical_name("chamelon")


def test_replaced_features_drop_the_sets_transform(data_dir, tmp_path):
    features = np.random.default_rng(0).standard_normal((2277, 4), np.float32)
    np.save(tmp_path / "x.npy", features)
    graph = load("chameleon", data_dir, features=tmp_path / "x.npy")
    assert_array_equal(graph.features, features)
    assert (graph.transform, graph.splits.shape) == ("none", (2277, 10))
    with pytest.raises(InputError, match="Give one of them"):
        locate(InputSettings(dataset="cora", edges=tmp_path / "x.npy"))


def test_datasets_lists_what_is_on_disk(cli, tmp_path):
    write_papers(tmp_path / "raw/ogbn_papers100M", *small_graph())
    listed = json.loads(cli("datasets", "--data-dir", "raw", "--json").stdout)["datasets"]
    assert [entry["name"] for entry in listed if entry["on_disk"]] == ["papers100M"]
    by_hand = {entry.name for entry in polyprep.datasets(data_dir=tmp_path) if not entry.downloads}
    assert by_hand == {"pokec", "wiki", "twitch-gamer"}


def test_amherst41_trains_by_name_and_beats_the_graph_free_mlp(data_dir, tmp_path):
    store = tmp_path / "store.zarr"
    polyprep.precompute(dataset="Amherst41", data_dir=data_dir, order=4, store=store)
    with_graph, without = (
        polyprep.train(store=store, order=order, epochs=30, out=tmp_path / str(order)).test
        for order in (4, 0)
    )
    assert with_graph > without + 0.05
