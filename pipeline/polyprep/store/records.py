"""The records that describe a store, and how they are written as JSON and read back."""

from dataclasses import Field, dataclass, field, fields
from types import UnionType
from typing import Any, Self, get_args, get_origin

Json = dict[str, Any]
# Marks a key that was added after its format. It is left out while it is None, false or empty.
LATER = {"later": True}
FEATURES, LABELS, SPECTRAL = "features", "labels", "spectral"  # two signals, and an operator
HISTORY, ROW = "history", "row"  # the signals of events, and of a row's own columns


@dataclass(frozen=True, kw_only=True)
class ManifestRecord:
    """`unknown` holds the keys that a later release wrote, so that they survive a rewrite."""

    unknown: Json = field(default_factory=dict)

    @classmethod
    def from_json(cls, record: Json) -> Self:
        """Raises KeyError if `record` lacks a key."""
        keys = [key for key in cls._keys() if key.name in record or not key.metadata]
        known = {key.name: _parsed(key.type, record[key.name]) for key in keys}
        return cls(**known, unknown={key: record[key] for key in record if key not in known})

    def to_json(self) -> Json:
        values = ((key, getattr(self, key.name)) for key in self._keys())
        return {
            key.name: _plain(value)
            for key, value in values
            if not key.metadata or not (value is None or value is False or value == {})
        } | self.unknown

    @classmethod
    def _keys(cls) -> list[Field[Any]]:
        return [key for key in fields(cls) if key.name != "unknown"]


@dataclass(frozen=True, kw_only=True)
class NodeTypeRecord(ManifestRecord):
    nodes: int
    first: int  # where its nodes start in the undirected graph of all types
    has_ids: bool
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class RelationRecord(ManifestRecord):
    source: str
    target: str
    directed: bool
    weighted: bool | None  # whether the input gives weights, where that was recorded
    edges: int  # as the input has them
    fingerprint: str
    is_link: bool = field(default=False, metadata=LATER)  # it joins rows to the values in them


@dataclass(frozen=True, kw_only=True)
class EventsRecord(ManifestRecord):
    """A table of events that histories are made of: a relation's edges, or earlier labels."""

    count: int
    dated: bool
    columns: list[str]
    flags: list[bool]  # for each column, whether it is a category or a boolean
    encoding: Json | None  # how the table's columns became those
    delay: float  # how long after its time an event becomes known
    whole_days: bool  # whether its times are dates with no time of day
    half_lives: dict[str, float]  # by name
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class RowTableRecord(ManifestRecord):
    """Rows that are moments or events, and not nodes."""

    ends: dict[str, str]  # from each id column to its node type
    count: int  # in the user's table, of which the store may keep fewer
    time_name: str | None  # the time column, if rows are dated


@dataclass(frozen=True, kw_only=True)
class SignalRecord(ManifestRecord):
    kind: str
    node_type: str
    channels: int
    channel_names: list[str] | None = None
    fingerprint: str
    # The rest describes features.
    transform: str = "none"
    dtype: str = "float32"  # of the values after the row-wise part of the transform
    packed: bool = False  # whether their copy is float16, scaled chunk by chunk
    generated: str | None = None  # the generator that serves them, in place of a copy
    encoding: Json | None = None  # how a table's columns became channels
    statistics: list[list[float]] | None = None  # each channel's mean and standard deviation
    scaling: list[list[float]] | None = None  # an offset and a scale that were given, not fitted

    @property
    def names_or_numbers(self) -> list[str]:
        return self.channel_names or [str(channel) for channel in range(self.channels)]


@dataclass(frozen=True, kw_only=True)
class ViewRecord(ManifestRecord):
    signal: str
    operator: str
    steps: list[str]
    stage: str
    terms: int
    channels: int
    dtype: str
    fingerprint: str
    frozen: bool = False  # whether a spectral view follows the recurrence of an earlier store
    # The operator's own choices.
    parameters: dict[str, float] = field(default_factory=dict, metadata=LATER)
    channel_names: list[str] | None = field(default=None, metadata=LATER)  # if not the signal's
    # In a run's blueprint: what `SpectralView.recurrence` gave, for a later store to follow.
    recurrence: list[list[list[float]]] | None = field(default=None, metadata=LATER)


def _parsed(kind: Any, value: Any) -> Any:
    """`value`, with the records that its annotation `kind` says it holds."""
    if not isinstance(value, dict):
        return value
    if isinstance(kind, UnionType):
        return _parsed(get_args(kind)[0], value)
    if get_origin(kind) is dict:
        return {name: _parsed(get_args(kind)[1], each) for name, each in value.items()}
    is_record = isinstance(kind, type) and issubclass(kind, ManifestRecord)
    return kind.from_json(value) if is_record else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return value.to_json() if isinstance(value, ManifestRecord) else value
