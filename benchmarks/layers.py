"""Times training steps of polyprep's layers beside PyG's ChebConv and a plain scatter OptBasis.

    python benchmarks/layers.py [--data-dir DIR] [--dataset squirrel] [--steps 5] [--threads N]

Each pair has the same architecture, the same weights and the same dense features, and is checked
to give the same outputs. The "sparse features" rows are what `train-full` runs.
"""

import argparse
import statistics
import time
from dataclasses import replace

import torch
from torch import nn
from torch_geometric.nn import ChebConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

from polyprep.inputs.in_memory import load_graph
from polyprep.inputs.transforms import apply_transform
from polyprep.models.learning.adam import make_optimizer
from polyprep.nn import GraphConvolution, PolynomialFilter
from polyprep.paper.fullgraph.blocks import Chain
from polyprep.paper.fullgraph.fitting import graph_tensors
from polyprep.paper.fullgraph.models import MODELS
from polyprep.paper.fullgraph.recipes import choose_recipe
from polyprep.settings.train_full import TrainFullSettings


class PygCheb(nn.Module):
    def __init__(self, ours):
        super().__init__()
        self.activation = ours.activation or nn.Identity()
        self.conv = ChebConv(ours.in_channels, ours.out_channels, len(ours.hops))
        for linear, weight in zip(self.conv.lins, ours.weight.data, strict=True):
            linear.weight.data.copy_(weight.T)

    def forward(self, x, edges, weights):
        return self.activation(self.conv(x, edges, weights))


class ScatterOptBasis(nn.Module):
    """Gather, scale and scatter along edge_index at each hop, with gradients by autograd."""

    def __init__(self, ours):
        super().__init__()
        self.alpha, self.norm = nn.Parameter(ours.alpha.data.clone()), None

    def forward(self, x, edges, weights):
        if self.norm is None:
            self.norm = gcn_norm(edges, weights, len(x), add_self_loops=False)[1][:, None]
        before, now = torch.zeros_like(x), x / x.norm(dim=0).clamp(1e-8)
        z = self.alpha[0] * now
        for alpha in self.alpha[1:]:
            messages = self.norm * now.index_select(0, edges[0])
            w = torch.zeros_like(now).index_add(0, edges[1], messages)
            w = w - (w * now).sum(0) * now
            w = w - (w * before).sum(0) * before
            before, now = now, w / w.norm(dim=0).clamp(1e-8)
            z = z + alpha * now
        return z


def with_peer_layers(model):
    peers = {GraphConvolution: PygCheb, PolynomialFilter: ScatterOptBasis}
    return Chain(*(peers.get(type(layer), lambda same: same)(layer) for layer in model))


def step_seconds(model, recipe, graph, labels, steps):
    """The median of forward, backward and Adam, after one step to warm up."""
    optimizer, times = make_optimizer(model.train(), recipe), []
    for _ in range(steps + 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(*graph), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def compare(name, peer_name, data, steps):
    recipe = choose_recipe(TrainFullSettings(model=name), data.dataset, data.transform)
    recipe = replace(recipe, input_dropout=0)  # on dense features it would slow both sides alike
    features = apply_transform(data.features, recipe.transform)
    sparse = graph_tensors(features, data.edges, data.weights, torch.device("cpu"))
    dense = torch.tensor(features), *sparse[1:]
    labels = torch.tensor(data.labels[:, 0]).nan_to_num().long()
    torch.manual_seed(0)
    ours = MODELS[name](recipe, features.shape[1], len(data.label_info.classes))
    for layer in ours:
        if isinstance(layer, PolynomialFilter):
            layer.alpha.data[1:4] = 1  # so that the check below covers some hops
    peer = with_peer_layers(ours)
    with torch.no_grad():
        torch.testing.assert_close(ours.eval()(*dense), peer.eval()(*dense), atol=1e-4, rtol=1e-3)
    baseline = step_seconds(peer, recipe, dense, labels, steps)
    print(f"{name}, K={recipe.order}\n  {peer_name:28}{baseline * 1e3:9.1f} ms")
    for label, graph in ("polyprep", dense), ("polyprep, sparse features", sparse):
        seconds = step_seconds(ours, recipe, graph, labels, steps)
        print(f"  {label:28}{seconds * 1e3:9.1f} ms  {baseline / seconds:6.1f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--dataset", default="squirrel")
    parser.add_argument("--data-dir")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    data = load_graph(TrainFullSettings(dataset=arguments.dataset, data_dir=arguments.data_dir))
    print(f"One training step on {data.name}, {arguments.threads} threads")
    compare("chebnet", "PyG ChebConv", data, arguments.steps)
    compare("optbasis", "edge_index scatter", data, arguments.steps)


if __name__ == "__main__":
    main()
