"""Dated rows on a Dask cluster, whose workers are other processes."""

import numpy as np
import pandas as pd

from dated_inputs import assert_history, dated_store, payments
from servers import dask_cluster


def test_a_cluster_gives_dated_rows_the_bits_of_one_machine(tmp_path):
    events = payments().assign(fraud=np.arange(900) % 2)
    options = {
        "features": pd.DataFrame({"id": np.arange(40), "x": np.cos(np.arange(40))}),
        "row_ids": "source,target",
        "row_columns": "late",
        "label_column": "fraud",
        "label_delay": "30d",
        "snapshots": 2,
        "order": 1,
        "views": "row,features:target,history/edges:*,history:labels:source,features@target",
    }
    here = dated_store(tmp_path / "here", events, events, **options)
    with dask_cluster(tmp_path, workers=2) as cluster:
        options |= {"scheduler": cluster.client, "scratch": tmp_path / "scratch"}
        there = dated_store(tmp_path / "there", events, events, **options)
    assert len(there.views) == 8
    assert_history(there, "history/edges:target", events, {"target": "target"}, every=90)
    for name in here.views:
        np.testing.assert_array_equal(there.read(view=name), here.read(view=name), err_msg=name)
    assert not [*tmp_path.glob("scratch/*"), *tmp_path.glob("there/work/tmp/*")]
