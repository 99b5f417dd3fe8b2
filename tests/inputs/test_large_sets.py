"""ogbn-mag, MAG240M and IGB, on small generated files in their publishers' layouts."""

import gzip
import shutil
import urllib.request
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import polyprep
from polyprep.core.errors import InputError
from polyprep.inputs.named import igb
from polyprep.inputs.named.catalog import find_dataset
from polyprep.models.learning.ogb_offline import import_ogb
from raw_data import ROLES, mirrored, serving, small_graph, workspace_in, write_csv

COUNTS = {"author": 30, "field_of_study": 7, "institution": 5, "paper": 60}
TRIPLES = [
    ("author", "affiliated_with", "institution"),
    ("author", "writes", "paper"),
    ("paper", "cites", "paper"),
    ("paper", "has_topic", "field_of_study"),
]
YEARS = 1965 + np.arange(60)


def pairs(triple):
    rng = np.random.default_rng(TRIPLES.index(triple))
    return np.stack([rng.integers(COUNTS[end], size=90) for end in triple[::2]])


def opened(name, folder):
    return find_dataset(name).locate(str(folder)).open(workspace_in(folder))


def whole(stream, count, *scratch):
    return np.concatenate(list(stream.batches(0, count, *scratch)))


def edges_of(source):
    return {
        (r.source, r.name, r.target): np.hstack([b[:2] for b in r.edges.batches(0, r.edges.count)])
        for r in source.relations
    }


def assert_papers(source, folder, features, labels, years):
    assert [kind.name for kind in source.types if kind.features] == [source.target.name]
    assert_array_equal(whole(source.target.features, 60, folder), features, strict=True)
    assert_array_equal(whole(source.labels, 60).ravel(), np.ravel(labels))
    starts = [datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in np.ravel(years)]
    assert_array_equal(whole(source.times, 60), starts)


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))


def test_ogbn_mag_equals_what_ogb_reads(tmp_path):
    root, (_, features, _, _) = tmp_path / "ogbn_mag", small_graph()
    header = ",".join(COUNTS)
    write_text(root / "raw/num-node-dict.csv.gz", f"{header}\n30,7,5,60\n")
    for flags in "raw/nodetype-has-label", "split/time/nodetype-has-split":
        write_text(root / f"{flags}.csv.gz", f"{header}\nFalse,False,False,True\n")
    write_text(root / "raw/triplet-type-list.csv.gz", "\n".join(map(",".join, TRIPLES)))
    for triple in TRIPLES:
        write_csv(root / f"raw/relations/{'___'.join(triple)}/edge.csv.gz", pairs(triple).T)
        write_csv(root / f"raw/relations/{'___'.join(triple)}/num-edge-list.csv.gz", [90])
    write_csv(root / "raw/node-feat/paper/node-feat.csv.gz", features)
    write_csv(root / "raw/node-feat/paper/node_year.csv.gz", YEARS)
    write_csv(root / "raw/node-label/paper/node-label.csv.gz", np.arange(60) % 3)
    for role, ids in zip(ROLES, np.split(np.arange(60)[::-1], [30, 50]), strict=True):
        write_csv(root / f"split/time/paper/{role}.csv.gz", ids)
    (root / "RELEASE_v2.txt").touch()
    (root / "processed").mkdir()

    theirs = import_ogb("ogb.nodeproppred").NodePropPredDataset("ogbn-mag", str(tmp_path))
    (graph, labels), source = theirs[0], opened("ogbn-mag", tmp_path)
    assert {kind.name: kind.count for kind in source.types} == graph["num_nodes_dict"]
    np.testing.assert_equal(edges_of(source), graph["edge_index_dict"])
    papers = graph["node_feat_dict"]["paper"], labels["paper"], graph["node_year"]["paper"]
    assert_papers(source, tmp_path, *papers)
    split = {role: ids["paper"] for role, ids in theirs.get_idx_split().items()}
    np.testing.assert_equal(source.splits.read(0)._asdict(), split)


@pytest.mark.filterwarnings("ignore:Environment variable")
@pytest.mark.parametrize("zipped", [True, False])
def test_mag240m_equals_what_ogb_reads(tmp_path, monkeypatch, zipped):
    import torch

    root, (_, features, labels, split) = tmp_path / "mag240m_kddcup2021", small_graph()
    labels[split[2]] = -1  # as OGB marks the test labels that it withholds
    arrays = {f"{'___'.join(triple)}/edge_index": pairs(triple) for triple in TRIPLES[:3]}
    arrays |= {"paper/node_feat": features.astype(np.float16), "paper/node_year": YEARS}
    for path, values in (arrays | {"paper/node_label": labels[:, 0]}).items():
        (root / "processed" / path).parent.mkdir(parents=True, exist_ok=True)
        np.save(root / "processed" / path, values)
    (root / "RELEASE_v1.txt").touch()
    saved = {
        "meta": COUNTS | {"num_classes": 3},
        "split_dict": dict(zip(ROLES, split, strict=True)),
    }
    for name, value in saved.items():
        torch.save(value, root / f"{name}.pt", _use_new_zipfile_serialization=zipped)

    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # OGB's loader predates torch 2.6
    theirs = import_ogb("ogb.lsc.mag240m").MAG240MDataset(str(tmp_path))
    source = opened("mag240m", tmp_path)
    counts = [theirs.num_papers, theirs.num_authors, theirs.num_institutions]
    assert [kind.count for kind in source.types] == counts
    np.testing.assert_equal(edges_of(source), {t: theirs.edge_index(*t) for t in TRIPLES[:3]})
    known = np.where(theirs.all_paper_label < 0, np.nan, theirs.all_paper_label)
    assert_papers(source, tmp_path, theirs.all_paper_feat, known, theirs.all_paper_year)
    expected = [theirs.get_idx_split("train"), theirs.get_idx_split("valid"), []]
    np.testing.assert_equal(list(source.splits.read(0)), expected)
    if zipped:
        options = {"dataset": "mag240m", "data_dir": tmp_path, "store": tmp_path / "s", "order": 1}
        store = polyprep.open_store(polyprep.precompute(**options, directed=True, nodes="all"))
        citing, cited = theirs.edge_index(*TRIPLES[2])
        cited_by = np.zeros((60, 60))
        cited_by[cited, citing] = cited != citing
        means = cited_by @ theirs.all_paper_feat / cited_by.sum(axis=1, keepdims=True).clip(1)
        np.testing.assert_allclose(store.read(view="paper.features/cites")[:, 0], means, atol=1e-5)


def write_igb(root, bare):
    """IGB's loader takes an edge from each row, and maps the largest sizes' files as float32."""
    edges, features, _, _ = small_graph(channels=1024)
    labels = np.arange(60) % 19
    paths = [root / path for path in igb._PATHS]
    for path, values in zip(paths, (features, labels, edges.T.copy()), strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, values)
    if bare:
        features.tofile(paths[0])
        labels.astype(np.float32).tofile(paths[1])
    return edges, features, labels


def test_igb_comes_out_of_its_tar_and_into_a_store(tmp_path):
    edges, features, labels = write_igb(tmp_path / "made/tiny", bare=False)
    shutil.make_archive(tmp_path / "tiny", "gztar", tmp_path / "made")
    good, name = (tmp_path / "tiny.tar.gz").read_bytes(), "igb_homogeneous_tiny.tar.gz"
    with serving({name: good[:9000] + bytes(4) + good[9004:]}) as server:
        inputs = mirrored("igb-tiny", server).locate(str(tmp_path / "data"))
        with pytest.raises(InputError, match="arrived damaged"):
            inputs.open(workspace_in(tmp_path))
        server.files[name], server.cut_after = good, 100_000
        assert_array_equal(*edges_of(inputs.open(workspace_in(tmp_path))).values(), edges)
    assert not list((tmp_path / "data").rglob("*.partial"))
    options = {"data_dir": tmp_path / "data", "store": tmp_path / "store", "order": 0}
    store = polyprep.open_store(polyprep.precompute(dataset="igb-tiny", **options))
    np.testing.assert_allclose(store.read("monomial")[:, 0], features, rtol=1e-5)
    assert_array_equal(store.labels[:, 0], labels)
    in_node_order = np.repeat([1, 2, 3], [36, 12, 12])
    assert_array_equal(np.sort(store.splits[:, 0]), in_node_order)
    assert (store.splits[:, 0] != in_node_order).sum() > 20


def test_igbs_bare_floats_are_cut_to_the_published_nodes_and_labels(tmp_path):
    _, features, labels = write_igb(tmp_path / "full", bare=True)
    dataset = igb._dataset("full", nodes=50, edges=240, remote="IGBH", labeled=40)
    source = dataset.locate(str(tmp_path)).open(workspace_in(tmp_path))
    assert_array_equal(whole(source.target.features, source.nodes, tmp_path), features[:50])
    assert_array_equal(whole(source.labels, 50)[:, 0], [*labels[:40], *[np.nan] * 10])
    assert [(part[0], len(part)) for part in source.splits.read(0)] == [(0, 24), (24, 8), (32, 8)]


@pytest.mark.parametrize(
    ("name", "nodes", "edges"),
    [("MAG240M", 244_160_499, 1_728_364_232), ("igb-full", 269_346_174, 3_995_777_033)],
)
def test_a_dry_run_opens_the_published_sizes_and_fetches_nothing(tmp_path, name, nodes, edges):
    inputs = find_dataset(name).locate(str(tmp_path))
    source = inputs.open(replace(workspace_in(tmp_path), dry_run=True))
    assert sum(kind.count for kind in source.types) == nodes
    assert sum(relation.edges.count for relation in source.relations) == edges
    features = source.target.features
    feature_bytes = source.nodes * features.channels * np.dtype(features.dtype).itemsize
    assert 1 < inputs.download.kept_bytes / (feature_bytes + 16 * edges) < 1.02
    assert not list(tmp_path.iterdir())


def test_papers100m_is_planned_before_it_is_downloaded(tmp_path, monkeypatch):
    ample = shutil.disk_usage(tmp_path)._replace(free=2**40)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: ample)
    plan = polyprep.precompute(
        dataset="papers100M", data_dir=tmp_path, store=tmp_path / "s", memory="4GiB", dry_run=True
    )
    assert (plan.nodes, plan.edges, plan.rows) == (111_059_956, 1_615_685_872, 1_546_782)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("free_gib", "message"), [(0.3, "Downloading mag needs"), (2, "that the download will keep")]
)
def test_a_job_that_would_not_fit_downloads_nothing(tmp_path, monkeypatch, free_gib, message):
    usage = shutil.disk_usage(tmp_path)._replace(free=int(free_gib * 2**30))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(urllib.request, "urlopen", lambda *_, **__: pytest.fail("a request"))
    with pytest.raises(InputError, match=message):
        polyprep.precompute(dataset="mag", data_dir=tmp_path, store=tmp_path / "s")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["cora", "chameleon", "squirrel", "texas", "minesweeper"])
def test_a_set_keeps_direction_only_if_its_files_do(data_dir, tmp_path, name):
    inputs = find_dataset(name).locate(str(data_dir))
    (ends,) = edges_of(inputs.open(workspace_in(tmp_path))).values()
    edges = {(a, b) for a, b in ends.T.tolist() if a != b}
    mutual = np.mean([(b, a) in edges for a, b in edges])
    assert inputs.keeps_direction == (0 < mutual < 1)
