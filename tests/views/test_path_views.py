"""Mean and maximum paths against scipy, on random graphs and on real ones."""

import numpy as np
import pytest
import scipy.sparse as sp

import polyprep
from graph_reference import gram_schmidt, operator, precomputed, random_input, redone
from path_reference import assert_paths_match, both_ways, degrees, step_matrix
from shop_graph import shop_graph


def made(**options):
    return polyprep.open_store(polyprep.precompute(**options))


def test_degrees_and_means_over_an_undirected_graph(tmp_path):
    (edges, x), kept = random_input(edges=400, channels=150), np.arange(0, 300, 7)
    store = precomputed(tmp_path, edges, x, signals="features,degree", order=2, nodes=kept)
    assert store.views == [
        *("features", "features/edges", "features/edges/edges"),
        *("degree", "degree/edges", "degree/edges/edges"),
    ]
    matrices = {"edges": step_matrix(edges.T.tolist(), (300, 300), both=True)}
    signals = {"features": x, "degree": degrees(matrices, ["edges"])}
    assert assert_paths_match(store, signals, matrices) == 5


def test_a_step_gives_each_target_the_mean_of_its_sources(tmp_path):
    x = np.float32([[1], [3], [10]])
    store = precomputed(tmp_path, [[0, 1, 2], [2, 2, 0]], x, directed=True, paths=1, order=1)
    assert store.read(view="features/edges").ravel().tolist() == [10, 0, 2]
    assert store.read(view="features/~edges").ravel().tolist() == [10, 10, 1]


@pytest.mark.parametrize(
    ("seed", "settings", "tolerance"),
    [
        (0, {"signals": "features,degree"}, 1e-6),
        (1, {"self_loops": True, "duplicates": "sum", "nodes": "labeled"}, 1e-6),
        (2, {"precision": "half", "views": "*.features/~buys*,*.features/*:max"}, 2e-3),
    ],
)
@pytest.mark.filterwarnings("ignore:.*never names")
def test_every_path_of_a_typed_graph(tmp_path, seed, settings, tolerance):
    rules = {"loops": "self_loops" in settings, "add": "duplicates" in settings}
    shop = shop_graph(tmp_path, seed, **rules)
    store = made(**shop.options, **settings)
    assert assert_paths_match(store, shop.signals, shop.matrices, tolerance) >= 7
    assert polyprep.verify(store).ok


def test_the_spectral_view_of_a_typed_graph_is_on_the_undirected_union(tmp_path):
    shop = shop_graph(tmp_path)
    store, steps = made(**shop.options, paths=0), shop.matrices
    union = sp.block_array([[steps["follows"], None], [steps["buys"], steps["resembles"]]]).tocoo()
    p = operator([union.row, union.col], 190, weights=union.data)
    for name, rows in ("user.features", slice(120)), ("item.features", slice(120, 190)):
        x = np.zeros((190, shop.signals[name].shape[1]))
        x[rows] = shop.signals[name]
        np.testing.assert_allclose(store.read(view=name), gram_schmidt(p, x, 2)[0][:120], atol=1e-5)


def test_views_are_added_without_redoing_or_dropping_the_others(tmp_path):
    shop = shop_graph(tmp_path)
    before = made(**shop.options, views="user.features,item.features/~buys")
    files = {file: file.stat().st_ino for file in tmp_path.glob("store.zarr/*/**/c.*")}
    result = polyprep.precompute(**shop.options, views="user.features/follows/follows")
    assert {stage for stage, units in redone(result).items() if units} == {
        "graph:follows",
        "view:user.features/follows/follows",
    }
    store = polyprep.open_store(result)
    assert store.views == [*before.views, "user.features/follows/follows"]
    assert files == {file: file.stat().st_ino for file in files}
    assert assert_paths_match(store, shop.signals, shop.matrices) == 2


def test_a_damaged_view_is_named_and_repaired_alone(tmp_path):
    edges, x = random_input()
    store = precomputed(tmp_path, edges, x, paths=2, order=1)
    expected = store.read(view="features/edges")
    chunk = (
        tmp_path / "store.zarr" / store.contents.paths["view:features/edges"] / "vectors/c.0.0.0"
    )
    chunk.write_bytes(b"\1" + chunk.read_bytes()[1:-1] + b"\1")
    with pytest.raises(polyprep.DamagedStoreError, match=r"c\.0\.0\.0"):
        store.read(view="features/edges")
    assert not polyprep.verify(store).ok
    options = {name: tmp_path / f"{name}.npy" for name in ("edges", "features")}
    result = polyprep.precompute(**options, store=store, paths=2, order=1)
    assert [stage for stage, units in redone(result).items() if units] == ["view:features/edges"]
    assert polyprep.clean(store).freed_bytes
    np.testing.assert_array_equal(polyprep.open_store(store).read(view="features/edges"), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paths": 7}, r"asks for [\d,]+ views .*Lower --paths"),
        ({"views": "user.features/buys"}, "ends at item, and must end at user"),
        ({"views": "user.features/~buys"}, "cannot take the step '~buys' there. It can take buys"),
        ({"signals": "colour"}, "takes features, degree, sketch, labels, history, row or all"),
    ],
)
def test_views_that_cannot_be_made_are_refused(tmp_path, settings, message):
    with pytest.raises(polyprep.InputError, match=message):
        polyprep.precompute(**shop_graph(tmp_path).options, **settings)


def test_a_sketch_depends_on_the_id_alone(tmp_path):
    def sketch_of_ann(week, lines):
        (tmp_path / f"{week}.csv").write_text("source,target\n" + lines)
        options = {"edges": tmp_path / f"{week}.csv", "store": tmp_path / week}
        store = made(**options, views="sketch/edges")
        rows = dict(zip(store.node_ids, store.read()[:, 0], strict=True))
        assert not list((tmp_path / week).glob("features/*/values"))
        return rows["zed"], rows["ann"]

    (ann, zed), (again, _) = sketch_of_ann("a", "zed,ann\n"), sketch_of_ann("b", "a,b\nann,zed\n")
    np.testing.assert_array_equal(ann, again)
    assert set(ann) == {-1, 1}
    assert abs(ann @ zed) < 4 * np.sqrt(len(ann))


def typed_toml(folder, target, features, relations):
    """`relations` maps a name to its file and its two node types."""
    lines = [f'target = "{target}"']
    for kind in dict.fromkeys(end for _, *ends in relations.values() for end in ends):
        lines += [f"[nodes.{kind}]", *[f'features = "{features.get(kind)}"'] * (kind in features)]
    for name, (file, source, end) in relations.items():
        lines += [f"[edges.{name}]", f'file = "{file}"', f'from = "{source}"', f'to = "{end}"']
        lines += ["source_column = 1", "target_column = 2"]
    (folder / "graph.toml").write_text("\n".join(lines))
    return folder / "graph.toml"


@pytest.mark.parametrize(
    ("name", "target", "others", "length", "count"),
    [("acm", "p", "as", 2, 7), ("dblp", "a", "act", 4, 13)],
)
def test_papers_and_their_authors(data_dir, tmp_path, name, target, others, length, count):
    folder, x = data_dir / name, sp.load_npz(data_dir / name / f"{target}_feat.npz")
    x = x.toarray()[:, :24].astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    relations = {f"p{kind}": (folder / f"p{kind}.txt", "p", kind) for kind in others}
    graph = typed_toml(tmp_path, target, {target: tmp_path / "x.npy"}, relations)
    options = {"signals": "features,degree", "paths": length, "order": 1}
    store, matrices = made(graph=graph, store=tmp_path / "s", **options), {}
    for relation, (file, _, kind) in relations.items():
        sizes = store.contents.node_types["p"].nodes, store.contents.node_types[kind].nodes
        matrices |= both_ways(relation, np.loadtxt(file, int), sizes)
    signals = {f"{kind}.degree": degrees(matrices, [f"p{kind}"]) for kind in others}
    signals["p.degree"] = degrees(matrices, [f"~p{kind}" for kind in others])
    assert assert_paths_match(store, signals | {f"{target}.features": x}, matrices) >= count


def test_ratings_of_films_whose_ids_overlap_the_users(data_dir, tmp_path):
    file = data_dir / "ml-100k/ml-100k.inter"
    graph = typed_toml(tmp_path, "user", {}, {"rates": (file, "user", "film")})
    with pytest.warns(UserWarning, match="timestamp"):
        store = made(graph=graph, store=tmp_path / "s", signals="degree", paths=3)
    matrices = both_ways("rates", np.loadtxt(file, int, skiprows=1)[:, :2] - 1, (943, 1682))
    signals = {"user.degree": degrees(matrices, ["~rates"])}
    signals["film.degree"] = degrees(matrices, ["rates"])
    assert store.node_ids.tolist() == list(range(1, 944))
    assert assert_paths_match(store, signals, matrices) == 4


def test_trust_by_sign_and_until_a_date(data_dir, tmp_path):
    table = np.loadtxt(data_dir / "bitcoin-otc/soc-sign-bitcoinotc.csv", delimiter=",").astype(int)
    kinds = np.where(table[:, 2] > 0, "trusts", "doubts")
    lines = [f"{s},{t},{kind},{when}" for (s, t, _, when), kind in zip(table, kinds, strict=True)]
    (tmp_path / "e.csv").write_text("\n".join(["source,target,kind,time", *lines]))
    reading = {"edge_type_column": "kind", "time_column": "time", "until": "2013-01-01"}
    options = {"edges": tmp_path / "e.csv", "store": tmp_path / "s", "directed": True}
    store, matrices = made(**options, **reading, signals="degree"), {}
    for kind in store.contents.relations:
        pairs = table[(kinds == kind) & (table[:, 3] < 1356998400), :2]
        sizes = (store.nodes, store.nodes)
        matrices |= both_ways(kind, store.node_ids.searchsorted(pairs), sizes, square=True)
    assert assert_paths_match(store, {"degree": degrees(matrices, matrices)}, matrices) == 21
