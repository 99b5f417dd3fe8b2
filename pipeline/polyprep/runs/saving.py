"""Starting a run folder, so that the same command carries on after an interruption."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from polyprep.core.errors import InputError
from polyprep.core.events import Notice, Progress
from polyprep.core.files import PARTIAL, Location, fingerprint
from polyprep.core.locks import locked
from polyprep.core.outputs import output_path
from polyprep.inputs.labels import refuse_tags
from polyprep.runs.decisions import parse_top_k
from polyprep.runs.files import (
    BLUEPRINT,
    EPOCHS,
    LABEL_VIEWS,
    RECORD,
    REPORT,
    STORE_ARRAYS,
    Arrays,
    DamagedRunError,
    pack_arrays,
    write_sealed,
)
from polyprep.runs.reader import RunFolder, read_run
from polyprep.runs.records import Decisions, RunRecord, TrainedView
from polyprep.runs.upgrade import FORMAT, add_checksums
from polyprep.settings.base import flag_name
from polyprep.settings.fitting import DecisionSettings, FitSettings, ProtocolSettings
from polyprep.store.folder import StoreFolder
from polyprep.store.polynomials import COEFFICIENTS

_LOCK = "run.lock"


def recorded_settings(settings: ProtocolSettings, recipe: Mapping[str, Any]) -> dict[str, Any]:
    """Those that shape a model. Inputs are recorded by fingerprint, so that they may move."""
    names = [s.name for s in fields(ProtocolSettings) if s.name not in ("device", "runs")]
    return {name: getattr(settings, name) for name in names} | dict(recipe)


def recorded_decisions(settings: DecisionSettings) -> Decisions:
    return {"threshold": settings.threshold, "top_k": parse_top_k(settings.top_k)}


def earlier_defaults(out: str | None, record: RunRecord) -> dict[str, Any]:
    """The defaults that the run in `out` began with, if `record` differs from it by nothing else.

    So a run carries on as it began, even after an upgrade has changed a default.
    """
    try:
        earlier = read_run(Path(out).expanduser()).record if out else record
    except InputError:  # there is no run, or `start_run` will say what is wrong with it
        return {}
    left_open = set(record.defaults) & set(earlier.defaults) & set(earlier.settings)
    kept = {n: earlier.settings[n] for n in left_open if earlier.settings[n] != record.settings[n]}
    return {} if _changes(earlier, replace(record, settings=record.settings | kept)) else kept


@contextmanager
def start_run(
    settings: FitSettings, record: RunRecord, store: StoreFolder | None, progress: Progress
) -> Iterator[RunFolder]:
    """Make the run folder or take up an earlier one, and keep other commands out of it."""
    files = {} if store is None else _store_files(store, record.views)
    mark = fingerprint(record.command, record.settings, record.inputs)[:8]
    out = settings.out or f"runs/{record.name}-{mark}"
    output_path(out)  # refuses a URL
    path = Path(out).expanduser()
    earlier = _earlier_run(path, settings.overwrite)  # before the lock adds a file to the folder
    if earlier is None or _changes(earlier.record, record):
        refuse_tags(record.labels, record.settings["task"])
    path.mkdir(parents=True, exist_ok=True)
    busy = f"Another command is training into {path}. Wait for it, or choose another --out."
    with locked(path / _LOCK, busy):
        for partial in _partials(path):
            partial.unlink()
        earlier = _earlier_run(path, settings.overwrite)
        if earlier is not None and _is_same_run(earlier, record, settings.overwrite):
            _take_up(earlier, record, settings.overwrite, progress)
        else:
            _clear(path)
        write_sealed(path / RECORD, _as_json(record), files)
        yield read_run(path)


def _store_files(store: StoreFolder, views: list[TrainedView]) -> dict[str, bytes]:
    """What a run needs to know of its store, in order to score another and to have one made."""
    arrays: Arrays = {}
    for place, view in enumerate(views):
        if view.polynomials:
            stored, prefix = store.spectral_view(view.name), f"{view.name}/" if place else ""
            arrays |= {prefix + name: getattr(view.polynomials, name) for name in COEFFICIENTS}
            arrays |= {f"{prefix}offset": stored.offset, f"{prefix}scale": stored.scale}
    blueprint = store.blueprint(view.name for view in views).to_json()
    return {STORE_ARRAYS: pack_arrays(arrays), BLUEPRINT: json.dumps(blueprint).encode()}


def _as_json(record: RunRecord) -> dict[str, Any]:
    values: dict[str, Any] = {"format": FORMAT} | asdict(record)
    for view in values["views"]:  # the polynomials themselves go to store.safetensors
        view["is_spectral"] = view.pop("polynomials") is not None
    return values


def _earlier_run(path: Path, overwrite: bool) -> RunFolder | None:
    """None if there is nothing to carry on. Refuses a folder that is not polyprep's."""
    if not (path / RECORD).is_file():
        ours = {path / _LOCK, path / STORE_ARRAYS, path / BLUEPRINT, *_partials(path)}
        if (path.is_file() or set(path.glob("*")) - ours) and not (overwrite and _has_seeds(path)):
            raise InputError(
                f"{path} exists and is not a run. Choose a new or empty folder for --out."
            )
        return None
    try:
        return read_run(path)
    except DamagedRunError:
        # Other programs write a run.json too.
        if overwrite and (_has_seeds(path) or (path / STORE_ARRAYS).exists()):
            return None
        raise


def _is_same_run(earlier: RunFolder, record: RunRecord, overwrite: bool) -> bool:
    changes = _changes(earlier.record, record)
    # A run that saved nothing, as when it diverged at once, has nothing to protect.
    if changes and not overwrite and any(earlier.path.glob("seed-*/*")):
        raise InputError(
            f"{earlier.path} holds another run: {'; '.join(changes)}. "
            "Choose another --out, or add --overwrite to replace it."
        )
    return not changes


def _take_up(earlier: RunFolder, record: RunRecord, overwrite: bool, progress: Progress) -> None:
    """Check what the earlier commands trained. With `overwrite`, damaged seeds start again."""
    for seed in _seeds_in(earlier.path):
        folder = earlier.seed(seed)
        try:
            if folder.is_finished:
                folder.check()
            add_checksums(folder.path, folder.run_format)
        except DamagedRunError:
            if not overwrite:
                raise
            progress(Notice(f"Seed {seed} was damaged, and starts again."))
            Location.of(folder.path).remove()
    # `predict` and `report` use only the seeds of the latest command.
    trained = sum(earlier.seed(seed).is_finished for seed in earlier.record.seeds)
    if trained > (asked := len(record.seeds)):
        text = f"{earlier.path} had {trained} trained seeds, and now uses {asked}."
        progress(Notice(f"{text} --runs {trained} brings the others back."))


def _clear(path: Path) -> None:
    seeds = [f"seed-{seed}" for seed in _seeds_in(path)]
    for name in *seeds, LABEL_VIEWS, STORE_ARRAYS, BLUEPRINT, REPORT:
        Location.of(path / name).remove()


def _seeds_in(path: Path) -> list[int]:
    numbers = (folder.name.removeprefix("seed-") for folder in path.glob("seed-*"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def _has_seeds(path: Path) -> bool:
    return any(path.glob(f"seed-*/{EPOCHS}"))


def _partials(path: Path) -> list[Path]:
    """What a killed command may have left half written."""
    names = RECORD, STORE_ARRAYS, BLUEPRINT, "seed-*/*"
    return [file for name in names for file in path.glob(f"{name}.*{PARTIAL}")]


def _changes(old: RunRecord, new: RunRecord) -> list[str]:
    if old.command != new.command:
        return [f"it was made by {old.command}"]
    if old.model != new.model:
        return [f"--model was {old.model} and is now {new.model}"]
    before, now = (",".join(view.name for view in record.views) for record in (old, new))
    if before != now:
        return [f"--views was {before} and is now {now}"]
    return [
        f"{name} changed" for name, state in new.inputs.items() if old.inputs.get(name) != state
    ] + [
        f"{flag_name(name)} was {old.settings.get(name)} and is now {new.settings.get(name)}"
        for name in new.settings | old.settings
        if old.settings.get(name) != new.settings.get(name)
    ]
