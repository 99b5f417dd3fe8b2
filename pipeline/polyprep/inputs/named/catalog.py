"""The data sets that are known by name."""

import difflib
import os
import re
from dataclasses import dataclass

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.named import geom_gcn, heterophilous, igb, linkx, mag, ogb, planetoid
from polyprep.inputs.named.dataset import Dataset
from polyprep.inputs.named.raw import data_root, name_key
from polyprep.settings.inputs import DatasetsSettings

_DATASETS: list[Dataset] = [
    d
    for family in (planetoid, geom_gcn, heterophilous, linkx, ogb, mag, igb)
    for d in family.DATASETS
]
_BY_KEY = {name_key(name): d for d in _DATASETS for name in d.raw.folders}
_SCHOOL = re.compile(r"(?:fb100)?([a-z]+\d{1,2})")


@dataclass(frozen=True)
class Listing:
    """One entry of `datasets()`: a named data set, its published size and its place on disk."""

    name: str
    family: str
    nodes: int
    edges: int
    channels: int
    on_disk: bool
    folder: str
    downloads: bool  # False if its files must be fetched by hand


def datasets(*, config: str | os.PathLike[str] | None = None, **options: object) -> list[Listing]:
    """List the data sets that `precompute(dataset=...)` knows by name. Nothing is downloaded.

    Args:
        config: A TOML file of settings.
        **options: `data_dir`, the folder in which to look for their files.

    Example:
        >>> [each.name for each in polyprep.datasets(data_dir="data") if each.on_disk]
        ['cora']
    """
    root = data_root(DatasetsSettings.load(config, **options).data_dir)
    return [_listing(dataset, root) for dataset in _DATASETS]


def find_dataset(name: str) -> Dataset:
    if (key := name_key(name)) in _BY_KEY:
        return _BY_KEY[key]
    if school := _SCHOOL.fullmatch(key):
        return linkx.school(school[1])
    close = difflib.get_close_matches(key, _BY_KEY, n=1)
    hint = f" Did you mean {_BY_KEY[close[0]].name}?" if close else ""
    raise InputError(
        f"There is no data set named {name!r}.{hint} `polyprep datasets` lists them; "
        "for your own files, use --edges and --features."
    )


def canonical_name(name: str) -> str:
    """The one spelling of a data set's name that stores and runs carry."""
    return find_dataset(name).name


def _listing(dataset: Dataset, root: Location) -> Listing:
    assert dataset.size is not None
    folder = dataset.raw.find(root)
    return Listing(
        dataset.name,
        dataset.family,
        *dataset.size,
        on_disk=folder.is_complete(),
        folder=str(folder.location),
        downloads=not dataset.raw.files[0].by_hand,
    )
