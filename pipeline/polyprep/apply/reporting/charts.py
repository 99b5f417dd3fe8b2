"""Charts as inline SVG images. Legends are HTML, so no user's text passes through matplotlib."""

import base64
import io
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polyprep.apply.reporting.markup import Html, element

# Okabe and Ito's colours, which stay distinct with any common colour blindness.
COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"


def new_chart(x_label: str, y_label: str) -> Axes:
    axes = Figure(figsize=(5.2, 3.2), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def figure(axes: Axes, caption: str, legend: Sequence[object] = ()) -> Html:
    """`legend` names the colours in their order. It is left out if they would repeat."""
    svg, drawing = io.BytesIO(), axes.figure
    assert isinstance(drawing, Figure)
    with matplotlib.rc_context({"svg.hashsalt": "polyprep", "svg.fonttype": "path"}):
        drawing.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
    keys = [
        element("li", element("i", style=f"background:{colour(index)}"), name)
        for index, name in enumerate(legend if len(legend) <= len(COLOURS) else ())
    ]
    image = element("img", src=source, alt=caption)
    return element("figure", element("figcaption", caption), image, element("ul", *keys))


def side_by_side(*figures: Html) -> Html:
    return element("div", *figures, class_="charts")
