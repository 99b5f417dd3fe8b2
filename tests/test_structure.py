"""The order of imports, and the types that reach a user's editor."""

import ast
import importlib
import inspect
from pathlib import Path

import polyprep
from write_stub import PACKAGE, STUB, stub_text

# A package may import from itself and from those after it.
PACKAGES = [
    "paper",
    "apply",
    "models",
    "engine",
    "runs",
    "views",
    "store",
    "inputs",
    "nn",
    "settings",
    "core",
]
DEPTH = {name: depth for depth, name in enumerate(PACKAGES)}


def imported_by(file: Path):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def depth_of(name):
    top, *inside = name.split(".")
    if top == "polyprep" and inside and inside[0] in DEPTH:
        return DEPTH[inside[0]]
    return -1 if top in ("polyprep", "polyprep_cli") else len(DEPTH)


def test_imports_only_go_down():
    upward = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in sorted(PACKAGE.glob("*/**/*.py"))
        for name in imported_by(file)
        if depth_of(name) < DEPTH[file.relative_to(PACKAGE).parts[0]]
    ]
    assert not upward, "\n".join(upward)


def test_every_folder_has_its_place_in_the_order():
    folders = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}
    assert folders == set(PACKAGES)
    assert [file.name for file in PACKAGE.glob("*.py")] == ["__init__.py"]


def test_the_stub_follows_the_settings():
    assert STUB.read_text(encoding="utf-8") == stub_text(), "Run `make stub`."


def test_help_shows_the_settings_as_keywords():
    parameters = inspect.signature(polyprep.precompute).parameters
    assert (parameters["order"].default, "options" in parameters) == (10, False)


def test_the_benchmarks_find_what_they_import():
    root = Path(__file__).parents[1]
    for script in sorted(root.glob("benchmarks/**/*.py")):
        assert importlib.import_module(
            ".".join(script.relative_to(root).with_suffix("").parts)
        ).__doc__
