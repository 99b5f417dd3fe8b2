"""Ids and ends that no flag names, ids of two spellings, and labels that are no plain classes."""

import json

import numpy as np
import pandas as pd
import pytest

import polyprep
from own_inputs import read
from polyprep import InputError
from polyprep.inputs.labels import LabelInfo, several_tags
from polyprep.inputs.tables.readers import json_lines
from polyprep.settings.inputs import LabelSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.user_tables import read_labels, read_rows, read_splits

USERS = np.array([5, 2, 7, 0, 3, 6, 1, 4])
BY_NODE = [node % 3 for node in range(8)]
GRAPH = {"edges": [[0], [7]], "features": np.ones((8, 1))}
IN_DOUBT = "could be its index, or column 'user'"


@pytest.fixture
def save(write):
    return lambda frame, index=False, name="t.csv": write(name, frame.to_csv(index=index))


def ring(ids):
    return pd.DataFrame({"src": ids, "dst": np.roll(ids, 1)})


def stored(tmp_path, **options):
    return StoreFolder.open(polyprep.precompute(store=tmp_path / "s", order=0, **options))


def test_an_index_beside_the_ids_is_refused_on_dated_rows_too(tmp_path, save):
    options = {"edges": ring(USERS).assign(at="2024-01-01"), "time_column": "at"}
    rows = pd.DataFrame({"account": USERS, "at": "2024-02-01", "label": USERS % 3})
    store = stored(tmp_path, labels=save(rows), **options)
    later = rows.rename(columns={"account": "user"})
    for table in later, later.drop(columns="at"), pd.concat([later, later], ignore_index=True):
        with pytest.raises(InputError, match=IN_DOUBT):
            read_labels(store, LabelSettings(labels=save(table, index=True)))
    keys = later[["user", "at"]]
    with pytest.raises(InputError, match=IN_DOUBT):
        read_splits(store, LabelSettings(splits=keys.assign(split="train")))
    with pytest.raises(InputError, match=IN_DOUBT):
        read_rows(store, keys, LabelSettings())
    with pytest.raises(InputError, match=IN_DOUBT):
        read(labels=keys, given={"labels": store.label_info, "inferred": {"rows": ""}}, **options)
    for settings in LabelSettings(labels=later, id_column="user"), LabelSettings(labels=rows):
        assert read_labels(store, settings)[0][:, 0].tolist() == BY_NODE


def test_ids_that_part_from_the_index_only_late_are_refused():
    graph = {"edges": [[0], [1]], "features": np.ones((1500, 1))}
    labels = pd.DataFrame({"user": np.arange(1500), "label": np.arange(1500) % 2})
    assert read(labels=labels, **graph).labels == labels["label"].tolist()
    with pytest.raises(InputError, match=IN_DOUBT):
        read(labels=labels.drop(1200).reset_index(drop=True), **graph)


def test_a_list_of_nodes_is_not_read_by_its_row_numbers(save):
    listed = pd.DataFrame({"user": USERS[:3]})
    with pytest.raises(InputError, match=IN_DOUBT):
        read(nodes=save(listed, index=True), **GRAPH)
    assert read(nodes=save(listed, index=True), id_column="user", **GRAPH).selected == [2, 5, 7]
    for users in [5], [5, 2], [5, 5, 2]:
        with pytest.raises(InputError, match=IN_DOUBT):
            read(nodes=pd.DataFrame({"user": users}), **GRAPH)


def test_a_frame_of_true_and_false_is_a_mask():
    assert read(nodes=pd.DataFrame({"keep": USERS > 4}), **GRAPH).selected == [0, 2, 5]


@pytest.mark.parametrize("ids", [USERS + 1, USERS + 500, [f"u{user}" for user in USERS]])
def test_the_edges_tell_a_feature_tables_ids_from_its_index(save, ids):
    nodes = pd.DataFrame({"user": ids, "x": USERS / 2, "label": USERS % 3})
    labels = nodes.rename(columns={"label": "churn"})[["user", "churn"]][::-1]
    for given in None, labels, nodes:
        graph = read(edges=ring(ids), features=nodes, labels=given)
        assert (graph.ids, graph.names, graph.warnings) == (list(ids), ("x",), "")
        assert graph.labels == list(USERS % 3)


def test_a_feature_table_whose_index_and_first_column_both_fit_is_refused(save):
    users = np.random.default_rng(0).permutation(1500)  # more than are sampled
    nodes = pd.DataFrame({"user": users, "x": 0.5})
    for edges in ring(users), ring(users).to_numpy():
        with pytest.raises(InputError, match=IN_DOUBT):
            read(edges=edges, features=save(nodes, index=True))
    graph = read(edges=ring(users), features=pd.DataFrame({"income": 20_000 + users}))
    assert (graph.names, graph.warnings) == (("income",), "")


@pytest.mark.parametrize(("name", "flag"), [("label", None), ("churn", "churn")])
def test_ids_that_follow_the_labels_are_not_passed_over(save, name, flag):
    table = pd.DataFrame({name: USERS % 3, "age": USERS // 2, "account": USERS})
    for each in table, table.drop(columns="age"):
        options = {"labels": save(each), "label_column": flag, **GRAPH}
        with pytest.raises(InputError, match=r"could be column 'account'.*--id-column none"):
            read(**options)
        assert read(**options, id_column="account").labels == BY_NODE
        assert read(**options, id_column="none").labels == list(USERS % 3)
    with pytest.raises(InputError, match="name it with --id-column"):
        read(
            edges=ring(USERS + 500),
            labels=save(table.assign(account=USERS + 500)),
            label_column=flag,
        )


@pytest.mark.parametrize("other", [USERS // 2, 20_000 + USERS, range(1, 9), list("abcdefgh")])
def test_later_columns_that_name_no_nodes_leave_the_labels_in_row_order(save, other):
    labels = save(pd.DataFrame({"label": BY_NODE, "other": other}))
    assert read(labels=labels, **GRAPH).labels == BY_NODE
    assert read(labels=labels, edges=GRAPH["edges"]).labels == BY_NODE


def test_later_labels_are_read_as_the_table_of_links_was(tmp_path, save):
    films = pd.DataFrame({"year": USERS, "shop_id": USERS % 2, "label": BY_NODE})
    store = stored(tmp_path, features=save(films), links="shop_id", signals="features")

    def labels(table, **options):
        return read_labels(store, LabelSettings(labels=table, **options))[0][:, 0].tolist()

    assert labels(save(films)) == labels(save(films, index=True)) == labels(films) == BY_NODE
    assert labels(save(pd.DataFrame({"film": USERS, "label": USERS % 3}))) == BY_NODE
    np.testing.assert_array_equal(labels(films[3:]), [np.nan] * 3 + BY_NODE[3:])
    with pytest.raises(InputError, match=r"out of order.*--id-column none"):
        labels(films.set_axis(USERS))
    assert labels(films.set_axis(USERS), id_column="none") == BY_NODE


@pytest.mark.parametrize("others", [0, 70_000])  # enough to fill a batch of ids
def test_every_id_that_lost_its_zeros_is_found(write, others):
    filler = "".join(f"00000{number:05}9,5\n" for number in range(others))
    edges = write("e.csv", f"src,dst\n001,1\n002,5\n{filler}")
    with pytest.raises(InputError, match=r"e\.csv has the id '002', and \S+l\.csv has '2'"):
        read(edges=edges, labels=write("l.csv", "id,label\n2,a\n5,b\n"))


@pytest.mark.parametrize("ids", [[1, 2, 3, "a"], ["a", 1, 2, 3], [1, "a", 2, 3]])
def test_json_ids_may_turn_to_text_in_any_block(write, monkeypatch, ids):
    monkeypatch.setattr(json_lines, "_BLOCK_BYTES", 24)  # two lines
    nodes = write("n.jsonl", "".join(f"{json.dumps({'id': each, 'x': 1})}\n" for each in ids))
    graph = read(edges=write("e.csv", "src,dst\n3,a\n"), features=nodes)
    assert (graph.ids, graph.edges) == (list(map(str, ids)), [("3", "a")])


@pytest.mark.parametrize(
    ("ends", "edge"),
    [("receiver,sender", (2, 1)), ("citing_id,cited_id", (1, 2)), ("Destination,Origin", (2, 1))],
)
def test_ends_are_known_by_their_roles_beside_other_columns(write, ends, edge):
    assert read(edges=write("two.csv", f"{ends}\n1,2\n")).edges == [edge]
    assert read(edges=write("three.csv", f"amount,{ends}\n9,1,2\n")).edges == [edge]


@pytest.mark.parametrize("ends", ["cited,citing", "callee,caller", "followed,follower"])
def test_edges_keep_the_direction_that_runs_were_trained_on(write, ends):
    assert read(edges=write("two.csv", f"{ends}\n1,2\n")).edges == [(1, 2)]
    with pytest.raises(InputError, match="--source-column"):
        read(edges=write("three.csv", f"amount,{ends}\n9,1,2\n"))


def test_roles_of_two_different_pairs_are_no_ends(write):
    with pytest.raises(InputError, match="--source-column"):
        read(edges=write("e.csv", "account,shop,source,payee\n1,2,web,3\n"))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_torchs_ignore_index_is_no_label(form):
    def labels(values):
        options = {"label_column": "t*"} if form is pd.DataFrame else {}
        given = pd.DataFrame(values).add_prefix("t") if options else form(values)
        return read(edges=[[0], [3]], features=np.ones((4, 1)), labels=given, **options)

    graph = labels([0, 1, -100, 1])
    assert (graph.labels, graph.info.task, graph.warnings) == ([0, 1, None, 1], "binary", "")
    graph = labels([[0, 1], [1, -100], [-100, -100], [1, 1]])
    assert (graph.info.task, graph.labels[1:3]) == ("multilabel", [[1, None], [None, None]])
    assert labels([0, 100, -100, 0]).labels == [0, 100, -100, 0]
    assert labels([0.5, 1, -100, 0]).labels == [[0.5], [1], [-100], [0]]


def test_later_labels_keep_the_ignore_index_if_the_run_took_it_as_a_class(tmp_path):
    store, settings = stored(tmp_path, **GRAPH), LabelSettings(labels=np.array([-100, 0, 1, 1] * 2))
    assert read_labels(store, settings)[1].classes == (0, 1)
    trained_on = LabelInfo("multiclass", classes=(-100, 0, 1))
    with pytest.warns(UserWarning, match="-100 .* is taken as a class"):
        assert read_labels(store, settings, trained_on=trained_on)[1].classes == (-100, 0, 1)


def test_ids_given_as_the_nodes_flag_get_advice():
    with pytest.raises(InputError, match=r"--nodes takes all, labeled or a file of ids.* 5,2 "):
        read(nodes="5,2", **GRAPH)


@pytest.mark.parametrize(
    ("classes", "example"),
    [
        (["a", "a|b", "b"], "a|b"),
        (["sea", "sea; war", "war; love; sea"], "sea; war"),
        (["['a']", "['a', 'b']", "['b']"], "['a', 'b']"),
        (["home", "home|garden", "home|other", "toys|other"], None),
        (["home|garden", "home|other", "toys|games", "toys|other", "other"], None),
        (["Arts, Crafts", "Crafts", "Toys"], None),
        (["Seattle, Washington", "Washington, DC", "Other"], None),
        (["Paris, France", "Lyon, France", "France"], None),
        (["Smith, John", "John, Elton", "Cher"], None),
        (["(0, 10]", "(10, 20]", "20+"], None),
        (["A|B", "B|A", "A|A"], None),
        ([0, 1], None),
    ],
)
def test_lists_of_tags_are_told_from_classes_with_a_mark(classes, example):
    assert several_tags(classes) == example
