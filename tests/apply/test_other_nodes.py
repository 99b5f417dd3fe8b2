"""Scoring nodes that the store did not keep, against a store that kept them all."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import polyprep
from account_inputs import BRIEFLY, Shop


@pytest.mark.parametrize(
    ("made", "trained"),
    [
        ({"precision": "half"}, {"runs": 2, "filter_learning_rate": 0.05}),
        ({"signals": "degree,labels,features", "directed": True}, {"runs": 2, "split": "random"}),
        ({"signals": "features,labels", "precision": "half"}, {"head": "concat"}),
        ({"signals": "features,degree"}, {"model": "blend"}),
    ],
    ids=str,
)
def test_any_run_scores_the_nodes_that_were_not_kept(accounts, made, trained):
    known = accounts.table.index % 3 == 1
    few = {name: accounts.table[name].where(known) for name in ("label", "split")}
    accounts = replace(accounts, table=accounts.table.assign(**few))
    kept = accounts.precompute("kept.zarr", nodes="labeled", order=3, **made)
    run = polyprep.train(store=kept, **BRIEFLY, **trained)
    options = {"seed": run.runs[-1].seed, "with_splits": True}
    found = polyprep.predict(run, nodes="all", **options).to_pandas()
    stored = polyprep.predict(run, **options).to_pandas()
    pd.testing.assert_frame_equal(found[known].reset_index(drop=True), stored, atol=1e-3)
    # The other store's label views have to be of this seed's training rows.
    taught = replace(accounts, table=accounts.table.assign(split=found["split"]))
    whole = taught.precompute("whole.zarr", like=run, nodes="all")
    expected = polyprep.predict(run, store=whole, **options).to_pandas()
    pd.testing.assert_frame_equal(found, expected, atol=2e-3 if "precision" in made else 1e-5)


def test_a_few_nodes_of_a_typed_graph_are_scored_and_explained():
    shop, ids = Shop.make(), [3, 150, 199]
    kept = shop.precompute("kept", signals="all", paths=1, order=2, nodes=range(100))
    run = polyprep.train(store=kept, model="trees", epochs=2)
    users = shop.tables["users"]
    users.loc[100:, "split"] = None
    whole = shop.precompute("whole", like=run)
    found, expected = (polyprep.predict(run, store=s, nodes=ids).to_pandas() for s in (kept, whole))
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    why = polyprep.explain(run, nodes=ids, top=0).to_pandas()
    assert list(why.groupby("id")["score"].first()) == pytest.approx(
        list(found[f"score_{run.positive}"]), abs=1e-5
    )
    assert {"age", "price", "sketch"} <= set(why["column"])


def test_histories_are_made_at_the_nodes_that_were_not_kept():
    rng, ids = np.random.default_rng(0), np.arange(60)
    edges = pd.DataFrame(rng.integers(60, size=(300, 3)), columns=["source", "target", "amount"])
    labels = pd.DataFrame({"id": ids, "label": ids % 4 // 2})[::2]
    given = {"edges": edges, "labels": labels, "signals": "history", "directed": True}
    run = polyprep.train(store=polyprep.precompute(**given, nodes="labeled", store="a"), epochs=2)
    expected = polyprep.predict(run, store=polyprep.precompute(**given, store="b")).to_pandas()
    pd.testing.assert_frame_equal(polyprep.predict(run, nodes="all").to_pandas(), expected)
    some = polyprep.predict(run, nodes=[3, 8]).to_pandas()
    pd.testing.assert_frame_equal(some, expected.iloc[[3, 8]].reset_index(drop=True), atol=1e-6)
