"""The page's charts, as SVG images: costs, penalty paths, ROC curves, residuals, sweeps and the workers' timeline."""

import base64
import contextlib
import io
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import cycle
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, NullFormatter

from bigs.api.summary import ranked, spell_value, swept_keys
from bigs.report.text import METRIC_NAMES, chart_label, number
from bigs.store.jobs import MAX_ACTIVITIES, Activity
from bigs.training.results import SettingReport, StageReport
from bigs.validation.metrics import LOWER_IS_BETTER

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
    "axes.formatter.useoffset": False,
    "grid.color": "#eceff3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#5b6675",
    "ytick.labelcolor": "#5b6675",
    "legend.frameon": False,
}
_OTHER_SETTINGS = 20
_POINTS = 400
_LISTED = 25
_TICKS = 8
_FAR_OFF = 1e100  # a nearly diverged setting's score can overflow an axis
_WORKERS = 24
_COLOURS = {"task": BLUE, "merge": ORANGE}


@contextlib.contextmanager
def page_style() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        yield


def _new_chart(x_label: str, y_label: str, size: tuple[float, float] = (4.6, 3.1)) -> Axes:
    return Figure(size, layout="constrained").add_subplot(xlabel=x_label, ylabel=y_label)


def _fit_y_scale(axes: Axes, values: Sequence[float]) -> None:
    """Logarithmic where one huge value would flatten the others."""
    if 0 < 100 * min(values) < max(values):
        axes.set_yscale("log")
        _label_plainly(axes.yaxis)


def _label_plainly(axis: Axis) -> None:
    """For a logarithmic axis, whose own labels are mathtext."""
    axis.set_major_formatter(lambda value, _: number(value))
    axis.set_minor_formatter(NullFormatter())


def _as_image(axes: Axes) -> str:
    """A data URL. As an image, an SVG keeps its ids and its styles to itself."""
    out = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure
    figure.savefig(out, format="svg", dpi=200, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(out.getvalue()).decode()


def costs(best: SettingReport, settings: list[SettingReport]) -> dict[str, Any]:
    highest = max(abs(cost) for _, cost in best["costs"])
    others = [
        setting
        for setting in settings
        # A setting that all but diverged would leave no room for the rest.
        if setting is not best
        and setting.get("costs")
        and max(cost for _, cost in setting["costs"]) <= 1000 * highest
    ]
    others = others[:: len(others) // _OTHER_SETTINGS + 1]
    axes = _new_chart("Iteration", "Mean cost")
    drawn = []
    for setting in [*others, best]:
        points = np.array(setting["costs"])
        x, y = points[np.linspace(0, len(points) - 1, min(len(points), _POINTS)).round().astype(int)].T
        colour, width = (BLUE, 2) if setting is best else (GREY, 0.8)
        axes.plot(
            x, y, color=colour, linewidth=width, marker="o" if len(x) <= 30 else "", markersize=2 * width
        )
        drawn += y.tolist()
    _fit_y_scale(axes, drawn)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return {"image": _as_image(axes), "others": len(others)}


def penalty_path(path: list[list[float]], chosen: float) -> dict[str, Any]:
    penalties, losses = np.array(path).T
    axes = _new_chart("regularization", "Mean held-out loss")
    axes.plot(penalties, losses, "o-", color=BLUE, markersize=4)
    at = np.abs(penalties - chosen).argmin()
    axes.scatter(chosen, losses[at], s=130, facecolors="none", edgecolors=ORANGE, linewidths=1.8, zorder=3)
    axes.set_xscale("log")
    _label_plainly(axes.xaxis)
    _fit_y_scale(axes, losses.tolist())
    return {"image": _as_image(axes), "chosen": chosen, "tried": len(path)}


def roc(curves: dict[str, list[list[float]]]) -> dict[str, Any]:
    """With many classes, the legend names only those with the least area under the curve."""
    areas = {name: float(np.trapezoid(true, false)) for name, (false, true) in curves.items()}
    hardest = sorted(areas, key=areas.__getitem__)[: len(PALETTE)]
    named = [name for name in curves if name in hardest]
    axes = _new_chart("False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for name in curves:
        if name not in named:
            axes.plot(*curves[name], color=GREY, linewidth=0.5)
    # Good curves lie on one another, and dashes let the lower ones show.
    looks = zip(named, PALETTE, cycle(("-", "--", ":")), strict=False)
    lines = [axes.plot(*curves[name], color=c, linestyle=style, linewidth=2)[0] for name, c, style in looks]
    axes.legend(lines, [chart_label(name) for name in named], loc="lower right")
    return {"image": _as_image(axes), "unnamed": len(curves) - len(named)}


def residuals(examples: list[list[float]]) -> dict[str, Any]:
    true, predicted = np.array(examples).T
    fit, errors = _new_chart("True", "Predicted"), _new_chart("Predicted", "True − predicted")
    for axes, x, y, slope in ((fit, true, predicted, 1), (errors, predicted, true - predicted, 0)):
        axes.axline((x[0], slope * x[0]), slope=slope, color=GREY, zorder=1)
        axes.scatter(x, y, s=14, color=BLUE, alpha=0.5, linewidths=0)
    return {"fit": _as_image(fit), "errors": _as_image(errors), "rows": len(examples)}


def sweep(report: StageReport) -> dict[str, Any]:
    metric, settings = report["metric"] or "", report["settings"]
    scored = [setting for setting in ranked(report) if metric in setting["metrics"]]
    failed = [setting for setting in settings if "error" in setting]
    keys = swept_keys(settings)
    return {
        "swept": keys,
        "lower_is_better": metric in LOWER_IS_BETTER,
        "charts": [
            _sweep_chart(key, metric, settings, scored)
            for key in keys
            if any(key in s["values"] for s in scored)
        ],
        "ranked": scored[:_LISTED],
        "failed": failed[:_LISTED],
        "unlisted": len(settings) - len(scored[:_LISTED]) - len(failed[:_LISTED]),
    }


def _sweep_chart(
    key: str, metric: str, settings: list[SettingReport], scored: list[SettingReport]
) -> dict[str, Any]:
    """At each of the key's values: the best setting with its spread, and the others as dots."""
    values = list(dict.fromkeys(setting["values"][key] for setting in settings if key in setting["values"]))
    is_ordered = all(type(value) in (int, float) for value in values)
    axes = _new_chart(chart_label(key.rpartition(".")[2], 40), METRIC_NAMES[metric])
    places = _place(axes, sorted(values) if is_ordered else values, is_ordered)
    points = [
        (
            places[setting["values"][key]],
            setting["metrics"][metric]["mean"],
            setting["metrics"][metric]["std"],
        )
        for setting in scored
        if key in setting["values"]
    ]
    points = [point for point in points if abs(point[1]) < _FAR_OFF] or points[:1]
    x, means, _ = zip(*points, strict=True)
    axes.scatter(x, means, s=14, color=GREY, linewidths=0)
    _fit_y_scale(axes, means)
    x, means, spreads = zip(*sorted({point[0]: point for point in reversed(points)}.values()), strict=True)
    if len(x) > 50:
        axes.fill_between(x, np.subtract(means, spreads), np.add(means, spreads), color=BLUE, alpha=0.2, lw=0)
        axes.plot(x, means, color=BLUE)
    else:
        axes.errorbar(
            x, means, spreads, fmt="o-" if is_ordered else "o", color=BLUE, ms=4, capsize=3, elinewidth=1
        )
    if key in scored[0]["values"]:
        axes.scatter(*points[0][:2], s=130, facecolors="none", edgecolors=ORANGE, linewidths=1.8, zorder=3)
    return {"key": key, "image": _as_image(axes)}


def _place(axes: Axes, values: list[Any], is_ordered: bool) -> dict[Any, float]:
    """Lay the values along the x axis, and say where each is."""
    if is_ordered and len(values) > _TICKS:
        if 0 < 100 * values[0] <= values[-1]:
            axes.set_xscale("log")
            _label_plainly(axes.xaxis)
        return {value: value for value in values}
    # A few numbers are spaced evenly, so that 0, 0.001 and 1 can all be read.
    shown = range(0, len(values), len(values) // (2 * _TICKS) + 1)
    labels = [chart_label(spell_value(values[at]).removesuffix("CostFunction")) for at in shown]
    axes.set_xticks(shown, labels)
    if len(labels) * max(map(len, labels)) > 50:
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    axes.set_xlim(-0.5, len(values) - 0.5)
    return {value: at for at, value in enumerate(values)}


def timeline(activities: list[Activity]) -> dict[str, Any]:
    by_worker: dict[str, list[Activity]] = defaultdict(list)
    for activity in sorted(activities, key=lambda activity: activity.start):
        by_worker[activity.worker].append(activity)
    shown = dict(list(by_worker.items())[:_WORKERS])
    began = min(activity.start for activity in activities)
    workers = [
        {
            "name": name,
            "tasks": sum(activity.kind == "task" for activity in own),
            "merges": sum(activity.kind == "merge" for activity in own),
            "seconds": sum(activity.end - activity.start for activity in own),
        }
        for name, own in shown.items()
    ]
    return {
        "image": _timeline_chart(shown, began),
        "workers": workers,
        "worker_count": len(by_worker),
        "began": datetime.fromtimestamp(began, UTC),
        "seconds": max(activity.end for activity in activities) - began,
        "count": len(activities),
        "is_cut": len(activities) >= MAX_ACTIVITIES,
    }


def _timeline_chart(by_worker: dict[str, list[Activity]], began: float) -> str:
    boxes, colours = [], []
    for row, own in enumerate(by_worker.values()):
        lanes = _lanes(own)
        height = 0.8 / (max(lanes) + 1)
        for activity, lane in zip(own, lanes, strict=True):
            left, right, top = activity.start - began, activity.end - began, row - 0.4 + lane * height
            bottom = top + 0.9 * height
            boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            colours.append(_COLOURS[activity.kind])
    axes = _new_chart("Seconds", "", (9.4, 1.2 + 0.3 * len(by_worker)))
    # The outline keeps the shortest task visible.
    axes.add_collection(PolyCollection(boxes, color=colours, linewidths=0.2, rasterized=len(boxes) > 500))
    axes.set_yticks(range(len(by_worker)), [chart_label(name) for name in by_worker])
    axes.set_ylim(len(by_worker) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.grid(False, axis="y")
    keys = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return _as_image(axes)


def _lanes(activities: list[Activity]) -> list[int]:
    """A lane for each activity, so that those which overlap in time are drawn apart."""
    ends: dict[int, float] = {}
    lanes = []
    for activity in activities:
        lane = next((lane for lane, end in ends.items() if end <= activity.start), len(ends))
        ends[lane] = activity.end
        lanes.append(lane)
    return lanes
