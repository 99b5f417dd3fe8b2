"""Labels that are held in an array: which task they pose, and their codes."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyprep.core.errors import InputError
from polyprep.core.files import fingerprint
from polyprep.core.limits import MAX_CLASSES, check_limits
from polyprep.inputs.arrays.npy import FileArray
from polyprep.inputs.arrays.staging import stage
from polyprep.inputs.arrays.streams import require_rows
from polyprep.inputs.labels import LabelInfo
from polyprep.inputs.streams import LabelStream
from polyprep.inputs.workspace import Workspace
from polyprep.settings.names import Metric

FEW_CLASSES = 20
Codes = NDArray[np.floating[Any]]  # (nodes, columns), as `LabelInfo` describes them


@dataclass(frozen=True, kw_only=True)
class ArrayLabels(LabelStream):
    array: FileArray
    is_coded: bool  # If not, the array holds the user's own classes, which are coded as they come.
    signed: bool = False  # The labels are -1 and 1 alone, so -1 is a class: one would pose no task.
    unlabeled: tuple[str, ...] = ()

    def batches(self, start: int, stop: int) -> Iterator[NDArray[Any]]:
        for batch in (_decoded(rows, self.unlabeled) for rows in self.array.rows(start, stop)):
            if self.is_coded:
                yield np.ascontiguousarray(batch, self.dtype)
                continue
            known = batch == batch if self.signed else _is_labelled(batch)
            codes = np.full(batch.shape, np.nan, np.float32)
            classes = np.array(self.info.classes or (0, 1), batch.dtype)
            codes[known] = np.searchsorted(classes, batch[known])
            yield codes


def stage_labels(
    codes: Codes, info: LabelInfo, name: str, workspace: Workspace, keys: Sequence[str] = ()
) -> ArrayLabels:
    """Codes in memory, as a stream. `keys` stand for the columns' names in the fingerprint."""
    staged = stage(codes, name, workspace)
    state = fingerprint(staged.fingerprint, info.task, info.classes, list(keys))
    return ArrayLabels(
        name=name, fingerprint=state, info=info, dtype=codes.dtype.name, array=staged, is_coded=True
    )


def target_dtype(batches: Iterable[NDArray[Any]]) -> str:
    """float32, unless that changes a whole number, or errs by a millionth of a column's range."""
    low, high, error = np.float64(np.inf), np.float64(-np.inf), np.float64(0)
    for batch in batches:
        values = batch.astype(np.float64)
        with np.errstate(over="ignore"):
            errors = np.abs(values - values.astype(np.float32))
        low = np.fmin(low, np.fmin.reduce(values, initial=np.inf))
        high = np.fmax(high, np.fmax.reduce(values, initial=-np.inf))
        error = np.fmax(error, np.fmax.reduce(errors, initial=0))
    is_coarse = (error >= 1) | (error > 1e-6 * np.abs(high - low))
    return "float64" if is_coarse.any() else "float32"


def label_stream(
    array: FileArray,
    nodes: int,
    *,
    columns: Sequence[str] | None = None,
    metric: Metric | None = None,
    evaluator: str | None = None,
    unlabeled: Sequence[str] = (),
) -> ArrayLabels:
    """The labels in an (N,) or (N, tasks) array, which is read once to find the task."""
    if array.dtype.kind not in "biufUS" or len(array.shape) > 2 or array.width == 0:
        raise InputError(
            f"{array.name} holds {array.dtype} values in shape {array.shape}. "
            "Labels are numbers or text, in shape (nodes,) or (nodes, tasks)."
        )
    require_rows(array, nodes)
    check_limits(array.name, channels=array.width)
    names = ["label"] if array.width == 1 else [f"label_{i}" for i in range(array.width)]
    values, labelled, has_minus_one = _distinct(array, unlabeled)
    signed = has_minus_one and values.tolist() == [1]
    info = _task(array, np.array([-1, 1]) if signed and array.width == 1 else values, labelled)
    info = replace(info, columns=tuple(columns or names), metric=metric, evaluator=evaluator)
    dtype = "float32"
    if info.task == "regression":
        dtype = target_dtype(_decoded(rows, unlabeled) for rows in array.rows(0, nodes))
    details = [*unlabeled] if dtype == "float32" else [*unlabeled, dtype]
    return ArrayLabels(
        name=array.name,
        fingerprint=fingerprint(array.fingerprint, info.columns, metric, evaluator, *details),
        dtype=dtype,
        seekable=array.seekable,
        info=info,
        array=array,
        is_coded=info.task == "regression",
        signed=signed,
        unlabeled=tuple(unlabeled),
    )


def are_quantities(values: Collection[Any], labelled: int) -> bool:
    """Whether distinct whole numbers are targets of a regression, and not classes.

    They are if few of them repeat, or if they go well below zero, as ratings of -10 to 10 do.
    """
    is_scale = sum(not isinstance(value, str) and value < -1 for value in values) >= 3
    return is_scale or len(values) > min(MAX_CLASSES, max(FEW_CLASSES, labelled // 2))


def _task(array: FileArray, values: NDArray[Any], labelled: int) -> LabelInfo:
    if values.dtype.kind == "U":
        if array.width > 1 or len(values) > MAX_CLASSES:
            raise InputError(
                f"{array.name} holds text, so it must be one column of at most "
                f"{MAX_CLASSES:,} classes."
            )
    elif array.width > 1:
        return LabelInfo("multilabel" if np.isin(values, (0, 1)).all() else "regression")
    elif (values % 1).any() or are_quantities(values, labelled):
        return LabelInfo("regression")
    classes = [int(value) if isinstance(value, float) else value for value in values.tolist()]
    return LabelInfo("binary" if len(classes) == 2 else "multiclass", classes=tuple(classes))


def _distinct(array: FileArray, unlabeled: Sequence[str]) -> tuple[NDArray[Any], int, bool]:
    """The sorted values, cut off just past MAX_CLASSES; the count of labels; whether -1 occurs."""
    has_minus_one = False
    values, labelled = _decoded(np.empty(0, array.dtype.newbyteorder("=")), unlabeled), 0
    for batch in (_decoded(rows, unlabeled) for rows in array.rows(0, array.shape[0])):
        known = batch[_is_labelled(batch)]
        if known.dtype.kind == "f" and np.isinf(known).any():
            raise InputError(f"{array.name} holds an infinite label. Mark unlabelled nodes by NaN.")
        labelled += len(known)
        has_minus_one |= batch.dtype.kind in "if" and bool((batch == -1).any())
        if len(values) <= MAX_CLASSES:
            values = np.union1d(values, known)[: MAX_CLASSES + 1]
    return values, labelled, has_minus_one


def _decoded(batch: NDArray[Any], unlabeled: Sequence[str]) -> NDArray[Any]:
    """Text or numbers, with blanks or NaN for the values of --unlabeled."""
    batch = np.strings.decode(batch, "utf-8") if batch.dtype.kind == "S" else batch
    if not unlabeled:
        return batch
    if batch.dtype.kind == "U":
        return np.where(np.isin(batch, unlabeled), "", batch)
    try:
        numbers = np.array(unlabeled, batch.dtype if batch.dtype.kind == "f" else np.float64)
    except ValueError:
        raise InputError("The labels are numbers, so --unlabeled must list numbers.") from None
    return np.where(np.isin(batch, numbers), np.nan, batch)


def _is_labelled(batch: NDArray[Any]) -> NDArray[np.bool_]:
    known = batch != "" if batch.dtype.kind == "U" else (batch != -1) & (batch == batch)
    return np.asarray(known)
