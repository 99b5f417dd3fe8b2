"""The 15 images of the filter regression task (He et al. 2021; Guo and Wei 2023)."""

from polyprep.core.events import Progress
from polyprep.core.files import Location
from polyprep.inputs.named.dataset import GITHUB
from polyprep.inputs.named.fetching import fetch
from polyprep.inputs.named.raw import RawFile, RawFiles, data_root

_IMAGES = RawFiles(
    ("filter-images",),
    tuple(RawFile(f"img{number}.jpg") for number in range(1, 17) if number != 4),
    archive=f"{GITHUB}/yuziGuo/FarOptBasis/1e3fdac8ea03b8c98110f740cd79afea9fd4831b"
    "/Regression/BernNet-LearningFilters-image.zip",
)


def filter_images(data_dir: str | None, progress: Progress) -> list[Location]:
    """The image files, downloaded if they are absent."""
    folder = _IMAGES.find(data_root(data_dir))
    fetch(folder, progress)
    return [folder / file.path for file in _IMAGES.files]
