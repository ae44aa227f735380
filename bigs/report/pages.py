"""A model or a job's results as one HTML page, which has no scripts and needs no network.

Jinja escapes every value, so users' text cannot become markup.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from bigs._version import __version__
from bigs.errors import require_extra
from bigs.fit.validation.metrics import MAX_DIAGNOSED_CLASSES
from bigs.model.explanation import ExplainedTerm, Explanation
from bigs.model.explanation.sentences import spell_number
from bigs.model.explanation.text import how_to_read
from bigs.model.stage_report import StageReport
from bigs.model.trained import TrainedModel
from bigs.parameters import spell_value
from bigs.report import effects, forecast, performance, tables, training
from bigs.report.checks import Checks, Panel, panels
from bigs.report.summary import Summary, baseline_name, best_setting, is_weighted, summary_of
from bigs.report.text import METRIC_NAMES, number, printable, score
from bigs.wording import counted

if TYPE_CHECKING:
    from bigs.run.store.jobs import Activity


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
    from bigs.report.timeline import timeline  # Late, since a model's page needs no store.

    stages = [(report, models.get(report["stage"])) for report in reports]
    return _render(name, stages, job, timeline(activities) if activities else None)


def model_page(model: TrainedModel, name: str, summary: Summary | None = None) -> str:
    """`summary` is that of the call that trained the model. It has the whole sweep, which the model lacks."""
    report = cast(StageReport | None, model.report)
    if report and summary and (stages := [*summary["stages"], *summary["unscored"]]):
        # Only the model has what is drawn.
        drawn, best = report["settings"][0], stages[0]["best"]
        report = stages[0].copy()
        report["settings"] = [
            drawn | each if each["setting"] == best else each for each in report["settings"]
        ]
    return _render(name, [(report, model)])


def term_html(term: ExplainedTerm, explanation: Explanation) -> str:
    """One term's panel, to be set into another page."""
    return filled("plot.html", term=effects.panel(term, explanation), how_to_read=how_to_read(explanation))


def checks_page(name: str, report: StageReport, checks: Checks) -> str:
    """Of a model on a labelled file."""
    return _render(name, [(report, None)], checks=panels(checks, report["classes"] or [], is_drawn=True))


def _render(
    name: str,
    stages: Sequence[tuple[StageReport | None, TrainedModel | None]],
    job: int | None = None,
    work: dict[str, Any] | None = None,
    checks: Sequence[Panel] = (),
) -> str:
    return filled(
        "page.html", job=job, name=name, stages=[_stage(*stage) for stage in stages], work=work, checks=checks
    )


def filled(template: str, **values: Any) -> str:
    require_report_extra()
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bigs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters |= {"number": number, "counted": counted, "spelled": spell_value, "score": score}
    templates.filters["rounded"] = lambda value: spell_number(float(f"{value:.3g}"))
    templates.filters["percent"] = lambda share: f"{share:.1%}"
    templates.globals["metric_names"] = METRIC_NAMES
    templates.globals["baseline_name"] = baseline_name
    templates.globals["max_diagnosed_classes"] = MAX_DIAGNOSED_CLASSES
    html = templates.get_template(template).render(version=__version__, **values)
    return "\n".join(map(printable, html.split("\n")))


def _stage(report: StageReport | None, model: TrainedModel | None) -> dict[str, Any]:
    parts: dict[str, Any] = {"report": report, "best": None, "model": model, "remarks": []}
    if model:
        parts["learned"] = effects.learned(model)
    if model and model.form == "centroids":
        parts["clusters"] = tables.centroids(model)
    if not report or not (settings := report["settings"]):
        return parts
    best = parts["best"] = best_setting(report)
    parts["remarks"] = [
        remark for stage in summary_of(None, "", [report])["stages"] for remark in stage["remarks"]
    ]
    if model and model.form == "centroids":
        parts["cluster_counts"] = training.cluster_counts(report, len(model.weights))
    if len(settings) > 1:
        parts["sweep"] = training.sweep(report)
    if best.get("costs"):
        parts["costs"] = training.costs(best, settings)
    if best.get("path"):
        parts["path"] = training.penalty_path(best["path"], best["chosen"]["regularization"])
    if best.get("confusion"):
        parts["confusion"] = tables.confusion(best["confusion"], report["classes"] or [])
        parts["confusion"]["is_weighted"] = is_weighted(best)
    if report["validation"] or report["kind"] == "prediction":
        parts |= performance.panels(best, len(report["classes"] or []))
    return parts | forecast.panels(best, model)
