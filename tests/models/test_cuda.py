"""Training and predicting on a GPU, held to what the CPU gives."""

import numpy as np
import pytest
import torch

import polyprep
from training_inputs import QUICK, Interrupt, scores_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"hidden": 512, "learning_rate": 0.002},  # trains in bf16
        {"views": "degree*,sketch*,labels*"},
        {"head": "attention", "basis": "favard", "class_weight": "balanced"},
        {"model": "blend", "split": "random"},
    ],
    ids=str,
)
def test_many_views_train_on_cuda_and_predict_alike_on_the_cpu(store_of_all, options):
    result = polyprep.train(store=store_of_all, device="cuda", **QUICK | {"epochs": 10} | options)
    assert result.test > 0.9
    found = (scores_of(polyprep.predict(result, device=device)) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(*found, atol=1e-4)


def test_a_regression_on_cuda_resumes(graph, store_of_all):
    amounts = 5e6 + 1e6 * (graph.p @ graph.features)[:, 0]
    options = QUICK | {"store": store_of_all, "labels": amounts, "device": "cuda", "epochs": 20}
    with pytest.raises(KeyboardInterrupt):
        polyprep.train(progress=Interrupt("seed 0", 3), **options)
    assert polyprep.train(**options).test < 0.6 * amounts.std()


def test_a_full_graph_model_trains_on_cuda(graph):
    inputs = {"edges": graph.edges, "features": graph.features, "labels": graph.labels}
    assert polyprep.train_full(**inputs, device="cuda", epochs=100, order=3).test > 0.7
