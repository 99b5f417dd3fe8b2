"""An input as a whole: its node types and relations, each with its streams."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from polyprep.core.errors import InputError
from polyprep.inputs.streams import (
    EdgeStream,
    EventStream,
    FeatureStream,
    IdStream,
    LabelStream,
    RowTable,
    Selection,
    SplitSource,
    TimeStream,
)
from polyprep.inputs.workspace import Encodings, Workspace
from polyprep.settings.precompute import Transform

LONE_TYPE, LONE_RELATION = "node", "edges"  # the names in a graph that has only one of each
_LONGEST_NAME = 64
ID_COLUMN = "id column"  # in `Source.inferred`: that of the labelled type's feature table
ROWS_KEY = ":rows"  # in `Encodings`


def events_key(relation: str) -> str:
    return f":events:{relation}"


def tidy_name(text: str) -> str:
    """`text` as the name of a node type or a relation, which becomes part of the views' names.

    Each run of characters other than letters, digits, `_` and `-` becomes one `_`.
    """
    name = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", text))
    return name[:_LONGEST_NAME] or "_"


@dataclass(frozen=True, kw_only=True)
class NodeType:
    """One kind of node. Its nodes are the positions 0 to `count` - 1, in its features' order."""

    name: str = LONE_TYPE
    count: int
    features: FeatureStream | None = None
    ids: IdStream | None = None  # None when a node's id is its position


@dataclass(frozen=True, kw_only=True)
class Relation:
    """One kind of edge. Each end is a position among the nodes of that end's type."""

    name: str = LONE_RELATION
    edges: EdgeStream
    source: str = LONE_TYPE
    target: str = LONE_TYPE
    # Whether the input itself says so. --directed, or ends of two types, also keep the direction.
    directed: bool = False
    is_link: bool = False  # made by --links: it joins each row of a table to the values in it
    events: EventStream | None = None  # None if the edges have neither a time nor a column
    # With --label-delay: the edges' own label column, if the labels are in another table.
    label_events: EventStream | None = None


@dataclass(frozen=True, kw_only=True)
class Source:
    """An opened input. Labels, splits, times and the selection belong to the first of `types`."""

    types: tuple[NodeType, ...]
    relations: tuple[Relation, ...]
    labels: LabelStream | None = None
    splits: SplitSource | None = None
    selection: Selection | None = None
    times: TimeStream | None = None
    rows: RowTable | None = None
    until: float | None = None  # the time that --until names, on the events' scale
    times_are_dates: bool = True  # False where they are the user's own steps
    # What was worked out from the files, such as a date order, for --like to follow.
    inferred: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # for the summary: the columns used, what was dropped or filled

    @property
    def target(self) -> NodeType:
        """The type whose nodes are labelled, kept and scored."""
        return self.types[0]

    @property
    def nodes(self) -> int:
        return self.target.count

    @property
    def ids(self) -> IdStream | None:
        return self.target.ids

    @property
    def features(self) -> FeatureStream:
        """The target's features, for code that needs a plain graph."""
        if self.target.features is None:
            raise InputError("This needs --features: an array or a table with a row for each node.")
        return self.target.features

    @property
    def edges(self) -> EdgeStream:
        """The only relation's edges, for code that needs a plain graph."""
        if len(self.relations) > 1 or len(self.types) > 1:
            raise InputError("This needs a graph with one kind of node and one kind of edge.")
        return self.relations[0].edges


@dataclass(frozen=True)
class Download:
    """The further disk that opening a large named set will take, by its published sizes.

    Until it is there, opening the set for a dry run gives a source of those sizes.
    """

    folder: Path
    peak_bytes: int  # while its archive is unpacked, which is before the job writes anything
    kept_bytes: int


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """An input that has been found but not read, which is enough to tell whether it changed."""

    name: str  # the default store is stores/<name>.zarr
    identity: dict[str, str]  # from what the user would call each part ("--edges") to its state
    open: Callable[[Workspace], Source] = field(repr=False)
    dataset: str | None = None  # the canonical name, for a named data set
    transform: Transform = "none"  # the data set's published convention
    download: Download | None = None
    keeps_direction: bool = True  # False if its files do not say which way an edge points
    # Refuses what a look at the files' first lines shows to be wrong. It is cheap, and takes
    # the `encodings` and the `inferred` that a workspace would have.
    check: Callable[[Encodings, dict[str, str]], None] = field(default=lambda *_: None, repr=False)
