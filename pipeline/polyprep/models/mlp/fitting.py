"""Training one network, an epoch at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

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
        self.best: Arrays = {}
        valid_values = len(self.split.valid) * network.objective.outputs
        self._sample = self.sampler.valid[:: math.ceil(valid_values / _SAMPLE_VALUES)]
        self.rows.prepare(self.sampler)

    def train_epoch(self, number: int) -> float:
        return check_loss(float(torch.stack(list(self.steps(number))).mean()), number)

    def validate(self) -> tuple[float, float]:
        plan, found = self.sampler.valid, None
        if isinstance(network := self.network, ManyViewNetwork):
            found = self._choose_views(network)
        loss, scores = found if found and self._sample == plan else self.evaluate(plan)
        truth = self.data.examples.labels[self.split.valid]
        return loss, self.data.scorer.score(truth, scores) if np.isfinite(loss) else np.nan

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

    @torch.no_grad()
    def evaluate(self, plan: list[Spans]) -> tuple[float, Matrix]:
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
        return float(total) / count, scores.numpy(force=True)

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
        for number, moments in self.optimizer.state_dict()["state"].items():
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
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    def _choose_views(self, network: ManyViewNetwork) -> tuple[float, Matrix]:
        """Take the choice of views that errs least, and return its loss and scores."""
        labels = self.labels[np.concatenate(list(map(self.sampler.rows, self._sample)))]
        each, objective = self._outputs_under(network.choices, network), network.objective
        best = torch.stack([objective.error(outputs, labels) for outputs in each]).argmin()
        network.choice.copy_(network.choices[best])
        outputs = each[best]
        return float(objective.loss(outputs, labels)), objective.scores(outputs).numpy(force=True)

    @torch.no_grad()
    def _outputs_under(self, choices: torch.Tensor, network: ManyViewNetwork) -> torch.Tensor:
        """For each choice of views, the outputs on a sample of the validation rows."""
        batches = self.rows.batches(self.sampler, self._sample)
        return torch.cat([network.eval().under(choices, b.values, b.places) for b in batches], 1)

    def _seed_torch(self, epoch: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, epoch]).generate_state(1)[0]))
