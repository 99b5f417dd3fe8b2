"""The folder of one trained model: a seed of a run, or a candidate of a blend."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from polyprep.core.files import Location
from polyprep.runs.checksums import (
    FILES,
    Arrays,
    DamagedRunError,
    check_seal,
    pack_arrays,
    read_json,
    read_vouched,
    unpack_arrays,
    write_sealed,
)
from polyprep.runs.filters import Filter
from polyprep.runs.records import Epoch

RESULT, EPOCHS = "result.json", "epochs.csv"
MODEL, FILTER, EVALUATION = "model.safetensors", "filter.safetensors", "evaluation.safetensors"
TAUGHT = "taught.safetensors"  # the training rows and labels, if label views were made of them
CHOSEN = "chosen"  # the key of result.json for the settings that were left to validation
CHECKPOINT, CANDIDATES = "checkpoint.safetensors", "candidates"  # kept only until it is finished


@dataclass(frozen=True, kw_only=True)
class SavedModel:
    """What a kind of model wants kept of one that it has trained."""

    files: dict[str, bytes]
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    filter: Filter | None = None
    details: dict[str, Any] = field(default_factory=dict)  # more keys for result.json


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    is_sealed: bool = True  # False in format 1, which has no checksums
    prefix: str = ""  # of the file names of one member of a blend

    @property
    def is_finished(self) -> bool:
        return (self.path / RESULT).exists()

    @cached_property
    def outcome(self) -> dict[str, Any]:
        """What `result.json` holds."""
        found = read_json(self.path / RESULT)
        if self.is_sealed:
            check_seal(found, self.path / RESULT)
        return found

    def has(self, name: str) -> bool:
        if FILES in self.outcome:
            return self.prefix + name in self.outcome[FILES]
        return (self.path / name).exists()

    def read(self, name: str) -> bytes:
        return read_vouched(self.path / (self.prefix + name), self.outcome)

    def arrays(self, name: str) -> Arrays:
        return unpack_arrays(self.read(name), self.path / (self.prefix + name))

    def history(self) -> list[Epoch]:
        try:
            _, *rows = csv.reader(self.read(EPOCHS).decode().splitlines())
            history = [Epoch(int(epoch), *map(float, figures)) for epoch, *figures in rows]
        except DamagedRunError:
            raise
        except (ValueError, TypeError, csv.Error) as error:
            raise DamagedRunError(self.path / EPOCHS, "a line of it cannot be read") from error
        if len(history) != self.outcome["epochs"]:
            raise DamagedRunError(self.path / EPOCHS, "it is cut short")
        return history

    def filter(self) -> Filter | None:
        """The learned filter, if the model has one."""
        if self.outcome["filter"] is None:
            return None
        arrays = self.arrays(FILTER)
        return Filter(self.outcome["filter"], arrays.pop("alpha"), arrays)

    def check(self) -> None:
        """Raises DamagedRunError unless every file is whole."""
        for name in self.outcome.get(FILES, ()):
            self.read(name)

    def write_history(self, history: list[Epoch]) -> None:
        """For whoever watches a model train. `finish` writes it again."""
        Location.of(self.path / EPOCHS).write(_as_csv(history))

    def finish(
        self, model: SavedModel, scores: Mapping[str, Any], arrays: Mapping[str, Arrays]
    ) -> None:
        """Save a model with its `scores`, and more `arrays` by file name. It is then finished."""
        arrays = dict(arrays)
        if model.filter is not None:
            arrays[FILTER] = {"alpha": model.filter.alpha} | model.filter.parameters
        files = model.files | {name: pack_arrays(named) for name, named in arrays.items()}
        facts = {"epochs": len(model.history), "best_epoch": model.best_epoch}
        outcome = {**scores, **facts, "filter": model.filter and model.filter.basis}
        files[EPOCHS] = _as_csv(model.history)
        write_sealed(self.path / RESULT, outcome | model.details, files)
        for name in CHECKPOINT, CANDIDATES:
            Location.of(self.path / name).remove()


def _as_csv(history: list[Epoch]) -> bytes:
    return "".join(",".join(map(str, row)) + "\n" for row in (Epoch._fields, *history)).encode()
