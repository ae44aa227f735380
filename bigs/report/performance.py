"""The charts of how well a model predicts rows that it was not trained on."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bigs.model.stage_report import Diagnostics, SettingReport
from bigs.report.svg import GREY, PALETTE, Axis, Chart, linear_axis, share_axis

_TOP = 0.2

Lines = dict[str, tuple[ArrayLike, ArrayLike]]


def panels(setting: SettingReport, classes: int) -> dict[str, Any]:
    """With many classes, those that are hardest to tell apart get the colours."""
    curves, found = setting.get("roc", {}), setting.get("diagnostics", {})
    areas = {name: float(np.trapezoid(true, false)) for name, (false, true) in curves.items()}
    hardest = sorted(areas, key=areas.__getitem__)[: len(PALETTE)]
    found = dict(sorted(found.items(), key=lambda item: item[0] not in hardest))
    parts: dict[str, Any] = {}
    if curves:
        lines: Lines = {
            name: (curves[name][0], curves[name][1])
            for name in sorted(curves, key=lambda name: name not in hardest)
        }
        chart = _chart(share_axis("False positive rate"), share_axis("True positive rate"), lines, classes)
        parts["roc"] = {"image": chart.image(), "unnamed": len(curves) - len(hardest)}
    if points := {
        name: np.array(charts["calibration"]) for name, charts in found.items() if "calibration" in charts
    }:
        axis, means = share_axis if classes else linear_axis, np.concatenate(list(points.values()))[:, 1:]
        lines = {name: (xy[:, 1], xy[:, 2]) for name, xy in points.items()}
        chart = _chart(axis("Predicted", means), axis("Observed", means), lines, classes)
        if len(lines) == 1:
            chart.dots(means[:, 0], means[:, 1])
        parts["calibration"] = chart.image()
    if points := {name: np.array(charts["precision_recall"]) for name, charts in found.items() if classes}:
        chart = Chart(share_axis("Recall"), share_axis("Precision"))
        chart.series({name: (xy[:, 0], xy[:, 1]) for name, xy in points.items()})
        parts["precision_recall"] = chart.image()
    if points := {
        name: np.array([[0, 0], *charts["lift"]]) for name, charts in found.items() if "lift" in charts
    }:
        lines = {name: (xy[:, 0], xy[:, 1]) for name, xy in points.items()}
        chart = _chart(
            share_axis("Taken, from the highest prediction on"), share_axis("Found"), lines, classes
        )
        top = float(np.interp(_TOP, *next(iter(points.values())).T)) if classes <= 2 else None
        parts["lift"] = {"image": chart.image(), "top": top}
    only = next(iter(found.values()), Diagnostics())
    if classes == 2 and "thresholds" in only:
        parts["thresholds"] = _useful(only["thresholds"])
    if "residuals" in only or setting.get("examples"):
        parts["residuals"] = {"image": _residuals(only, setting), "percentiles": only.get("percentiles")}
    return parts


def _chart(x: Axis, y: Axis, lines: Lines, classes: int) -> Chart:
    """With its diagonal."""
    chart = Chart(x, y)
    chart.line([x.low, x.high], [x.low, x.high], GREY, 1)
    chart.series(lines, is_named=classes > 0)
    return chart


def _useful(thresholds: list[list[float]]) -> list[list[float]]:
    """Of the low ones that miss almost nothing, only the highest."""
    missing_little = sum(recall > 0.99 and threshold < 0.1 for threshold, _, _, recall in thresholds)
    return thresholds[max(missing_little - 1, 0) :]


def _residuals(found: Diagnostics, setting: SettingReport) -> str:
    """An older store has some rows in place of the summary."""
    if "residuals" in found:
        x, errors, spreads = np.transpose(found["residuals"])
    else:
        true, x = np.transpose(setting["examples"])
        errors, spreads = true - x, np.zeros(len(x))
    chart = Chart(
        linear_axis("Predicted", x), linear_axis("True − predicted", [errors - spreads, errors + spreads])
    )
    chart.level(0)
    if "residuals" in found:
        chart.band(x, errors - spreads, errors + spreads)
        chart.line(x, errors)
    chart.dots(x, errors, size=4)
    return chart.image()
