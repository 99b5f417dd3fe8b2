"""The kinds of model, by the names that `--model` offers in `settings.names.ModelKind`."""

from polyprep.models.blend.trainer import BlendTrainer
from polyprep.models.learning.kinds import Trainer
from polyprep.models.mlp.trainer import MlpTrainer
from polyprep.models.trees.trainer import TreesTrainer

KINDS: dict[str, type[Trainer]] = {"mlp": MlpTrainer, "trees": TreesTrainer, "blend": BlendTrainer}
