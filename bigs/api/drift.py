"""How a file differs from a model's training rows, and what that does to the mean prediction."""

import math
from numbers import Real
from pathlib import PurePath
from typing import TypedDict

import numpy as np

from bigs.api.scoring import Scoring
from bigs.api.stability import ColumnDrift, Sample, Stability, time_columns
from bigs.data.readers.sources import source_name
from bigs.data.schema import AS_CATEGORY
from bigs.errors import BigsError
from bigs.kernels.layout import Doubles
from bigs.model.contributions import Contributions
from bigs.model.trained import TrainedModel

_SAMPLE_ROWS = 2**16
"""Sixteen times the profile's sample, beside whose noise this one's is slight."""
_PRECISION = 1e-6
"""That of the profile's means, which are float32."""


class Drift(TypedDict):
    table: str
    rows: int
    limit: float
    drifted: bool
    columns: list[ColumnDrift]
    time: list[str]
    """The columns that are meant to move on, and are not compared."""
    not_compared: list[str]


def drift_of(scoring: Scoring, limit: float) -> Drift:
    model, name = scoring.model, source_name(scoring.source)
    _check(model, limit)
    stability, contributions = Stability(model, _SAMPLE_ROWS), Contributions(model)
    margins, sums = Sample(_SAMPLE_ROWS, 1), np.zeros(len(contributions.names))
    has_effects = len(model.weights) == 1
    for block in scoring.encoded(len(sums)):
        stability.add(block.rows, len(block))
        if has_effects:
            terms, biases = contributions.of(block.rows)
            sums += terms.sum(axis=1)
            margins.keep((terms.sum(axis=0) + biases)[margins.draw(len(block)), None].astype(np.float32))
    if not (rows := stability.sample.rows):
        raise BigsError(f"{name} has no rows of data.")
    columns = stability.columns(limit)
    if has_effects:
        # Each term's mean was 0 in training. A pair's is shared between its columns.
        moves: dict[str, float] = {}
        for term, total in zip(contributions.names, sums, strict=True):
            for source in (sources := contributions.columns(term)):
                read = source.removesuffix(AS_CATEGORY)
                moves[read] = moves.get(read, 0) + total / rows / len(sources)
        z = margins.values.astype(np.float64)
        mean = _mean_prediction(model, z)
        for column in columns:
            move = moves.get(column["name"], 0)
            is_rounding = abs(move) < _PRECISION * np.abs(z).mean()
            column["effect"] = 0.0 if is_rounding else mean - _mean_prediction(model, z - move)
    time = time_columns(model)
    covered = time | {model.schema.column(column["name"]).file_column for column in columns}
    return Drift(
        table=PurePath(name).name,
        rows=rows,
        limit=float(limit),
        drifted=any(column["drifted"] for column in columns),
        columns=columns,
        time=sorted(time),
        not_compared=[column for column in model.schema.inputs if column not in covered],
    )


def _check(model: TrainedModel, limit: float) -> None:
    if not (isinstance(limit, Real) and 0 <= limit < math.inf):
        raise BigsError(f"The limit is a PSI of 0 or more, such as 0.25, and not {limit!r}.")
    if model.features.is_indexed:
        raise BigsError("Drift compares columns, and this model has LIBSVM features. Train it on a table.")
    if model.form != "linear":
        raise BigsError(
            "A model of clusters or of your own class keeps no histograms of its training rows. "
            "To check for drift, train a model with a built-in loss on the same table."
        )
    if model.profile is None or model.profile.counts is None:
        raise BigsError(
            "This model lacks the histograms of its training rows, as those of earlier versions do. "
            "Train it again to check for drift."
        )


def _mean_prediction(model: TrainedModel, margins: Doubles) -> float:
    predictions = model.from_margins(model.bounded(margins))
    chances = predictions.probabilities
    return float(np.mean(predictions.values if chances is None else chances[:, -1]))
