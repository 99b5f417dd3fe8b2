"""HTML in which a plain string is always text, since labels and names come from users' files."""

from collections.abc import Iterable, Sequence
from html import escape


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
