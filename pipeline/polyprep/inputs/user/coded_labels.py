"""Labels as an earlier run would have coded them, and as torch codes a missing one."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.sizes import counted
from polyprep.inputs.arrays.labels import Codes, target_dtype
from polyprep.inputs.labels import IGNORE_INDEX, LabelInfo
from polyprep.inputs.streams import LabelStream

_TRUTHS = {"true": "1", "false": "0"}


def has_ignore_index(labels: LabelStream, count: int) -> bool:
    """Whether -100 stands among the codes of classes, or among the 0 and 1 of several tasks."""
    info = labels.info
    if info.classes[:1] == (IGNORE_INDEX,):
        codes: Any = info.classes[1:]
        return len(codes) > 1 and codes[0] >= -1 and codes[-1] < 2 * len(codes)
    if info.task != "regression" or len(info.columns) == 1:
        return False
    found = False
    for batch in labels.batches(0, count):
        if not (np.isin(batch, (0, 1, IGNORE_INDEX)) | np.isnan(batch)).all():
            return False
        found = found or IGNORE_INDEX in batch
    return found


def recode(codes: Codes, info: LabelInfo, known: LabelInfo, name: str) -> tuple[Codes, list[str]]:
    """`codes`, which mean what `info` says, as `known` would have them. Also gives warnings."""
    if known.classes and codes.shape[1] == len(known.classes) > 1:  # one-hot
        classes = np.where(codes.max(axis=1) > 0, codes.argmax(axis=1), np.nan)
        return classes[:, None].astype(np.float32), []
    if codes.shape[1] != (1 if known.classes else len(known.columns)):
        raise InputError(
            f"{name} has {counted(codes.shape[1], 'label column')}, and the run was trained on "
            f"{', '.join(known.columns)}. Name those with --label-column."
        )
    if len(known.columns) > 1 and not known.classes:
        own, wanted = list(map(_spelling, info.columns)), list(map(_spelling, known.columns))
        return codes[:, list(map(own.index, wanted))] if {*own} == {*wanted} else codes, []
    filled = ~np.isnan(codes[:, 0])
    distinct, places = np.unique(codes[filled, 0], return_inverse=True)
    values = [info.classes[int(code)] if info.classes else code for code in distinct.tolist()]
    meanings = _classes(values, known) if known.classes else _quantities(values, name)
    recoded = np.full(codes.shape, np.nan)
    recoded[filled, 0] = meanings[places]
    recoded = recoded.astype(target_dtype([recoded]))
    if not len(unseen := np.flatnonzero(np.isnan(meanings))):
        return recoded, []
    if len(unseen) == len(values):
        raise InputError(
            f"No label in {name} is one of the run's classes. It has {values[0]!r}, and the run "
            f"has {', '.join(map(repr, known.classes[:12]))}."
        )
    warning = (
        f"{counted(int(np.isin(places, unseen).sum()), 'label')} in {name}, such as "
        f"{values[unseen[0]]!r}, are of a class that the run never saw, and count as unlabelled."
    )
    return recoded, [warning]


def _classes(values: list[Any], known: LabelInfo) -> NDArray[np.float64]:
    exact = {str(value): code for code, value in enumerate(known.classes)}
    loose = {_spelling(value): code for code, value in enumerate(known.classes)}
    return np.array([exact.get(str(v), loose.get(_spelling(v), np.nan)) for v in values], float)


def _quantities(values: list[Any], name: str) -> NDArray[np.float64]:
    try:
        return np.array(values, np.float64)
    except ValueError as error:
        raise InputError(
            f"The run predicts numbers, and a label in {name} is none: {error}."
        ) from None


def _spelling(value: object) -> str:
    """`7.0` is `7`, `True` is `1`, and `Visits` is `visits`."""
    text = re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip().casefold())
    return _TRUTHS.get(text, text)
