"""Graphs with several node types or relations, and graphs without features."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from own_inputs import opened, read
from polyprep import InputError
from polyprep.inputs.in_memory import load_graph
from polyprep.inputs.locate import locate
from polyprep.settings.inputs import InputSettings

SHOP = """
target = "user"

[nodes.item]

[nodes.user]
features = "users.csv"
separator = ";"
label_column = "churn"

[edges.buys]
file = "buys.txt"
from = "user"
to = "item"
source_column = 1
target_column = 2
weight_column = 3

[edges.follows]
file = "follows.csv"
from = "user"
to = "user"
directed = true
"""


@pytest.fixture
def shop(write):
    """Users and items have the same ids, and each file is written in its own way."""
    write("shop/users.csv", "id;age;churn\n2;30;no\n1;40;yes\n3;50;no\n")
    write("shop/buys.txt", "1 2 0.5\n2 9 1\n2 1 2\n")
    write("shop/follows.csv", "src,dst\n3,1\n")
    return lambda old="", new="": write("shop/graph.toml", SHOP.replace(old, new))


@pytest.mark.parametrize("header", ["item_id,user_id", "item_id:token,user_id:token", "Item,User"])
def test_columns_that_are_named_for_the_types_are_the_ends(shop, write, header):
    write("shop/buys.txt", f"{header}\n2,1\n9,3\n")
    graph = read(graph=shop("source_column = 1\ntarget_column = 2\nweight_column = 3", ""))
    assert graph.relations["buys"] == [(1, 2), (3, 9)]


def test_each_type_keeps_its_own_ids(shop):
    graph = read(graph=shop())
    assert list(graph.types.items()) == [("user", [2, 1, 3]), ("item", [1, 2, 9])]
    assert graph.relations == {"buys": [(1, 2), (2, 9), (2, 1)], "follows": [(3, 1)]}
    assert [(own.source, own.target, own.directed) for own in graph.source.relations] == [
        ("user", "item", False),
        ("user", "user", True),
    ]
    assert (graph.features, graph.labels) == ([[30], [40], [50]], ["no", "yes", "no"])
    assert (graph.weights, graph.source.types[1].features) == ([0.5, 1, 2], None)
    assert locate(InputSettings(graph=shop())).name == "shop"


def test_flags_replace_the_parts_of_the_target_type(shop):
    labels = pd.DataFrame({"id": [3, 1], "churn": ["a", "b"]})
    graph = read(graph=shop(), labels=labels, nodes=[3])
    assert (graph.labels, graph.selected) == ([None, "b", "a"], [3])


def test_relation_may_be_empty(shop, write):
    write("shop/follows.csv", "src,dst\n")
    assert read(graph=shop()).relations["follows"] == []


def test_identity_follows_what_the_graph_file_says_and_names(shop, write):
    def identity(*change):
        return locate(InputSettings(graph=shop(*change))).identity

    before = identity()
    assert identity("target =", "# A comment.\ntarget =") == before
    assert identity("directed = true", "") != before
    write("shop/follows.csv", "src,dst\n1,3\n")
    assert [part for part, state in identity().items() if state != before[part]] == [
        "edges of [edges.follows]"
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('target = "user"', "", "has no `target`.*item, user"),
        ('to = "item"', 'to = "items"', r"`to` is 'items' in \[edges.buys\]"),
        ("label_column", "label_colum", "Unknown key.*Did you mean 'label_column'"),
        ("[nodes.item]", '[nodes.item]\nlabels = "users.csv"', "only the target type, user"),
        ("[nodes.item]", "[nodes.item]\n[nodes.shop]", "shop has no file, and no relation"),
        ("edges.buys", 'edges."buys/sells"', "Rename it, such as to buys_sells"),
        ('"buys.txt"', '"gone.txt"', "gone.txt does not exist"),
        ("source_column = 1\ntarget_column = 2\nweight_column = 3", "", "is the key source_column"),
        ('separator = ";"', 'header = "perhaps"', r"In \[nodes.user\].*auto, yes, no"),
        ("directed = true", "directed = ", "as TOML"),
    ],
)
def test_faulty_graph_file_is_refused_with_the_place(shop, old, new, message):
    with pytest.raises(InputError, match=message):
        read(graph=shop(old, new))


def test_flag_for_one_table_is_refused_beside_a_graph_file(shop):
    with pytest.raises(InputError, match="Put the key weight_column in that table's section"):
        read(graph=shop(), weight_column="3")


def test_arrays_matrices_and_split_files_in_a_graph_file(tmp_path, write):
    np.save(tmp_path / "y.npy", [0, 1, 1])
    np.save(tmp_path / "train.npy", [2, 0])
    np.save(tmp_path / "tags.npy", [[0, 50], [2, 7], [2, 50]])
    wrote = scipy.sparse.csc_array(np.array([[0, 0, 1], [1, 0, 0], [0, 0, 0], [0, 1, 0]]))
    scipy.sparse.save_npz(tmp_path / "wrote.npz", wrote)
    write("valid.txt", "1\n")
    text = """
        target = "paper"
        nodes.author = {}
        nodes.tag = {}
        edges.wrote = { file = "wrote.npz", from = "author", to = "paper" }
        edges.has = { file = "tags.npy", from = "paper", to = "tag" }
        [nodes.paper]
        labels = "y.npy"
        splits = { train = "train.npy", val = "valid.txt" }
    """
    graph = read(graph=write("g.toml", text))
    assert graph.types == {"paper": [0, 1, 2], "author": [0, 1, 2, 3], "tag": [7, 50]}
    assert sorted(graph.relations["wrote"]) == [(0, 2), (1, 0), (3, 1)]
    assert graph.relations["has"] == [(0, 50), (2, 7), (2, 50)]
    assert graph.splits == [[2, 0], [1], []]


def test_type_column_splits_a_table_into_relations(write):
    rows = "a,b,wire transfer,2\nb,c,card,3\nc,a,wire transfer,4\n"
    edges = write("e.csv", "payer,payee,kind,amount\n" + rows)
    graph = read(edges=edges, edge_type_column="kind", weight_column="amount")
    assert list(graph.relations.items()) == [
        ("card", [("b", "c")]),
        ("wire_transfer", [("a", "b"), ("c", "a")]),
    ]
    assert graph.weights == [3]
    assert "By 'kind': card 1; wire_transfer 2." in graph.notes


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        (["a", None], "row 2.*type is blank"),
        (["a b", "a/b"], "both be named a_b"),
        (range(1001), "over 1,000 values"),
    ],
)
def test_unusable_edge_types_are_refused(kinds, message):
    edges = pd.DataFrame({"src": 0, "dst": 1, "kind": kinds})
    with pytest.raises(InputError, match=message):
        read(edges=edges, edge_type_column="kind")


def test_without_features_the_nodes_are_those_that_edges_and_labels_name(write):
    labels = write("l.csv", "id,label\ndan,1\nbob,0\namy,1\n")
    graph = read(edges=write("e.csv", "cat,amy\nbob,cat\n"), labels=labels)
    assert (graph.ids, graph.labels) == (["amy", "bob", "cat", "dan"], [1, 0, None, 1])
    assert (graph.edges, graph.features) == ([("cat", "amy"), ("bob", "cat")], None)
    assert graph.warnings == ""


@pytest.mark.parametrize("as_text", [False, True])
def test_labels_with_a_row_for_each_node_count_the_nodes(write, as_text):
    labels = write("y.txt", "1\n0\n0\n1\n") if as_text else np.array([1, 0, 0, 1])
    graph = read(edges=[(0, 1), (2, 1)], labels=labels)
    assert (graph.ids, graph.labels, graph.source.ids) == ([0, 1, 2, 3], [1, 0, 0, 1], None)


def test_labels_that_spell_their_ids_otherwise_get_a_warning(write):
    labels = write("l.csv", "id,label\nu1,1\nu2,0\n")
    graph = read(edges=write("e.csv", "src,dst\n1,2\n"), labels=labels)
    assert "2 of the 2 labelled nodes have no edge" in graph.warnings


def test_mask_is_refused_where_no_file_orders_the_nodes():
    masks = {"train": [True, False, False], "valid": [False, True, False]}
    with pytest.raises(InputError, match="no feature table lists them"):
        read(edges=[("a", "b"), ("b", "c")], splits=masks)


@pytest.mark.filterwarnings("ignore")
def test_pyg_hetero_data():
    import torch
    from torch_geometric.data import HeteroData

    data, writes = HeteroData(), torch.tensor([[0, 3], [1, 0]])
    data["author"].num_nodes = 5
    data["paper"].x, data["paper"].y = torch.eye(2), torch.tensor([1, 0])
    data["author", "writes", "paper"].edge_index = writes
    data["author", "writes", "paper"].edge_attr = torch.tensor([[2.0], [3.0]])
    data["paper", "rev_writes", "author"].edge_index = writes.flip(0)
    data["paper", "to", "paper"].edge_index = torch.tensor([[0], [1]])
    data["paper", "to", "topic"].edge_index = torch.tensor([[1], [8]])
    graph = read(edges=data)
    assert graph.types == {"paper": [0, 1], "author": [0, 1, 2, 3, 4], "topic": [8]}
    assert graph.relations == {
        "writes": [(0, 1), (3, 0)],
        "paper_to_paper": [(0, 1)],
        "paper_to_topic": [(1, 8)],
    }
    assert (graph.features, graph.labels, graph.weights) == ([[1, 0], [0, 1]], [1, 0], [])
    weighted = read(edges=data, weight_column="edge_attr")
    assert (weighted.weights, weighted.warnings) == ([2, 3], "")
    with pytest.raises(InputError, match="no attribute 'cost'"):
        read(edges=data, weight_column="cost")
    data["author"].y = torch.zeros(5)
    with pytest.raises(InputError, match="target_type"):
        read(edges=data)
    assert read(edges=data, target_type="author").labels == [0] * 5


def test_pyg_attributes_give_times_and_weights(tmp_path):
    import torch
    from torch_geometric.data import Data

    data = Data(x=torch.ones(4, 1), edge_index=torch.tensor([[1, 2, 3], [2, 3, 1]]))
    data.time, data.year = torch.tensor([5, 9, 1]), torch.tensor([2001, 2002, 2003, 2004])
    assert "not used without time_column='time'" in read(edges=data).warnings
    early = read(edges=data, time_column="time", until=6)
    assert (early.edges, early.warnings) == ([(1, 2), (3, 1)], "")
    assert read(edges=data, time_column="year").times.tolist() == [2001, 2002, 2003, 2004]
    data.edge_attr = torch.tensor([[0.5], [1], [2]])
    assert "edge_attr, which is not used" in read(edges=data).warnings
    advised = read(edges=data, edge_columns="edge_attr*")
    assert advised.events["edges"]["edge_attr"].tolist() == [0.5, 1, 2]
    torch.save(data, tmp_path / "g.pt")
    assert "--weight-column" in read(edges=tmp_path / "g.pt").warnings
    assert read(edges=tmp_path / "g.pt", weight_column="edge_attr").weights == [0.5, 1, 2]


def test_networkx_graph_is_not_taken_for_an_array_of_its_nodes():
    grid = pytest.importorskip("networkx").grid_2d_graph(2, 2)
    with pytest.raises(InputError, match="to_pandas_edgelist"):
        read(edges=grid)


def test_train_full_refuses_what_it_cannot_take(shop):
    with pytest.raises(InputError, match=r"2 node types and 2 relations.*polyprep precompute"):
        load_graph(InputSettings(graph=shop()))
    with pytest.raises(InputError, match="has no --features"):
        load_graph(InputSettings(edges=[(0, 1), (1, 2)], labels=[0, 1, 0]))


def test_acm_as_it_is_published(data_dir, write):
    folder = data_dir / "acm"
    text = f"""
        target = "paper"
        nodes.paper = {{ features = '{folder}/p_feat.npz', labels = '{folder}/labels.npy' }}
        nodes.author = {{}}
        edges.by = {{ file = '{folder}/pa.txt', from = "paper", to = "author" }}
    """
    with opened(graph=write("acm.toml", text)) as (source, _):
        (batch,) = source.relations[0].edges.batches(0, 13_407)
    assert [own.count for own in source.types] == [4019, 7167]
    assert np.array_equal(np.column_stack(batch[:2]), np.loadtxt(folder / "pa.txt"))
