"""Scoring from a filter's sum over the terms, which takes a fraction of their room on disk."""

import numpy as np

from polyprep.apply.prediction.batches import Batch
from polyprep.apply.prediction.conversion import limits
from polyprep.apply.prediction.predictor import Predictor
from polyprep.models.learning.metrics import Scores
from polyprep.runs.filters import Filter


class FilterSums:
    """For a run whose models read their first view through `filters`, one for each seed.

    `weights` has those filters on the store's terms, as (seeds, terms, channels).
    """

    def __init__(self, predictor: Predictor, filters: list[Filter]) -> None:
        first = predictor.run.record.views[0]
        self._predictor, self._view, trained = predictor, first.name, first.polynomials
        assert trained is not None
        stored = predictor.store.spectral_view(first.name).polynomials
        self.weights = np.stack([each.weights_on(stored) for each in filters])
        own = np.stack([each.weights_on(trained) for each in filters])
        lengths = np.square(own).sum(1, keepdims=True)
        # The model reads only the weighted sum, so rebuild the minimum-norm terms that have it.
        self._spread = (own / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        self._most = np.abs(own).sum(1) * limits(trained)[-1] if trained.order else None

    def score(self, batch: Batch) -> Scores:
        """`Predictor.score`, where the first view holds each seed's sum in place of its terms."""
        predictor, sums, scores = self._predictor, batch.values[self._view], []
        values = predictor.converted({k: v for k, v in batch.values.items() if k != self._view})
        if self._most is not None:
            sums = sums.clip(-self._most, self._most).astype(np.float32)
        for at, (member,) in enumerate(predictor.members.values()):
            values[self._view] = sums[:, at, None] * self._spread[at]
            scores.append(member.model.score(member.by_view(values)))
        return predictor.splits.mean(np.stack(scores), batch)


def filter_sums(predictor: Predictor) -> FilterSums | None:
    """None unless every seed's model has one filter."""
    filters = [found for seed in predictor.members if (found := predictor.run.seed(seed).filter())]
    return FilterSums(predictor, filters) if len(filters) == len(predictor.members) else None
