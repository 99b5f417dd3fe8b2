"""HTML in which a plain string is always text, since labels and names come from users' files."""

from collections.abc import Iterable, Sequence
from html import escape

_UNDEFINED = "–"


class Html(str):
    """Markup. Anything else is escaped on its way into an element."""


def element(tag: str, *children: object, **attributes: str) -> Html:
    given = "".join(f' {key.rstrip("_")}="{escape(value)}"' for key, value in attributes.items())
    end = "" if tag in ("img", "meta") else f"</{tag}>"
    return Html(f"<{tag}{given}>{joined(children)}{end}")


def joined(parts: Iterable[object]) -> Html:
    return Html("".join(part if isinstance(part, Html) else escape(str(part)) for part in parts))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], kind: str = "figures") -> Html:
    head = element("tr", *(element("th", name) for name in header))
    body = (element("tr", *(element("td", cell) for cell in row)) for row in rows)
    whole = element("table", element("thead", head), element("tbody", *body), class_=kind)
    return element("div", whole, class_="scroll")


def note(text: str) -> Html:
    return element("p", text, class_="note")


def number(value: float | None) -> str:
    """Three decimals for a score, and four digits for anything larger or much smaller."""
    if value is None:
        return _UNDEFINED
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.01 <= abs(value) < 10 or not value else f"{value:#.4g}"


def percent(share: float | None) -> str:
    return _UNDEFINED if share is None else f"{share:.1%}"


def bar(share: float | None, full: float = 1) -> Html:
    """A share, and a bar that is full at `full`."""
    meter = [] if share is None else [element("meter", value=f"{share / full:.3f}")]
    return joined([element("span", percent(share), class_="share"), *meter])
