"""New nodes, against a precompute of the graph that they have joined."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import polyprep
from account_inputs import Shop
from dated_inputs import payments
from polyprep import InputError
from polyprep.models.learning.inputs import Input
from polyprep.runs.reader import open_run
from polyprep.store.folder import StoreFolder

NEW = {"visits": 0.3, "city": "Lyon", "id": "new", "amount": 2.5, "age": -1.0}
SENDERS, RECEIVERS = [3, 40, 77], [40, 200]


def after_joining(accounts, run, **options):
    joined = accounts.with_node(NEW, SENDERS, RECEIVERS)
    store = joined.precompute("joined.zarr", like=run, nodes="all", **options)
    return polyprep.predict(run, store=store, nodes=["new"]).to_pandas()


def test_every_kind_of_model_scores_as_after_a_precompute(accounts, views_run):
    steps = {"edges": [accounts.ids[SENDERS]], "~edges": [accounts.ids[RECEIVERS]]}
    found = polyprep.load_run(views_run).score_new([NEW], steps).to_pandas()
    assert found.pop("unseen_neighbors").tolist() == [0]
    # Rounding can carry a value across a tree's threshold. The tests below hold the values closer.
    pd.testing.assert_frame_equal(found, after_joining(accounts, views_run), atol=5e-3)


def assert_views_are_exact(run, features, neighbors, joined, atol=1e-5):
    """The last row of the store `joined` is the new node's."""
    model, store = polyprep.load_run(run), StoreFolder.open(joined)
    made = next(model._prepared().batches(features, neighbors, 10)).values
    trained = {view.name: view.polynomials for view in open_run(run).record.views}
    assert list(made) == list(trained)
    for name, values in made.items():
        expected = Input(store.view(name), values.shape[1]).read(np.array([store.rows - 1]))
        if store.view(name).polynomials:  # each store scales its vectors to one length
            conversion = store.view(name).polynomials.expressing(trained[name])
            expected = np.einsum("njc,kjc->nkc", expected, conversion)
        most = 0.03 if name.endswith(":far") else atol  # ten hops are not exact
        np.testing.assert_allclose(values, expected, atol=most, err_msg=name)


@pytest.mark.parametrize(
    "options",
    [{"duplicates": "sum"}, {"basis": "favard"}, {"precision": "half"}, {"self_loops": True}],
    ids=str,
)
def test_weights_repeats_and_other_settings_count_as_in_the_store(accounts, options):
    weights = np.r_[np.resize([1, 2, 0.5], accounts.edges.shape[1]), 3, 1, 1, 2, 5]
    # With loops, the neighbours' own changes come back over two hops.
    hops = 1 if "self_loops" in options else 2
    store = accounts.precompute("s.zarr", weights, order=hops, paths=hops, signals="all", **options)
    run = polyprep.train(store=store, epochs=1, hidden=4)
    ends = accounts.ids[SENDERS + RECEIVERS]
    neighbors = [{"id": name, "Weight": w} for name, w in zip(ends, weights[-5:], strict=True)]
    joined = accounts.with_node(NEW, SENDERS, RECEIVERS)
    later = joined.precompute("joined.zarr", weights, like=run, nodes="all")
    assert_views_are_exact(run, NEW, [neighbors], later, 1e-2 if "precision" in options else 1e-5)


def test_a_history_comes_from_the_edges_and_what_they_lack_from_the_stored_means():
    table = payments().assign(kind=np.resize(["card", "wire", None], 900)).dropna(subset="amount")
    table["amount"], nodes = table["amount"].abs(), pd.DataFrame({"id": range(41)})
    nodes = nodes.assign(age=nodes["id"] % 7, label=nodes["id"] % 2)
    how = {"time_column": "at", "weight_column": "amount", "directed": True, "order": 1}
    how |= {"features": nodes[:40], "labels": nodes[:40], "views": "history/*,features/*s"}
    store = polyprep.precompute(
        edges=table, store="s.zarr", edge_columns="amount,late,kind", categorical="kind", **how
    )
    run = polyprep.train(store=store, epochs=1, hidden=4)
    own = table[:6].assign(source=[1, 1, 2, 3, 1, 0], target=40, late=[True, None, *[False] * 4])
    both = pd.concat([table, own])
    later = polyprep.precompute(like=run, edges=both, features=nodes, store="later.zarr")
    edges = own.drop(columns="target").rename(columns={"source": "id"}).to_dict("records")
    assert_views_are_exact(run, nodes[40:], {"edges": [edges]}, later, atol=1e-3)

    model, bare = polyprep.load_run(run), {"edges": [[1, 2], {1: 500.0}, edges]}
    assert model.score_new(nodes[:3], bare)["filled_edges"].to_pylist() == [2, 1, 0]
    made = next(model._prepared().batches(nodes[:3], bare, 10)).values
    names = polyprep.open_store(store).view("history/edges").channel_names
    found = pd.DataFrame(made["history/edges"][:, 0], columns=names)
    assert found["mean amount"][:2].tolist() == pytest.approx([table["amount"].mean(), 500], 0.05)
    assert found["days since last"][0] == pytest.approx(100, abs=10)


def test_views_of_a_step_fewer_are_made_where_the_store_lacks_them(accounts):
    """The labels are a regression's, and only some are known."""
    targets = accounts.table["visits"].where(accounts.table.index % 3 > 0)
    accounts = replace(accounts, table=accounts.table.assign(label=targets))
    store = accounts.precompute("s.zarr", directed=True, views="*/~edges/edges,*/edges/edges")
    run = polyprep.train(store=store, epochs=1, hidden=4)
    later = accounts.with_node(NEW, SENDERS, [200]).precompute("joined.zarr", like=run, nodes="all")
    steps = {"edges": [accounts.ids[SENDERS]], "~edges": [accounts.ids[[200]]]}
    assert_views_are_exact(run, NEW, steps, later)


def test_a_node_of_a_typed_graph_joins_neighbours_of_every_type_seen_or_not():
    """An unseen neighbour is a node with the mean features, its own sketch and no other edges."""
    shop = Shop.make()
    views = "*features,*s,*.labels:far"  # a maximum leaves an unseen neighbour out
    run = polyprep.train(store=shop.precompute("old", views=views, order=2), epochs=1, hidden=4)
    user, items = {"id": 1000, "age": 0.7}, shop.tables["items"]
    novel = pd.DataFrame([{"id": "novel", "price": items["price"].mean()}])
    shop = Shop(shop.tables | {"items": pd.concat([items, novel])})
    later = shop.with_user(user, ["i3", "i8", "novel"], follows=[5]).precompute("new", like=run)
    neighbors = {"~buys": [["i3", "novel", None, "i8", "novel"]], "~follows": [[5, "5", np.nan]]}
    assert_views_are_exact(run, user, neighbors, later)
    scores = polyprep.load_run(run).score_new([user] * 3, {"~buys": [["i3"], [5, "x", "i3"], []]})
    assert scores["unseen_neighbors"].to_pylist() == [0, 2, 0]


def test_further_hops_are_close_and_nodes_do_not_affect_each_other(accounts, fraud_run):
    model, known = polyprep.load_run(fraud_run), accounts.ids[SENDERS + RECEIVERS]
    rows = pd.DataFrame([NEW, NEW]).drop(columns="id")
    found = model.score_new(rows, [known, []])
    assert found["id"].to_pylist() == [0, 1]
    joined, lone = found["score_fraud"].to_pylist()
    assert model.score_new(rows[:1], [known])["score_fraud"][0].as_py() == pytest.approx(joined)
    exact = after_joining(accounts, fraud_run)["score_fraud"][0]
    assert abs(joined - exact) < 0.02 < abs(lone - exact)


def test_what_is_missing_or_in_doubt_is_named(accounts, fraud_run, views_store):
    model, known = polyprep.load_run(fraud_run), [accounts.ids[0]]
    directed = polyprep.load_run(polyprep.train(store=views_store, views="features/*", epochs=1))
    for scorer, features, neighbors, message in (
        (model, [NEW], known, "a list of ids for each"),
        (model, [NEW], [known, known], "1 rows"),
        (model, [{"age": 1}], [known], "amount"),
        (model, [NEW], [{known[0]: 2}], "no edge weights"),
        (directed, [NEW], [known], "tells apart the steps edges, ~edges"),
        (directed, [NEW], {"pays": [known]}, "the steps are edges, ~edges"),
    ):
        with pytest.raises(InputError, match=message):
            scorer.score_new(features, neighbors)


def test_a_store_without_the_rows_names_the_setting_and_still_scores_known_nodes(accounts):
    kept = accounts.precompute("s.zarr", order=1, nodes=accounts.ids[:400])
    run = polyprep.train(store=kept, epochs=1)
    polyprep.load_run(run, new_nodes=True)
    polyprep.clean(kept)
    with pytest.raises(InputError, match="--nodes all"):
        polyprep.load_run(run).score_new([NEW], [accounts.ids[399:401]])
    assert polyprep.load_run(run).score_new([NEW], [["x"]])["unseen_neighbors"][0].as_py() == 1
    late = polyprep.load_run(run, lookup="late")
    assert len(late.score(accounts.ids[:2])) == 2
    with pytest.raises(InputError, match="has been cleaned"):
        late.score_new([NEW], [accounts.ids[:2]])
