"""Whether a graph is small enough to train on whole."""

from polyprep.core.errors import InputError
from polyprep.core.sizes import MIB, format_size
from polyprep.inputs.named.catalog import canonical_name
from polyprep.inputs.streams import Source
from polyprep.nn.shifts import MAX_ENTRIES
from polyprep.paper.fullgraph.pyg_layers import LAYERS
from polyprep.paper.fullgraph.recipes import FullGraphRecipe, choose_recipe
from polyprep.settings.train_full import TrainFullSettings

WAY_OUT = "Use `polyprep precompute` and then `polyprep train`, which never hold the whole graph."


def require_memory(source: Source, settings: TrainFullSettings, budget: int) -> None:
    named = settings.dataset is not None and not settings.dataset.startswith("generated")
    recipe = choose_recipe(
        settings, canonical_name(settings.dataset or "") if named else None, "none"
    )
    nodes, edges = source.nodes, source.edges.count
    needed = projected_bytes(nodes, edges, source.features.channels, recipe)
    if needed > budget:
        raise InputError(
            f"Training {recipe.model} on all {nodes:,} nodes and {edges:,} edges at once needs "
            f"about {format_size(needed)}, and --memory allows {format_size(budget)}. {WAY_OUT}"
        )
    if 4 * edges + nodes > MAX_ENTRIES:
        raise InputError(f"{edges:,} edges are too many for a full-graph model. {WAY_OUT}")


def projected_bytes(nodes: int, edges: int, channels: int, recipe: FullGraphRecipe) -> int:
    """The peak of one training run on the CPU, from the input's edges, before they are mirrored."""
    hops = {"optbasis": recipe.order, "chebnet": 3 * recipe.order, "sage-lstm": 200}
    activations = 4 * nodes * recipe.hidden * (20 + hops.get(recipe.model, 0))
    messages = 4 * 2 * edges * recipe.hidden * 6 if recipe.model in LAYERS else 0
    # Sorting the mirrored edges takes several int64 and float64 copies of them.
    return 600 * MIB + 24 * nodes * channels + 450 * edges + activations + messages
