"""`polyprep.load_run`: a trained run, held open to score a few nodes at a time."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from polyprep.apply.explaining.explainer import Explainer
from polyprep.apply.prediction.batches import Batch, steps
from polyprep.apply.prediction.columns import ScoreColumns
from polyprep.apply.prediction.predictor import Predictor
from polyprep.apply.scoring.index import Ids, as_list
from polyprep.apply.scoring.lookup import Lookup
from polyprep.apply.scoring.neighbors import Neighbors
from polyprep.apply.scoring.new_nodes import NewNodeViews
from polyprep.apply.scoring.new_rows import NewRowViews
from polyprep.core.errors import DamagedStoreError, InputError
from polyprep.core.events import Progress, quiet
from polyprep.core.times import as_given
from polyprep.settings.apply import LoadRunSettings
from polyprep.settings.base import Data
from polyprep.store.manifest import Manifest

Label = str | int | float | bool


class LoadedRun:
    """A trained run, held open to score a few nodes at a time. Get one from `load_run`.

    Any number of threads may share it.

    Attributes:
        run: The run's folder.
        store: The store whose nodes it scores.
        threshold: The score from which the positive class is predicted, or None for the likelier.

    Example:
        >>> model = polyprep.load_run("runs/kinds")
        >>> model.score(["9041", "2612"]).to_pandas()
    """

    def __init__(
        self, path: str | os.PathLike[str], settings: LoadRunSettings, progress: Progress
    ) -> None:
        self._predictor = predictor = Predictor(path, settings, progress)
        self._columns, self._step = ScoreColumns(predictor, settings), predictor.step_rows()
        self.run: str = str(predictor.run.path)
        self.store: str = predictor.store.path
        self.threshold: float | None = self._columns.threshold
        self._lookup = lookup = Lookup(predictor, settings.lookup)
        if len((contents := predictor.store.contents).ends) == 1:  # otherwise no id names a row
            self._index = lookup.index(contents.target)
            self._views = {key: lookup.stored(each) for key, each in predictor.inputs.items()}
            self._times = lookup.times() if contents.has_dated_rows else None
        lookup.build()
        self._new_views: NewNodeViews | NewRowViews | None = None
        self._preparing = threading.Lock()
        if settings.new_nodes:
            self._prepared()

    def __repr__(self) -> str:
        return f"<polyprep.LoadedRun {self.run} on {self.store}>"

    def score(self, ids: Ids) -> pa.Table:
        """Score stored nodes by id. Where rows are dated, each node gets its latest row.

        Args:
            ids: One id, or a list, an array or a column of them. `12` and `"12"` are the same.

        Returns:
            `predict`'s columns, with a row for each id, in the order asked for.

        Raises:
            UnknownIdError: If an id has no row in the store.

        Example:
            >>> model.score(["9041", "2612"])["prediction"].to_pylist()
        """
        asked = as_list(ids)
        with self._unless_overwritten():
            return self._scores(self._stored(asked, self._step))[: len(asked)]

    def score_new(self, features: Data | None, neighbors: Neighbors | None = None) -> pa.Table:
        """Score nodes that the store never saw, or new rows of a dated label table.

        Each node is scored as if it alone had joined the graph. That is approximate, since the
        neighbours' rows were stored without the new edges. A dated row, such as a payment, is
        scored exactly, from the stored events that came before its time.

        Args:
            features: A row for each new node, as a frame, dicts or an array, or None if nodes
                have no features. Without an id column, the result's ids count from 0. A dated
                row has the label table's id columns, its time column and any `--row-columns`.
            neighbors: A list of ids for each new node. `{id: weight}` may stand for a list, and so
                may a dict for each edge, with the neighbour's `id` and the edge's own columns. For
                a directed or typed graph, a dict has such lists for each step. Dated rows need
                none, and nor do `--links`, which are read from their columns of `features`.

        Returns:
            `predict`'s columns, and `unseen_neighbors`: how many of a node's neighbours, or of a
            row's nodes, the store never saw. Each of those counts as a node with no history.
            If the run reads histories, `filled_edges` counts a node's edges that lacked a column
            or a time, for which the stored events' mean stood in.

        Example:
            >>> model.score_new([{"country": "NO", "invoices": 21}], [["9041", "2612"]])
        """
        with self._unless_overwritten():
            return self._scores(self._prepared().batches(features, neighbors, self._step))

    def explain(self, ids: Ids, *, top: int = 10, label: Label | None = None) -> pa.Table:
        """Say what moved the scores of stored nodes.

        Args:
            ids: As for `score`.
            top: How many causes to list for each node, before one for all the rest. 0 lists all.
            label: The class or label column whose score is explained. By default it is a binary
                task's positive class, the first target, or else each node's highest score.

        Returns:
            The columns of `polyprep.explain`, with a row for each cause.

        Example:
            >>> model.explain("9041", top=3).to_pandas()
        """
        with self._unless_overwritten():
            asked, explainer = as_list(ids), self._explainer
            batches = self._stored(asked, explainer.step_rows)
            table = pa.concat_tables(explainer.table(batch, top, label) for batch in batches)
        return table if asked else table[:0]

    def explain_new(
        self,
        features: Data | None,
        neighbors: Neighbors | None = None,
        *,
        top: int = 10,
        label: Label | None = None,
    ) -> pa.Table:
        """Say what moved the scores of new nodes. It takes the arguments of `score_new`.

        `top`, `label` and the result are as for `explain`.

        Example:
            >>> model.explain_new([{"country": "NO", "invoices": 21}], [["9041"]], top=3)
        """
        with self._unless_overwritten():
            explainer = self._explainer
            batches = self._prepared().batches(features, neighbors, explainer.step_rows)
            return pa.concat_tables(explainer.table(batch, top, label) for batch in batches)

    @contextmanager
    def _unless_overwritten(self) -> Iterator[None]:
        """The files of a store's earlier contents are gone, which would pass for damage."""
        try:
            yield
        except DamagedStoreError as error:
            self._require_same_store(error)
            raise

    def _require_same_store(self, cause: Exception | None = None) -> None:
        store = self._predictor.store
        now = Manifest.read(store.root).current
        if now is None or not now.paths.items() >= store.contents.paths.items():
            raise DamagedStoreError(
                f"{store.path} was overwritten after `load_run` opened it. Call `load_run` again. "
                "A service can carry on meanwhile if each new store has a path of its own."
            ) from cause

    def _scores(self, batches: Iterator[Batch]) -> pa.Table:
        return pa.concat_tables(self._columns.table(b, self._predictor.score(b)) for b in batches)

    def _stored(self, asked: list[Any], step: int) -> Iterator[Batch]:
        """For no ids it gives the first row, from which an empty result gets its columns' types."""
        store, first = self._predictor.store, np.zeros(1, np.int64)
        if len(ends := store.contents.ends) > 1:
            raise InputError(
                f"Each row of {store.path} is about {' and '.join(ends)}, so one id names no row. "
                "Give `score_new` rows with those columns."
            )
        ids, rows = self._index.require(asked) if asked else (store.ids_of(first), first)
        for part in steps(len(rows), step):
            keys = {"id": ids[part]}
            if self._times is not None:
                keys["time"] = as_given(self._times.read(rows[part]), store.contents.time_unit)
            yield Batch(keys, {key: view.read(rows[part]) for key, view in self._views.items()})

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._predictor)

    def _prepared(self) -> NewNodeViews | NewRowViews:
        """Its tables are built only when asked for: they can be as large as those of `score`."""
        with self._preparing:
            if self._new_views is None:
                self._require_same_store()  # or its build would sweep away the new store's lookup
                kind = NewRowViews if self._predictor.store.contents.row_table else NewNodeViews
                new_views = kind(self._predictor, self._lookup)
                self._lookup.build()
                self._new_views = new_views
            return self._new_views


def load_run(
    path: str | os.PathLike[str],
    store: str | os.PathLike[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> LoadedRun:
    """Open a run of `train`, to score a few nodes at a time, as a service does.

    The first call builds the store's lookup, and carries on if it was interrupted.

    Args:
        path: The run's folder.
        store: The store whose nodes are scored. Default: the one that the run was trained on.
        config: A TOML file, whose `[load-run]` section gives options.
        progress: Called with each event while the lookup is built.
        **options: `lookup`, `new_nodes`, and those of `predict`, such as `threshold` and `seed`.

    Example:
        >>> model = polyprep.load_run("runs/kinds", store="stores/week-2.zarr", threshold="auto")
    """
    return LoadedRun(path, LoadRunSettings.load(config, store=store, **options), progress)
