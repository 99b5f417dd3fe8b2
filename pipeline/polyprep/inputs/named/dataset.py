"""A named data set: its files, its reader, and its published size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.inputs.arrays.labels import label_stream
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage, stage_splits
from polyprep.inputs.arrays.streams import edge_stream, feature_stream
from polyprep.inputs.named.fetching import fetch, pending_download
from polyprep.inputs.named.outline import PublishedSizes
from polyprep.inputs.named.raw import RawFiles, RawFolder, data_root
from polyprep.inputs.source import Inputs, NodeType, Relation, Source
from polyprep.inputs.streams import Split
from polyprep.inputs.workspace import Workspace
from polyprep.settings.names import Metric
from polyprep.settings.precompute import Transform

GITHUB = "https://raw.githubusercontent.com"
# A set's published nodes, edges and channels, for listing and early refusals. Readers ignore them.
Size = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    family: str
    size: Size | None
    raw: RawFiles
    read: Callable[[RawFolder, Workspace], Source]
    transform: Transform = "none"
    keeps_direction: bool = True  # False if the files hold each edge one arbitrary way, or both
    outline: PublishedSizes | None = None  # for a set too large to download for a dry run

    def locate(self, data_dir: str | None) -> Inputs:
        folder = self.raw.find(data_root(data_dir))

        def open_source(workspace: Workspace) -> Source:
            if workspace.dry_run and self.outline and not folder.is_complete():
                return self.outline.source(self.name)
            fetch(folder, workspace.progress)
            try:
                return self.read(folder, workspace)
            except InputError:
                raise
            except (ValueError, LookupError, EOFError) as error:
                raise InputError(
                    f"{folder.location} does not hold {self.name} as it is published ({error!r}). "
                    "Delete the damaged file and run this again."
                ) from error

        return Inputs(
            name=self.name,
            identity={"--dataset": self.name, "the data set's files": folder.identity()},
            open=open_source,
            dataset=self.name,
            transform=self.transform,
            keeps_direction=self.keeps_direction,
            download=pending_download(folder),
        )


def array_source(
    edges: FileArray,
    features: FileArray,
    labels: FileArray,
    *,
    metric: Metric = "accuracy",
    evaluator: str | None = None,
    channel_names: Sequence[str] | None = None,
) -> Source:
    """A graph of one node type, with no splits yet."""
    nodes = features.shape[0]
    return Source(
        types=(NodeType(count=nodes, features=feature_stream(features, channel_names)),),
        relations=(Relation(edges=edge_stream(edges)),),
        labels=label_stream(labels, nodes, metric=metric, evaluator=evaluator),
    )


def small_source(
    folder: RawFolder,
    workspace: Workspace,
    *,
    edges: NDArray[Any],
    features: NDArray[Any],
    labels: NDArray[Any],
    splits: Sequence[Split] = (),
    metric: Metric = "accuracy",
    channel_names: Sequence[str] | None = None,
) -> Source:
    """A data set that was parsed whole. `edges` is (2, E), and a label of -1 is unknown."""
    name, unlabelled = str(folder.location), np.flatnonzero(labels == -1)
    arrays = (stage(array, name, workspace) for array in (edges, features, labels))
    source = array_source(*arrays, metric=metric, channel_names=channel_names)
    if not splits:
        return source
    splits = [Split(*(np.setdiff1d(part, unlabelled) for part in split)) for split in splits]
    return replace(source, splits=stage_splits(splits, source.nodes, name, workspace))
