"""The store's root metadata, read from JSON and written back to it."""

import json
from dataclasses import dataclass

from polyprep.core.errors import DamagedStoreError, InputError
from polyprep.core.files import Location, fingerprint
from polyprep.store.arrays import METADATA
from polyprep.store.contents import Contents
from polyprep.store.records import SPECTRAL, Json, ManifestRecord
from polyprep.store.upgrade import FORMAT, require_known_format, upgraded

# What a reader may have to understand beyond one spectral view of a plain graph. A later release
# adds to this list, and not to the format's number.
CAPABILITIES = ("relations", "path-views", "half-precision", "frozen-views", "row-table")


@dataclass(frozen=True, kw_only=True)
class Manifest(ManifestRecord):
    """`current` stays readable while `pending` is being made, and is replaced in one step."""

    current: Contents | None = None
    pending: Contents | None = None
    cleaned: bool = False  # whether `current` has had its graph and features dropped
    work: str | None = None  # where the unfinished command keeps its temporary files

    @property
    def latest(self) -> Contents | None:
        return self.pending or self.current

    @property
    def held(self) -> list[Contents]:
        return [contents for contents in (self.current, self.pending) if contents is not None]

    def require_current(self, root: Location) -> Contents:
        if self.current is None:
            raise InputError(
                f"{root} is not finished. Run the `polyprep precompute` command that started it "
                "again; `polyprep status` shows what is left."
            )
        return self.current

    def kept_stages(self, contents: Contents) -> list[str]:
        """The stages of `current` that should be on disk."""
        return contents.read_stages if self.cleaned else list(contents.paths)

    @classmethod
    def read(cls, root: Location) -> "Manifest":
        record = _read_json(root)
        require_known_format(root, record)
        if record.pop("checksum", None) != fingerprint(record):
            raise _unreadable(root, "is damaged")
        try:
            record = upgraded(root, record)
            del record["format"]
            _require_capabilities(root, record.pop("requires"))
            return cls.from_json(record)
        except KeyError as error:
            raise _unreadable(root, f"lacks the key {error}") from None

    def write(self, root: Location) -> None:
        requires = [name for name in CAPABILITIES if any(_uses(c)[name] for c in self.held)]
        record = {"format": FORMAT, "requires": requires, **self.to_json()}
        record["checksum"] = fingerprint(record)
        group = {"zarr_format": 3, "node_type": "group", "attributes": {"polyprep": record}}
        (root / METADATA).write(json.dumps(group, indent=1).encode())


def _uses(contents: Contents) -> dict[str, bool]:
    views = contents.views.values()
    return {
        "relations": not contents.is_plain,
        "path-views": any(view.operator != SPECTRAL for view in views),
        "half-precision": contents.precision == "half",
        "row-table": contents.row_table is not None,
        "frozen-views": any(view.frozen for view in views),
    }


def _require_capabilities(root: Location, required: list[str]) -> None:
    if lacking := [name for name in required if name not in CAPABILITIES]:
        raise InputError(
            f"{root} needs a reader that understands {', '.join(lacking)}, and this polyprep does "
            "not. Upgrade polyprep."
        )


def _read_json(root: Location) -> Json:
    try:
        group = json.loads((root / METADATA).read())
        record = dict(group["attributes"]["polyprep"])
    except ValueError:
        raise _unreadable(root, "is damaged") from None
    except (FileNotFoundError, NotADirectoryError, KeyError, TypeError):
        fault = "is not a polyprep store" if root.exists() else "does not exist"
        raise InputError(f"{root} {fault}. `polyprep precompute` makes a store.") from None
    if (group.get("zarr_format"), group.get("node_type")) != (3, "group"):
        raise _unreadable(root, "is damaged")
    return record


def _unreadable(root: Location, fault: str) -> DamagedStoreError:
    return DamagedStoreError(
        f"{root / METADATA} {fault}, so what the store holds is unknown. Restore that file, or "
        "precompute into another --store."
    )
