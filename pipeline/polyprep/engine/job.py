"""A job: the views that are wanted, and all that they are made from."""

from dataclasses import dataclass, field

from polyprep.core.arrays import Floats
from polyprep.inputs.streams import EventStream, Source
from polyprep.store.contents import Contents
from polyprep.store.folder import StoreFolder
from polyprep.views.signals.labels import TrainingLabels


@dataclass(frozen=True)
class Job:
    """What `Engine.materialize` makes: the unfinished ones of `stages`."""

    stages: StoreFolder
    source: Source | None = None  # None if the store has copied all that it needs of the input
    events: dict[str, EventStream] = field(default_factory=dict)  # the source's, by table
    only_labeled: bool = False
    largest_split: int = 0
    recurrences: dict[str, Floats] = field(default_factory=dict)  # given γ and √β, by view
    training: TrainingLabels | None = None  # for label views, in place of the store's own
    filters: Floats | None = None  # (S, terms, channels): S sums to keep in place of the terms

    @property
    def contents(self) -> Contents:
        return self.stages.contents

    @property
    def own_stages(self) -> list[str]:
        """Those that it may write. A job whose views lie outside the store only reads the rest."""
        return list(self.stages.elsewhere or self.contents.paths)
