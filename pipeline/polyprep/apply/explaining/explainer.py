"""The table of explanations for some rows, which `explain` and a loaded run share."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from polyprep.apply.explaining.attribution import Attributor
from polyprep.apply.explaining.causes import Causes
from polyprep.apply.prediction.batches import Batch
from polyprep.apply.prediction.predictions import key_columns
from polyprep.apply.prediction.predictor import Predictor
from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError

_VALUE_BYTES = 160  # for each value that is explained: its copies on the way, or its row of output


class Explainer:
    """`step_rows` is how many rows to explain at once. Threads may share one."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, inputs = predictor, predictor.inputs
        self._attributor, self._causes = Attributor(predictor), Causes(predictor.store, inputs)
        self._labels = pa.array(predictor.info.classes or predictor.info.columns)
        self.row_values = sum(each.terms * each.view.channels for each in inputs.values())
        by_class = 16 * len(self._labels) * self._attributor.splits_every_class
        self.step_rows = predictor.step_rows(self.row_values * (_VALUE_BYTES + by_class))

    def table(self, batch: Batch, top: int, label: object = None) -> pa.Table:
        """Each row's `top` causes, and one for all the others."""
        keys, values, output = batch.keys, batch.values, self.output(label)
        weights = self._predictor.splits.weights(batch)
        every = (self._predictor.seed_scores(values) * weights[:, :, None]).sum(0)
        outputs = every.argmax(1) if output is None else np.full(len(every), output)
        scores = every[np.arange(len(every)), outputs]
        parts, baseline = self._attributor.attribute(values, weights, outputs, scores)
        which, contributions = _largest(self._causes.totals(parts), top)
        row, rank = np.indices(which.shape).reshape(2, -1)
        columns = (
            {"label": self._labels.take(outputs[row]), "score": scores[row]}
            | {"baseline": baseline[row], "rank": rank + 1}
            | self._causes.columns(which, values, parts)
            | {"contribution": contributions.ravel()}
        )
        named = {name: each.take(row) for name, each in key_columns(keys, columns).items()}
        return pa.table(named | columns)

    def output(self, label: object) -> int | None:
        """The column of scores to explain, or None for each row's highest."""
        info = self._predictor.info
        names = [str(name) for name in info.classes or info.columns]
        if label is None:
            if info.task == "binary":
                return self._predictor.run.positive()
            return 0 if info.task == "regression" else None
        if str(label) not in names:
            shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
            raise InputError(f"--label {label} is not one of the run's labels: {shown}.")
        return names.index(str(label))


def _largest(totals: Floats, top: int) -> tuple[NDArray[np.int64], Floats]:
    """Each row's `top` causes and their contributions, and then the sum of all the others."""
    order = np.argsort(-np.abs(totals), axis=1, kind="stable")
    ranked, count = np.take_along_axis(totals, order, axis=1), totals.shape[1]
    if not 0 < top < count:
        return order, ranked
    order[:, top], ranked[:, top] = count, ranked[:, top:].sum(1)
    return order[:, : top + 1], ranked[:, : top + 1]
