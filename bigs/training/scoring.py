"""Predicting and scoring with any model."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigs.custom import running
from bigs.errors import BigsError
from bigs.kernels.layout import Doubles, Rows
from bigs.model.trained import Predictions, TrainedModel
from bigs.modules.learning.sgd import SgdAlgorithm
from bigs.serialization import serializable
from bigs.solvers.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.table.csr import row_count
from bigs.validation.metrics import Tally, tally
from bigs.validation.ranking import EXACT_SCORES


def predict(model: TrainedModel, rows: Rows, algorithm: SgdAlgorithm | None = None) -> Predictions:
    """From scaled rows. Only a custom model needs its `algorithm`."""
    if model.form != "custom":
        return model.predict(rows)
    assert algorithm is not None
    methods, target = running.Methods(algorithm, model.schema.width, model.fit_bias), model.target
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


def rounds_scores(source: PartitionReader, model: TrainedModel) -> bool:
    return source.access.table.rows * model.target.outputs > EXACT_SCORES


@serializable
@dataclass(frozen=True, eq=False)
class Score(Scan):
    """Tally a split's held-out rows, or every row if there is no split."""

    model: TrainedModel
    algorithm: SgdAlgorithm
    view: View

    @property
    def _unscaled(self) -> View:
        return replace(self.view, scaling=None, class_weights=None)

    def fusion_key(self) -> Hashable:
        return self._unscaled.key

    def run_fused(self, scans: Sequence[Self], source: PartitionReader) -> Steps[list[Any]]:
        totals = [Tally() for _ in scans]
        for rows, y, has_missing in _held_out(source, self._unscaled):
            for scan, total in zip(scans, totals, strict=True):
                model = scan.model
                predictions = predict(model, model.scaling.apply_to(rows, has_missing), scan.algorithm)
                total.add(tally(model, y, predictions, rounds_scores(source, model)))
            yield
        return [total.compact() for total in totals]


def _held_out(source: PartitionReader, view: View) -> Iterator[tuple[Rows, Doubles, bool]]:
    """Rows, labels and whether any value is missing, gathered to a block's size: less is mostly overhead."""
    waiting: list[Batch] = []
    has_missing, last = False, len(source.partition.spans) - 1
    for at, (block, batch) in enumerate(source.read(view)):
        waiting.append(batch if batch.counts is None else batch.take(np.flatnonzero(batch.counts == 0)))
        has_missing |= block.has_missing
        if (count := sum(map(len, waiting))) and (count >= len(batch) or at == last):
            gathered = Batch.joined(waiting)
            yield gathered.rows, gathered.y, has_missing
            waiting, has_missing = [], False
