"""`polyprep tune`: a search on validation scores that ends in a config. It scores no test row."""

import json
import os
import tempfile
from contextlib import closing
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from typing import Any, TypedDict

from polyprep.core.errors import InputError, PolyprepError
from polyprep.core.events import Advance, Notice, Progress, quiet
from polyprep.core.files import Location, fingerprint
from polyprep.core.outputs import output_path
from polyprep.inputs.labels import refuse_tags
from polyprep.models.learning.examples import SeedData
from polyprep.models.learning.memory import scratch_folder
from polyprep.models.learning.stopping import DivergedError
from polyprep.models.setup import Setup
from polyprep.nn.bases import find_basis
from polyprep.runs.files import write_json
from polyprep.runs.saving import recorded_settings
from polyprep.settings.inputs import LabelSettings, listed
from polyprep.settings.names import ERROR_METRICS, Metric
from polyprep.settings.train import TrainSettings, TuneSettings

# What a config holds beside the recipe. The seed is among them, since with another one training
# would be tested on rows that the search validated on.
_DATA = "store", "dataset", "model", "views", *(setting.name for setting in fields(LabelSettings))
_PROTOCOL = "split", "seed", "task", "metric", "class_weight", "self_training"


class Trial(TypedDict):
    settings: dict[str, Any]
    valid: float | None  # the mean validation score, or None if it diverged


@dataclass(frozen=True)
class TuneResult:
    """What `tune` found.

    Attributes:
        config: The TOML file that it wrote, for `train`.
        metric: What `valid` measures.
        valid: The best trial's validation score, as a mean over the runs.
        trials: How many there have been.
        settings: The best trial's, with the defaults filled in.
    """

    config: str
    metric: Metric
    valid: float
    trials: int
    settings: dict[str, Any]


def tune(
    *, config: str | os.PathLike[str] | None = None, progress: Progress = quiet, **options: Any
) -> TuneResult:
    """Search for settings of `train` by their validation scores, and write the best as a config.

    Finished trials are kept beside `out`, so the same call carries on, and a larger `trials`
    extends the search.

    Args:
        config: A TOML file, whose `[tune]` table gives settings. Keywords override it.
        progress: Called with each notice and each finished trial.
        **options: The flags of `polyprep tune`, with underscores. A model setting that is given
            is held fixed.

    Example:
        >>> found = polyprep.tune(store="stores/cora.zarr", trials=20, out="cora.toml")
        >>> polyprep.train(config=found.config)
    """
    if find_spec("optuna") is None:
        raise InputError("tune needs Optuna. Install it with: pip install optuna")
    from polyprep.models.search import largest_trials, next_trial

    settings = TuneSettings.load(config, **options)
    setup = Setup(settings, progress)
    refuse_tags(setup.examples.info, settings.task)
    out = output_path(settings.out or f"{setup.store.contents.name}-tuned.toml")
    log, ranges = out.with_suffix(".trials.json"), setup.trainer.search_space()
    space = {name: values for name, values in ranges.items() if getattr(settings, name) is None}
    if out.suffix.lower() != ".toml":
        raise InputError(f"--out {out} must end in .toml.")
    if not space:
        raise InputError("Every setting that tune searches was given. Leave some open.")
    identity, metric = _identity(setup), setup.scorer.metric
    trials = _earlier_trials(out, log, identity, settings.overwrite)
    for largest in largest_trials(space):
        setup.trainer_with(**largest)  # refuses now what would not fit later
    scratch = scratch_folder(settings, setup.store)
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="polyprep-", dir=scratch) as cache:
        seeds = [_without_test(setup.seed_data(seed, Path(cache))) for seed in setup.seeds]
        while len(trials) < settings.trials:
            best = _best(trials, metric)
            detail = "" if best is None else f"best {best['valid']:.4g}"
            progress(Advance("tune", len(trials), settings.trials, "trials", detail))
            tried = [(trial["settings"], _merit(trial, metric)) for trial in trials]
            chosen = next_trial(space, setup.trainer.recipe, tried, settings.seed)
            trials.append({"settings": chosen, "valid": _score(setup, seeds, chosen)})
            write_json(log, {"search": identity, "trials": trials})
    progress(Advance("tune", len(trials), len(trials), "trials"))
    return _write_config(out, setup, trials)


def _without_test(seed: SeedData) -> SeedData:
    return replace(seed, split=seed.split._replace(test=seed.split.test[:0]))


def _identity(setup: Setup) -> str:
    settings, trainer = setup.settings, setup.trainer
    fixed = recorded_settings(settings, {name: getattr(settings, name) for name in trainer.options})
    return fingerprint(fixed, setup.seeds, setup.examples.fingerprints(trainer.views))


def _earlier_trials(out: Path, log: Path, identity: str, overwrite: bool) -> list[Trial]:
    try:
        found = json.loads(log.read_bytes())
        if found["search"] == identity:
            return list(found["trials"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        pass
    for path in out, log:
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists, and is not from a search with this store and these settings. "
                "Choose another --out, or add --overwrite."
            )
    return []


def _score(setup: Setup, seeds: list[SeedData], chosen: dict[str, Any]) -> float | None:
    trainer = setup.trainer_with(replace(setup.data, progress=quiet), **chosen)
    try:
        with closing(trainer):
            return mean(setup.data.valid_score(s, trainer.fit(s).valid_scores) for s in seeds)
    except DivergedError:
        setup.progress(Notice("A trial diverged, and counts as the worst."))
        return None


def _merit(trial: Trial, metric: Metric) -> float:
    """Higher is better."""
    if (valid := trial["valid"]) is None:
        return float("-inf")
    return -valid if metric in ERROR_METRICS else valid


def _best(trials: list[Trial], metric: Metric) -> Trial | None:
    scored = (trial for trial in trials if trial["valid"] is not None)
    return max(scored, key=lambda trial: _merit(trial, metric), default=None)


def _write_config(out: Path, setup: Setup, trials: list[Trial]) -> TuneResult:
    store, metric = setup.store, setup.scorer.metric
    best = _best(trials, metric)
    if best is None or (valid := best["valid"]) is None:
        raise PolyprepError(f"All {len(trials)} trials diverged. Give a lower --learning-rate.")
    recipe = setup.trainer_with(**best["settings"]).recipe
    if recipe.get("order") == 0 and setup.settings.order is None:
        # It is the store's order. As a setting, 0 would also leave out every view of the graph.
        recipe = {name: value for name, value in recipe.items() if name != "order"}
    text = (
        f"# Chosen by `polyprep tune` from {len(trials)} trials.\n"
        f"# Validation {metric} {valid:.4f}, averaged over --runs {len(setup.seeds)}.\n"
    )
    contents, view = store.contents, store.view()
    if contents.dataset and find_basis(contents.basis).adaptive and len(store.views) == 1:
        made_with = {"dataset": contents.dataset, "order": view.order, "dtype": view.dtype}
        made_with |= {"self_loops": contents.self_loops, "transform": view.transform}
        text += _toml("precompute", made_with)
    text += _toml("train", _given(setup.settings) | recipe)
    Location.of(out).write(text.encode())
    return TuneResult(str(out), metric, valid, len(trials), recipe)


def _given(settings: TrainSettings) -> dict[str, str | int]:
    """The settings that say what was trained on and how, where they are not the defaults."""
    values = {name: getattr(settings, name) for name in (*_DATA, *_PROTOCOL)}
    for name in "views", "label_column", "split_column", "unlabeled":
        values[name] = ",".join(listed(values[name])) or None
    return {
        name: value
        for name, value in values.items()
        if isinstance(value, str | int) and value != getattr(TuneSettings, name)
    }


def _toml(table: str, values: dict[str, Any]) -> str:
    """JSON's strings, numbers and booleans are also TOML's."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in values.items())
    return f"\n[{table}]\n{''.join(lines)}"
