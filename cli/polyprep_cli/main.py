"""The typer application, with every command registered."""

from importlib import import_module

from polyprep_cli.registry import app

__all__ = ["app"]

# In the order in which `polyprep --help` lists their commands.
for _module in "precompute", "train", "apply", "stores", "data", "paper":
    import_module(f"polyprep_cli.commands.{_module}")
