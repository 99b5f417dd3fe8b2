"""How scores become yes-or-no decisions. These settings do not change a model."""

from dataclasses import dataclass

from polyprep.settings.base import Settings, Values, option


@dataclass(frozen=True, kw_only=True)
class DecisionSettings(Settings):
    heading = "Decisions"

    threshold: str | float | None = option(
        None,
        "A binary task's threshold, picked on validation: for the best F1 (the default), or for a "
        "wanted precision or recall, such as precision=0.9.",
        metavar="f1|precision=P|recall=R",
    )
    top_k: Values | None = option(
        None,
        "Report a binary task's precision and recall among the K highest scores. Default: 100.",
        metavar="K[,K]",
    )
