"""Label means over shared values, and label views that keep the formula that they recorded."""

import numpy as np
import pandas as pd
import pytest

import polyprep
from polyprep.inputs.node_keys import folds_of
from polyprep.views.labels.operator import LabelOperator

FILMS, RANDOM = 200, np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "id": range(FILMS),
        "length": RANDOM.normal(size=FILMS),
        "tags": ["|".join(f"t{t}" for t in RANDOM.choice(90, n % 4, False)) for n in range(FILMS)],
        "label": RANDOM.normal(1000, 50, FILMS),
        "split": np.resize(["train", "train", "train", "valid", "test"], FILMS),
    }
)
VIEW = "node.labels/tags/~tags"


def films(store, table, **options):
    given = {"features": table, "labels": table, "splits": table, "links": "tags", "order": 1}
    made = polyprep.precompute(**({} if "like" in options else given) | options, store=store)
    assert polyprep.verify(made).ok
    return polyprep.open_store(made)


@pytest.mark.parametrize("task", ["regression", "classes"])
def test_each_value_has_its_labels_and_two_of_the_training_mean(tmp_path, task):
    table = TABLE if task == "regression" else TABLE.assign(label=RANDOM.choice([*"abc"], FILMS))
    store = films(tmp_path / "s", table)
    values = table[["label"]] if task == "regression" else pd.get_dummies(table["label"])
    values, got = values.to_numpy(float), store.read(view=VIEW)[:, 0]
    tags, is_training = (
        table["tags"].str.get_dummies().filter(like="t").to_numpy(),
        table["split"] == "train",
    )
    folds = np.where(is_training, folds_of(np.arange(FILMS, dtype=np.uint64), 10), -1)
    for film in range(FILMS):
        seen = (folds >= 0) & (folds != folds[film])
        overall, own = values[seen].mean(axis=0), tags[seen][:, tags[film] > 0].T
        means = (own @ values[seen] + 2 * overall) / (own.sum(axis=1, keepdims=True) + 2)
        expected = means.mean(axis=0) if len(means) else overall
        np.testing.assert_allclose(got[film, : len(overall)], expected, rtol=1e-5)

    # An unlabelled film changes no mean, so a new one with the same tags has the same view.
    run = polyprep.train(store=store, epochs=1, hidden=4, out=tmp_path / "run")
    rows = table.iloc[[3, 4, 8]].drop(columns="label")
    rows = pd.concat([rows, pd.DataFrame([{"id": 900, "length": 0.0, "tags": "novel|odd"}])])
    (batch,) = polyprep.load_run(run)._prepared().batches(rows, None, len(rows))
    np.testing.assert_allclose(batch.values[VIEW][:, 0], got[[3, 4, 8, 4]], rtol=1e-5, atol=1e-6)
    assert batch.counts["unseen_neighbors"].tolist() == [0, 0, 0, 2]


def test_a_store_that_holds_zeros_for_no_label_keeps_doing_so(tmp_path, monkeypatch):
    edges = pd.DataFrame(RANDOM.integers(FILMS, size=(150, 2)), columns=["source", "target"])
    how = {"links": None, "exclude_columns": "tags", "edges": edges, "views": "labels/edges"}
    declare = LabelOperator.declare
    with monkeypatch.context() as earlier:
        earlier.setattr(
            LabelOperator, "declare", lambda c, spec: declare(c, spec._replace(parameters={}))
        )
        old = films(tmp_path / "s", TABLE, **how)
        run = polyprep.train(store=old, epochs=1, hidden=4, out=tmp_path / "run")
    zeros = old.read(view="labels/edges")
    assert (zeros[:, 0, 0] == 0).any()
    tables = dict.fromkeys(["features", "labels", "splits"], TABLE)
    like = films(tmp_path / "like", TABLE, like=run, edges=edges, **tables)
    extended = films(tmp_path / "s", TABLE, **how | {"views": "features"})
    for store in like, extended:
        np.testing.assert_array_equal(store.read(view="labels/edges"), zeros)
    today = films(tmp_path / "new", TABLE, **how)
    assert today.read(view="labels/edges")[:, 0, 0].min() > 800
    with pytest.raises(polyprep.InputError, match="--like"):
        polyprep.predict(run, store=today)
