"""The summary of a job, a training run or an evaluation, and what the terminal and the report show of it."""

import math
from collections.abc import Iterable
from typing import TypedDict, cast

from bigs.model.stage_report import Cost, SettingReport, StageReport
from bigs.report.checks import Checks
from bigs.report.remarks import remarks_on
from bigs.report.text import spell_score

_ONLY_FOR_PLOTS = ("roc", "diagnostics", "examples", "by_time")
_LABEL_KINDS = {"class": "is a class", "number": "is a number", "rate": "has an exposure"}


class StageSummary(StageReport, Checks):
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
    unscored: list[StageReport]
    """The stages that trained with no validation."""


def summary_of(job: int | None, name: str, reports: Iterable[StageReport]) -> Summary:
    summary = Summary(job=job, name=name, stages=[], costs=[], unscored=[])
    trained_on: dict[str, int] = {}
    for report in reports:
        if report["kind"] == "training":
            trained_on[report["table"]] = report["stage"]
        if "cost" in report:
            summary["costs"].append({"stage": report["stage"], "table": report["table"], **report["cost"]})
        elif report["metric"] is not None:
            settings = [
                {key: value for key, value in setting.items() if key not in _ONLY_FOR_PLOTS}
                for setting in report["settings"]
            ]
            best = best_setting(report)
            guess = baseline_name(best) if "offsets" in best else "always giving the same answer"
            remarks = list(remarks_on(report, best, guess))
            if report["kind"] == "prediction" and (stage := trained_on.get(report["table"])):
                remarks.append(
                    f"The model of stage {stage} was trained on these rows, so new rows may score worse."
                )
            summary["stages"].append(cast(StageSummary, {**report, "settings": settings, "remarks": remarks}))
        elif report["kind"] == "training":
            summary["unscored"].append(report)
    return summary


def best_setting(report: StageReport) -> SettingReport:
    return next(setting for setting in report["settings"] if setting["setting"] == report["best"])


def ranked(report: StageReport) -> list[SettingReport]:
    """From the best setting to the worst, then those that have no score."""
    from bigs.fit.validation.metrics import LOWER_IS_BETTER

    metric = report["metric"] or ""
    sign = 1 if metric in LOWER_IS_BETTER else -1

    def place(setting: SettingReport) -> tuple[bool, float]:
        score = setting["metrics"].get(metric)
        return setting["setting"] != report["best"], sign * score["mean"] if score else math.inf

    return sorted(report["settings"], key=place)


def swept_keys(settings: Iterable[SettingReport]) -> list[str]:
    return list(dict.fromkeys(key for setting in settings for key in setting["values"]))


def precision_and_recall(confusion: list[list[float]], k: int) -> tuple[float | None, float | None]:
    """Of class `k`. Each is None where it would divide by zero."""
    right, predicted, true = confusion[k][k], sum(row[k] for row in confusion), sum(confusion[k])
    return right / predicted if predicted else None, right / true if true else None


def baseline_name(setting: SettingReport) -> str:
    """What the metrics are set beside."""
    baseline, offsets = setting.get("baseline", {}), setting.get("offsets", [])
    if "offset" in offsets:
        return "the offset and a constant"
    if "exposure" in offsets:
        return "a constant rate"
    if "pinball" in baseline:
        return "always the quantile"
    return "always the mean" if "rmse" in baseline else "always the majority"


def why_this_loss(setting: SettingReport) -> str | None:
    """Its name and the reason, if the cost function was chosen."""
    if "loss_chosen_for" not in setting:
        return None
    name, tried = setting["in_force"]["costFunction"], setting.get("losses_tried", {})
    if len(tried) < 2:
        return f"{name}, since the label {_LABEL_KINDS[setting['loss_chosen_for']]}"
    errors = (
        f"{loss.removesuffix('CostFunction')} {spell_score(tried[loss])}"
        for loss in sorted(tried, key=tried.__getitem__)
    )
    return f"{name}, by RMSE on left-out training rows, without pairs: {', '.join(errors)}"


def is_weighted(setting: SettingReport) -> bool:
    """Whether its confusion matrix holds weights that differ from counts of rows."""
    counts = [count for row in setting["confusion"] for count in row]
    return any(count % 1 for count in counts) or sum(counts) != setting.get("scored_rows", sum(counts))


def count_format(confusion: list[list[float]]) -> str:
    """One for the whole matrix. Fractional weights get the decimals that give the largest four digits."""
    counts = [count for row in confusion for count in row]
    decimals = max(3 - math.floor(math.log10(max(counts))), 0) if any(count % 1 for count in counts) else 0
    return f",.{decimals}f"
