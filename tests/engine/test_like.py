"""`precompute --like RUN`: next week's store, made as the run's own was."""

import numpy as np
import pandas as pd
import pytest

import polyprep

ACCOUNTS = 400
ENCODING = {"categorical": "country", "missing": "indicator", "transform": "standardize"}


def write_week(folder, accounts, payments):
    folder.mkdir()
    accounts.to_csv(folder / "accounts.csv", index=False)
    payments.to_csv(folder / "payments.csv", index=False)
    files = {"edges": folder / "payments.csv", "features": folder / "accounts.csv"}
    return files | {"store": folder / "store.zarr"}


@pytest.fixture(scope="module")
def tables():
    rng, ids = np.random.default_rng(0), np.array([f"a{n}" for n in range(ACCOUNTS)])
    age = np.where(rng.random(ACCOUNTS) < 0.1, np.nan, rng.normal(40, 9, ACCOUNTS))
    accounts = pd.DataFrame(
        {"id": ids, "age": age, "amount": rng.lognormal(3, 1, ACCOUNTS)}
        | {"country": rng.choice(["FR", "DE", "PT"], ACCOUNTS)}
    )
    accounts["label"] = (accounts["amount"] > 20).astype(int)
    payments = pd.DataFrame(rng.choice(ids, (1500, 2)), columns=["source", "target"])
    return accounts, payments.assign(method=rng.choice(["card", "wire"], 1500))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, tables):
    """A store with every signal, and runs on all of its views and on a few."""
    folder = tmp_path_factory.mktemp("like")
    graph = {"directed": True, "edge_type_column": "method", "paths": 1, "order": 4}
    options = write_week(folder / "first", *tables) | ENCODING | graph
    store = polyprep.precompute(**options, signals="features,degree,sketch,labels")
    few = {"views": "features,features/card,degree,sketch/~wire"}
    runs = [
        polyprep.train(store=store, out=folder / str(n), epochs=3, hidden=16, **views).run
        for n, views in enumerate([few, {}])
    ]
    return polyprep.open_store(store), *runs


def scores(run, store):
    return polyprep.load_run(run, store).score([f"a{n}" for n in range(ACCOUNTS)]).to_pandas()


def test_wild_new_nodes_move_no_other_score(tables, trained, tmp_path):
    (accounts, payments), (store, run, _) = tables, trained
    wild = pd.DataFrame({"id": [f"new{n}" for n in range(200)], "age": 1e6, "amount": -1e9})
    later = pd.concat([wild.assign(country="BR"), accounts.drop(columns="label")])
    options = write_week(tmp_path / "next", later[["country", "amount", "id", "age"]], payments)
    with pytest.warns(UserWarning, match="Drift"):
        result = polyprep.precompute(**options, like=run)
    again = polyprep.open_store(result)
    assert set(again.views) == {"features", "features/card", "degree", "sketch/~wire"}
    assert again.channel_names == store.channel_names
    assert any("200" in note and "country" in note for note in result.notes), result.notes
    assert any("'amount' is -3.33e+08" in note for note in result.notes)
    assert any("mean degree" in note for note in result.notes)
    before, after = (scores(run, each).select_dtypes("floating") for each in (store, again))
    assert before.to_numpy().std() > 0.01
    np.testing.assert_allclose(after, before, atol=1e-4)
    assert polyprep.verify(again).ok


@pytest.mark.filterwarnings("error:Drift")
def test_a_few_rows_of_a_new_category_are_no_drift(tables, trained, tmp_path):
    accounts, payments = tables
    new = accounts.dropna().head(2).assign(id=["x", "y"], country="BR")
    options = write_week(tmp_path / "next", pd.concat([accounts, new]), payments)
    assert any("as in training" in n for n in polyprep.precompute(**options, like=trained[1]).notes)


def test_a_relation_that_is_missing_or_new_is_reported(tables, trained, tmp_path):
    accounts, payments = tables
    options = write_week(tmp_path / "next", accounts, payments.replace({"wire": "cash"}))
    with pytest.warns(UserWarning, match="mean degree"):
        result = polyprep.precompute(**options, like=trained[1])
    notes = "\n".join(result.notes)
    assert "No edge is of the run's relation wire" in notes
    assert "of cash, a relation that the run never saw" in notes
    assert not polyprep.open_store(result).read(view="sketch/~wire").any()


def test_label_views_need_labels_and_come_out_as_in_training(tables, trained, tmp_path):
    (accounts, payments), (store, _, run) = tables, trained
    options = write_week(tmp_path / "none", accounts.drop(columns="label"), payments)
    with pytest.raises(polyprep.InputError, match="reads label views"):
        polyprep.precompute(**options, like=run)
    options = write_week(tmp_path / "all", accounts, payments)
    with pytest.raises(polyprep.InputError, match="leaves out 398 labelled nodes"):
        polyprep.precompute(**options, like=run, nodes=["a1", "a2"])
    again = polyprep.precompute(**options, like=run)
    before, after = (scores(run, each).select_dtypes("floating") for each in (store, again))
    np.testing.assert_allclose(after, before, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Drift")
def test_label_views_are_the_same_in_another_order_and_beside_new_labels(tables, trained, tmp_path):
    (accounts, payments), (store, _, run) = tables, trained
    new = accounts.dropna(subset="label").assign(id=lambda table: "new-" + table["id"])
    week = pd.concat([accounts, new]).sample(frac=1, random_state=0)
    again = polyprep.open_store(
        polyprep.precompute(**write_week(tmp_path / "next", week, payments), like=run)
    )
    places = pd.Index(again.node_ids).get_indexer(store.node_ids)
    view = next(name for name in again.views if name.startswith("labels/"))
    assert store.read(view=view).any()
    np.testing.assert_allclose(again.read(view=view)[places], store.read(view=view), atol=1e-6)
    roles = np.delete(again.array("nodes", "splits").read()[:, 0], places)
    np.testing.assert_allclose(np.bincount(roles) / len(new), [0, 0.6, 0.2, 0.2], atol=0.07)


def test_trees_give_the_same_scores_to_rows_in_another_order(tables, tmp_path):
    (accounts, payments), views = tables, "features/*,degree/*,sketch/*"
    options = write_week(tmp_path / "first", *tables) | ENCODING
    store = polyprep.precompute(**options, signals="all", views=views)
    run = polyprep.train(store=store, model="trees", out=tmp_path / "run", max_columns=9999).run
    shuffled = write_week(tmp_path / "next", accounts.sample(frac=1, random_state=0), payments)
    again = polyprep.precompute(**shuffled, like=run)
    before, after = (scores(run, each).select_dtypes("floating") for each in (store, again))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_what_the_run_decides_cannot_be_changed(tables, trained, tmp_path):
    accounts, payments = tables
    options = write_week(tmp_path / "next", accounts.drop(columns="amount"), payments)
    for order in 2, 10:  # 10 is the default, and the run has 4
        with pytest.raises(polyprep.InputError, match="takes --order from the run, where it is 4"):
            polyprep.precompute(**options, like=trained[1], order=order)
    with pytest.raises(polyprep.InputError, match="amount"):
        polyprep.precompute(**options, like=trained[1], order=4)


@pytest.mark.filterwarnings("ignore:Drift")
def test_half_precision_takes_outliers_as_far_as_it_can(tables, tmp_path):
    def with_outliers(amount):
        wild = pd.DataFrame({"id": ["x", "y"], "age": 1, "amount": amount, "country": "BR"})
        return write_week(tmp_path / str(amount), pd.concat([tables[0], wild]), tables[1])

    options = write_week(tmp_path / "first", *tables) | ENCODING
    store = polyprep.precompute(**options, precision="half", paths=1)
    run = polyprep.train(store=store, out=tmp_path / "run", epochs=20, hidden=16).run
    half = polyprep.precompute(**with_outliers(4e5), like=run)
    assert half.precision == "half"
    options = with_outliers(1e12)
    with pytest.raises(
        polyprep.InputError, match=r"'amount' .* float16 would lose .*--precision single"
    ):
        polyprep.precompute(**options, like=run)
    single = polyprep.precompute(**options, like=run, precision="single")
    before, *later = (scores(run, each).select_dtypes("floating") for each in (store, half, single))
    for after in later:
        np.testing.assert_allclose(after, before, atol=1e-3)
