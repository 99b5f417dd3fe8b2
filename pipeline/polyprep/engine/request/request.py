"""What a precompute command asks for, and whether a store was made for the same."""

import re
from functools import partial
from typing import Any

import numpy as np

from polyprep.core.arrays import Floats
from polyprep.core.errors import InputError
from polyprep.core.files import Location, fingerprint
from polyprep.engine.like.template import Template, reading_settings
from polyprep.engine.request.upgrade import Locate, with_recorded_identities
from polyprep.engine.request.view_choice import node_views, row_views, signal_kinds
from polyprep.inputs.locate import locate
from polyprep.nn.bases import find_basis
from polyprep.nn.bases.favard import checked_parameters
from polyprep.runs import reader
from polyprep.settings.base import flag_name
from polyprep.settings.inputs import NODE_WORDS, listed
from polyprep.settings.names import Precision
from polyprep.settings.precompute import PrecomputeSettings, Transform
from polyprep.store.contents import Contents
from polyprep.store.manifest import Manifest
from polyprep.store.records import FEATURES, HISTORY, SPECTRAL
from polyprep.views.history.signal import histories

_PLAIN_SETTINGS = "order", "basis", "self_loops", "duplicates", "reorthogonalize"
_HALF_ABOVE_NODES = 50_000_000


class Request:
    """The settings of one command, completed from its run and its store. It reads no input yet."""

    def __init__(self, given: dict[str, Any]) -> None:
        like = given.get("like")
        self.template = None if like is None else Template.of_run(like)
        given = self.template.settings(given) if self.template else given
        if given.get("from_run") and "order" not in given:
            given = {"order": len(reader.favard_parameters(given["from_run"])[0]) - 1} | given
        if "links" in given and not given.keys() & {"edges", "graph"}:
            # Spectral hops over shared values only dilute a model: the paths carry what they hold.
            given = {"order": 0} | given
        self.settings = settings = PrecomputeSettings(**given)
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
            "--snapshots": settings.snapshots,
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
        self._locate, self.inputs = with_recorded_identities(self._locate, self.inputs, latest)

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

    def check_first_rows(self) -> None:
        """Refuse what a look at the start of each file shows to be wrong."""
        if self.template:
            self.template.check_first_rows(self.inputs)
        else:
            self.inputs.check({}, {})

    @property
    def wants_histories(self) -> bool:
        """Dated rows want them too, but only the input shows whether there are any."""
        if self.template:
            return bool(self.template.blueprint.events)
        kinds, patterns = signal_kinds(self.settings), ",".join(listed(self.settings.views))
        return bool(
            {HISTORY, "all"} & set(kinds) or HISTORY in patterns or self._names_edge_columns
        )

    def views(self, contents: Contents) -> list[str]:
        if self.template:
            return list(self.template.blueprint.views)
        if contents.row_table is not None:
            return row_views(self.settings, contents)
        if self.settings.snapshots:
            raise InputError(
                "--snapshots is for dated rows: give --labels a table with the --time-column."
            )
        names = node_views(self.settings, contents)
        if self._names_edge_columns and self.settings.signals is None is self.settings.views:
            names += [name for name in histories(contents) if name not in names]
        return names

    def choose_precision(self, nodes: int) -> list[str]:
        """Choose a precision if the user and the store left it open, and give any note on it."""
        is_giant = self.inputs.dataset is not None and nodes > _HALF_ABOVE_NODES
        default: Precision = "half" if is_giant and self.settings.dtype != "float32" else "single"
        self._precision = self._precision or default
        if not (is_giant and self.settings.precision is None and self._precision == "half"):
            return []
        return [
            f"A named set of over {_HALF_ABOVE_NODES // 10**6}M nodes defaults to --precision "
            "half. --precision single is more exact, and takes twice the time and disk."
        ]

    @property
    def choices(self) -> dict[str, Any]:
        """The fields of a store's contents that the request decides."""
        return {name: getattr(self.settings, name) for name in _PLAIN_SETTINGS} | {
            "name": self.inputs.name,
            "dataset": self.inputs.dataset,
            "request": self.described,
            "reading": reading_settings(self.settings, self.transform),
            "precision": self._precision,
            "dtype": self._dtype,
        }

    @property
    def only_labeled(self) -> bool:
        return self._nodes == "labeled"

    def recurrences(self, contents: Contents) -> dict[str, Floats]:
        """By view, the γ and √β that are given, and not worked out from the graph."""
        if self.template or self._favard is None:
            return self.template.blueprint.recurrences if self.template else {}
        found = {}
        for name, signal in contents.signals.items():
            if signal.kind == FEATURES:
                found[name] = both = np.zeros((2, contents.order + 1, signal.channels))
                both[0], both[1] = checked_parameters(both[0], contents.order, *self._favard)
        return found

    @property
    def _names_edge_columns(self) -> bool:
        return [name.lower() for name in listed(self.settings.edge_columns)] not in ([], ["none"])

    @property
    def _dtype(self) -> str:
        return self.settings.dtype or ("float16" if self._precision == "half" else "float32")

    @property
    def _nodes(self) -> str:
        nodes = self.settings.nodes
        if nodes is None:
            return "all" if self.settings.dataset is None else "labeled"
        return NODE_WORDS.get(nodes.lower(), "listed") if isinstance(nodes, str) else "listed"


def _changes(before: dict[str, str], now: dict[str, str]) -> str:
    def change(name: str) -> str:
        absent = "single" if name == "--precision" else "not given"
        old, new = (values.get(name, absent) for values in (before, now))
        if any(re.search("[0-9a-f]{16}", value) for value in (old, new)):
            return f"{name} has changed"
        return f"{name} was {old} and is now {new}"

    return "; ".join(change(name) for name in before | now if before.get(name) != now.get(name))


def _favard_parameters(settings: PrecomputeSettings) -> tuple[Any, Any] | None:
    basis = find_basis(settings.basis)
    given = {"gamma": settings.gamma, "sqrt_beta": settings.sqrt_beta}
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
