"""The one place that knows earlier store formats. Each upgrade maps a manifest to the next format.

Only the manifest is upgraded, and in memory: arrays stay as they are, and the file is rewritten
when a command next has something to record.
"""

import math
from collections.abc import Callable
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.settings.base import flag_name
from polyprep.store.arrays import even_chunk
from polyprep.store.markers import COMPLETE, Markers
from polyprep.store.records import Json

FORMAT = 2
_WHOLE_NUMBERS = "first_id", "feature_width"
_READ_IN_0_1 = (
    *("source_column", "target_column", "weight_column", "edge_type_column", "time_column"),
    *("id_column", "unknown_ids", "separator", "header", "decimal", "encoding", "feature_dtype"),
    *("label_column", "unlabeled", "split_column", "transform", "directed", *_WHOLE_NUMBERS),
)
_UNCHANGED_IN_2 = (
    *("name", "dataset", "request", "notes", "paths", "units", "rows", "splits"),
    *("self_loops", "duplicates", "basis", "order", "dtype", "reorthogonalize"),
)


def require_known_format(root: Location, record: Json) -> None:
    if record.get("format") not in (FORMAT, *_UPGRADES):
        raise InputError(
            f"{root} has store format {record.get('format')}, and this polyprep reads formats up "
            f"to {FORMAT}. Upgrade polyprep."
        )


def upgraded(root: Location, record: Json) -> Json:
    while record["format"] != FORMAT:
        record = _UPGRADES[record["format"]](root, record)
    return record | {
        key: record[key] and with_reading(record[key]) for key in ("current", "pending")
    }


def with_reading(blueprint: Json) -> Json:
    """Version 0.1 recorded how its input was read only as the text of the flags."""
    if "reading" in blueprint:
        return blueprint
    flags = blueprint["request"]
    reading = {name: flags[flag_name(name)] for name in _READ_IN_0_1 if flag_name(name) in flags}
    reading |= {name: int(reading[name]) for name in _WHOLE_NUMBERS if name in reading}
    reading["directed"] = "directed" in reading
    relations = blueprint["relations"]
    if blueprint["kept"] is None and blueprint["duplicates"] == "sum":
        # Format 1 did not tell given weights from repeats that add up.
        relations = {name: each | {"weighted": None} for name, each in relations.items()}
    return blueprint | {"reading": reading, "relations": relations}


def _from_1(root: Location, record: Json) -> Json:
    both = {key: record[key] and _contents_1(root, record[key]) for key in ("current", "pending")}
    return record | both | {"format": 2, "requires": []}


def _contents_1(root: Location, old: Json) -> Json:
    """Format 1 held one view. It had no fingerprints but its stages', so those stand in."""
    names = {stage: path.rpartition("/")[2] for stage, path in old["paths"].items()}
    complete = Markers(root / old["paths"]["basis"]).read(COMPLETE)
    node_type = {"nodes": old["nodes"], "first": 0, "has_ids": old["has_ids"]}
    relation = {"source": "node", "target": "node", "directed": False, "edges": old["edges"]}
    signal = {key: old[key] for key in ("channels", "channel_names", "transform")} | {
        "kind": "features",
        "node_type": "node",
        "fingerprint": names["features"],
        "dtype": "float32",
        "packed": False,
        "generated": old["generated_features"],
        **dict.fromkeys(("encoding", "statistics", "scaling")),
    }
    view = {key: old[key] for key in ("channels", "dtype")} | {
        "signal": "features",
        "operator": "spectral",
        "steps": [],
        "stage": "basis",
        "terms": old["order"] + 1,
        "fingerprint": names["basis"],
        "frozen": False,
    }
    relation |= {"weighted": old["weighted"], "fingerprint": names["graph"]}
    return {key: old[key] for key in _UNCHANGED_IN_2} | {
        "target": "node",
        "node_types": {"node": node_type | {"fingerprint": names["nodes"]}},
        "relations": {"edges": relation},
        "signals": {"features": signal},
        "views": {"features": view},
        "grids": _grids_1(old),
        "entries": {"graph": complete.facts["entries"]} if complete else {},
        "kept": None,
        "labels": old["label_info"],
        "has_times": False,
        "precision": "single",
    }


def _grids_1(old: Json) -> Json:
    """Format 1 recorded no grids, and always cut by these rules. They must never change."""
    nodes, rows, channels = old["nodes"], old["rows"], old["channels"]
    entries = 2 * old["edges"] + old["self_loops"] * nodes
    group = min(128 if nodes <= 2**17 else 16, 1 << (channels - 1).bit_length())
    chunk = even_chunk(nodes, min(2**16, 2**23 // channels))
    columns = len(old["label_info"]["columns"]) if old["label_info"] else 1
    most_edges = 2**21 if old["weighted"] else 2**23
    return {
        "graph": {
            "run_edges": min(max(math.ceil(entries / 16), 2**20), most_edges),
            "chunk_rows": even_chunk(nodes + 1, 2**19),
            "entry_chunks": 64,
            "least_chunk_entries": 2**16,
            "most_chunk_entries": 2**20,
        },
        "features": {
            "chunk_rows": chunk,
            "unit_rows": chunk * max(1, 2**27 // (4 * chunk * channels)),
            "group_channels": group,
        },
        "nodes": {
            "chunk_rows": even_chunk(rows, 2**16),
            "label_chunk_rows": even_chunk(rows, max(1, min(2**16, 2**21 // columns))),
            "id_chunk_rows": even_chunk(nodes, 2**16),
        },
        "basis": {
            "chunk_rows": even_chunk(rows, min(2**16, 2**20 // group)),
            "group_channels": group,
        },
    }


_UPGRADES: dict[Any, Callable[[Location, Json], Json]] = {1: _from_1}
