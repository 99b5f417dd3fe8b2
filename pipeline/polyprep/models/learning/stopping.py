"""When to stop training: once the validation score no longer improves, or the loss diverges."""

import math
from dataclasses import dataclass, field

from polyprep.core.errors import PolyprepError
from polyprep.core.events import Advance
from polyprep.runs.records import Epoch
from polyprep.settings.names import ERROR_METRICS, Metric

_DIVERGED = 1e4  # losses start near 1 in every task, since regression targets are standardised


class DivergedError(PolyprepError):
    """The loss left the range in which training can recover."""


@dataclass
class EarlyStopping:
    """`history` is its whole state, so a resumed run passes that back in."""

    epochs: int
    patience: int
    metric: Metric
    history: list[Epoch] = field(default_factory=list)
    waits_for_loss: bool = False  # whether a new least loss also renews the patience

    def record(self, train_loss: float, valid_loss: float, valid: float) -> bool:
        """Add the next epoch, and say whether it is the best so far."""
        epoch = Epoch(len(self.history) + 1, train_loss, valid_loss, valid)
        if not math.isfinite(train_loss + valid_loss):
            check_loss(train_loss + valid_loss, epoch.epoch)
        self.history.append(epoch)
        return self.best is epoch

    @property
    def best(self) -> Epoch:
        return max(self.history, key=self.merit)

    def merit(self, epoch: Epoch) -> tuple[float, float]:
        """Higher is better. The loss breaks ties, which are common in a small validation set."""
        return -epoch.valid if self.metric in ERROR_METRICS else epoch.valid, -epoch.valid_loss

    @property
    def finished(self) -> bool:
        if not (done := len(self.history)):
            return False
        latest = self.best.epoch
        if self.waits_for_loss:
            latest = max(latest, min(self.history, key=lambda epoch: epoch.valid_loss).epoch)
        return done >= self.epochs or done - latest >= self.patience

    def advance(self, title: str, leader: "EarlyStopping | None" = None) -> Advance:
        """How far training has come. In a contest, the `leader` has the best score."""
        done, detail = len(self.history), ""
        if done:
            loss, best = self.history[-1].train_loss, (leader or self).best.valid
            detail = f"loss {loss:.3g}, best {self.metric} {best:.4g}"
        return Advance(title, done, done if self.finished else self.epochs, "epochs", detail)


def check_loss(loss: float, epoch: int) -> float:
    """`loss`, unless it shows that training has diverged."""
    if not math.isfinite(loss) or loss > _DIVERGED:
        raise DivergedError(
            f"Training diverged: the loss is {loss:.3g} in epoch {epoch}. "
            "Lower --learning-rate, --filter-learning-rate or --favard-learning-rate."
        )
    return loss
