"""--links: the graph that one wide table implies."""

import io

import numpy as np
import pandas as pd
import pytest

from own_inputs import read
from polyprep import InputError
from polyprep.inputs.ids.links import linked_values
from polyprep.inputs.tables.opening import object_table

FILMS = """colour,director,actor_1,actor_1_likes,actor_2,keywords,score
1,"Lee, Ang",Bo,10,Cy,war|sea,7.5
1,,Cy,20,,sea,6.1
1,"Lee, Ang",Bo,10,Cy,war|sea,7.5
0,Di, Bo ,30,NULL,,4.2
"""
OPTIONS = {"links": "director,actor_*,keywords", "label_column": "score"}


@pytest.mark.parametrize("is_frame", [False, True])
def test_rows_are_joined_to_their_values(write, is_frame):
    films = pd.read_csv(io.StringIO(FILMS)) if is_frame else write("films.csv", FILMS)
    graph = read(features=films, **OPTIONS)
    assert {name: sorted(pairs) for name, pairs in graph.relations.items()} == {
        "director": [(0, "Lee, Ang"), (2, "Lee, Ang"), (3, "Di")],
        "actor": [(0, "Bo"), (0, "Cy"), (1, "Cy"), (2, "Bo"), (2, "Cy"), (3, "Bo")],
        "keywords": [(0, "sea"), (0, "war"), (1, "sea"), (2, "sea"), (2, "war")],
    }
    assert (graph.names, graph.warnings) == (("colour", "actor_1_likes"), "")
    assert all(relation.is_link for relation in graph.source.relations)


def test_links_join_a_graph_of_edges(write):
    nodes = write("n.csv", "id,x,city\na,1,Oslo\nb,2,Oslo\n")
    graph = read(edges=[("a", "b")], features=nodes, links="city")
    assert graph.relations == {"edges": [("a", "b")], "city": [("a", "Oslo"), ("b", "Oslo")]}


def test_a_table_of_links_and_labels_needs_no_features(write):
    table = write("t.csv", "title,shop_id,label\nx,7,0\ny,7,1\n")
    for part in "features", "labels":
        graph = read(**{part: table}, links="shop_id")
        assert (graph.edges, graph.labels) == ([("x", 7), ("y", 7)], [0, 1])


def test_links_can_be_a_key_of_a_graph_file(write):
    write("t.csv", "id,x,tag\na,1,p\nb,2,p\n")
    graph = read(graph=write("g.toml", '[nodes.film]\nfeatures = "t.csv"\nlinks = ["tag"]\n'))
    assert graph.relations == {"tag": [("a", "p"), ("b", "p")]}


def test_the_label_is_no_link(write):
    with pytest.raises(InputError, match=r"'score' .* cannot be in --links"):
        read(
            features=write("films.csv", FILMS),
            **OPTIONS | {"links": "director,actor_?,keywords,score"},
        )


def test_a_new_row_is_linked_as_the_first_ones_were(write):
    inferred = read(features=write("films.csv", FILMS), **OPTIONS).source.inferred
    new = {"Keywords": ["sea| ice", None], "actor_1": [12.0, 3e15], "actor_2": ["", "Bo"]}
    table = object_table(pd.DataFrame(new), "rows")
    assert linked_values(table, "keywords", inferred) == [["sea", "ice"], []]
    assert linked_values(table, "actor", inferred) == [["12"], ["3000000000000000", "Bo"]]
    with pytest.raises(InputError, match="lacks the column 'director'"):
        linked_values(table, "director", inferred)


def test_links_belong_to_the_target_type_of_a_typed_pyg_graph():
    data = pytest.importorskip("torch_geometric.data").HeteroData()
    data["film"].num_nodes, data["user"].x = 3, np.ones((2, 1))
    data["user", "saw", "film"].edge_index = np.array([[0], [1]])
    films = pd.DataFrame({"id": [0, 1, 2], "x": [0.5, 1.5, 2.5], "director": [*"aba"]})
    graph = read(edges=data, features=films, links="director", target_type="film")
    assert graph.relations["director"] == [(0, "a"), (1, "b"), (2, "a")]


def test_links_are_not_ignored_beside_a_pyg_graph():
    data = pytest.importorskip("torch_geometric.data").Data(edge_index=np.array([[0], [1]]))
    films = pd.DataFrame({"id": [0, 1, 2], "x": [0.5, 1.5, 2.5], "director": [*"aba"]})
    graph = read(edges=data, features=films, links="director")
    assert graph.relations == {"edges": [(0, 1)], "director": [(0, "a"), (1, "b"), (2, "a")]}
