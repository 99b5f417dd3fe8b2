"""The epoch loop, which stops when the validation score no longer improves or the loss diverges."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field

from polyprep.core.errors import PolyprepError
from polyprep.runs.records import Epoch

_DIVERGED = 1e4  # losses start near 1 in every task, since regression targets are standardised


class DivergedError(PolyprepError):
    """The loss left the range in which training can recover."""


@dataclass
class EarlyStopping:
    """`history` is its whole state, so a resumed run passes that back in."""

    epochs: int
    patience: int
    higher_is_better: bool
    history: list[Epoch] = field(default_factory=list)
    waits_for_loss: bool = False  # whether a new least loss also renews the patience

    def record(self, train_loss: float, valid_loss: float, valid: float) -> bool:
        """Add the next epoch, and say whether it is the best so far."""
        self.history.append(Epoch(len(self.history) + 1, train_loss, valid_loss, valid))
        return self.best is self.history[-1]

    @property
    def best(self) -> Epoch:
        return max(self.history, key=self.merit)

    def merit(self, epoch: Epoch) -> tuple[float, float]:
        """Higher is better. The loss breaks ties, which are common in a small validation set."""
        return epoch.valid if self.higher_is_better else -epoch.valid, -epoch.valid_loss

    @property
    def finished(self) -> bool:
        if not (done := len(self.history)):
            return False
        latest = self.best.epoch
        if self.waits_for_loss:
            latest = max(latest, min(self.history, key=lambda epoch: epoch.valid_loss).epoch)
        return done >= self.epochs or done - latest >= self.patience


class Learner(ABC):
    """A model in training. A subclass sets `stopping`, and says what an epoch is."""

    stopping: EarlyStopping

    def epochs(self) -> Iterator[Epoch]:
        """Train until it is time to stop, and then go back to the best epoch's model."""
        while not self.stopping.finished:
            yield self.next_epoch()
        self.restore_best()

    def next_epoch(self) -> Epoch:
        number = len(self.stopping.history) + 1
        train_loss = self.train_epoch(number)
        valid_loss, valid = self.validate()
        if not math.isfinite(train_loss + valid_loss):
            check_loss(train_loss + valid_loss, number)
        if self.stopping.record(train_loss, valid_loss, valid):
            self.keep_best()
        return self.stopping.history[-1]

    @abstractmethod
    def train_epoch(self, number: int) -> float:
        """Train epoch `number`, counted from 1, and return its loss."""

    @abstractmethod
    def validate(self) -> tuple[float, float]:
        """The validation loss and score. The score is ignored if the loss is not finite."""

    @abstractmethod
    def keep_best(self) -> None:
        """Remember the model as it is now."""

    @abstractmethod
    def restore_best(self) -> None:
        """Go back to the model that was remembered last."""


def check_loss(loss: float, epoch: int) -> float:
    """`loss`, unless it shows that training has diverged."""
    if not math.isfinite(loss) or loss > _DIVERGED:
        raise DivergedError(
            f"Training diverged: the loss is {loss:.3g} in epoch {epoch}. "
            "Lower --learning-rate, --filter-learning-rate or --favard-learning-rate."
        )
    return loss
