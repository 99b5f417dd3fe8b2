"""Paths: which ones a graph has, their shared prefixes, and the record of a view along one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import MAX_PATH_LENGTH
from polyprep.store.contents import VIEW, Contents
from polyprep.store.matrix_shape import with_matrix
from polyprep.store.records import ViewRecord
from polyprep.views.operators.blocks import with_block_view
from polyprep.views.operators.operator import Steps, ViewSpec
from polyprep.views.signals.labels import has_targets
from polyprep.views.signals.signal import SignalAt

MEAN, MAX = "mean", "max"


def path_names(contents: Contents, signal: SignalAt, length: int) -> Iterator[str]:
    """The paths of up to `length` steps from a signal to the labelled type, the shortest first."""
    reach = [{contents.target}]  # the types from which the target is exactly so many steps away
    for _ in range(length):
        reach.append({s.sender for s in contents.steps.values() if s.receiver in reach[-1]})

    def walks(name: str, at: str, left: int) -> Iterator[str]:
        if not left:
            yield name
            return
        for step in contents.steps.values():
            if step.sender == at and step.receiver in reach[left - 1]:
                yield from walks(f"{name}/{step.name}", step.receiver, left - 1)

    for steps in range(1, length + 1):
        yield from walks(signal.name, signal.node_type, steps)


def require_path(contents: Contents, spec: ViewSpec) -> None:
    """Refuse steps that do not lead from the signal to the labelled type."""
    name, steps, at = spec.name, spec.steps, spec.signal.node_type
    if len(steps) > MAX_PATH_LENGTH:
        raise InputError(f"The view {name} has more than the limit of {MAX_PATH_LENGTH} steps.")
    for step in steps:
        onward = [each.name for each in contents.steps.values() if each.sender == at]
        if step not in onward:
            raise InputError(
                f"The view {name} cannot take the step {step!r} there. It can take "
                f"{', '.join(onward) or 'none'}. Steps with ~ need --directed."
            )
        at = contents.steps[step].receiver
    if at != contents.target:
        raise InputError(f"The view {name} ends at {at}, and must end at {contents.target}.")


def next_steps(paths: Iterable[Steps], prefix: Steps) -> dict[str, bool]:
    """The steps that `paths` take after `prefix`, each with whether any of them then goes on."""
    found: dict[str, bool] = {}
    for path in paths:
        if len(path) > len(prefix) and path[: len(prefix)] == prefix:
            step = path[len(prefix)]
            found[step] = found.get(step, False) or len(path) > len(prefix) + 1
    return found


def with_path_view(contents: Contents, spec: ViewSpec, operator: str, dtype: str) -> Contents:
    """`contents` and a view of one term, with its signal and the matrices of its steps."""
    contents, signal = spec.signal.declare(contents)
    for step in spec.steps:
        contents = with_matrix(contents, step)
    view = spec.record(operator, signal.channels, dtype, "")
    return with_block_view(contents, spec.name, _with_fingerprint(contents, spec.name, view))


def prefix_record(contents: Contents, name: str, steps: int) -> tuple[str, ViewRecord]:
    """The name and record of the view that the first `steps` of a path view would be."""
    view = contents.views[name]
    if steps == len(view.steps):
        return name, view
    name = "/".join([view.signal, *view.steps[:steps]])
    operator = MEAN if view.operator == MAX else view.operator
    view = replace(view, operator=operator, steps=view.steps[:steps], stage=f"{VIEW}:{name}")
    return name, _with_fingerprint(contents, name, view)


def _with_fingerprint(contents: Contents, name: str, view: ViewRecord) -> ViewRecord:
    signal, parameters = contents.signals[view.signal], view.parameters
    matrices = [contents.fingerprint_of(contents.graph_stage(step)) for step in view.steps]
    about: list[object] = [signal.fingerprint, signal.channels, signal.channel_names]
    about += [signal.transform, signal.scaling]
    state = fingerprint(name, about, matrices, contents.kept, view.dtype, contents.precision)
    # A smoothing of 0 changes only a regression's values, so other views keep their folders.
    if any(parameters.values()) or (parameters and has_targets(signal.channel_names)):
        state = fingerprint(state, parameters)
    return replace(view, fingerprint=state)
