"""Columns that give the label away: the held-out score is all but perfect, and they alone make it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bigs.model.contributions import Contributions
from bigs.model.trained import TrainedModel

_NEAR_PERFECT = 0.999
_FEWEST_ROWS = 200
"""A smaller table is often separable by honest means."""
_MOST_COLUMNS, _LEAD = 3, 4
"""So many columns at most are named, and each is so many times as important as any other."""


def likely_leaks(model: TrainedModel, report: Mapping[str, Any], rows: int) -> list[str]:
    """`report` is the setting's, with its held-out `metrics` and their `baseline`."""
    if rows < _FEWEST_ROWS or _score(report) < _NEAR_PERFECT or not (importances := _by_column(model)):
        return []
    names = sorted(importances, key=lambda name: -importances[name])[: _MOST_COLUMNS + 1]
    leading = np.array([importances[name] for name in names])
    # A column of next to no importance is no leak, however far it leads the rest.
    has_lead = (leading[:-1] > _LEAD * leading[1:]) & (leading[:-1] > leading[:1] / 20)
    if not has_lead.any():
        return []
    leaks = names[: np.flatnonzero(has_lead)[-1] + 1]
    texts = {column.file_column for column in model.schema.columns if column.kind == "text"}
    return leaks if texts.isdisjoint(leaks) else []


def _score(report: Mapping[str, Any]) -> float:
    metrics, baseline = report["metrics"], report.get("baseline", {})
    scores = [metrics[name]["mean"] for name in ("auc", "r2") if name in metrics]
    # A curve is flat past its last knot, so one far row can spoil R². For normal errors this equals it.
    if "mae" in metrics and baseline["mae"]["mean"] > 0:
        scores.append(1 - min(metrics["mae"]["mean"] / baseline["mae"]["mean"], 1) ** 2)
    return float(max(scores, default=0))


def _by_column(model: TrainedModel) -> dict[str, float]:
    """The importance of each of the file's columns, in all its readings. A pair goes to its stronger column."""
    if model.profile is None or model.profile.importances is None or not model.schema.columns:
        return {}
    contributions = Contributions(model)
    sources = {column.name: column.file_column for column in model.schema.columns}
    terms = [
        ([sources[column] for column in contributions.columns(name)], float(importance))
        for name, importance in zip(contributions.names, model.profile.importances, strict=True)
    ]
    totals = dict.fromkeys(sources.values(), 0.0)
    for columns, importance in sorted(terms, key=lambda term: len(term[0])):
        totals[max(columns, key=totals.__getitem__)] += importance
    return totals
