import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from polyprep.inputs.named.generator import GeneratedGraph

SOURCE = GeneratedGraph.parse("generated:nodes=5e4,channels=20,seed=3").source()


def edges(source, start, stop):
    return np.concatenate([batch[:2] for batch in source.edges.batches(start, stop)], axis=1)


@given(start=st.integers(0, 900), size=st.integers(1, 99), channel=st.integers(0, 19))
def test_any_piece_comes_from_the_seed_alone(start, size, channel):
    rows = slice(start, start + size)
    np.testing.assert_array_equal(edges(SOURCE, start, rows.stop), edges(SOURCE, 0, 999)[:, rows])
    whole = SOURCE.features.block(slice(0, 999), slice(0, 20))
    piece = SOURCE.features.block(rows, slice(channel, 20))
    np.testing.assert_array_equal(piece, whole[rows, channel:])


def test_degrees_follow_a_power_law_and_another_seed_is_another_graph():
    ends = edges(SOURCE, 0, SOURCE.edges.count)
    degrees = np.sort(np.bincount(ends[1]))[::-1]
    ranks = np.arange(50, 5000)
    assert abs(np.polyfit(np.log(ranks), np.log(degrees[ranks]), 1)[0] + 0.5) < 0.05
    other = GeneratedGraph.parse("generated:nodes=5e4,channels=20,seed=4").source()
    assert (edges(other, 0, 999) != ends[:, :999]).mean() > 0.99
