"""`polyprep.report`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from polyprep.apply.reporting import decisions, results, spectral, summary
from polyprep.apply.reporting.evidence import Evidence, gather
from polyprep.apply.reporting.markup import Html, element
from polyprep.core.errors import InputError
from polyprep.core.events import Progress, quiet
from polyprep.core.outputs import output_path, replacing
from polyprep.runs.files import REPORT
from polyprep.runs.reader import open_run
from polyprep.settings.apply import ReportSettings

# Each gives None for a run that it does not apply to.
Sections = dict[str, Callable[[Evidence], Html | None]]
_FINDINGS: Sections = {
    "Result": summary.result,
    "Columns that mattered": summary.columns_that_mattered,
    "Decisions": decisions.decisions,
    "Errors": results.errors,
    "Results by label": results.by_label,
}
_DETAILS: Sections = {
    "All scores": results.scores,
    "Views": results.views,
    "Learning curves": results.learning_curves,
    "Learned filters": spectral.filter_responses,
    "Spectral density of the features": spectral.spectral_density,
    "Settings": results.settings,
}
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


@dataclass(frozen=True)
class ReportResult:
    """The result of `report`. `out` is the page that was written."""

    out: str


def report(
    run: str | os.PathLike[str],
    *,
    config: str | os.PathLike[str] | None = None,
    progress: Progress = quiet,
    **options: Any,
) -> ReportResult:
    """Write a finished run's results as one HTML page, which needs no other file.

    If the run's store is at hand, the page also has the columns that mattered, and the score of a
    model that is trained for it without the graph. The other keywords are the flags of
    `polyprep report`.

    Args:
        run: A run folder, or the result of `train`.
        config: A TOML file of settings, which keywords override.
        progress: Called with each progress event and warning.

    Example:
        >>> polyprep.report("runs/shop", out="shop.html")
    """
    settings, opened = ReportSettings.load(config, **options), open_run(run)
    path = output_path(settings.out or opened.path / REPORT)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page: --out {settings.out} must end in .html.")
    page = _page(gather(opened, settings, progress))
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")
    return ReportResult(str(path))


def _page(evidence: Evidence) -> str:
    title = summary.title(evidence)
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        element("title", title),
        element("style", Html((files(__package__) / "page.css").read_text())),
    )
    body = element(
        "body",
        element("h1", title),
        summary.facts(evidence),
        *_sections(_FINDINGS, evidence, "h2"),
        element("h2", "Details of training"),
        *_sections(_DETAILS, evidence, "h3"),
    )
    return f"<!doctype html>\n{element('html', head, body, lang='en')}\n"


def _sections(sections: Sections, evidence: Evidence, heading: str) -> list[Html]:
    drawn = ((name, draw(evidence)) for name, draw in sections.items())
    return [element("section", element(heading, name), each) for name, each in drawn if each]
