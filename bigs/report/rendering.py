"""Filling the templates. They escape every value, which is what keeps users' text from becoming markup."""

from typing import Any

import jinja2

from bigs._version import __version__
from bigs.api.spelling import spell_score, spell_value
from bigs.api.summary import best_setting, summary_of
from bigs.model.trained import TrainedModel
from bigs.report import curves, sweeps, tables, timeline
from bigs.report.drawing import page_style
from bigs.report.text import METRIC_NAMES, number, printable
from bigs.store.jobs import Activity
from bigs.training.results import StageReport
from bigs.wording import counted


def render(
    job: int,
    name: str,
    reports: list[StageReport],
    models: dict[int, TrainedModel],
    activities: list[Activity],
) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bigs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"number": number, "counted": counted, "spelled": spell_value, "score": spell_score}
    templates.globals["metric_names"] = METRIC_NAMES
    with page_style():
        stages = [_stage(report, models.get(report["stage"])) for report in reports]
        work = timeline.timeline(activities) if activities else None
    html = templates.get_template("page.html").render(
        job=job, name=name, stages=stages, work=work, version=__version__
    )
    return "\n".join(map(printable, html.split("\n")))


def _stage(report: StageReport, model: TrainedModel | None) -> dict[str, Any]:
    settings, classes = report["settings"], report["classes"] or []
    best = best_setting(report) if settings else None
    remarks = [remark for stage in summary_of(None, "", [report])["stages"] for remark in stage["remarks"]]
    parts: dict[str, Any] = {"report": report, "best": best, "model": model, "remarks": remarks}
    if best and len(settings) > 1:
        parts["sweep"] = sweeps.sweep(report)
    if best and best.get("costs"):
        parts["costs"] = curves.costs(best, settings)
    if best and best.get("confusion"):
        parts["confusion"] = tables.confusion(best["confusion"], classes)
    if best and best.get("roc"):
        parts["roc"] = curves.roc(best["roc"])
    if best and best.get("examples"):
        parts["residuals"] = curves.residuals(best["examples"])
    if model and model.form == "linear":
        parts["weights"] = tables.weights(model)
    if model and model.form == "centroids":
        parts["clusters"] = tables.clusters(model)
    return parts
