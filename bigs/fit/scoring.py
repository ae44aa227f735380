"""Scoring models on held-out rows."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bigs.data.roles import RoleValues
from bigs.fit.cost_function import SgdAlgorithm, predict
from bigs.fit.packing import serializable
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.fit.validation.metrics import EXACT_SCORES, Tally, tally
from bigs.fit.validation.silhouette import Silhouette
from bigs.kernels.layout import Doubles, Rows
from bigs.model.trained import TrainedModel


def rounds_scores(source: PartitionReader, model: TrainedModel) -> bool:
    return source.access.table.rows * model.target.outputs > EXACT_SCORES


@serializable
@dataclass(frozen=True, eq=False)
class Score(Scan):
    """Tally a split's held-out rows, or every row if there is no split, for models of one feature map."""

    models: list[TrainedModel]
    algorithm: SgdAlgorithm
    view: View

    @property
    def _unscaled(self) -> View:
        return View(
            self.view.features.unscaled(), self.view.target, self.view.split and self.view.split.scored()
        )

    def fusion_key(self) -> Hashable:
        return self._unscaled.key

    def run_fused(self, scans: Sequence[Self], source: PartitionReader) -> Steps[list[Any]]:
        totals = [[Tally() for _ in scan.models] for scan in scans]
        for rows, y, roles, has_missing in _held_out(source, self._unscaled):
            for scan, own in zip(scans, totals, strict=True):
                scaled = scan.models[0].features.apply(rows, has_missing)
                for model, total in zip(scan.models, own, strict=True):
                    predictions = predict(model, scaled, scan.algorithm, roles)
                    tallied = tally(model, y, predictions, rounds_scores(source, model), roles)
                    if model.form == "centroids" and not total.rows:
                        silhouette = Silhouette(scaled, model.features.width, roles.weights)
                        tallied.sums["silhouette"] = silhouette.sums(predictions.values.astype(np.int64))
                    total.add(tallied)
            yield
        return [[total.compact() for total in own] for own in totals]


def _held_out(source: PartitionReader, view: View) -> Iterator[tuple[Rows, Doubles, RoleValues, bool]]:
    """With whether any value is missing. They are gathered to a block's size: less is mostly overhead."""
    waiting: list[tuple[Batch, RoleValues]] = []
    has_missing, last = False, len(source.partition.spans) - 1
    for at, (block, batch) in enumerate(source.read(view)):
        rows = None if batch.counts is None else np.flatnonzero(batch.counts)
        waiting.append((batch, block.roles) if rows is None else (batch.take(rows), block.roles.take(rows)))
        has_missing |= block.has_missing
        batches, roles = zip(*waiting, strict=True)
        if (count := sum(map(len, batches))) and (count >= len(batch) or at == last):
            gathered = Batch.joined(batches)
            yield gathered.rows, gathered.y, RoleValues.joined(roles), has_missing
            waiting, has_missing = [], False
