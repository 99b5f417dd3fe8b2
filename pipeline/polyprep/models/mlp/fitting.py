"""Training one network, an epoch at a time."""

import math
import time
from collections.abc import Iterator

import numpy as np
import torch

from polyprep.core.events import Notice
from polyprep.models.batches.rows import RowSource
from polyprep.models.batches.sampler import Sampler, Spans
from polyprep.models.kinds import TrainingData
from polyprep.models.learning.adam import Adam
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.stopping import EarlyStopping, check_loss
from polyprep.models.mlp.network import Network
from polyprep.runs.files import Arrays
from polyprep.runs.records import Epoch

_SAMPLE_VALUES = 2**18  # of the validation scores, for choices that need no more
_TIMED_STEPS, _LONG_SECONDS = 2, 1800


def seed_torch(seed: int, epoch: int) -> None:
    """Each epoch seeds itself, so a checkpoint needs no random state. Epoch 0 draws the weights."""
    torch.manual_seed(int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0]))


class MlpFit:
    """A network in training, and all that a checkpoint holds of it."""

    def __init__(
        self, data: TrainingData, seed: SeedData, network: Network, rows: RowSource
    ) -> None:
        self.data, self.rows, self.split, self.seed = data, rows, seed.split, seed.seed
        self.network, recipe = network.to(data.device), network.recipe
        self.optimizer = Adam(network, recipe)
        self.stopping = EarlyStopping(recipe.epochs, recipe.patience, data.scorer.metric)
        self.sampler = Sampler.of(self.split, recipe.batch_size, self.seed)
        self.best: Arrays = {}  # the network after its best epoch
        self._is_timed = data.device.type != "cpu"
        self._labels = torch.from_numpy(data.examples.labels).to(data.device)
        self._valid_labels = self._labels[self.split.valid]
        valid_values = len(self.split.valid) * network.objective.outputs
        self._sample = self.sampler.valid[:: math.ceil(valid_values / _SAMPLE_VALUES)]
        self._sample_labels = self._labels[np.concatenate([*map(self.sampler.rows, self._sample)])]
        rows.prepare(self.sampler)

    def next_epoch(self) -> None:
        train_loss = self._train(len(self.stopping.history) + 1)
        if self.stopping.record(train_loss, *self._validate()):
            self.best = self.network.arrays()

    def steps(self, number: int) -> Iterator[torch.Tensor]:
        """Epoch `number`, as the loss of each step. They stay on the device, which runs ahead."""
        seed_torch(self.seed, number)
        network = self.network.train()
        for batch in self.rows.batches(self.sampler, self.sampler.epoch(number)):
            loss = network.training_loss(batch.values, batch.places, self._labels[batch.rows])
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            network.constrain()
            yield loss.detach()

    @torch.no_grad()
    def evaluate(self, plan: list[Spans]) -> tuple[float, torch.Tensor]:
        """The mean loss of these batches, and every row's scores."""
        network, objective, done = self.network.eval(), self.network.objective, 0
        count = plan[-1][0].stop - plan[0][0].start
        total = torch.zeros((), device=self.data.device)
        scores = objective.offset.new_empty(count, objective.outputs)
        for batch in self.rows.batches(self.sampler, plan):
            outputs = network(batch.values, batch.places)
            total += len(outputs) * objective.loss(outputs, self._labels[batch.rows])
            scores[done : done + len(outputs)] = objective.scores(outputs)
            done += len(outputs)
        return float(total) / count, scores

    def importance(self) -> dict[str, float]:
        """Each view's share in the answers, on a sample of the validation rows."""
        return self.network.eval().importance(self.rows.batches(self.sampler, self._sample))

    def state(self) -> Arrays:
        """All that is needed to carry on after the last epoch."""
        arrays = {f"model/{name}": value for name, value in self.network.arrays().items()}
        arrays |= {f"best/{name}": value for name, value in self.best.items()}
        arrays |= {name: value.numpy(force=True) for name, value in self.optimizer.state().items()}
        return arrays | {"history": np.array(self.stopping.history)}

    def restore(self, state: Arrays) -> None:
        def under(prefix: str) -> Arrays:
            return {k.removeprefix(prefix): v for k, v in state.items() if k.startswith(prefix)}

        self.network.load_arrays(under("model/"))
        self.best = under("best/")
        for name, value in self.optimizer.state().items():
            value.copy_(torch.tensor(state.get(name, 0)))
        self.stopping.history = [Epoch(int(n), *rest) for n, *rest in state["history"].tolist()]

    def _train(self, number: int) -> float:
        losses, started = [], 0.0
        for step, loss in enumerate(self.steps(number)):
            losses.append(loss)
            if step == 0:  # which also compiles kernels and makes room
                started = time.monotonic()
            elif step == _TIMED_STEPS and not self._is_timed:
                self._is_timed = True
                self._say_how_long((time.monotonic() - started) / step * self.sampler.steps)
        return check_loss(float(torch.stack(losses).mean()), number)

    def _validate(self) -> tuple[float, float]:
        """The validation loss and score, with the views that a sample of those rows chooses."""
        objective, scorer, labels = self.network.objective, self.data.scorer, self._sample_labels
        sample = self.rows.batches(self.sampler, self._sample)
        outputs = self.network.eval().choose_views(sample, labels)
        if outputs is not None and self._sample == self.sampler.valid:
            loss, scores = float(objective.loss(outputs, labels)), objective.scores(outputs)
        else:
            loss, scores = self.evaluate(self.sampler.valid)
        if not np.isfinite(loss):
            return loss, np.nan
        if scorer.metric == "accuracy" and scorer.info.classes:
            # Counted where the scores are: copying them off a GPU takes longer than making them.
            hits = scores.argmax(1) == self._valid_labels[:, 0]
            return loss, int(hits.sum()) / len(hits)
        truth = self.data.examples.labels[self.split.valid]
        return loss, scorer.score(truth, scores.numpy(force=True))

    def _say_how_long(self, epoch_seconds: float) -> None:
        stopping, done = self.stopping, len(self.stopping.history)
        soonest = (stopping.best.epoch if done else 1) + stopping.patience
        least, most = (n - done for n in (min(soonest, stopping.epochs), stopping.epochs))
        if most * epoch_seconds >= _LONG_SECONDS:
            low, high = (f"{epochs * epoch_seconds / 3600:,.1f}" for epochs in (least, most))
            text = (
                f"On the CPU an epoch takes about {epoch_seconds:,.0f} s, and {least:,} to "
                f"{most:,} are left: {low} to {high} hours. A GPU, or a lower --patience or "
                "--hidden, shortens that. The same command carries on after a stop."
            )
            self.data.progress(Notice(text))
