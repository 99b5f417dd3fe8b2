"""The folder of one trained model: a seed's, a blend's candidate or a round of self-training."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray

from polyprep.core.files import Location
from polyprep.runs.figures import SavedEvaluation
from polyprep.runs.files import (
    CHECKPOINT,
    EPOCHS,
    EVALUATION,
    FILTER,
    MODEL,
    PARTS,
    RESULT,
    Arrays,
    DamagedRunError,
    pack_arrays,
    read_checked,
    unpack_arrays,
    write_sealed,
)
from polyprep.runs.filters import Filter
from polyprep.runs.records import Epoch, Outcome
from polyprep.runs.upgrade import FORMAT, read_outcome


@dataclass(frozen=True, kw_only=True)
class Fitted:
    """A model that has just been trained: what is to be saved of it, and its answers."""

    files: dict[str, bytes]
    valid_scores: NDArray[np.floating]
    test_scores: NDArray[np.floating] | None  # None if the split has no test rows
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    filter: Filter | None = None
    details: Outcome = field(default_factory=Outcome)


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    run_format: int = FORMAT
    prefix: str = ""  # of the file names of one candidate of a blend

    @property
    def is_finished(self) -> bool:
        return (self.path / RESULT).exists()

    @cached_property
    def outcome(self) -> Outcome:
        return cast(Outcome, read_outcome(self.path / RESULT, self.run_format))

    def read(self, name: str) -> bytes:
        return read_checked(self.path / (self.prefix + name), self.outcome["files"])

    def arrays(self, name: str = MODEL) -> Arrays:
        return unpack_arrays(self.read(name), self.path / (self.prefix + name))

    def history(self) -> list[Epoch]:
        """Empty for a model that has no epochs of its own, such as a blend."""
        text = self.read(EPOCHS)
        try:
            _, *rows = csv.reader(text.decode().splitlines())
            history = [Epoch(int(epoch), *map(float, figures)) for epoch, *figures in rows]
        except (ValueError, TypeError, csv.Error) as error:
            raise DamagedRunError(self.path / EPOCHS, "a line of it cannot be read") from error
        if len(history) != self.outcome["epochs"]:
            raise DamagedRunError(self.path / EPOCHS, "it is cut short")
        return history

    def filter(self) -> Filter | None:
        """The filter that was learned on the first spectral view, if the model has one."""
        if (basis := self.outcome["filter"]) is None:
            return None
        arrays = self.arrays(FILTER)
        return Filter(basis, arrays.pop("alpha"), arrays)

    def evaluation(self) -> SavedEvaluation | None:
        """What a seed kept of its split and its scores. The earliest runs kept nothing."""
        is_kept = EVALUATION in self.outcome["files"]
        return SavedEvaluation(self.arrays(EVALUATION)) if is_kept else None

    def check(self) -> None:
        """Raises DamagedRunError unless every file is whole, and can be read."""
        self.history()
        if self.run_format == 1:  # it lists no files, so none would be missed
            self.arrays()
            self.filter()
        for name in self.outcome["files"]:
            data = self.read(name)
            if name.endswith(".safetensors"):
                unpack_arrays(data, self.path / name)

    def write_history(self, history: list[Epoch]) -> None:
        """For whoever watches a model train. `finish` writes it again."""
        Location.of(self.path / EPOCHS).write(_as_csv(history))

    def finish(self, model: Fitted, outcome: Outcome, arrays: Mapping[str, Arrays]) -> None:
        """Save a model, with more keys for its `outcome` and more `arrays` by file name."""
        arrays = dict(arrays)
        if model.filter is not None:
            arrays[FILTER] = {"alpha": model.filter.alpha} | model.filter.parameters
        files = model.files | {name: pack_arrays(named) for name, named in arrays.items()}
        files[EPOCHS] = _as_csv(model.history)
        basis = None if model.filter is None else model.filter.basis
        facts = Outcome(epochs=len(model.history), best_epoch=model.best_epoch, filter=basis)
        write_sealed(self.path / RESULT, outcome | facts | model.details, files)
        for name in CHECKPOINT, PARTS:
            Location.of(self.path / name).remove()


def _as_csv(history: list[Epoch]) -> bytes:
    return "".join(",".join(map(str, row)) + "\n" for row in (Epoch._fields, *history)).encode()
