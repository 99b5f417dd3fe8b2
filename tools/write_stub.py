"""Writes pipeline/polyprep/__init__.pyi, which gives editors and mypy the public signatures.

Each is the function's own, with its command's settings in place of `**options`. Run `make stub`
after changing a setting or a public function. A test fails until then.
"""

import ast
import subprocess
import sys
from pathlib import Path

import polyprep
from polyprep.settings.base import alias_name, kinds
from polyprep.settings.signatures import keyword_type, settings_of

PACKAGE = Path(polyprep.__file__).parent
STUB = PACKAGE / "__init__.pyi"


def stub_text() -> str:
    imports, functions = {"import os", "from typing import Literal"}, []
    for name, home in polyprep._HOMES.items():
        module = ast.parse((PACKAGE / f"{home.replace('.', '/')}.py").read_text(encoding="utf-8"))
        function = next((n for n in module.body if getattr(n, "name", "") == name), None)
        if isinstance(function, ast.FunctionDef) and settings_of(name):
            function.body, function.args.kwarg = function.body[:1], None  # keep the docstring
            imports |= _imports_for(function, module, f"polyprep.{home}")
            _spell_out_options(function)
            functions.append(ast.unparse(function))
        else:
            imports.add(f"from polyprep.{home} import {name} as {name}")
    aliases = {
        alias_name(kind)
        for name in polyprep.__all__
        for s in settings_of(name)
        for kind in kinds(s)
    }
    imports |= {f"from polyprep.settings.base import {name}" for name in aliases if name}
    head = "# Written by `make stub`, from the settings and the functions themselves."
    return _tidied("\n".join([head, *sorted(imports), f"__all__ = {polyprep.__all__}", *functions]))


def _spell_out_options(function: ast.FunctionDef) -> None:
    arguments = function.args
    own = {argument.arg for argument in (*arguments.args, *arguments.kwonlyargs)}
    for setting in settings_of(function.name):
        if setting.name not in own:
            annotation = ast.parse(keyword_type(setting), mode="eval").body
            arguments.kwonlyargs.append(ast.arg(setting.name, annotation))
            arguments.kw_defaults.append(ast.Constant(setting.default))


def _imports_for(function: ast.FunctionDef, module: ast.Module, home: str) -> set[str]:
    """Imports of the names that the signature uses, from where its own module has them."""
    used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    origins = {
        alias.name: node.module
        for node in ast.walk(module)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    for node in module.body:
        names = [ast.unparse(target) for target in getattr(node, "targets", [])]
        origins |= dict.fromkeys([getattr(node, "name", ""), *names], home)
    needed = used & origins.keys() - set(polyprep.__all__)
    return {f"from {origins[name]} import {name}" for name in needed}


def _tidied(text: str) -> str:
    for command in ["check", "--select", "I", "--fix"], ["format"]:
        ruff = [sys.executable, "-m", "ruff", *command, "--quiet", "--stdin-filename", str(STUB)]
        done = subprocess.run(ruff, input=text, capture_output=True, encoding="utf-8", check=True)
        text = done.stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub_text(), encoding="utf-8")
