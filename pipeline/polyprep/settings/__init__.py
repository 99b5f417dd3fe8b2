"""Each command's settings. Nothing here imports a heavy library, so `--help` stays quick."""

from importlib import import_module
from pkgutil import iter_modules

# A config file is checked as a whole, so every command's table must be known.
for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
