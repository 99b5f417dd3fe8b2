"""Importing ogb without the version check that it would start over the network."""

import sys
from importlib import import_module
from typing import Any


def import_ogb(module_name: str) -> Any:
    """The module `module_name`, such as "ogb.nodeproppred"."""
    if "ogb" not in sys.modules:
        # ogb skips its check when `outdated` cannot be imported, and None makes that import fail.
        modules: dict[str, Any] = sys.modules
        loaded, modules["outdated"] = modules.get("outdated"), None
        try:
            import_module("ogb")
        finally:
            del modules["outdated"]
            if loaded is not None:
                modules["outdated"] = loaded
    return import_module(module_name)
