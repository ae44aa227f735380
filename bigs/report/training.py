"""The charts of how a model was trained: its costs, its penalty path, its sweep and its number of clusters."""

from typing import Any

import numpy as np

from bigs.fit.validation.metrics import LOWER_IS_BETTER
from bigs.model.stage_report import SettingReport, StageReport
from bigs.parameters import spell_value
from bigs.report.summary import best_setting, ranked, swept_keys
from bigs.report.svg import BLUE, GREY, Axis, Chart, fitting_axis, label_axis, linear_axis
from bigs.report.text import METRIC_NAMES

_OTHER_SETTINGS = 20
_POINTS = 400
_LISTED = 25
_TICKS = 8
_FAR_OFF = 1e100  # a nearly diverged setting's score can overflow an axis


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
    every = [np.array(setting["costs"]) for setting in [*others, best]]
    lines = [
        line[np.linspace(0, len(line) - 1, min(len(line), _POINTS)).round().astype(int)] for line in every
    ]
    x, y = np.concatenate(lines).T
    chart = Chart(linear_axis("Iteration", x, 1), fitting_axis("Mean cost", y.tolist()))
    for line in lines:
        colour, width = (BLUE, 2) if line is lines[-1] else (GREY, 0.8)
        chart.line(line[:, 0], line[:, 1], colour, width)
        if len(line) <= 30:
            chart.dots(line[:, 0], line[:, 1], colour, 2.5 * width)
    return {"image": chart.image(), "others": len(others)}


def _with_choice(x_axis: Axis, title: str, x: list[float], y: list[float], chosen: float) -> str:
    chart = Chart(x_axis, fitting_axis(title, y))
    chart.line(x, y)
    chart.dots(x, y)
    at = int(np.abs(np.subtract(x, chosen)).argmin())
    chart.ring(x[at], y[at])
    return chart.image()


def penalty_path(path: list[list[float]], chosen: float) -> dict[str, Any]:
    x, y = np.transpose(path).tolist()
    image = _with_choice(fitting_axis("regularization", x), "Mean held-out loss", x, y, chosen)
    return {"image": image, "chosen": chosen, "tried": len(path)}


def cluster_counts(report: StageReport, chosen: int) -> dict[str, str]:
    """By metric, its chart against the number of clusters. A sweep gives its best setting at each number."""
    tried = {
        count: {"mean_cost": cost, "silhouette": silhouette}
        for count, cost, silhouette in best_setting(report).get("clusterings", [])
    }
    for setting in [] if tried else reversed(ranked(report)):
        for key, count in setting["values"].items():
            if key.endswith("numberOfCentroids") and isinstance(count, int) and setting["metrics"]:
                tried[count] = {name: score["mean"] for name, score in setting["metrics"].items()}
    images = {}
    for metric in ("mean_cost", "silhouette"):
        if len(x := sorted(count for count in tried if metric in tried[count])) > 1:
            y = [tried[count][metric] for count in x]
            images[metric] = _with_choice(linear_axis("Clusters", x, 1), METRIC_NAMES[metric], x, y, chosen)
    return images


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
    axis, places = _placed(key.rpartition(".")[2], sorted(values) if is_ordered else values, is_ordered)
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
    x, means, spreads = np.array(sorted({point[0]: point for point in reversed(points)}.values())).T
    every = np.array(points)
    ends = [*every[:, 1], *(means + spreads), *np.where(means > spreads, means - spreads, means)]
    chart = Chart(axis, fitting_axis(METRIC_NAMES[metric], [float(end) for end in ends]))
    chart.dots(every[:, 0], every[:, 1], GREY, 5)
    if is_ordered:
        chart.line(x, means)
    if len(x) > 50:
        chart.band(x, means - spreads, means + spreads)
    else:
        chart.whiskers(x, means - spreads, means + spreads)
        chart.dots(x, means)
    if key in scored[0]["values"]:
        chart.ring(*points[0][:2])
    return {"key": key, "image": chart.image()}


def _placed(title: str, values: list[Any], is_ordered: bool) -> tuple[Axis, dict[Any, float]]:
    """An axis for the values, and where each is on it."""
    if is_ordered and len(values) > _TICKS:
        return fitting_axis(title, values), {value: value for value in values}
    # A few numbers are spaced evenly, so that 0, 0.001 and 1 can all be read.
    labels = [spell_value(value).removesuffix("CostFunction") for value in values]
    return label_axis(title, labels), {value: at for at, value in enumerate(values)}
