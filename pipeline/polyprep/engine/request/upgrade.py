"""The inputs of a format 1 store, which knew a file in an object store by its upload."""

from collections.abc import Callable
from dataclasses import replace

from polyprep.core.upgrade import format_1_identities
from polyprep.inputs.source import Inputs
from polyprep.store.contents import Contents

Locate = Callable[[], Inputs]


def with_recorded_identities(
    locate: Locate, inputs: Inputs, stored: Contents
) -> tuple[Locate, Inputs]:
    """`locate` and its `inputs`, with format 1's identities if those are what `stored` has."""

    @format_1_identities()
    def locate_as_before() -> Inputs:
        found = locate()
        return replace(found, open=format_1_identities()(found.open))

    if not inputs.identity.items() <= stored.request.items():
        before = locate_as_before()
        if before.identity.items() <= stored.request.items():
            return locate_as_before, before
    return locate, inputs
