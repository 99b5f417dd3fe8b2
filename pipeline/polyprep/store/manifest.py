"""The store's root metadata: its format version, and what it holds."""

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

from polyprep.errors import DamagedStoreError, InputError
from polyprep.files import Location, fingerprint
from polyprep.labels import LabelInfo
from polyprep.settings.precompute import Transform
from polyprep.store.arrays import METADATA

FORMAT = 1
INPUT_STAGES = ("graph", "features")  # what `clean` drops
READ_STAGES = ("nodes", "basis")  # what reading and training need
STAGES = INPUT_STAGES + READ_STAGES


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What one precompute command makes."""

    name: str
    dataset: str | None
    request: dict[str, str]  # the inputs and settings, under the names that the user gave them
    paths: dict[str, str]  # each stage's folder, whose name is a fingerprint of what it depends on
    units: dict[str, int]
    notes: list[str]
    nodes: int
    edges: int  # as the input has them
    channels: int
    rows: int
    channel_names: list[str] | None
    label_info: LabelInfo | None
    splits: int
    has_ids: bool
    generated_features: str | None  # the generator that serves the features, in place of a copy
    self_loops: bool
    duplicates: str
    weighted: bool
    transform: Transform
    basis: str
    order: int
    dtype: str
    reorthogonalize: bool


@dataclass(frozen=True)
class Manifest:
    """`current` stays readable while `pending` is being made, and is replaced in one step."""

    current: Contents | None = None
    pending: Contents | None = None
    cleaned: bool = False  # whether `current` has had its graph and features dropped
    work: str | None = None  # where the unfinished command keeps its temporary files

    @property
    def kept_stages(self) -> tuple[str, ...]:
        return READ_STAGES if self.cleaned else STAGES

    @classmethod
    def read(cls, root: Location) -> "Manifest":
        record = _record(root)
        if record.get("format") != FORMAT:
            raise InputError(
                f"{root} has store format {record.get('format')}, and this polyprep reads format "
                f"{FORMAT}. Upgrade polyprep."
            )
        if record.pop("checksum", None) != fingerprint(record):
            raise _unreadable(root)
        current, pending = (_contents(record[key]) for key in ("current", "pending"))
        return cls(current, pending, record["cleaned"], record["work"])

    def write(self, root: Location) -> None:
        record = {"format": FORMAT, **asdict(self)}
        record["checksum"] = fingerprint(record)
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"polyprep": record}}
        (root / METADATA).write(json.dumps(group, indent=1).encode())


def _record(root: Location) -> dict[str, Any]:
    try:
        return dict(json.loads((root / METADATA).read())["attributes"]["polyprep"])
    except ValueError:
        raise _unreadable(root) from None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
        fault = "is not a polyprep store" if root.exists() else "does not exist"
        raise InputError(f"{root} {fault}. `polyprep precompute` makes a store.") from None


def _unreadable(root: Location) -> DamagedStoreError:
    return DamagedStoreError(
        f"{root / METADATA} is damaged, so what the store holds is unknown. Restore that file, or "
        "precompute into another --store."
    )


def _contents(record: dict[str, Any] | None) -> Contents | None:
    if record is None:
        return None
    values = {field.name: record[field.name] for field in fields(Contents)}
    if info := values["label_info"]:
        lists = {key: tuple(info[key]) for key in ("columns", "classes")}
        values["label_info"] = LabelInfo(**info | lists)
    return Contents(**values)
