"""Which of a run's seeds may score which rows."""

import numpy as np
from numpy.typing import NDArray

from polyprep.apply.prediction.batches import Batch, RowKeys
from polyprep.core.errors import InputError
from polyprep.inputs.labels import TRAIN, UNUSED, VALID
from polyprep.models.learning.metrics import Scores
from polyprep.runs.reader import RunFolder

Roles = NDArray[np.int8]  # (seeds, rows)


class SeedSplits:
    """The splits that some seeds of a run were trained on. Runs of format 1 did not keep them."""

    def __init__(self, run: RunFolder, seeds: list[int], stored_splits: int) -> None:
        self._run, self.seeds = run, seeds
        self.saved = [kept for seed in seeds if (kept := run.seed(seed).evaluation())]
        if self.saved:
            self.differ = not all(map(self.saved[0].has_split_of, self.saved))
        else:
            drawn = run.record.settings["split"] != "default"
            self.differ = len(seeds) > 1 and (drawn or stored_splits > 1)

    def require(self, flag: str, instead: str) -> None:
        if not self.saved:
            raise InputError(
                f"{flag} needs the run's splits and validation scores, and {self._run.path} was "
                f"trained before runs kept them. Train into another --out, or give {instead}."
            )

    def roles(self, keys: RowKeys, is_new: bool = False) -> Roles:
        """Each row's role in each seed's split. New rows have none, whatever their ids."""
        if is_new or not self.saved:
            return np.full((len(self.seeds), len(next(iter(keys.values())))), UNUSED, np.int8)
        asked = self.saved if self.differ else self.saved[:1]
        roles = [saved.roles_of(*keys.values()) for saved in asked]
        return np.broadcast_to(roles, (len(self.seeds), len(roles[0])))

    def weights(self, batch: Batch) -> NDArray[np.float64]:
        """Each seed's share in each row's score, as (seeds, rows).

        Where splits differ, a plain mean would score one seed's test rows with models that trained
        on them. So a row is left to the seeds that saw least of its label.
        """
        seen = exposure(self.roles(batch.keys, batch.is_new or not self.differ))
        chosen = seen == seen.min(0)
        return np.asarray(chosen / chosen.sum(0))

    def mean(self, scores: Scores, batch: Batch) -> Scores:
        """From each seed's scores, as (seeds, rows, outputs), to the rows' own."""
        return np.asarray((scores * self.weights(batch)[:, :, None]).sum(0), scores.dtype)


def exposure(roles: Roles) -> NDArray[np.int64]:
    """2 where a seed trained on a row's label, 1 where it validated on it, and otherwise 0."""
    return np.asarray(2 * (roles == TRAIN) + (roles == VALID))


def chosen_seeds(run: RunFolder, seed: int | None) -> list[int]:
    """The one that `--seed` names, or all."""
    known = run.record.seeds
    if seed not in (None, *known):
        raise InputError(f"{run.path} has no seed {seed}. It has: {', '.join(map(str, known))}.")
    return known if seed is None else [seed]
