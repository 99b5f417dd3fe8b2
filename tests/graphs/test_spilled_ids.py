"""Ids that do not fit in memory give the same graph as those that do."""

import numpy as np
import pyarrow as pa
import pytest

from own_inputs import read
from polyprep import InputError
from polyprep.inputs import workspace

NUMBERS = np.random.default_rng(0).choice(10**6, 3000, replace=False)
IDS = {
    "text": [f"user-{number:x}" for number in NUMBERS],
    "signed": (NUMBERS - 500_000).tolist(),
    "unsigned": [2**64 - 1 - int(number) for number in NUMBERS],
}


@pytest.fixture
def read_spilled(monkeypatch):
    """With 32 KiB for ids, so that a few thousand need several partitions and sorted runs."""
    monkeypatch.setattr(workspace, "_ALWAYS_SPARE_BYTES", 2**16)
    return lambda **options: read(memory=0, **options)


def in_batches(write, name, header, rows):
    """A folder of parts, each of which is read as a batch of its own."""
    for part in range(0, len(rows), 700):
        lines = [header, *(",".join(map(str, row)) for row in rows[part : part + 700])]
        path = write(f"{name}/part-{part}.csv", "\n".join(lines))
    return path.parent


@pytest.mark.parametrize("ids", IDS.values(), ids=IDS)
@pytest.mark.parametrize("has_features", [True, False])
def test_spilled_join_agrees_with_a_lookup(write, read_spilled, ids, has_features):
    pairs = [(ids[a], ids[b]) for a, b in np.random.default_rng(1).integers(3000, size=(4000, 2))]
    labels = {node: number % 3 for number, node in enumerate(ids[::-7])}
    options = {
        "edges": in_batches(write, "e", "src,dst", pairs),
        "labels": in_batches(write, "l", "id,label", list(labels.items())),
        "features": in_batches(write, "n", "id,x", [(node, 1) for node in ids])
        if has_features
        else None,
    }
    graph = read_spilled(**options)
    expected = ids if has_features else sorted({*labels, *(end for pair in pairs for end in pair)})
    assert (graph.ids, graph.edges) == (expected, pairs)
    assert graph.labels == [labels.get(node) for node in expected]
    assert graph.fingerprints == read(**options).fingerprints


def test_spilled_join_finds_other_spellings_unknown_ids_and_repeats(write, read_spilled):
    ids = [*IDS["text"], "Zoe\u0308", "12"]
    nodes = pa.table({"id": ids, "x": [1.0] * len(ids)})
    edges = write("e.csv", f"Zo\xeb,12.0\nnobody,12\n,12\n12,{ids[5]}\n")
    graph = read_spilled(edges=edges, features=nodes, unknown_ids="drop")
    assert graph.edges == [("Zoe\u0308", "12"), ("12", ids[5])]
    assert "Dropped 1 row with" in graph.notes
    assert "Skipped 1 row" in graph.notes
    with pytest.raises(InputError, match=r"row 3,003.* is repeated from .*row 8\."):
        read_spilled(edges=edges, features=pa.concat_tables([nodes, nodes[7:40]]))


def test_ids_are_text_if_any_of_them_is(write):
    edges = in_batches(write, "e", "src,dst", [(10, 9)] * 700 + [(9, "x")])
    assert read(edges=edges).ids == ["10", "9", "x"]


def test_integer_ids_with_few_gaps_are_found_and_their_repeats_named():
    nodes = pa.table({"id": [12, -3, 7, 5], "x": [1.0] * 4})
    edges = pa.table({"src": [7, -4, 13, 6, 2**62, -3], "dst": [12, 5, 5, 5, 5, 5]})
    assert read(edges=edges, features=nodes, unknown_ids="drop").edges == [(7, 12), (-3, 5)]
    with pytest.raises(InputError, match=r"row 5.* is repeated from .*row 3\."):
        read(edges=edges, features=pa.concat_tables([nodes, nodes[2:]]))
