"""Run folders: damage is noticed and repaired, and format 1 carries on."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import polyprep
from polyprep import InputError
from polyprep.runs.reader import open_run, read_blueprint
from training_inputs import QUICK, Interrupt, saved

FIXTURES = Path(__file__).parents[1] / "fixtures"


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 2 // 3] ^= 1
    path.write_bytes(data)


def read_everything(run):
    polyprep.predict(run)
    polyprep.report(run, out="report.html")
    read_blueprint(run)


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_a_flipped_bit_in_any_file_is_named_and_overwrite_mends_it(store_of_all, model):
    options = {"store": store_of_all, "model": model, "epochs": 2, "out": "run"}
    options["views"] = "features,labels/edges"
    whole = saved(polyprep.train(**options))
    files = [path for path in Path("run").rglob("*.*") if path.name != "run.lock"]
    assert len(files) == 9
    for path in files:
        flip_a_bit(path)
        with pytest.raises(InputError, match=f"{path.name} is damaged"):
            read_everything("run")
        polyprep.train(overwrite=True, **options)
        assert saved("run") == whole


def test_a_damaged_checkpoint_costs_only_its_epochs(store):
    with pytest.raises(KeyboardInterrupt):
        polyprep.train(store=store, out="cut", progress=Interrupt("seed 0", 2), **QUICK)
    flip_a_bit(Path("cut/seed-0/checkpoint.safetensors"))
    with pytest.warns(UserWarning, match="starts again"):
        polyprep.train(store=store, out="cut", **QUICK)
    assert saved("cut") == saved(polyprep.train(store=store, **QUICK))


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_a_run_of_format_2_still_predicts_the_same(model):
    run, store = FIXTURES / "run-format-2" / model, FIXTURES / "format-2/store.zarr"
    found = polyprep.predict(run, store=store).to_pandas()
    pd.testing.assert_frame_equal(found, pd.read_csv(f"{run}.csv"), check_dtype=False, atol=1e-5)
    assert set(read_blueprint(run)["views"]) == set(polyprep.open_store(store).views)


@pytest.mark.parametrize("model", ["mlp", "trees", "blend"])
def test_a_run_of_format_2_carries_on_with_the_defaults_that_it_began_with(model):
    shutil.copytree(FIXTURES / "run-format-2" / model, "run")
    before, settings = saved("run"), open_run("run").record.settings
    given = {name: settings[name] for name in ("epochs", "hidden", "leaf_rows") if name in settings}
    options = {"store": FIXTURES / "format-2/store.zarr", "model": model, "out": "run"} | given
    for runs in 1, 2:
        assert len(polyprep.train(runs=runs, **options).runs) == runs
    assert saved("run").items() > before.items()
    assert open_run("run").record.settings == settings
    with pytest.raises(InputError, match="--epochs was"):
        polyprep.train(**options | {"epochs": None})


@pytest.mark.parametrize(
    ("name", "store"), [("blend", "run-format-3/store.zarr"), ("dated", "format-2-dated.zarr")]
)
def test_a_run_of_format_3_still_predicts_the_same(name, store):
    run = FIXTURES / "run-format-3" / name
    found = polyprep.predict(run, store=FIXTURES / store, with_splits=True).to_pandas()
    expected = pd.read_csv(f"{run}.csv")
    pd.testing.assert_frame_equal(
        *(t.filter(like="score") for t in (found, expected)), check_dtype=False, atol=1e-5
    )
    assert found["split"].tolist() == expected["split"].tolist()


@pytest.fixture
def old():
    """A run of format 1, and the options that trained it."""
    shutil.copytree(FIXTURES / "run-format-1/filter", "run")
    store = FIXTURES / "format-1/store.zarr"
    return {"store": store, "basis": "favard", "epochs": 5, "hidden": 4, "learning_rate": 0.05}


def test_a_run_of_format_1_gains_a_seed_and_checksums(old):
    before, model = open_run("run").result(), Path("run/seed-0/model.safetensors").read_bytes()
    assert Path(polyprep.report("run").out).stat().st_size
    with pytest.raises(InputError, match="format 1"):
        read_blueprint("run")
    assert polyprep.train(out="run", runs=2, **old).runs[0] == before.runs[0]
    assert Path("run/seed-0/model.safetensors").read_bytes() == model
    assert list(read_blueprint("run")["views"]) == ["features"]
    assert polyprep.predict("run", seed=0).rows == 36
    flip_a_bit(Path("run/seed-0/model.safetensors"))
    with pytest.raises(InputError, match="fails its checksum"):
        polyprep.predict("run")


def test_cut_epochs_in_a_run_of_format_1_are_named(old):
    epochs = Path("run/seed-0/epochs.csv")
    epochs.write_bytes(epochs.read_bytes()[:90])
    with pytest.raises(InputError, match=r"epochs\.csv is damaged"):
        polyprep.report("run")
    assert polyprep.train(out="run", overwrite=True, **old).runs[0].epochs == 5
