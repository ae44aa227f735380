"""How a stage's settings compare."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bigs.api import summary
from bigs.api.spelling import spell_value
from bigs.report.drawing import BLUE, GREY, ORANGE, as_image, fit_y_scale, label_plainly, new_chart
from bigs.report.text import METRIC_NAMES, chart_label
from bigs.training.results import SettingReport, StageReport
from bigs.validation.metrics import LOWER_IS_BETTER

_LISTED = 25
_TICKS = 8
_FAR_OFF = 1e100  # the score of a setting that all but diverged, past which an axis can overflow


def sweep(report: StageReport) -> dict[str, Any]:
    metric, settings = report["metric"] or "", report["settings"]
    ranked = [setting for setting in summary.ranked(report) if metric in setting["metrics"]]
    failed = [setting for setting in settings if "error" in setting]
    keys = list(dict.fromkeys(key for setting in settings for key in setting["values"]))
    return {
        "swept": keys,
        "lower_is_better": metric in LOWER_IS_BETTER,
        "charts": [
            _chart(key, metric, settings, ranked) for key in keys if any(key in s["values"] for s in ranked)
        ],
        "ranked": ranked[:_LISTED],
        "failed": failed[:_LISTED],
        "unlisted": len(settings) - len(ranked[:_LISTED]) - len(failed[:_LISTED]),
    }


def _chart(
    key: str, metric: str, settings: list[SettingReport], ranked: list[SettingReport]
) -> dict[str, Any]:
    """At each of the key's values: the best setting with its spread, and the others as dots."""
    values = list(dict.fromkeys(setting["values"][key] for setting in settings if key in setting["values"]))
    is_ordered = all(type(value) in (int, float) for value in values)
    axes = new_chart(chart_label(key.rpartition(".")[2], 40), METRIC_NAMES[metric])
    places = _place(axes, sorted(values) if is_ordered else values, is_ordered)
    points = [
        (
            places[setting["values"][key]],
            setting["metrics"][metric]["mean"],
            setting["metrics"][metric]["std"],
        )
        for setting in ranked
        if key in setting["values"]
    ]
    points = [point for point in points if abs(point[1]) < _FAR_OFF] or points[:1]
    x, means, _ = zip(*points, strict=True)
    axes.scatter(x, means, s=14, color=GREY, linewidths=0)
    fit_y_scale(axes, means)
    x, means, spreads = zip(*sorted({point[0]: point for point in reversed(points)}.values()), strict=True)
    if len(x) > 50:
        axes.fill_between(x, np.subtract(means, spreads), np.add(means, spreads), color=BLUE, alpha=0.2, lw=0)
        axes.plot(x, means, color=BLUE)
    else:
        axes.errorbar(
            x, means, spreads, fmt="o-" if is_ordered else "o", color=BLUE, ms=4, capsize=3, elinewidth=1
        )
    if key in ranked[0]["values"]:
        axes.scatter(*points[0][:2], s=130, facecolors="none", edgecolors=ORANGE, linewidths=1.8, zorder=3)
    return {"key": key, "image": as_image(axes)}


def _place(axes: Axes, values: list[Any], is_ordered: bool) -> dict[Any, float]:
    """Lay the values along the x axis, and say where each is."""
    if is_ordered and len(values) > _TICKS:
        if 0 < 100 * values[0] <= values[-1]:
            axes.set_xscale("log")
            label_plainly(axes.xaxis)
        return {value: value for value in values}
    # A few numbers are spaced evenly, so that 0, 0.001 and 1 can all be read.
    shown = range(0, len(values), len(values) // (2 * _TICKS) + 1)
    labels = [chart_label(spell_value(values[at]).removesuffix("CostFunction")) for at in shown]
    axes.set_xticks(shown, labels)
    if len(labels) * max(map(len, labels)) > 50:
        axes.tick_params("x", labelrotation=30, labelrotation_mode="xtick")
    axes.set_xlim(-0.5, len(values) - 0.5)
    return {value: at for at, value in enumerate(values)}
