"""Choosing the next trial of `tune`, with Optuna."""

from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution

from polyprep.core.files import fingerprint

_RANDOM_TRIALS = 6


def next_trial(
    space: dict[str, BaseDistribution],
    defaults: dict[str, Any],
    tried: list[tuple[dict[str, Any], float]],
    seed: int,
) -> dict[str, Any]:
    """A function of the earlier trials and their merits, so a resumed search takes the same path.

    The first is the defaults, so that a search cannot end below them.
    """
    if not tried:
        return {name: _tidy(defaults[name], space[name]) for name in space}
    study = _study(int(fingerprint(seed, len(tried))[:8], 16))
    for params, merit in tried:
        study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=merit))
    return {name: _tidy(value, space[name]) for name, value in study.ask(space).params.items()}


def largest_trials(space: dict[str, Any]) -> list[dict[str, Any]]:
    """Those that take the most memory."""
    widest = {"hidden": max(space["hidden"].choices)} if "hidden" in space else {}
    if "head" not in space:
        return [widest]
    return [widest | {"head": head} for head in space["head"].choices]


def _study(seed: int) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=sampler, direction="maximize")
    finally:
        optuna.logging.set_verbosity(verbosity)


def _tidy(value: Any, among: BaseDistribution) -> Any:
    """Two digits are all that a search can tell apart, and they keep the config readable."""
    if not isinstance(among, FloatDistribution):
        return value
    return min(max(float(f"{value:.2g}"), among.low), among.high)
