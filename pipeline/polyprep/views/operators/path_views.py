"""Earlier names, until their users have moved."""

from polyprep.store.contents import ViewRecord
from polyprep.views.paths.steps import with_path_view

__all__ = ["step_title", "with_path_view"]


def step_title(view: ViewRecord) -> str:
    return f"paths: {view.signal}"
