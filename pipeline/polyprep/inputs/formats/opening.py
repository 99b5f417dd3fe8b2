"""Opens a file of arrays, in whichever format."""

from polyprep.core.errors import InputError
from polyprep.core.files import Location
from polyprep.inputs.arrays.npy import open_npy
from polyprep.inputs.formats import catalog
from polyprep.inputs.formats.members import Members
from polyprep.inputs.formats.numpy_files import npz_members, raw_floats
from polyprep.inputs.formats.tensors import torch_members
from polyprep.settings.columns import ColumnSettings


def open_members(file: Location, name: str, features: ColumnSettings | None) -> Members | None:
    """What the file holds, or None if it is a table. `features` is given for a feature file."""
    if file.is_folder():
        names = [entry for entry in file.children() if not entry.startswith((".", "_"))]
        if not names or not all(entry.endswith(".npy") for entry in names):
            return None
        return {entry.removesuffix(".npy"): open_npy(file / entry) for entry in names}
    width = features and features.feature_width
    found = catalog.find_format(file, name, is_raw=bool(width))
    if features and width:
        if found is catalog.BINARY:
            return {"": raw_floats(file, name, width, features.feature_dtype)}
        if found is not catalog.NPY or open_npy(file).width != width:
            raise InputError(
                f"{name} is {found.name}, not raw floats of that width. Leave out --feature-width."
            )
    if found is catalog.NPY:
        return {"": open_npy(file)}
    if found is catalog.NPZ:
        return npz_members(file, name)
    if found is catalog.TORCH:
        return torch_members(file, name)
    if found in (catalog.MATLAB, catalog.MATRIX_MARKET):
        from polyprep.inputs.formats.scipy_files import matlab_members, matrix_market_members

        return (matlab_members if found is catalog.MATLAB else matrix_market_members)(file, name)
    return None
