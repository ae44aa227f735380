"""The summary of a job, a training run or an evaluation: one shape for all three."""

import math
from collections.abc import Iterable, Iterator
from typing import TypedDict, cast

from bigs.modules.reports import Cost, SettingReport, StageReport

_ONLY_FOR_PLOTS = ("roc", "examples")


class StageSummary(StageReport):
    remarks: list[str]


class CostSummary(Cost):
    stage: int
    table: str


class Summary(TypedDict):
    job: int | None
    """None when no store keeps the job."""
    name: str
    stages: list[StageSummary]
    """The stages that have metrics."""
    costs: list[CostSummary]


def summary_of(job: int | None, name: str, reports: Iterable[StageReport]) -> Summary:
    summary = Summary(job=job, name=name, stages=[], costs=[])
    for report in reports:
        if "cost" in report:
            summary["costs"].append({"stage": report["stage"], "table": report["table"], **report["cost"]})
        elif report["metric"] is not None:
            settings = [
                {key: value for key, value in setting.items() if key not in _ONLY_FOR_PLOTS}
                for setting in report["settings"]
            ]
            remarks = list(_remarks(report))
            summary["stages"].append(cast(StageSummary, {**report, "settings": settings, "remarks": remarks}))
    return summary


def best_setting(report: StageReport) -> SettingReport:
    return next(setting for setting in report["settings"] if setting["setting"] == report["best"])


def ranked(report: StageReport) -> list[SettingReport]:
    """From the best setting to the worst, then those that have no score."""
    from bigs.modules.validation.metrics import LOWER_IS_BETTER

    metric = report["metric"] or ""
    sign = 1 if metric in LOWER_IS_BETTER else -1

    def place(setting: SettingReport) -> tuple[bool, float]:
        score = setting["metrics"].get(metric)
        return setting["setting"] != report["best"], sign * score["mean"] if score else math.inf

    return sorted(report["settings"], key=place)


def _remarks(report: StageReport) -> Iterator[str]:
    if len(report["settings"]) > 1 and report["validation"] is None:
        yield "These scores are on the training rows, which flatters overfitting. Add a validation."
    for key, best in best_setting(report)["values"].items():
        name = key.rpartition(".")[2]
        tried = {s["values"][key] for s in report["settings"] if _is_number(s["values"].get(key))}
        has_nothing_beyond = best == 0 or name == "seed" or (name == "l1Ratio" and best == 1)
        if len(tried) < 2 or not _is_number(best) or has_nothing_beyond:
            continue
        edge = f"The best {name}, {best:g}, is at the edge of its sweep."
        if best == min(tried):
            yield f"{edge} Try smaller values too."
        elif best == max(tried) and name == "numberOfCentroids":
            yield f"{edge} More centroids always cost less, so look for where the gain becomes small."
        elif best == max(tried):
            yield f"{edge} Try larger values too."


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
