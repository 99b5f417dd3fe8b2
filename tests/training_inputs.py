"""A small generated graph whose labels need the graph, and float64 references for models on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

import polyprep
from graph_reference import operator, save_input
from polyprep.models.kinds import load_models

ORDER = 4
QUICK = {"epochs": 4, "hidden": 16, "batch_size": 128}


@dataclass(frozen=True)
class Graph:
    edges: np.ndarray
    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def make(cls, nodes=900, seed=0):
        """Three classes, edges within them, and features that are mostly noise."""
        rng = np.random.default_rng(seed)
        labels = np.arange(nodes) % 3
        sources = rng.integers(0, nodes, 8 * nodes)
        targets = (sources + 3 * rng.integers(1, nodes // 3, len(sources))) % nodes
        features = rng.standard_normal((nodes, 6)) + 0.4 * np.eye(3)[labels].repeat(2, axis=1)
        return cls(np.stack([sources, targets]), features.astype(np.float32), labels)

    @property
    def p(self):
        return operator(self.edges, len(self.features))

    def precompute(self, folder, **options):
        folder.mkdir(exist_ok=True)
        files = save_input(folder, self.edges, self.features, labels=self.labels)
        return polyprep.precompute(**files | {"order": ORDER} | options).store


def favard_terms(p, x, gamma, sqrt_beta):
    """The recurrence on the whole graph, for numpy arrays or torch tensors."""
    terms = [0 * x, x / sqrt_beta[0]]
    for k in range(len(gamma) - 1):
        step = p @ terms[-1] - gamma[k] * terms[-1] - sqrt_beta[k] * terms[-2]
        terms.append(step / sqrt_beta[k + 1])
    return terms[1:]


def load_model(run, seed=0):
    ((_, model),) = load_models(run, seed, torch.device("cpu"))
    return model.network


@torch.no_grad()
def scores_from_vectors(run, vectors):
    """What training's own forward pass gives, averaged over the seeds."""
    vectors, index = torch.tensor(vectors).float().contiguous(), torch.arange(len(vectors))
    models = [load_model(run, seed) for seed in run.record.seeds]
    return np.mean([m.objective.scores(m([vectors], index)).numpy() for m in models], axis=0)


def saved(run):
    """The bytes of every trained model of a run."""
    return {path.relative_to(run): path.read_bytes() for path in Path(run).glob("seed-*/*")}


def scores_of(predictions):
    return predictions.to_pandas().filter(like="score_").to_numpy()


class Interrupt:
    """A listener that presses Ctrl-C when `task` has come this far."""

    def __init__(self, task, done):
        self.at = task, done

    def __call__(self, event):
        if (getattr(event, "task", None), getattr(event, "done", None)) == self.at:
            raise KeyboardInterrupt
