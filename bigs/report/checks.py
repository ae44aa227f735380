"""What `evaluate` finds besides the metrics, and its tables and charts."""

from typing import Any, NamedTuple, TypedDict

from bigs.report.svg import Axis, Chart, label_axis, linear_axis
from bigs.report.text import METRIC_NAMES, number, score
from bigs.wording import counted


class Segment(TypedDict):
    column: str
    level: str
    rows: int
    actual: float
    expected: float
    ratio: float | None
    """None where nothing is expected."""
    lower: float | None
    upper: float | None


class Difference(TypedDict):
    metric: str
    model: float
    against: float
    difference: float
    lower: float | None
    upper: float | None
    better: str | None
    """"model" or "against", or None if the difference may be chance."""


class LiftBand(TypedDict):
    """With means, for a unit of weight and exposure."""

    level: str
    rows: int
    actual: float
    expected: float
    against: float


class Comparison(TypedDict):
    against: str
    metrics: list[Difference]
    sorted_by: str
    double_lift: list[LiftBand]
    disagreements: list[dict[str, Any]]


class Checks(TypedDict, total=False):
    segments: list[Segment]
    segments_searched: int
    segments_off: list[Segment]
    comparison: Comparison


class Panel(NamedTuple):
    title: str
    rows: list[list[str]]
    """The first is the header."""
    image: str | None = None


def panels(checks: Checks, classes: list[str], is_drawn: bool = False) -> list[Panel]:
    """The terminal and the page show the same tables."""
    counting = f' ("{classes[1]}")' if len(classes) == 2 else " (right predictions)" if classes else ""
    found = _compared(checks["comparison"], counting, is_drawn) if "comparison" in checks else []
    for column in dict.fromkeys(segment["column"] for segment in checks.get("segments", [])):
        levels = [segment for segment in checks["segments"] if segment["column"] == column]
        rows = _ratio_table(column, [segment["level"] for segment in levels], levels)
        image = _ratio_chart(levels) if is_drawn else None
        found.append(Panel(f"Actual against expected{counting}, by {column}", rows, image))
    searched = f"{counted(checks.get('segments_searched', 0), 'segment')} searched"
    if off := checks.get("segments_off"):
        rows = _ratio_table("segment", [_name(one["column"], one["level"]) for one in off], off)
        found.append(Panel(f"Off by more than chance{counting}, of {searched}", rows))
    elif checks.get("segments_searched"):
        found.append(Panel(f"Of {searched}, none is off by more than chance.", []))
    return found


def _name(column: str, level: str) -> str:
    return f"{column}: {level}" if level else column


def _ratio_table(heading: str, names: list[str], segments: list[Segment]) -> list[list[str]]:
    rows = [[heading, "rows", "actual", "expected", "ratio", "95% interval"]]
    for name, one in zip(names, segments, strict=True):
        ratio, lower, upper = (
            "-" if x is None else f"{x:.3f}" for x in (one["ratio"], one["lower"], one["upper"])
        )
        totals = number(one["actual"]), number(one["expected"])
        rows.append([name, f"{one['rows']:,}", *totals, ratio, f"{lower} to {upper}"])
    return rows


def _band_axis(title: str, levels: list[str]) -> Axis:
    """A band is labelled by its start alone, for room."""
    return label_axis(
        title, [f"{level.partition(' to < ')[0]}…" if " to < " in level else level for level in levels]
    )


def _ratio_chart(segments: list[Segment]) -> str | None:
    known = [one for one in segments if None not in (one["ratio"], one["lower"], one["upper"])]
    if not known:
        return None
    ratios, lower, upper = zip(*((one["ratio"], one["lower"], one["upper"]) for one in known), strict=True)
    levels = _band_axis(known[0]["column"], [one["level"] for one in known])
    chart, places = Chart(levels, linear_axis("Actual ÷ expected", [1, *lower, *upper])), range(len(known))
    chart.level(1)
    chart.whiskers(places, lower, upper)
    chart.dots(places, ratios)
    return chart.image()


def _compared(comparison: Comparison, counting: str, is_drawn: bool) -> list[Panel]:
    rows = [["", "this", "other", "difference", "95% interval", "better"]]
    for one in comparison["metrics"]:
        lower, upper = ("-" if end is None else score(end) for end in (one["lower"], one["upper"]))
        better = {"model": "this", "against": "other", None: "unclear"}[one["better"]]
        scores = map(score, (one["model"], one["against"], one["difference"]))
        rows.append([METRIC_NAMES[one["metric"]], *scores, f"{lower} to {upper}", better])
    found = [Panel(f"This model against {comparison['against']}", rows)]
    header = ["rows", "actual", "this", "other"]
    if bands := comparison["double_lift"]:
        apart = "this ÷ other" if comparison["sorted_by"] == "ratio" else "this − other"
        rows = [[apart, *header], *([band["level"], *_both(dict(band))] for band in bands)]
        image = _lift_chart(bands, apart) if is_drawn else None
        found.append(Panel(f"Double lift: means{counting}, by how far the models differ", rows, image))
    if worst := comparison["disagreements"]:
        rows = [["segment", *header], *([_name(one["column"], one["level"]), *_both(one)] for one in worst)]
        found.append(Panel(f"Where their totals{counting} differ most", rows))
    return found


def _both(part: dict[str, Any]) -> list[str]:
    return [f"{part['rows']:,}", *(number(part[key]) for key in ("actual", "expected", "against"))]


def _lift_chart(bands: list[LiftBand], apart: str) -> str:
    means = {
        "Actual": [band["actual"] for band in bands],
        "This model": [band["expected"] for band in bands],
        "The other": [band["against"] for band in bands],
    }
    levels = _band_axis(apart, [band["level"] for band in bands])
    chart = Chart(levels, linear_axis("Mean", list(means.values())))
    chart.series({name: (range(len(bands)), line) for name, line in means.items()})
    chart.dots(range(len(bands)), means["Actual"])
    return chart.image()
