"""Trained trees, which are saved as LightGBM's text."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import lightgbm
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from polyprep.core.arrays import Floats
from polyprep.models.kinds import Model, ModelSource
from polyprep.models.learning.inputs import ViewValues
from polyprep.models.learning.metrics import Scores
from polyprep.models.learning.objective import Objective
from polyprep.models.trees.columns import ViewColumns
from polyprep.runs.files import MODEL, pack_arrays

TREES = "trees.txt"


def as_outputs(margins: Floats, objective: Objective) -> Tensor:
    """What the trees add up to, as the (rows, outputs) that `objective` takes."""
    outputs = torch.tensor(margins.reshape(len(margins), -1), dtype=torch.float32)
    return torch.nn.functional.pad(outputs, (objective.outputs - outputs.shape[1], 0))


class Trees(Model):
    def __init__(self, text: str, columns: list[ViewColumns], objective: Objective) -> None:
        self.text, self.columns, self.objective = text, columns, objective
        self.views = [each.view for each in columns]
        # Loading uses every core. A new thread has a new OpenMP team, which no fork has broken.
        with ThreadPoolExecutor(1) as pool:
            self.booster = pool.submit(lightgbm.Booster, model_str=text).result()
        self.working_row_bytes = 24 * (self.booster.num_feature() + objective.outputs)

    @classmethod
    def load(cls, source: ModelSource) -> "Trees":
        arrays, objective = source.folder.arrays(MODEL), Objective(source.info)
        state = {name: torch.tensor(arrays[f"objective.{name}"]) for name in objective.state_dict()}
        objective.load_state_dict(state)
        columns = [
            ViewColumns(view, arrays[f"columns.{view.name}"])
            for view in source.views
            if f"columns.{view.name}" in arrays
        ]
        return cls(source.folder.read(TREES).decode(), columns, objective)

    def files(self) -> dict[str, bytes]:
        state = self.objective.state_dict(prefix="objective.")
        arrays = {name: value.numpy() for name, value in state.items()}
        arrays |= {f"columns.{each.view.name}": each.chosen for each in self.columns}
        return {TREES: self.text.encode(), MODEL: pack_arrays(arrays)}

    def score(self, values: ViewValues) -> Scores:
        return self.score_columns(self._table(values))

    def score_columns(self, columns: NDArray[np.floating]) -> Scores:
        outputs = as_outputs(self._predict(columns), self.objective)
        return self.objective.scores(outputs).numpy()

    def contributions(self, values: ViewValues) -> tuple[dict[str, Floats], Floats]:
        """By TreeSHAP."""
        columns = self._table(values)
        found = self._predict(columns, pred_contrib=True)
        found = found.reshape(len(columns), -1, columns.shape[1] + 1)
        scale, offset = self.objective.scale.numpy(), self.objective.offset.numpy()
        if self.objective.task == "binary":
            scale, offset = scale[1:], np.diff(offset)
        found *= scale[:, None]
        parts = {}
        for each, part in zip(self.columns, self._by_view(found[..., :-1]), strict=True):
            whole = np.zeros((*part.shape[:2], each.view.terms * each.view.channels))
            whole[..., each.chosen] = part
            parts[each.view.name] = whole.reshape(*part.shape[:2], each.view.terms, -1)
        return parts, found[..., -1] + offset

    def importance(self) -> dict[str, float]:
        """Each view's share of what the splits took off the training loss."""
        gains = self.booster.feature_importance("gain")
        parts = zip(self.views, self._by_view(gains / (gains.sum() or 1)), strict=True)
        return {view.name: float(part.sum()) for view, part in parts}

    def _table(self, values: ViewValues) -> NDArray[np.float32]:
        return np.hstack([each.of(values[each.view.name]) for each in self.columns])

    def _predict(self, columns: NDArray[np.floating], **options: Any) -> Floats:
        threads = min(torch.get_num_threads(), len(columns))
        found = self.booster.predict(columns, raw_score=True, num_threads=threads, **options)
        return np.asarray(found)

    def _by_view(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, np.cumsum([len(each.chosen) for each in self.columns])[:-1], -1)
