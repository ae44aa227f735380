"""A model or a job's results as one HTML page, which has no scripts and needs no network."""

from typing import TYPE_CHECKING, cast

from bigs.api.summary import Summary
from bigs.errors import require_extra
from bigs.model.stage_report import StageReport
from bigs.model.trained import TrainedModel

if TYPE_CHECKING:
    from bigs.run.store.jobs import Activity

__all__ = ["model_page", "page", "require_report_extra"]


def require_report_extra() -> None:
    require_extra("report", "jinja2", "A report")


def page(
    job: int,
    name: str,
    reports: list[StageReport],
    models: dict[int, TrainedModel],
    activities: "list[Activity]",
) -> str:
    """`models` has the best model of each training stage, by stage number."""
    require_report_extra()
    from bigs.report.rendering import render
    from bigs.report.timeline import timeline

    stages = [(report, models.get(report["stage"])) for report in reports]
    return render(name, stages, job, timeline(activities) if activities else None)


def model_page(model: TrainedModel, name: str, summary: Summary | None = None) -> str:
    """`summary` is that of the call that trained the model. It has the whole sweep, which the model lacks."""
    require_report_extra()
    from bigs.report.rendering import render

    report = cast(StageReport | None, model.report)
    if report and summary and (stages := [*summary["stages"], *summary["unscored"]]):
        # Only the model has what is drawn.
        own, best = report["settings"][0], stages[0]["best"]
        report = stages[0].copy()
        report["settings"] = [own | each if each["setting"] == best else each for each in report["settings"]]
    return render(name, [(report, model)])
