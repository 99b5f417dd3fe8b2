from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import polyprep
from account_inputs import BRIEFLY, Accounts
from graph_reference import operator


def explained(run, ids, **options):
    """Checks that each node's contributions add up to its prediction less the baseline."""
    found = polyprep.explain(run, nodes=ids, **options).to_pandas()
    nodes = found.groupby("id", sort=False).agg(
        {"contribution": "sum", "score": "first", "baseline": "first", "label": "first"}
    )
    np.testing.assert_allclose(nodes["contribution"], nodes["score"] - nodes["baseline"], atol=1e-6)
    scores = polyprep.predict(run, nodes=ids).to_pandas().set_index("id")
    expected = [
        scores.loc[at].get(f"score_{label}", scores.loc[at, "prediction"])
        for at, label in nodes["label"].items()
    ]
    np.testing.assert_allclose(nodes["score"], expected, atol=1e-5)
    return found


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    accounts = Accounts.make(3000)
    return accounts, accounts.precompute(tmp_path_factory.mktemp("many") / "s.zarr", order=10)


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_the_column_and_hop_behind_the_label_rank_first(many, model):
    accounts, store = many
    run = polyprep.train(store=store, model=model, epochs=30)
    found = explained(run, accounts.ids[:200], top=0)
    sizes = found["contribution"].abs().groupby([found["column"], found["hop"]]).mean()
    assert sizes.idxmax() == ("amount", 2)
    assert set(found["column"]) == {"age", "amount", "visits", "city"}
    flagged = found.query("rank == 1 and score > 0.5")
    assert ((flagged["column"] == "amount") & (flagged["hop"] == 2)).mean() > 0.8


@pytest.mark.parametrize("transform", ["none", "standardize", "log"])
def test_each_cause_has_its_value_in_the_tables_own_units(accounts, transform):
    table = accounts.table.assign(visits=np.arange(600) % 7 * 100)
    store = replace(accounts, table=table).precompute("s.zarr", transform=transform, order=2)
    found = explained(polyprep.train(store=store, **BRIEFLY), accounts.ids[:9], top=0)
    values = found.set_index(["column", "hop"]).sort_index(kind="stable")
    assert_allclose(values.loc[("amount", 0), "value"], table["amount"][:9], atol=1e-4)
    assert_allclose(values.loc[("visits", 0), "value"], table["visits"][:9], rtol=1e-5)
    assert list(values.loc[("city", 0), "channel"]) == list("city=" + table["city"][:9])
    if transform == "none":
        p = operator(accounts.edges, 600)
        assert_allclose(values.loc[("age", 2), "value"], (p @ p @ table["age"])[:9], atol=1e-4)


def test_a_linear_model_gets_each_weight_times_the_distance_from_the_mean(graph):
    x = graph.features.astype(float)
    inputs = {"edges": graph.edges, "features": x, "labels": 3 * x[:, 1] - x[:, 4]}
    store = polyprep.precompute(**inputs, order=0, store="s.zarr").store
    run = polyprep.train(store=store, layers=1, epochs=5)
    weights = np.linalg.lstsq(np.c_[x, np.ones(900)], polyprep.predict(run).table["prediction"])[0]
    found = explained(run, range(20)).pivot(index="id", columns="column", values="contribution")
    np.testing.assert_allclose(found, (x - x.mean(0))[:20] * weights[:6], atol=1e-4)


def test_every_kind_of_model_is_explained_by_view(accounts, views_store, views_run):
    found = explained(views_run, accounts.ids[:5], top=3)
    assert list(found["rank"]) == [1, 2, 3, 4] * 5
    assert set(found.query("rank == 4")["column"]) == {"(all others)"}
    assert set(found["view"].dropna()) <= set(polyprep.open_store(views_store).views)
    sizes = found.query("rank < 4")["contribution"].abs().to_numpy().reshape(5, 3)
    assert (np.diff(sizes) <= 0).all()
    other = explained(views_run, accounts.ids[:5], top=3, label="ok")
    np.testing.assert_allclose(other["contribution"], -found["contribution"], atol=1e-5)


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_the_command_explains_each_nodes_likeliest_class(store, model, cli_here):
    run = polyprep.train(store=store, model=model, epochs=3)
    pd.DataFrame({"id": [5, 1]}).to_csv("ids.csv", index=False)
    cli_here("explain", run.run, "--nodes", "ids.csv", "--out", "why.csv")
    found = pd.read_csv("why.csv")
    np.testing.assert_allclose(found["contribution"], explained(run, [1, 5])["contribution"])
    assert (
        list(found.query("rank == 1")["label"])
        == polyprep.predict(run, nodes=[1, 5]).table["prediction"].to_pylist()
    )
    with pytest.raises(polyprep.InputError, match="labels: 0, 1, 2"):
        polyprep.explain(run, nodes=[1], label="fraud")
