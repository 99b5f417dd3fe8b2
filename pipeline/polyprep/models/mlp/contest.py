"""Networks that train side by side on the same rows, for validation to choose among."""

import math

from polyprep.core.events import Advance
from polyprep.models.mlp.fitting import MlpFit
from polyprep.runs.files import Arrays

_TRIAL_STEPS, _TRIAL_EPOCHS = 40, 5


class Contest:
    """The first network trains until it stops by itself. A challenger has less to learn and starts
    fast, so it is given up if it is behind after a short trial."""

    def __init__(self, fits: list[MlpFit]) -> None:
        self.fits = fits
        self._trial_epochs = max(_TRIAL_EPOCHS, math.ceil(_TRIAL_STEPS / fits[0].sampler.steps))

    @property
    def running(self) -> list[MlpFit]:
        return [fit for fit in self.fits if not (fit.stopping.finished or self._is_given_up(fit))]

    @property
    def winner(self) -> MlpFit:
        return max(self.fits, key=_merit)

    def advance(self, title: str) -> Advance:
        """How far the contest has come."""
        fits = self.running or [fit for fit in self.fits if fit.stopping.finished]
        furthest = max(fits, key=lambda fit: (len(fit.stopping.history), _merit(fit)))
        return furthest.stopping.advance(title, leader=self.winner.stopping)

    def next_epoch(self) -> None:
        for fit in self.running:
            fit.next_epoch()

    def state(self) -> Arrays:
        """All that is needed to carry on. A challenger's keys have a `+` in front for its place."""
        states = enumerate(fit.state() for fit in self.fits)
        return {"+" * at + key: value for at, state in states for key, value in state.items()}

    def restore(self, state: Arrays) -> None:
        for at, fit in enumerate(self.fits):
            if own := {key[at:]: value for key, value in state.items() if key.count("+") == at}:
                fit.restore(own)

    def _is_given_up(self, fit: MlpFit) -> bool:
        epochs = self._trial_epochs
        is_over = len(fit.stopping.history) >= epochs
        return is_over and _merit(fit, epochs) < _merit(self.fits[0], epochs)


def _merit(fit: MlpFit, epochs: int | None = None) -> tuple[float, float]:
    """Of the best among the first `epochs`."""
    return max(map(fit.stopping.merit, fit.stopping.history[:epochs]), default=(-math.inf, 0))
