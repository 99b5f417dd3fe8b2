"""Scoring from a filter's sum over the terms, which takes a fraction of their room on disk."""

from dataclasses import replace

import numpy as np

from polyprep.apply.prediction.applied import AppliedRun
from polyprep.apply.prediction.conversion import limits
from polyprep.models.learning.inputs import Values
from polyprep.models.learning.metrics import Matrix


def reads_only_a_sum(applied: AppliedRun) -> bool:
    """Whether the run's models read their first view through one filter."""
    run = applied.run
    return run.filter(run.record.seeds[0]) is not None


class SumScorer:
    """`weights` has each seed's filter on the store's terms, as (seeds, terms, channels)."""

    def __init__(self, applied: AppliedRun) -> None:
        run, self._predictor = applied.run, applied.predictor
        self._view, trained = run.record.views[0].name, run.polynomials()
        assert trained is not None
        filters = [found for seed in self._predictor.seeds if (found := run.filter(seed))]
        self.weights = np.stack([each.weights(applied.store, self._view) for each in filters])
        own = np.stack([each.weights_on(trained) for each in filters])
        lengths = np.square(own).sum(1, keepdims=True)
        # The model reads only the weighted sum, so rebuild the minimum-norm terms that have it.
        self._spread = (own / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        self._most = np.abs(own).sum(1) * limits(trained)[-1] if trained.order else None

    def score(self, values: Values, seed: int) -> Matrix:
        """`Predictor.score`, where the first view holds each seed's sum in place of its terms."""
        at = self._predictor.seeds.index(seed)
        ((_, member),) = self._predictor.members(seed)
        sums = values[self._view][:, at]
        if self._most is not None:
            sums = sums.clip(-self._most[at], self._most[at]).astype(np.float32)
        others = {name: each for name, each in member.conversions.items() if name != self._view}
        terms = {self._view: sums[:, None] * self._spread[at]}
        return np.asarray(
            member.model.score(replace(member, conversions=others).by_view(values | terms))
        )
