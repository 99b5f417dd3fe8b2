"""Bad input is refused with its cause, and harms no store."""

import json
from functools import cache

import numpy as np
import psutil
import pytest

import polyprep
from benchmarks.precompute.sizing import needs_for
from graph_reference import as_flags, bits, interrupt_at, random_input, redone, save_input
from polyprep.core.machine import Machine
from polyprep.engine.plan import Disks, make_plan

GIB = 2**30
PAPERS_NODES = 111_059_956


@pytest.fixture(scope="module")
def papers(tmp_path_factory):
    """What papers100M needs, by its published sizes."""
    absent = tmp_path_factory.mktemp("absent")
    return cache(lambda **options: needs_for(dataset="papers100M", data_dir=absent, **options))


def spoiled(array, place, value):
    array = array.astype(np.result_type(array, np.asarray(value)))
    array[place] = value
    return array


EDGES, X = random_input()
BAD = {
    "id equal to N": ({"edges": spoiled(EDGES, (1, 7), 300)}, r"edges\.npy has the node id 300"),
    "negative id": ({"edges": spoiled(EDGES, (0, 9), -1)}, r"edges\.npy has the node id -1"),
    "NaN": (
        {"features": spoiled(X, (12, 3), np.nan)},
        r"features\.npy has NaN in row 12, column 3",
    ),
    "infinity": ({"features": spoiled(X, (0, 4), -np.inf)}, "-inf in row 0, column 4"),
    "past float32": ({"features": spoiled(X, (5, 0), 1e300)}, "row 5, column 0"),
}


@pytest.mark.parametrize(("change", "message"), BAD.values(), ids=BAD)
def test_bad_input_leaves_no_store_and_spares_an_old_one(tmp_path, change, message):
    good = {"edges": EDGES, "features": X}
    with pytest.raises(polyprep.InputError, match=message):
        polyprep.precompute(**save_input(tmp_path, **good | change))
    assert not (tmp_path / "store.zarr").exists()
    before = bits(polyprep.precompute(**save_input(tmp_path, **good)))
    with pytest.raises(polyprep.InputError, match=message):
        polyprep.precompute(**save_input(tmp_path, **good | change), overwrite=True)
    assert bits(tmp_path / "store.zarr") == before
    assert polyprep.status(tmp_path / "store.zarr").state == "complete"


def test_a_node_in_both_train_and_test_is_refused(tmp_path):
    np.savez(tmp_path / "splits.npz", train=[0, 1], valid=[2], test=[3, 1])
    options = save_input(tmp_path, EDGES, X, labels=np.arange(300) % 3)
    with pytest.raises(polyprep.InputError, match="node 1 in both train and test"):
        polyprep.precompute(**options, splits=tmp_path / "splits.npz")


def test_changes_are_named_and_overwrite_redoes_only_what_they_affect(tmp_path):
    labels = np.where(np.arange(300) < 200, np.arange(300) % 3, -1)
    options = save_input(tmp_path, EDGES, X, labels=labels) | {"nodes": "labeled", "order": 3}
    assert polyprep.precompute(**options).rows == 200
    assert not any(redone(polyprep.precompute(**options)).values())

    def after_overwrite(message):
        with pytest.raises(polyprep.InputError, match=message):
            polyprep.precompute(**options)
        result = polyprep.precompute(**options, overwrite=True)
        return {name for name, count in redone(result).items() if count}

    options["order"] = 4
    assert after_overwrite("--order was 3 and is now 4") == {"basis"}
    np.save(options["labels"], np.where(labels >= 0, 2 - labels, -1))
    assert after_overwrite("--labels has changed") == {"nodes"}
    np.save(options["features"], X + 1)
    assert after_overwrite("--features has changed") == {"features", "basis"}
    np.save(options["edges"], EDGES[:, 1:])
    assert after_overwrite("--edges has changed") == {"graph", "basis"}
    assert len(list((options["store"] / "basis/features").glob("*/vectors"))) == 1


def test_an_input_that_changes_while_it_is_read_is_not_trusted(tmp_path):
    options = save_input(tmp_path, EDGES, X)

    def rewrite(event):
        if getattr(event, "task", "") == "graph: merge":
            np.save(options["edges"], EDGES[::-1, ::-1])

    with pytest.raises(polyprep.InputError, match="being read, --edges has changed"):
        polyprep.precompute(**options, progress=rewrite)


@pytest.mark.parametrize("name", ["notes.txt", "work/notes.txt", "zarr.json"])
def test_a_folder_that_is_not_a_store_is_left_alone(tmp_path, name):
    options = save_input(tmp_path, EDGES, X)
    (options["store"] / name).parent.mkdir(parents=True)
    (options["store"] / name).write_text("{}")
    before = sorted(options["store"].rglob("*"))
    with pytest.raises(polyprep.InputError, match="not a polyprep store"):
        polyprep.precompute(**options, overwrite=True)
    assert sorted(options["store"].rglob("*")) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"order": 101}, "--order is 101, and the limit is 100"),
        ({"order": "ten"}, "--order must be a whole number"),
        ({"dtype": "int8"}, "one of float32, float16"),
        ({"memory": "lots"}, "not a usable size"),
        ({"memory": "100MiB"}, "needs at least .* Raise --memory"),
        ({"oder": 3}, "Did you mean 'order'"),
        ({"gamma": 0.1}, "need --basis favard"),
        ({"dataset": "generated:nodes=5e9"}, "limit is 4,294,967,295"),
        ({"dataset": "generated:nodes=9,channels=70000"}, "limit is 65,536"),
        ({"dataset": "generated:size=3"}, "Write it like"),
    ],
)
def test_bad_settings(tmp_path, options, message):
    with pytest.raises(polyprep.InputError, match=message):
        polyprep.precompute(**{"dataset": "generated:nodes=99", "store": tmp_path / "s"} | options)
    assert not (tmp_path / "s").exists()


def test_flags_beat_the_config_and_a_dry_run_writes_nothing(tmp_path, cli):
    options = save_input(tmp_path, EDGES, X)
    config = "order = 7\nepochs = 3\n[precompute]\nself-loops = true\norder = 2\n"
    (tmp_path / "c.toml").write_text(config)
    assert polyprep.precompute(**options, config=tmp_path / "c.toml", dry_run=True).order == 2
    flags = "precompute", *as_flags(options), "--config", "c.toml", "--order", 5
    result = json.loads(cli(*flags, "--dry-run", "--json").stdout)
    assert (result["order"], result["entries"]) == (5, 2 * 1500 + 300)
    assert not options["store"].exists()
    (tmp_path / "c.toml").write_text("[train]\nepocs = 3\n")
    assert "Did you mean 'epochs'" in cli(*flags, status=2).stderr


def test_the_plan_for_papers100m(papers):
    single = papers(precision="single")
    plan = make_plan(single, Machine(20 * GIB, 2))
    assert (plan.block_channels, plan.blocks, plan.checkpoints) == (16, 8, 2)
    assert 8 * 16 * PAPERS_NODES < plan.peak_memory_bytes < 15 * GIB
    assert make_plan(single, Machine(6 * GIB, 2)).block_channels == 4
    widths = [make_plan(single, Machine(200 * GIB, 8, n)).block_channels for n in (1, 4, 8, 64)]
    assert widths == [64, 32, 16, 16]


def test_papers100m_defaults_to_half_precision_and_fits_a_laptop(papers):
    assert papers().work[0].contents.precision == "half"
    for memory, width in (8.5, 16), (15, 32):
        plan = make_plan(papers(), Machine(int(memory * GIB), 2))
        assert plan.block_channels == width
        assert plan.checkpoints
        assert 56.2 * GIB + plan.peak_disk_bytes < 115 * GIB


def test_the_plan_counts_the_disk(papers):
    def plan(**free):
        return make_plan(papers(precision="single"), Machine(20 * GIB, 2), Disks(**free))

    with pytest.raises(
        polyprep.InputError, match=r"store needs 7\d\.\d+ GiB.*or use --precision half"
    ):
        plan(store_bytes=70 * GIB)
    with pytest.raises(polyprep.InputError, match="Point --scratch"):
        plan(store_bytes=78 * GIB)
    assert plan(store_bytes=78 * GIB, sorted=True).checkpoints == 0
    assert plan(store_bytes=95 * GIB).checkpoints == 1
    assert plan(store_bytes=80 * GIB, work_bytes=40 * GIB, separate=True).checkpoints == 2


@pytest.mark.filterwarnings("ignore:This machine could not run it")
def test_a_dry_run_plans_a_large_download_and_does_not_start_it(tmp_path):
    result = polyprep.precompute(
        dataset="papers100M", data_dir=tmp_path, store=tmp_path / "s", memory="4GiB", dry_run=True
    )
    assert (result.nodes, result.rows) == (PAPERS_NODES, 1_546_782)
    assert "defaults to --precision half" in " ".join(result.notes)
    assert 112 * GIB < result.plan.peak_disk_bytes + result.plan.download_bytes <= 115 * GIB
    assert not list(tmp_path.iterdir())


def test_unfinished_work_survives_bad_input_and_the_older_command(tmp_path):
    options = save_input(tmp_path, EDGES, X) | {"order": 2}
    polyprep.precompute(**options)
    newer = options | {"self_loops": True}
    with pytest.raises(KeyboardInterrupt):
        polyprep.precompute(**newer, overwrite=True, progress=interrupt_at("basis"))
    np.save(tmp_path / "bad.npy", spoiled(X, (1, 1), np.nan))
    with pytest.raises(polyprep.InputError, match="NaN"):
        polyprep.precompute(**options | {"features": tmp_path / "bad.npy"}, overwrite=True)
    assert not any(redone(polyprep.precompute(**options)).values())
    assert redone(polyprep.precompute(**newer))["graph"] == 0
    assert polyprep.open_store(options["store"]).self_loops


def test_a_larger_machines_memory_setting_is_held_to_this_one(tmp_path):
    options = save_input(tmp_path, EDGES, X)
    plan = polyprep.precompute(**options, memory="100TB", dry_run=True).plan
    assert plan.memory_bytes < psutil.virtual_memory().total


def test_the_plan_counts_the_pieces_of_narrow_blocks(papers):
    plan = make_plan(papers(precision="single", nodes="all"), Machine(6 * GIB, 2))
    temporary = plan.peak_disk_bytes - plan.store_bytes - 2 * plan.checkpoint_bytes
    assert temporary == PAPERS_NODES * 11 * 16 * 4


def test_an_interrupted_store_is_unfinished_and_not_damaged(tmp_path):
    options = save_input(tmp_path, EDGES, X)
    with pytest.raises(KeyboardInterrupt):
        polyprep.precompute(**options, progress=interrupt_at("basis"))
    with pytest.raises(polyprep.InputError, match="is not finished"):
        polyprep.verify(options["store"])


@pytest.mark.parametrize(
    "name", ["source_column", "weight_column", "feature_columns", "exclude_columns", "label_column"]
)
def test_a_column_flag_with_no_table_is_not_ignored(tmp_path, name):
    arrays = {"edges": EDGES, "features": X, "labels": np.arange(len(X)) % 2}
    for graph in arrays, {"dataset": "generated:nodes=100"}:
        with pytest.raises(polyprep.InputError, match="--" + name.replace("_", "-")):
            polyprep.precompute(**graph, **{name: "3"}, store=tmp_path / "s")


def test_a_flag_turns_off_a_switch_of_the_config(tmp_path, cli):
    (tmp_path / "c.toml").write_text('dataset = "generated:nodes=100"\nself_loops = true')
    command = "precompute", "--config", "c.toml", "--dry-run", "--json"
    looped, plain = (json.loads(cli(*command, *f).stdout) for f in ([], ["--no-self-loops"]))
    assert looped["entries"] - plain["entries"] == 100
