"""Whether a run's models can score the rows of a store that they were not trained on."""

from polyprep.core.errors import InputError
from polyprep.runs.records import RunRecord, TrainedView, TrainingStore
from polyprep.store.folder import StoreFolder
from polyprep.store.views import View

_OPERATOR_SETTINGS = "self_loops", "duplicates", "weighted", "transform"
_LIKE = "Precompute it with --like and the run's folder"


def describe_store(store: StoreFolder, first: TrainedView) -> TrainingStore:
    """What a run records of its store."""
    contents = store.contents
    return TrainingStore(
        path=store.path,
        nodes=contents.nodes,
        channels=first.channels,
        channel_names=first.channel_names,
        basis=store.view(first.name).basis,
        self_loops=contents.self_loops,
        duplicates=contents.duplicates,
        weighted=contents.is_weighted(None),
        transform=store.view().transform,
    )


def is_training_store(record: RunRecord, store: StoreFolder) -> bool:
    """Whether `store` holds the very views that the run was trained on, wherever it lies now."""
    return all(_is_stored(view, store) for view in record.views)


def has_training_label_views(record: RunRecord, store: StoreFolder) -> bool:
    """Whether its label views, at least, are those, as after a change of --order or features."""
    return all(_is_stored(view, store) for view in record.views if view.uses_labels)


def _is_stored(view: TrainedView, store: StoreFolder) -> bool:
    return view.name in store.views and store.view(view.name).fingerprint == view.fingerprint


def check_views(record: RunRecord, store: StoreFolder) -> None:
    """Refuse a store whose views, columns, operator or classes differ from the run's."""
    assert record.store is not None
    if is_training_store(record, store):
        return
    if missing := [view.name for view in record.views if view.name not in store.views]:
        raise InputError(
            f"{store.path} lacks views that the run reads: {', '.join(missing)}. {_LIKE}."
        )
    for view in record.views:
        if problem := _column_change(view, store.view(view.name)):
            where = "" if len(record.views) == 1 else f" in the view {view.name}"
            what = "labels" if view.uses_labels else "columns"
            raise InputError(
                f"The {what} of {store.path} differ from the run's{where}: {problem}. "
                f"{_LIKE}, and the same {what}."
            )
        new, old = store.contents.views[view.name].parameters.get("smoothing"), view.smoothing
        # None and 0 differ only in a regression's view, where no label arrives.
        if new != old and (new or old or record.labels.task == "regression"):
            raise InputError(
                f"The view {view.name} of {store.path} averages labels in another way than the "
                f"run's did. {_LIKE}."
            )
    found = describe_store(store, record.views[0])
    for name in _OPERATOR_SETTINGS:
        if (now := found.get(name)) != (before := record.store.get(name)):
            raise InputError(
                f"{store.path} has {name} = {now}, and the run was trained with {before}. "
                f"{_LIKE}, or with the same settings."
            )


def _column_change(trained: TrainedView, view: View) -> str | None:
    if view.channels != trained.channels:
        return f"it has {view.channels:,} and the run has {trained.channels:,}"
    # Arrays have no column names, so there is nothing more to compare when either came from one.
    names = zip(view.channel_names or (), trained.channel_names or (), strict=False)
    for place, (new, old) in enumerate(names, 1):
        if new.casefold() != old.casefold():
            return f"column {place} is {new!r} and was {old!r}"
    return None
