"""`polyprep.load_run`: a trained run, held open to score a few nodes at a time."""

import os
import threading
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.scoring.index import as_list
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.new_nodes import NewViews
from polyprep.core.events import Progress, quiet
from polyprep.settings.predict import LoadRunSettings


class LoadedRun:
    """Get one from `load_run`. Any number of threads may share it.

    `threshold` is the one in use, or None if the likelier class is predicted.
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: LoadRunSettings, progress: Progress
    ) -> None:
        applied = AppliedRun(path, settings, progress)
        self._predictor, self._step = applied.predictor, applied.step_rows()
        self._columns = ScoreColumns(applied, settings, progress)
        self.run, self.store = str(applied.run.path), applied.store.path
        self.threshold = self._columns.threshold
        self._applied, self._progress = applied, progress
        self._lookup = lookup = Lookup(applied, settings.lookup, progress)
        self._index, inputs = lookup.index(applied.store.contents.target), self._predictor.inputs
        self._tables = {key: lookup.stored(each.view, each.terms) for key, each in inputs.items()}
        lookup.build()
        self._new_nodes: NewViews | None = None
        self._preparing = threading.Lock()
        if settings.new_nodes:
            self._prepared()

    def __repr__(self) -> str:
        return f"<polyprep.LoadedRun {self.run} on {self.store}>"

    def score(self, ids: Any) -> Any:
        """`predict`'s columns for the stored nodes with these ids, as a pyarrow Table.

        Rows are in the order asked for, with any repeats. An id that has no row in the store
        raises `UnknownIdError`.
        """
        found, rows = self._index.find(as_list(ids))
        if not len(rows):
            return self._no_rows()
        parts = (slice(at, at + self._step) for at in range(0, len(rows), self._step))
        return pa.concat_tables(self._score_rows(found[part], rows[part]) for part in parts)

    def score_new(self, features: Any, neighbors: Any) -> Any:
        """The same columns for nodes that the store never saw, each as if it alone had joined.

        `features` has a row for each, as precompute takes them: a frame, dicts, or an array. If it
        has no id column, the result's ids count from 0. `neighbors` has a list of known ids for
        each, or a dict of such lists for each step of a directed or typed graph. The scores are
        approximate, since the neighbours' rows were stored without the new edges.
        """
        return pa.concat_tables(
            self._columns.table(ids, partial(self._predictor.score, values), new=True)
            for ids, values in self._prepared().batches(features, neighbors)
        )

    def _prepared(self) -> NewViews:
        """Its tables are built only when asked for: they can be as large as those of `score`."""
        with self._preparing:
            if self._new_nodes is None:
                new_nodes = NewViews(self._applied, self._lookup, self._progress)
                self._lookup.build()
                self._new_nodes = new_nodes
            return self._new_nodes

    def _score_rows(self, ids: Any, rows: Any) -> Any:
        values = {key: table.read(rows) for key, table in self._tables.items()}
        return self._columns.table(ids, partial(self._predictor.score, values))

    def _no_rows(self) -> Any:
        """The columns' types come from scoring a row."""
        first = np.zeros(1, np.int64)
        return self._score_rows(self._applied.store.ids_of(first), first)[:0]


def load_run(
    path: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> LoadedRun:
    """Open a run of `train` for scoring, on `store` or else on the store that it was trained on.

    The first call builds the store's lookup, and carries on if it was interrupted. `options`, such
    as `threshold` and `seed`, mean what they do in `predict`.
    """
    return LoadedRun(path, LoadRunSettings.load(config, store=store, **options), progress)
