"""Predicting and scoring with any model."""

from dataclasses import dataclass, replace

import numpy as np

from bigs.errors import BigsError
from bigs.kernels.layout import Rows
from bigs.model.features import row_count, take
from bigs.model.trained import Predictions, TrainedModel
from bigs.modules.learning.sgd import SgdAlgorithm, users
from bigs.modules.parcels import packable
from bigs.modules.scans import Scan, Source, Steps, View
from bigs.modules.validation.metrics import Tally, tally
from bigs.modules.validation.ranking import EXACT_SCORES


def predict(model: TrainedModel, rows: Rows, algorithm: SgdAlgorithm | None = None) -> Predictions:
    """From scaled rows. Only a custom model needs its `algorithm`."""
    if model.form != "custom":
        return model.predict(rows)
    assert algorithm is not None
    methods, target = users.Methods(algorithm, model.schema.width, model.fit_bias), model.target
    values = methods.predictions(rows, model.weights.copy())
    if target.purpose == "unsupervised" and methods.has_cost:
        return Predictions(values, costs=methods.costs(rows, np.zeros(row_count(rows)), model.weights.copy()))
    if target.purpose != "classifier":
        return Predictions(values)
    if len(target.classes) > 2 and len(wrong := values[~np.isin(values, np.arange(len(target.classes)))]):
        raise BigsError(
            f"{type(algorithm).__name__}.predict_annotation gave {wrong[0]:g}. With {len(target.classes)} classes, "
            f"it must give a class's index, from 0 to {len(target.classes) - 1}."
        )
    return Predictions(target.indices_of(values))


def rounds_scores(source: Source, model: TrainedModel) -> bool:
    return source.access.table.rows * model.target.outputs > EXACT_SCORES


@packable
@dataclass(frozen=True, eq=False)
class Score(Scan):
    """Tally a split's held-out rows, or every row if there is no split."""

    model: TrainedModel
    algorithm: SgdAlgorithm
    view: View

    def run(self, source: Source) -> Steps[Tally]:
        total, model = Tally(), self.model
        for block, batch in source.read(replace(self.view, scaling=None, class_weights=None)):
            rows, y = batch.rows, batch.y
            if batch.counts is not None:
                held_out = np.flatnonzero(batch.counts == 0)
                rows, y = take(rows, held_out), y[held_out]
            if len(y):
                predictions = predict(model, model.scaling.apply_to(rows, block.has_missing), self.algorithm)
                total.add(tally(model, y, predictions, rounds_scores(source, model)))
            yield
        return total.compact()
