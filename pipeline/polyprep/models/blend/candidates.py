"""Which models a blend tries.

One model over every view often loses to one over the best family of views, and which family is best
depends on the graph. So each family gets models of its own.
"""

from typing import NamedTuple

from polyprep.models.learning.examples import own_features
from polyprep.models.learning.kinds import FEW_LABELS
from polyprep.models.spreading.trainer import far_labels
from polyprep.settings.names import ModelKind
from polyprep.store.reader import Store

NO_GRAPH = "no-graph"


class Candidate(NamedTuple):
    name: str
    model: ModelKind
    views: list[str]
    order: int | None


def choose_candidates(
    store: Store, views: list[str], order: int | None, training_rows: int
) -> list[Candidate]:
    """Those that `views` allow, less any that would repeat an earlier one."""
    kinds = {name: store.view(name).signal_kind for name in views}
    # Degrees and labels are narrow, and join both families. A sketch's hundreds of random columns
    # would crowd out a few telling features, and wide features the sketch.
    features = [name for name in views if kinds[name] != "sketch"]
    structure = [name for name in views if kinds[name] != "features"]
    # Few labels reach few nodes, and an MLP then does better on the features alone.
    few = [name for name in views if kinds[name] == "features"] * (training_rows < FEW_LABELS)
    wanted = [
        Candidate(NO_GRAPH, "mlp", own_features(store, views), 0),
        Candidate("mlp-spectral", "mlp", [v for v in views if store.view(v).basis], order),
        Candidate("mlp-features", "mlp", few or features, order),
        Candidate("mlp-structure", "mlp", structure, order),
        Candidate("trees-features", "trees", features, order),
        Candidate("trees-structure", "trees", structure, order),
        Candidate("spreading", "spreading", far_labels(store, views), None),
    ]
    distinct: list[Candidate] = []
    for candidate in wanted:
        if candidate.views and all(candidate[1:] != earlier[1:] for earlier in distinct):
            distinct.append(candidate)
    return distinct
