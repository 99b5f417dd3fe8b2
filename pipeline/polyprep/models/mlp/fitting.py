"""Training one network, an epoch at a time."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from polyprep.core.events import Notice
from polyprep.models.learning.adam import make_optimizer
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.kinds import TrainingData
from polyprep.models.learning.metrics import Matrix
from polyprep.models.learning.objective import Objective
from polyprep.models.learning.stopping import EarlyStopping, Learner, check_loss
from polyprep.models.mlp.many_views import ManyViewNetwork
from polyprep.models.mlp.network import Network
from polyprep.models.mlp.rows import RowSource
from polyprep.models.mlp.sampler import Sampler, Spans
from polyprep.models.mlp.scaling import Scaling
from polyprep.runs.checksums import Arrays
from polyprep.runs.records import Epoch
from polyprep.settings.fitting import ClassWeight

_SAMPLE_VALUES = 2**18  # of the validation scores, for choices that need no more
_TIMED_STEPS, _LONG_SECONDS = 2, 1800


@dataclass(frozen=True)
class Gathered:
    """The labelled rows of the views with these fingerprints, and each view's scaling."""

    fingerprints: list[str]
    scalings: list[Scaling]
    rows: RowSource


class MlpFit(Learner):
    """Each epoch seeds itself, so `state` needs no random state."""

    def __init__(
        self,
        data: TrainingData,
        make_network: Callable[[], Network],
        gathered: Gathered,
        seed: SeedData,
        class_weight: ClassWeight,
    ) -> None:
        self.data, self.rows, self.split, self.seed = data, gathered.rows, seed.split, seed.seed
        self._seed_torch(0)
        self.network = network = make_network()
        recipe, labels = network.recipe, torch.from_numpy(data.examples.labels)
        self.sampler = Sampler.of(self.split, recipe.batch_size, self.seed)
        self.stopping = EarlyStopping(recipe.epochs, recipe.patience, data.scorer.higher_is_better)
        for head, scaling in zip(network.heads, gathered.scalings, strict=True):
            head.rescale(scaling)
        network.objective = Objective(data.examples.info, data.scorer.metric)
        network.objective.fit(labels[self.split.train], class_weight)
        network.to(data.device)
        self.labels, self.optimizer = labels.to(data.device), make_optimizer(network, recipe)
        self._valid_labels = self.labels[self.split.valid]
        self.best: Arrays = {}
        self._is_timed = data.device.type != "cpu"
        valid_values = len(self.split.valid) * network.objective.outputs
        self._sample = self.sampler.valid[:: math.ceil(valid_values / _SAMPLE_VALUES)]
        self.rows.prepare(self.sampler)

    def train_epoch(self, number: int) -> float:
        losses, started = [], 0.0
        for step, loss in enumerate(self.steps(number)):
            losses.append(loss)
            if step == 0:  # which also compiles kernels and makes room
                started = time.monotonic()
            elif step == _TIMED_STEPS and not self._is_timed:
                self._is_timed = True
                self._say_how_long((time.monotonic() - started) / step * self.sampler.steps)
        return check_loss(float(torch.stack(losses).mean()), number)

    def validate(self) -> tuple[float, float]:
        plan, found, scorer = self.sampler.valid, None, self.data.scorer
        if isinstance(network := self.network, ManyViewNetwork):
            found = self._choose_views(network)
        loss, scores = found if found and self._sample == plan else self._evaluate(plan)
        if not np.isfinite(loss):
            return loss, np.nan
        if scorer.metric == "accuracy" and scorer.info.classes:
            # Counted where the scores are: copying them off a GPU takes longer than making them.
            hits = scores.argmax(1) == self._valid_labels[:, 0]
            return loss, int(hits.sum()) / len(hits)
        truth = self.data.examples.labels[self.split.valid]
        return loss, scorer.score(truth, scores.numpy(force=True))

    def keep_best(self) -> None:
        self.best = self.network.arrays()

    def restore_best(self) -> None:
        self.network.load_arrays(self.best)

    def steps(self, number: int) -> Iterator[torch.Tensor]:
        """Epoch `number`, as the loss of each step. They stay on the device, which runs ahead."""
        self._seed_torch(number)
        network = self.network.train()
        for batch in self.rows.batches(self.sampler, self.sampler.epoch(number)):
            loss = network.training_loss(batch.values, batch.places, self.labels[batch.rows])
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            for head in network.heads:
                head.constrain()
            yield loss.detach()

    def scores(self, plan: list[Spans]) -> Matrix:
        return self._evaluate(plan)[1].numpy(force=True)

    @torch.no_grad()
    def _evaluate(self, plan: list[Spans]) -> tuple[float, torch.Tensor]:
        """The mean loss, and every row's scores."""
        network, objective, done = self.network.eval(), self.network.objective, 0
        count = plan[-1][0].stop - plan[0][0].start
        total = torch.zeros((), device=self.data.device)
        scores = objective.offset.new_empty(count, objective.outputs)
        for batch in self.rows.batches(self.sampler, plan):
            outputs = network(batch.values, batch.places)
            total += len(outputs) * objective.loss(outputs, self.labels[batch.rows])
            scores[done : done + len(outputs)] = objective.scores(outputs)
            done += len(outputs)
        return float(total) / count, scores

    def importance(self) -> dict[str, float]:
        """How far validation scores move when each view is hidden, as shares of the total."""
        network, names = self.network, [view.name for view in self.network.views]
        if not isinstance(network, ManyViewNetwork):
            return {names[0]: 1.0}
        without = 1 - torch.eye(len(network.choice), device=self.data.device)
        usual, *others = self._outputs_under(
            torch.vstack([network.choice, network.choice * without[:-1]]), network
        )
        scores = network.objective.scores
        moves = np.array([float((scores(other) - scores(usual)).abs().mean()) for other in others])
        return dict(zip(names, (moves / (moves.sum() or 1)).tolist(), strict=True))

    def state(self) -> Arrays:
        """All that is needed to carry on after the last epoch."""
        parts = {"model": self.network.arrays(), "best": self.best}
        for number, moments in sorted(self.optimizer.moments.items()):
            parts[f"adam{number}"] = {k: v.numpy(force=True) for k, v in moments.items()}
        arrays = {f"{part}/{k}": v for part, named in parts.items() for k, v in named.items()}
        return arrays | {"history": np.array(self.stopping.history)}

    def restore(self, state: Arrays) -> None:
        self.stopping.history = [Epoch(int(n), *rest) for n, *rest in state.pop("history").tolist()]
        parts: dict[str, Arrays] = {}
        for key, value in state.items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = value
        self.network.load_arrays(parts.pop("model"))
        self.best = parts.pop("best")
        moments = {
            int(part.removeprefix("adam")): {k: torch.tensor(v) for k, v in named.items()}
            for part, named in parts.items()
        }
        self.optimizer.restore(moments)

    def _choose_views(self, network: ManyViewNetwork) -> tuple[float, torch.Tensor]:
        """Take the choice of views that errs least, and return its loss and scores."""
        labels = self.labels[np.concatenate(list(map(self.sampler.rows, self._sample)))]
        each, objective = self._outputs_under(network.choices, network), network.objective
        best = torch.stack([objective.error(outputs, labels) for outputs in each]).argmin()
        network.choice.copy_(network.choices[best])
        outputs = each[best]
        return float(objective.loss(outputs, labels)), objective.scores(outputs)

    @torch.no_grad()
    def _outputs_under(self, choices: torch.Tensor, network: ManyViewNetwork) -> torch.Tensor:
        """For each choice of views, the outputs on a sample of the validation rows."""
        batches = self.rows.batches(self.sampler, self._sample)
        return torch.cat([network.eval().under(choices, b.values, b.places) for b in batches], 1)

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

    def _seed_torch(self, epoch: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, epoch]).generate_state(1)[0]))
