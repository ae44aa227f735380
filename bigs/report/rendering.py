"""Filling the templates and their tables. Jinja escapes every value, so users' text cannot become markup."""

from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from bigs._version import __version__
from bigs.api.summary import (
    baseline_name,
    best_setting,
    count_format,
    is_weighted,
    precision_and_recall,
    spell_score,
    spell_value,
    summary_of,
)
from bigs.model.trained import TrainedModel
from bigs.report import charts
from bigs.report.charts import page_style
from bigs.report.text import METRIC_NAMES, number, printable
from bigs.store.jobs import Activity
from bigs.training.results import StageReport
from bigs.wording import counted

_CLASSES = 30
_WEIGHTS = 15
_CLUSTERS = 20
_CENTROID_FEATURES = 8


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
    templates.globals["baseline_name"] = baseline_name
    with page_style():
        stages = [_stage(report, models.get(report["stage"])) for report in reports]
        work = charts.timeline(activities) if activities else None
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
        parts["sweep"] = charts.sweep(report)
    if best and best.get("costs"):
        parts["costs"] = charts.costs(best, settings)
    if best and best.get("confusion"):
        parts["confusion"] = _confusion(best["confusion"], classes) | {"is_weighted": is_weighted(best)}
    if best and best.get("path"):
        parts["path"] = charts.penalty_path(best["path"], best["chosen"]["regularization"])
    if best and best.get("roc"):
        parts["roc"] = charts.roc(best["roc"])
    if best and best.get("examples"):
        parts["residuals"] = charts.residuals(best["examples"])
    if model and model.form == "linear":
        parts["weights"] = _weights(model)
    if model and model.form == "centroids":
        parts["clusters"] = _clusters(model)
    return parts


def _confusion(counts: list[list[float]], classes: list[str]) -> dict[str, Any]:
    """With many classes, only those in the most mistakes are shown."""
    matrix = np.array(counts)
    right, true, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    shown = np.sort(_greatest(true + predicted - 2 * right, _CLASSES))
    rows, form = [], count_format(counts)
    for k in shown:
        precision, recall = precision_and_recall(counts, k)
        cells = [(format(count, form), count / (true[k] or 1)) for count in matrix[k, shown].tolist()]
        rows.append({"name": classes[k], "cells": cells, "precision": precision, "recall": recall})
    return {"rows": rows, "total": int(true.sum())}


def _weights(model: TrainedModel) -> dict[str, Any]:
    """Ranked by the standardized weights: in the file's units, a column of small numbers would lead."""
    scaled, own_units = model.weights[:, :-1], model.features.in_file_units(model.weights)
    sizes = np.abs(scaled)
    largest = [at for at in _greatest(sizes.ravel(), _WEIGHTS) if sizes.flat[at]]
    rows = [
        {
            "feature": model.features.name(feature),
            "class": model.target.classes[output] if len(scaled) > 1 else None,
            "weight": own_units[output, feature],
            "bar": scaled[output, feature] / sizes.flat[largest[0]],
        }
        for output, feature in (divmod(int(at), scaled.shape[1]) for at in largest)
    ]
    return {
        "rows": rows,
        "total": scaled.size,
        "zeros": scaled.size - np.count_nonzero(scaled),
        "standardized": bool((model.features.scaling.factor != 1).any()),
        "hashed": any(not column.is_number and column.categories is None for column in model.schema.columns),
    }


def _clusters(model: TrainedModel) -> dict[str, Any]:
    """The largest clusters, in the features that set the centroids furthest apart."""
    features = np.sort(_greatest(model.weights.var(axis=0), _CENTROID_FEATURES))
    shown = np.sort(_greatest(model.prior, _CLUSTERS))
    values = model.features.points_in_file_units(model.weights)[np.ix_(shown, features)]
    shades = (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), np.finfo(float).tiny)
    rows = [
        {
            "number": int(k),
            "size": int(model.prior[k]),
            "bar": model.prior[k] / max(model.prior.max(), 1),
            "cells": list(zip(values[at], shades[at], strict=True)),
        }
        for at, k in enumerate(shown)
    ]
    return {"rows": rows, "features": [model.features.name(int(feature)) for feature in features]}


def _greatest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The places of the greatest values, from the greatest on."""
    places = np.sort(np.argpartition(values, -min(count, len(values)))[-count:])
    return places[np.argsort(-values[places], kind="stable")]
