"""Charts of how one setting trained, and of how it predicts."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from bigs.report.drawing import BLUE, GREY, PALETTE, as_image, fit_y_scale, new_chart
from bigs.report.text import chart_label
from bigs.training.results import SettingReport

_OTHER_SETTINGS = 20
_POINTS = 400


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
    axes = new_chart("Iteration", "Mean cost")
    drawn = []
    for setting in [*others, best]:
        points = np.array(setting["costs"])
        x, y = points[np.linspace(0, len(points) - 1, min(len(points), _POINTS)).round().astype(int)].T
        colour, width = (BLUE, 2) if setting is best else (GREY, 0.8)
        axes.plot(
            x, y, color=colour, linewidth=width, marker="o" if len(x) <= 30 else "", markersize=2 * width
        )
        drawn += y.tolist()
    fit_y_scale(axes, drawn)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return {"image": as_image(axes), "others": len(others)}


def roc(curves: dict[str, list[list[float]]]) -> dict[str, Any]:
    """Of many classes, those that are hardest to tell from the rest are named."""
    areas = {name: float(np.trapezoid(true, false)) for name, (false, true) in curves.items()}
    hardest = sorted(areas, key=areas.__getitem__)[: len(PALETTE)]
    named = [name for name in curves if name in hardest]
    axes = new_chart("False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    for name in curves:
        if name not in named:
            axes.plot(*curves[name], color=GREY, linewidth=0.5)
    # Good curves lie on one another, and dashes let the lower ones show.
    looks = zip(named, PALETTE, cycle(("-", "--", ":")), strict=False)
    lines = [axes.plot(*curves[name], color=c, linestyle=style, linewidth=2)[0] for name, c, style in looks]
    axes.legend(lines, [chart_label(name) for name in named], loc="lower right")
    return {"image": as_image(axes), "unnamed": len(curves) - len(named)}


def residuals(examples: list[list[float]]) -> dict[str, Any]:
    true, predicted = np.array(examples).T
    fit, errors = new_chart("True", "Predicted"), new_chart("Predicted", "True − predicted")
    for axes, x, y, slope in ((fit, true, predicted, 1), (errors, predicted, true - predicted, 0)):
        axes.axline((x[0], slope * x[0]), slope=slope, color=GREY, zorder=1)
        axes.scatter(x, y, s=14, color=BLUE, alpha=0.5, linewidths=0)
    return {"fit": as_image(fit), "errors": as_image(errors), "rows": len(examples)}
