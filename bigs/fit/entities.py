"""A second score, for new stores or customers: the held-out rows again, with that column read as unseen."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigs.fit.validation.metrics import over_splits
from bigs.kernels.layout import NO_FEATURE, MixedRows, Rows
from bigs.model.stage_report import Spread
from bigs.model.terms.derivation import PlainLayout
from bigs.model.trained import TrainedModel

_MANY_LEVELS = 32
"""More than a month's days or an alphabet's letters, of which no new ones come."""
_MOST_COLUMNS = 8
"""Each costs a prediction of the held-out rows."""
_CLEARLY_WORSE = 1.1
"""Times the error for known ones. Less is within the usual spread over the splits."""


def entity_columns(model: TrainedModel, rows: int) -> list[str]:
    """The file's columns that have many categories, with several of the table's `rows` for each."""
    sources = {column.name: column.file_column for column in model.schema.columns}
    levels = {
        sources[term.column]: term.width
        for term in model.features.plain_terms
        if term.kind == "categorical" and _MANY_LEVELS <= term.width <= rows / 2
    }
    return sorted(levels, key=lambda name: -levels[name])[:_MOST_COLUMNS]


def as_unseen(rows: Rows, model: TrainedModel, column: str) -> MixedRows:
    """Rows of the plain terms. A code's number tells who it is too, so that becomes missing."""
    assert isinstance(rows, MixedRows)
    terms = model.features.plain_terms
    readings = {each.name for each in model.schema.columns if each.file_column == column}
    places, numbers, codes = PlainLayout(terms).columns, rows.numbers.copy(), rows.codes.copy()
    for term in terms:
        if term.column in readings and term.storage == "codes":
            codes[:, places[term.title]] = NO_FEATURE
        elif term.column in readings:
            numbers[:, places[term.title]] = np.nan
    return rows._replace(numbers=numbers, codes=codes)


def scores_for_new_ones(splits: Sequence[dict[str, Any]]) -> dict[str, dict[str, Spread]]:
    """By column, the metrics over the splits, where they are clearly worse than for known ones."""
    scores = {}
    for column in splits[0].get("unseen", ()) if splits else ():
        unseen = [split | {"metrics": split["unseen"][column]} for split in splits]
        if sum(map(_error, unseen)) > _CLEARLY_WORSE * sum(map(_error, splits)):
            scores[column] = over_splits(unseen)["metrics"]
    return scores


def _error(split: dict[str, Any]) -> float:
    metrics = split["metrics"]
    return float(metrics.get("log_loss", metrics.get("rmse", 1 - metrics.get("accuracy", 1))))
