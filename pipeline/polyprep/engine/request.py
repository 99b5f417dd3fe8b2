"""What a precompute command asks for, and the contents that would answer it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.engine.describing import carry_over, check_source, describe
from polyprep.engine.ingest.nodes import KeptNodes, survey_nodes
from polyprep.engine.job import Job
from polyprep.engine.like import Template
from polyprep.engine.upgrade import Locate, as_the_store_knows
from polyprep.engine.view_choice import parse_view, requested_views, signal_kinds, with_views
from polyprep.inputs.locate import locate
from polyprep.inputs.streams import Encodings, Source, Workspace
from polyprep.inputs.transforms import Floats
from polyprep.nn.bases import find_basis
from polyprep.nn.bases.favard import checked_parameters
from polyprep.runs import reader
from polyprep.settings.base import flag_name
from polyprep.settings.columns import ColumnSettings
from polyprep.settings.inputs import NODE_WORDS, PART_SETTINGS, InputSettings, listed
from polyprep.settings.names import Precision
from polyprep.settings.precompute import PrecomputeSettings, Transform
from polyprep.store.blueprint import Setting
from polyprep.store.contents import FEATURES, SPECTRAL, Contents
from polyprep.store.manifest import Manifest
from polyprep.store.stages import StoredStages
from polyprep.views.operators.catalog import is_known

_PLAIN_SETTINGS = "order", "basis", "self_loops", "duplicates", "reorthogonalize"
# These name the input, or are recorded in the encodings that they lead to.
_NOT_READING = {
    *("dataset", "data_dir", "graph", "until", *PART_SETTINGS),
    *(setting.name for setting in fields(ColumnSettings)),
} - {"feature_width", "feature_dtype"}
_HALF_ABOVE_NODES = 50_000_000


class Request:
    """The settings of one command, completed from its run and its store. It reads no input yet."""

    def __init__(self, given: dict[str, Any]) -> None:
        like = given.get("like")
        self.template = None if like is None else Template.of_run(like)
        self.settings = settings = PrecomputeSettings(
            **(self.template.settings(given) if self.template else given)
        )
        signal_kinds(settings)
        selection = settings.nodes if self._nodes == "listed" else None
        self._locate: Locate = partial(locate, settings, selection)
        self.inputs = self._locate()
        self.root = Location.of(settings.store or f"stores/{self.inputs.name}.zarr")
        self.transform: Transform = settings.transform or self.inputs.transform
        self._favard = None if self.template else _favard_parameters(settings)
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
        # These count only when set, so that a new setting does not make old stores look changed.
        later = {
            "--precision": self._precision == "half" and "half",
            "--directed": settings.directed,
            "--like": self.template and self.template.fingerprint,
        }
        given |= {name: value for name, value in later.items() if value}
        return {name: str(value).lower() for name, value in given.items()} | self.inputs.identity

    def inherit_from_store(self, manifest: Manifest) -> None:
        """Take from a store what the user left open: a store carries on in its own precision."""
        if (latest := manifest.latest) is None:
            return
        is_same_set = latest.dataset == self.inputs.dataset and self.settings.dtype != "float32"
        if self._precision is None and is_same_set and latest.dataset is not None:
            self._precision = latest.precision
        self._locate, self.inputs = as_the_store_knows(self._locate, self.inputs, latest)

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
        identity = self._locate().identity
        if identity != self.inputs.identity:
            raise InputError(
                f"While the inputs were being read, {_changes(self.inputs.identity, identity)}. "
                "Run the command again once they are complete."
            )

    @property
    def encodings(self) -> Encodings:
        return self.template.blueprint.encodings if self.template else {}

    def views(self, contents: Contents) -> list[str]:
        if self.template:
            return list(self.template.blueprint.views)
        return requested_views(self.settings, contents)

    def extend(self, stored: Contents) -> Job:
        """The job that adds this request's views to contents that came from the same inputs."""
        recurrences = self._recurrences(stored)
        contents = with_views(stored, self.views(stored), recurrences)
        return Job(StoredStages(self.root, contents), recurrences=recurrences)

    def open(self, workspace: Workspace, manifest: Manifest) -> Job:
        """Read what the input holds. The store's views are kept, as far as the graph allows."""
        template, only_labeled = self.template, self._nodes == "labeled"
        if template is None:
            source = self.inputs.open(workspace)
        else:
            fitted = {"inferred": template.blueprint.inferred, "labels": template.labels}
            workspace = replace(workspace, encodings=self.encodings, **fitted)
            source = template.conform(self.inputs.open(workspace))
        check_source(source)
        kept = survey_nodes(source, only_labeled)
        if template is not None:
            template.require_labeled_rows(kept.labeled_left_out)
        contents = self._describe(source, kept)
        held = [each for each in (manifest.current, manifest.pending) if each is not None]
        names = [name for each in held for name in self._still_possible(each, contents)]
        recurrences = self._recurrences(contents)
        contents = with_views(contents, names + self.views(contents), recurrences)
        for each in held:
            contents = carry_over(contents, each)
        stages = StoredStages(self.root, contents)
        return Job(stages, source, only_labeled, kept.largest_split, recurrences)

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
            reading=self._reading,
            precision=self._precision,
            dtype=self._dtype,
            **{name: getattr(settings, name) for name in _PLAIN_SETTINGS},
        )
        if is_giant and settings.precision is None and self._precision == "half":
            contents.notes.append(
                f"A named set of over {_HALF_ABOVE_NODES // 10**6}M nodes defaults to --precision "
                "half. --precision single is more exact, and takes twice the time and disk."
            )
        return self.template.with_signals(contents) if self.template else contents

    def _still_possible(self, old: Contents, new: Contents) -> Iterator[str]:
        for name in () if self.template else old.views:
            with suppress(InputError):
                if is_known(old, name) and parse_view(new, name):
                    yield name

    def _recurrences(self, contents: Contents) -> dict[str, Floats]:
        if self.template or self._favard is None:
            return self.template.blueprint.recurrences if self.template else {}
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

    @property
    def _reading(self) -> dict[str, Setting]:
        """The settings that a later store needs in order to read its input in the same way."""
        reading: dict[str, Setting] = {
            "transform": self.transform,
            "directed": self.settings.directed,
        }
        for setting in fields(InputSettings):
            value = getattr(self.settings, setting.name)
            if setting.name not in _NOT_READING and value is not None and value != setting.default:
                reading[setting.name] = value if isinstance(value, str | int) else listed(value)
        return reading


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
