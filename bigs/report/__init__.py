"""A job's results as one HTML page, which has no scripts and needs no network."""

from bigs.errors import require_extra
from bigs.model.trained import TrainedModel
from bigs.store.jobs import Activity
from bigs.training.results import StageReport

__all__ = ["page"]


def page(
    job: int,
    name: str,
    reports: list[StageReport],
    models: dict[int, TrainedModel],
    activities: list[Activity],
) -> str:
    """`models` has the best model of each training stage, by stage number."""
    for module in ("jinja2", "matplotlib"):
        require_extra("report", module, "A report")
    from bigs.report.rendering import render

    return render(job, name, reports, models, activities)
