"""Merging sorted runs on the CPU, against scipy."""

import numpy as np
import pytest
import scipy.sparse as sp

from polyprep.engine.ingest import sorter
from stored_matrices import hub_edges


@pytest.mark.parametrize("weighted", [False, True])
def test_a_range_that_is_merged_in_many_lots_has_each_row_once(monkeypatch, weighted):
    """The hub's row is larger than a lot, and the last run is empty."""
    monkeypatch.setattr(sorter, "_SAMPLE_STEP", 4)
    (rows, columns), weights = hub_edges()
    parts = [(rows << 32 | columns).astype(np.uint64), weights.copy()][: 1 + weighted]
    merging, spans = (
        sorter.Sorter(adds_repeats=True),
        [slice(40_000), slice(40_000, None), slice(0)],
    )
    runs = [merging.sort_run(0, [part[span] for part in parts]) for span in spans]
    merged = merging.merge(0, runs, 5 << 32, 15_000 << 32)

    expected = sp.csr_array((weights.astype(float), (rows, columns)))[5:15_000]
    counts = np.diff(expected.indptr)
    np.testing.assert_array_equal(merged["neighbors"], expected.indices)
    np.testing.assert_array_equal(merged["rows"], 5 + np.flatnonzero(counts))
    np.testing.assert_array_equal(merged["counts"], counts[counts > 0])
    if weighted:
        np.testing.assert_allclose(merged["weights"], expected.data, 1e-6)
        np.testing.assert_allclose(merged["degrees"], expected.sum(axis=1)[counts > 0], 1e-6)
