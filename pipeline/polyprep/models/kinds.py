"""The kinds of model that `--model` offers.

To add one, write a folder here whose trainer.py sets `TRAINER` to a subclass of
`learning.kinds.Trainer`, and add the folder's name to `settings.names.ModelKind`.
"""

from importlib import import_module
from typing import get_args

from polyprep.core.errors import InputError
from polyprep.models.learning.kinds import Trainer
from polyprep.settings.names import ModelKind


def trainer_of(kind: str) -> type[Trainer]:
    """The class that fits and loads models of this kind."""
    if kind not in get_args(ModelKind):
        raise InputError(f"The run holds a {kind} model, which this polyprep lacks. Upgrade it.")
    trainer: type[Trainer] = import_module(f"polyprep.models.{kind}.trainer").TRAINER
    return trainer
