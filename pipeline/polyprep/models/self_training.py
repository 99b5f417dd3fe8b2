"""Self-training: a model also learns from a teacher's surer answers on rows with no training label.

Validation and test rows may be among those, as they are in SAGN (Sun et al. 2021). Their true
labels are never used: each is in the student's examples twice, once to learn from with the
teacher's answer, and once to be scored on.
"""

from dataclasses import replace

import numpy as np

from polyprep.core.arrays import Positions
from polyprep.inputs.streams import Split
from polyprep.models.kinds import ModelSource, Trainer, WeightedModels
from polyprep.models.learning.devices import borrow_torch
from polyprep.models.learning.examples import Examples, SeedData
from polyprep.models.learning.inputs import SPAN_BYTES, span_bytes, spans
from polyprep.models.learning.metrics import Labels, Scores
from polyprep.models.parts import (
    WeightedParts,
    files_of,
    finished_part,
    fit_part,
    load_part,
    scores_of,
)
from polyprep.runs.models import Fitted, ModelFolder
from polyprep.runs.records import Outcome

_LEAST_POOL = 8_000  # rows that the teacher answers, if there are so many and fewer training rows
_TRUE_SHARE = 0.2  # at least, of a student's training rows; the true ones are repeated to reach it
_LEAST_PATIENCE = 8


def self_training_problem(examples: Examples) -> str | None:
    """Why these examples do not allow it, if they do not."""
    if examples.info.task == "regression":
        return "needs classes, since a regression does not say how sure it is"
    if examples.times is not None:
        return "would learn from rows that are later than the training period"
    return None


def fit_in_rounds(trainer: Trainer, seed: SeedData) -> Fitted:
    """`trainer.fit`, and then --self-training rounds, each taught by the one before.

    They end with the first that does not improve the validation score, which is not kept.
    """
    first = seed.part("round-0")
    best = finished_part(first, trainer.data.progress) or fit_part(first, trainer)
    scores = [best.outcome["valid"]]
    for number in range(1, (trainer.settings.self_training or 0) + 1):
        student = fit_student(seed.part(f"round-{number}"), trainer, teacher=[(1, best)])
        scores.append(student.outcome["valid"])
        if scores[-1] <= scores[-2]:
            break
        best = student
    details = Outcome(importance=best.outcome["importance"])
    if "chosen" in best.outcome:
        details["chosen"] = best.outcome["chosen"]
    return Fitted(
        files=files_of(best),
        valid_scores=scores_of([(1, best)], "valid"),
        test_scores=scores_of([(1, best)], "test") if len(seed.split.test) else None,
        history=best.history(),
        best_epoch=best.outcome["best_epoch"],
        filter=best.filter(),
        details=details | Outcome(rounds=scores),
    )


def fit_student(part: SeedData, like: Trainer, teacher: WeightedParts) -> ModelFolder:
    """A model with the settings of `like`, which also learns from `teacher`."""
    if finished := finished_part(part, like.data.progress):
        return finished
    return fit_part(*_student(like, part, *_sure_answers(like, part, teacher)))


def _sure_answers(
    like: Trainer, seed: SeedData, teacher: WeightedParts
) -> tuple[Positions, Labels]:
    """Store rows with no training label, and the labels of which the teacher is surest."""
    examples = like.data.examples
    known, count = examples.rows[seed.split.train], examples.store.rows
    wanted = min(count, len(known) + max(_LEAST_POOL, len(known)))
    drawn = np.random.default_rng(seed.seed).choice(count, wanted, replace=False)
    pool = np.setdiff1d(drawn, known)
    with borrow_torch(like.data.device, like.settings.threads):
        scores = _scores(like, seed, _load(like, teacher), pool)
    if examples.info.classes:
        labels = _surer_half(scores.argmax(1), scores.max(1))[:, None]
    else:
        labels = np.stack([_surer_half(each > 0.5, abs(each - 0.5)) for each in scores.T], 1)
    sure = ~np.isnan(labels).all(1)
    return pool[sure], labels[sure].astype(examples.labels.dtype)


def _surer_half(answers: Positions, sureness: Scores) -> Labels:
    """`answers`, with NaN for the less sure half of each, so rare classes keep their share."""
    order = np.lexsort([-sureness, answers])
    _, starts, counts = np.unique(answers[order], return_index=True, return_counts=True)
    is_sure = 2 * (np.arange(len(order)) - starts.repeat(counts)) < counts.repeat(counts)
    labels = np.full(len(order), np.nan)
    labels[order[is_sure]] = answers[order[is_sure]]
    return labels


def _scores(like: Trainer, seed: SeedData, models: WeightedModels, rows: Positions) -> Scores:
    views = sorted((view for _, model in models for view in model.views), key=lambda v: v.terms)
    inputs = seed.inputs(views)  # of each view, the most terms that any model reads
    step = SPAN_BYTES // max(model.working_row_bytes for _, model in models) + 1
    room = span_bytes(like.data.headroom.beside(2 * SPAN_BYTES, ""))
    most = room // sum(each.row_bytes for each in inputs.values()) + 1
    scores = []
    for span in spans(rows, max(each.view.chunk_rows for each in inputs.values()), most):
        held = {name: each.read(rows[span]) for name, each in inputs.items()}
        for start in range(0, span.stop - span.start, step):
            values = {name: each[start : start + step] for name, each in held.items()}
            scores.append(np.sum([weight * model.score(values) for weight, model in models], 0))
    return np.concatenate(scores)


def _load(like: Trainer, parts: WeightedParts) -> WeightedModels:
    examples, models = like.data.examples, []
    for weight, part in parts:
        views = examples.views(part.outcome["views"], None)
        source = ModelSource(part, {}, views, examples.info, like.data.device)
        models.append((weight, load_part(source, part.outcome)))
    return models


def _student(
    like: Trainer, seed: SeedData, rows: Positions, labels: Labels
) -> tuple[SeedData, Trainer]:
    """A split whose training rows are the true ones and these, and a trainer for it."""
    examples, (train, valid, test) = like.data.examples, seed.split
    repeats = max(1, round(len(rows) * _TRUE_SHARE / (1 - _TRUE_SHARE) / len(train)))
    true = np.concatenate([valid, test, train.repeat(repeats)])
    rows, labels = np.append(examples.rows[true], rows), np.vstack([examples.labels[true], labels])
    order = np.argsort(rows, kind="stable")
    places = np.argsort(order)  # of each of those rows, once they are ascending
    new_valid, new_test, new_train = np.split(places, [len(valid), len(valid) + len(test)])
    split = Split(np.sort(new_train), new_valid, new_test)
    examples = replace(examples, rows=rows[order], labels=labels[order], roles=None)
    data = replace(like.data, examples=examples, sizes=[len(part) for part in split])
    # A student's epochs have more steps, and its many rows are harder to learn by heart.
    recipe, share = dict(like.recipe), len(train) / len(split.train)
    if patience := recipe.get("patience"):
        recipe["patience"] = max(int(share * patience), min(patience, _LEAST_PATIENCE))
    if "weight_decay" in recipe:
        recipe["weight_decay"] *= share**0.5
    names = [view.name for view in like.views]
    return replace(seed, split=split), type(like)(data, replace(like.settings, **recipe), names)
