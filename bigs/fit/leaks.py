"""Columns that give the label away: the held-out score is all but perfect, and they alone make it."""

from collections.abc import Mapping

import numpy as np

from bigs.model.contributions import Contributions
from bigs.model.stage_report import Spread
from bigs.model.trained import TrainedModel

_NEAR_PERFECT = 0.999
_FEWEST_ROWS = 200
"""A smaller table is often separable by honest means."""
_MOST_COLUMNS, _LEAD = 3, 4
"""So many columns at most are named, and each is so many times as important as any other term."""


def likely_leaks(model: TrainedModel, metrics: Mapping[str, Spread], rows: int) -> list[str]:
    importances = model.profile.importances if model.profile else None
    score = max((metrics[name]["mean"] for name in ("auc", "r2") if name in metrics), default=0)
    if importances is None or rows < _FEWEST_ROWS or score < _NEAR_PERFECT:
        return []
    order = np.argsort(-importances, kind="stable")[: _MOST_COLUMNS + 1]
    leading = importances[order]
    # A term of next to no importance is no leak, however far it leads the rest.
    has_lead = (leading[:-1] > _LEAD * leading[1:]) & (leading[:-1] > leading[:1] / 20)
    if not has_lead.any():
        return []
    names = Contributions(model).names
    leaks = [names[at] for at in order[: np.flatnonzero(has_lead)[-1] + 1]]
    columns = {column.name for column in model.schema.columns if column.kind != "text"}
    return leaks if columns.issuperset(leaks) else []
