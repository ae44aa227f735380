"""What all the charts share: their look, and their way into the page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from bigs.report.text import number

BLUE, ORANGE, GREY = "#2563b0", "#d9730d", "#b6bfcb"
PALETTE = (BLUE, ORANGE, "#1b9473", "#c2457d", "#7b5cc4", "#8c6d31", "#3aa8d0", "#5b6675")
_STYLE = {
    "text.parse_math": False,  # a name may contain dollar signs
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "bigs",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 8.5,
    "text.color": "#1d2733",
    "axes.labelcolor": "#5b6675",
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#eceff3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#5b6675",
    "ytick.labelcolor": "#5b6675",
    "legend.frameon": False,
}


@contextlib.contextmanager
def page_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def new_chart(x_label: str, y_label: str, size: tuple[float, float] = (4.6, 3.1)) -> Axes:
    return Figure(size, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def fit_y_scale(axes: Axes, values: Sequence[float]) -> None:
    """Logarithmic where one huge value would flatten the others."""
    if 0 < 100 * min(values) < max(values):
        axes.set_yscale("log")
        label_plainly(axes.yaxis)


def label_plainly(axis: Axis) -> None:
    """For a logarithmic axis, whose own labels are mathtext."""
    axis.set_major_formatter(lambda value, _: number(value))
    axis.set_minor_formatter(NullFormatter())


def as_image(axes: Axes) -> str:
    """A data URL. As an image, an SVG keeps its ids and its styles to itself."""
    out = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(out, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()
