"""`polyprep.report`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from polyprep.apply.reporting import decisions, results, spectral
from polyprep.apply.reporting.markup import Html, element, note
from polyprep.core.errors import InputError
from polyprep.core.events import Advance, Progress, quiet
from polyprep.core.outputs import output_path, replacing
from polyprep.runs.reader import REPORT, RunFolder, open_run
from polyprep.settings.report import ReportSettings

# Each gives None for a run that it does not apply to.
_SECTIONS: dict[str, Callable[[RunFolder], Html | None]] = {
    "Scores": results.scores,
    "Decisions": decisions.decisions,
    "Views": results.views,
    "Learning curves": results.learning_curves,
    "Learned filters": spectral.filter_responses,
    "Spectral density of the features": spectral.spectral_density,
    "Results by label": results.by_class,
    "Settings": results.settings,
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class ReportResult:
    out: str


def report(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ReportResult:
    """Write the HTML page of a finished run. It needs neither the store nor the graph."""
    settings, opened = ReportSettings.load(config, **options), open_run(run)
    path = output_path(settings.out or opened.path / REPORT)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page: --out {settings.out} must end in .html.")
    progress(Advance("report", 0, 1, "pages"))
    with replacing(path) as partial:
        partial.write_text(_page(opened), encoding="utf-8", errors="replace")
    progress(Advance("report", 1, 1, "pages"))
    return ReportResult(str(path))


def _page(run: RunFolder) -> str:
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        element("title", f"{run.record.name}: polyprep report"),
        element("style", Html((files(__package__) / "page.css").read_text())),
    )
    sections = [
        element("section", element("h2", title), content)
        for title, draw in _SECTIONS.items()
        if (content := draw(run)) is not None
    ]
    body = element("body", element("h1", run.record.name), note(_summary(run)), *sections)
    return f"<!doctype html>\n{element('html', head, body, lang='en')}\n"


def _summary(run: RunFolder) -> str:
    settings = run.record.settings
    model = [
        f"{key} {settings[key]}"
        for key in ("model", "basis", "order", "head", "split")
        if settings.get(key) is not None
    ]
    return f"polyprep {run.record.command}: {', '.join(model)}. Run {run.path.resolve().name}."
