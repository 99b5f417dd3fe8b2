"""The records that describe a store, and how they are written as JSON and read back."""

from dataclasses import Field, dataclass, field, fields
from types import UnionType
from typing import Any, Self, get_args, get_origin

Json = dict[str, Any]
# Marks a key that was added after its format. It is left out while it is None or empty.
LATER = {"later": True}
FEATURES, LABELS, SPECTRAL = "features", "labels", "spectral"  # two signals, and an operator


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
            if not key.metadata or value not in (None, {}, [])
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
    parameters: dict[str, float] = field(
        default_factory=dict, metadata=LATER
    )  # the operator's own choices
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
