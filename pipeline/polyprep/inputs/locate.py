"""From settings to the input that they name. Each kind of reader loads only when it is used."""

from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.inputs.source import Inputs
from polyprep.inputs.user.unused_settings import refuse_unused
from polyprep.settings.inputs import InputSettings

# With any of these, a named data set is read together with the user's own files.
_OWN_PARTS = "features", "labels", "splits", "time_column", "until", "first_id"


def locate(settings: InputSettings, nodes: object = None) -> Inputs:
    """Find the input without reading it. `nodes` is the file or the ids that --nodes gives."""
    given = [name for name in ("dataset", "graph", "edges") if getattr(settings, name) is not None]
    if len(given) > 1:
        raise InputError(f"--{given[0]} and --{given[1]} each name a graph. Give one of them.")
    if settings.links is not None and settings.dataset is not None:
        raise InputError("--links applies to your own node table, and not to a named data set.")
    if settings.dataset is None:
        from polyprep.inputs.user.graph import locate_user_graph

        return locate_user_graph(settings, nodes)
    inputs = _named(settings.dataset, settings.data_dir)
    if nodes is not None or any(getattr(settings, name) is not None for name in _OWN_PARTS):
        from polyprep.inputs.user.graph import replace_parts

        inputs = replace_parts(inputs, settings, nodes)
    else:
        refuse_unused(settings, {})
    # The published transform suits the published features only.
    return inputs if settings.features is None else replace(inputs, transform="none")


def _named(name: str, data_dir: str | None) -> Inputs:
    if name.startswith("generated"):
        from polyprep.inputs.named.generator import locate_generated

        return locate_generated(name)
    from polyprep.inputs.named.catalog import find_dataset

    return find_dataset(name).locate(data_dir)
