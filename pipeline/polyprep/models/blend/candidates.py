"""Which models a blend tries.

One model over every view often loses to one over the best family of views, and which family is best
depends on the graph. So each family gets models of its own.
"""

from polyprep.models.learning.examples import own_features
from polyprep.models.learning.recipe import FEW_LABELS
from polyprep.models.spreading.trainer import far_labels
from polyprep.settings.names import ModelKind
from polyprep.store.folder import StoreFolder

NO_GRAPH = "no-graph"
Candidate = tuple[ModelKind, list[str], int | None]  # a kind of model, its views and its order


def choose_candidates(
    store: StoreFolder, views: list[str], order: int | None, training_rows: int
) -> dict[str, Candidate]:
    """By name, those that `views` allow, less any that would repeat an earlier one."""
    kinds = {name: store.view(name).signal_kind for name in views}
    # Degrees and labels are narrow, and join both families. A sketch's hundreds of random columns
    # would crowd out a few telling features, and wide features the sketch.
    features = [name for name in views if kinds[name] != "sketch"]
    structure = [name for name in views if kinds[name] != "features"]
    # Few labels reach few nodes, and an MLP then does better on the features alone.
    few = [name for name in views if kinds[name] == "features" and training_rows < FEW_LABELS]
    wanted: dict[str, Candidate] = {
        NO_GRAPH: ("mlp", own_features(store, views), 0),
        "mlp-spectral": ("mlp", [name for name in views if store.view(name).basis], order),
        "mlp-features": ("mlp", few or features, order),
        "mlp-structure": ("mlp", structure, order),
        "trees-features": ("trees", features, order),
        "trees-structure": ("trees", structure, order),
        "spreading": ("spreading", far_labels(store, views), None),
    }
    distinct: dict[str, Candidate] = {}
    for name, candidate in wanted.items():
        if candidate[1] and candidate not in distinct.values():
            distinct[name] = candidate
    return distinct
