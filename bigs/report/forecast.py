"""The charts of a model that was validated along time: what it predicted when, and its error by distance."""

from typing import Any

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.explanation import explanation_of
from bigs.model.loss import margin_of, mean_of
from bigs.model.stage_report import ByDistance, SettingReport
from bigs.model.terms.description import read_off
from bigs.model.trained import TrainedModel
from bigs.report.svg import BLUE, GREY, ORANGE, PALETTE, Chart, date_axis, label_axis, linear_axis, share_axis
from bigs.report.text import METRIC_NAMES
from bigs.wording import spell_distance

_SPANS_AHEAD = 1 / 3
"""As far as the default score looks."""
_POINTS = 60


def panels(setting: SettingReport, model: TrainedModel | None) -> dict[str, Any]:
    if model is None or "by_time" not in setting:
        return {}
    by_distance = setting["by_distance"]
    times, actual, predicted = np.transpose(setting["by_time"])
    trend = _trend(model, by_distance["column"], times, actual)
    x, y = np.concatenate([[times, actual], [times, predicted], *trend], axis=1)
    classes = model.target.classes
    label = model.schema.label.name if model.schema.label else ""
    chart = Chart(
        (date_axis if by_distance["is_date"] else linear_axis)(by_distance["column"], x),
        share_axis(f'Share of "{classes[1]}"', y) if classes else linear_axis(f'Mean of "{label}"', y),
        width=840,
        height=240,
    )
    looks = [("Actual", PALETTE[-1], "none"), ("Predicted", BLUE, "none")]
    for values, (_, colour, _) in zip((actual, predicted), looks, strict=True):
        chart.line(times, values, colour, 1.5)
        chart.dots(times, values, colour, 3)
    if trend:
        looks += [("Trend", ORANGE, "none"), ("Its continuation", ORANGE, "7 3")]
        chart.line([trend[1][0, 0]] * 2, [y.min(), y.max()], GREY, 1)
    for (along, level), (_, colour, dash) in zip(trend, looks[2:], strict=True):
        chart.line(along, level, colour, 2, dash)
    chart.legend(looks)
    return {
        "by_time": {"image": chart.image(), "has_trend": bool(trend)},
        "by_distance": _errors(by_distance),
    }


def _trend(model: TrainedModel, column: str, times: Doubles, actual: Doubles) -> list[Doubles]:
    """The times and values of the time's own curve, up to the last row and past it. It is set at the labels' level."""
    parts = (part for term in explanation_of(model)["terms"] for part in term["parts"])
    curve = next((part for part in parts if part["name"] == column and "x" in part), None)
    link = "logit" if model.link == "logistic" else model.link
    if curve is None or model.profile is None or model.profile.last_time is None:
        return []
    if column != model.schema.time or (model.target.classes and link != "logit"):
        return []
    knots, (effects,) = curve["x"], curve["effects"]
    last = model.profile.last_time + next(each.offset for each in model.schema.columns if each.name == column)
    shift = margin_of(actual.mean(keepdims=True), link) - read_off(curve, effects, times).mean()
    stretches = [(times[0], last), (last, last + _SPANS_AHEAD * (last - knots[0]))]
    lines = [np.linspace(*ends, _POINTS) for ends in stretches]
    return [np.array([x, mean_of(read_off(curve, effects, x) + shift, link)]) for x in lines]


def _errors(by_distance: ByDistance) -> str:
    distances, errors = np.transpose(by_distance["bands"])
    labels = [spell_distance(each, by_distance["column"], by_distance["is_date"]) for each in distances]
    metric = METRIC_NAMES.get(by_distance["metric"], "Error rate")
    chart = Chart(label_axis("Ahead, on average", labels), linear_axis(metric, [0, *errors]))
    chart.boxes([[at - 0.3, at + 0.3, 0, error] for at, error in enumerate(errors)], BLUE)
    return chart.image()
