"""What a precompute command asks for, and the contents that would answer it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint, format_1_identities
from polyprep.engine.describing import carry_over, check_source, describe
from polyprep.engine.ingest.nodes import KeptNodes, survey_nodes
from polyprep.engine.like import Likeness
from polyprep.engine.view_choice import parse_view, requested_views, signal_kinds, with_views
from polyprep.inputs.locate import locate
from polyprep.inputs.streams import Inputs, Source, Workspace
from polyprep.inputs.transforms import Floats
from polyprep.nn.bases import find_basis
from polyprep.nn.bases.favard import checked_parameters
from polyprep.runs import reader
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import NODE_WORDS
from polyprep.settings.names import Precision
from polyprep.settings.precompute import PrecomputeSettings, Transform
from polyprep.store.contents import FEATURES, SPECTRAL, Contents
from polyprep.store.manifest import Manifest
from polyprep.views.operators.catalog import is_known

_PLAIN_SETTINGS = "order", "basis", "self_loops", "duplicates", "reorthogonalize"
_HALF_ABOVE_NODES = 50_000_000


@dataclass(frozen=True)
class Job:
    """What is to be made. It has no source when the store holds all that the input would give."""

    contents: Contents
    recurrences: dict[str, Floats] = field(default_factory=dict)  # given γ and √β, by view
    source: Source | None = None
    only_labeled: bool = False
    largest_split: int = 0


class Request:
    """Making one reads none of the input."""

    def __init__(self, settings: PrecomputeSettings) -> None:
        self.likeness = Likeness.of(settings.like) if settings.like else None
        self.settings = settings = self.likeness.settings(settings) if self.likeness else settings
        signal_kinds(settings)
        self._old_identities = False
        self.inputs = self._locate()
        self.root = Location.of(settings.store or f"stores/{self.inputs.name}.zarr")
        self.transform: Transform = settings.transform or self.inputs.transform
        self._favard = None if self.likeness else _favard_parameters(settings)
        self._precision = settings.precision  # None until a store or the graph's size decides
        if settings.precision == "half" and settings.dtype == "float32":
            raise InputError("--precision half stores float16 vectors. Leave out --dtype float32.")
        if settings.directed and not self.inputs.keeps_direction:
            raise InputError(
                f"The files of {self.inputs.name} keep no direction. Leave out --directed."
            )

    @property
    def described(self) -> dict[str, str]:
        """What all views depend on, under the names that the user knows."""
        settings = self.settings
        given = {flag_name(name): getattr(settings, name) for name in _PLAIN_SETTINGS}
        given |= {"--dtype": self._dtype, "--transform": self.transform, "--nodes": self._nodes}
        if self._favard is not None:
            given["Favard's γ and √β"] = fingerprint([np.asarray(p).tolist() for p in self._favard])
        # Format 1 knew none of these, so they are left out at their defaults.
        later = {
            "--precision": self._precision == "half" and "half",
            "--directed": settings.directed,
            "--like": self.likeness and self.likeness.fingerprint,
        }
        given |= {name: value for name, value in later.items() if value}
        return {name: str(value).lower() for name, value in given.items()} | self.inputs.identity

    def meet(self, manifest: Manifest) -> None:
        """Take from a store what the user left open: a store carries on in its own precision."""
        if (latest := manifest.latest) is None:
            return
        is_same_set = latest.dataset == self.inputs.dataset and self.settings.dtype != "float32"
        if self._precision is None and is_same_set and latest.dataset is not None:
            self._precision = latest.precision
        if not self.inputs.identity.items() <= latest.request.items():
            with format_1_identities():
                inputs = self._locate()
            if inputs.identity.items() <= latest.request.items():
                self.inputs, self._old_identities = inputs, True

    def refuse_changes(self, manifest: Manifest) -> None:
        latest, wanted = manifest.latest, self.described
        if latest is None or latest.request == wanted or self.settings.overwrite:
            return
        only_spectral = all(view.operator == SPECTRAL for view in latest.views.values())
        if not (only_spectral and latest.request | {"--directed": "true"} == wanted):
            raise InputError(
                f"{self.root} was {'started' if manifest.pending else 'made'} with other inputs or "
                f"settings: {_changes(latest.request, wanted)}. Add --overwrite to redo "
                "the stages that this affects, or choose another --store."
            )

    def require_unchanged_inputs(self) -> None:
        with self._identities():
            identity = self._locate().identity
        if identity != self.inputs.identity:
            raise InputError(
                f"While the inputs were being read, {_changes(self.inputs.identity, identity)}. "
                "Run the command again once they are complete."
            )

    def views(self, contents: Contents) -> list[str]:
        return self.likeness.views if self.likeness else requested_views(self.settings, contents)

    def extend(self, stored: Contents) -> Job:
        """The job that adds this request's views to contents that came from the same inputs."""
        recurrences = self._recurrences(stored)
        return Job(with_views(stored, self.views(stored), recurrences), recurrences)

    def open(self, workspace: Workspace, manifest: Manifest) -> Job:
        """Read what the input holds. The store's views are kept, as far as the graph allows."""
        with self._identities():
            source = self.inputs.open(workspace)
        source = self.likeness.conform(source) if self.likeness else source
        check_source(source)
        kept = survey_nodes(source, self._nodes == "labeled")
        if self.likeness is not None:
            self.likeness.require_labeled_rows(kept.labeled_left_out)
        contents = self._describe(source, kept)
        held = [each for each in (manifest.current, manifest.pending) if each is not None]
        names = [name for each in held for name in self._still_possible(each, contents)]
        recurrences = self._recurrences(contents)
        contents = with_views(contents, names + self.views(contents), recurrences)
        for each in held:
            contents = carry_over(contents, each)
        return Job(contents, recurrences, source, self._nodes == "labeled", kept.largest_split)

    def _describe(self, source: Source, kept: KeptNodes) -> Contents:
        settings, nodes = self.settings, sum(kind.count for kind in source.types)
        is_giant = self.inputs.dataset is not None and nodes > _HALF_ABOVE_NODES
        precision: Precision = "half" if is_giant and settings.dtype != "float32" else "single"
        self._precision = self._precision or precision
        contents = describe(
            source,
            kept,
            self.transform,
            settings.directed,
            name=self.inputs.name,
            dataset=self.inputs.dataset,
            request=self.described,
            precision=self._precision,
            dtype=self._dtype,
            **{name: getattr(settings, name) for name in _PLAIN_SETTINGS},
        )
        if is_giant and settings.precision is None and self._precision == "half":
            contents.notes.append(
                f"A named set of over {_HALF_ABOVE_NODES // 10**6}M nodes defaults to --precision "
                "half. --precision single is more exact, and takes twice the time and disk."
            )
        return self.likeness.with_signals(contents) if self.likeness else contents

    def _still_possible(self, old: Contents, new: Contents) -> Iterator[str]:
        for name in () if self.likeness else old.views:
            with suppress(InputError):
                if is_known(old, name) and parse_view(new, name):
                    yield name

    def _recurrences(self, contents: Contents) -> dict[str, Floats]:
        if self.likeness or self._favard is None:
            return self.likeness.recurrences if self.likeness else {}
        found = {}
        for name, signal in contents.signals.items():
            if signal.kind == FEATURES:
                found[name] = both = np.zeros((2, contents.order + 1, signal.channels))
                both[0], both[1] = checked_parameters(both[0], contents.order, *self._favard)
        return found

    @property
    def _dtype(self) -> str:
        return self.settings.dtype or ("float16" if self._precision == "half" else "float32")

    @property
    def _nodes(self) -> str:
        nodes = self.settings.nodes
        if nodes is None:
            return "all" if self.settings.dataset is None else "labeled"
        return NODE_WORDS.get(nodes.lower(), "listed") if isinstance(nodes, str) else "listed"

    def _locate(self) -> Inputs:
        return locate(self.settings, self.settings.nodes if self._nodes == "listed" else None)

    @contextmanager
    def _identities(self) -> Iterator[None]:
        with format_1_identities() if self._old_identities else nullcontext():
            yield


def _changes(before: dict[str, str], now: dict[str, str]) -> str:
    def change(name: str) -> str:
        absent = "single" if name == "--precision" else "not given"
        old, new = (values.get(name, absent) for values in (before, now))
        if any(re.search("[0-9a-f]{16}", value) for value in (old, new)):
            return f"{name} has changed"
        return f"{name} was {old} and is now {new}"

    return "; ".join(change(name) for name in before | now if before.get(name) != now.get(name))


def _favard_parameters(settings: PrecomputeSettings) -> tuple[Any, Any] | None:
    basis, given = (
        find_basis(settings.basis),
        {"gamma": settings.gamma, "sqrt_beta": settings.sqrt_beta},
    )
    given = {name: value for name, value in given.items() if value is not None}
    if not basis.learnable:
        if given or settings.from_run:
            raise InputError("gamma, sqrt_beta and --from-run need --basis favard.")
        return None
    if settings.reorthogonalize:
        raise InputError("--reorthogonalize applies only to --basis optbasis.")
    if settings.from_run is None:
        values = basis.resolve(given)
        return values["gamma"], values["sqrt_beta"]
    if given:
        raise InputError("Give Favard's γ and √β in the config or with --from-run, not both.")
    return reader.favard_parameters(settings.from_run)
