"""One setting on one split, or on the whole table: surveyed, trained, and scored."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bigs.custom.running import predict
from bigs.errors import SettingError
from bigs.kernels.layout import Doubles, Rows
from bigs.model.trained import TrainedModel
from bigs.modules.learning.sgd import SgdAlgorithm
from bigs.serialization import serializable
from bigs.solvers.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.solvers.solver import Options, Problem, Solution, Solver
from bigs.solvers.statistics import Survey, merge_surveys
from bigs.table.schema import Schema
from bigs.validation.metrics import EXACT_SCORES, Tally, summarise, tally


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
        return replace(self.view, features=self.view.features.unscaled(), class_weights=None)

    def fusion_key(self) -> Hashable:
        return self._unscaled.key

    def run_fused(self, scans: Sequence[Self], source: PartitionReader) -> Steps[list[Any]]:
        totals = [Tally() for _ in scans]
        for rows, y, has_missing in _held_out(source, self._unscaled):
            for scan, total in zip(scans, totals, strict=True):
                model = scan.model
                predictions = predict(model, model.features.scaling.apply(rows, has_missing), scan.algorithm)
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


_SAMPLE_VALUES = 2**22


@serializable
@dataclass(eq=False)
class Trial:
    setting: int
    options: Options
    view: View
    schema: Schema
    start: TrainedModel | None
    partitions: int
    is_scored: bool
    solver: Solver | None = None
    solution: Solution | None = None
    summary: dict[str, Any] | None = None

    @property
    def is_done(self) -> bool:
        return self.solution is not None and (self.summary is not None or not self.is_scored)

    def scans(self) -> list[Scan]:
        if self.solution:
            return [Score(self.solution.model, self.options.algorithm, self.view)]
        return (
            self.solver.scans()
            if self.solver
            else [Survey(self.view, -(-self._sample_rows() // self.partitions))]
        )

    def advance(self, results: list[list[Any]]) -> None:
        if self.solution:
            self.summary = summarise(self.solution.model, results[0])
            return
        outcome = self.solver.advance(results) if self.solver else self._begin(results[0])
        self.solver, self.solution = (None, outcome) if isinstance(outcome, Solution) else (outcome, None)
        if self.solution and self.view.split:  # no split's model is continued
            self.solution = replace(self.solution, model=replace(self.solution.model, memory={}))

    def _sample_rows(self) -> int:
        wanted, needed = self.options.sample_rows(self.view.features)
        return max(min(wanted, _SAMPLE_VALUES // len(self.view.features.terms)), needed)

    def _begin(self, surveys: list[Any]) -> Solver:
        stats, sample = merge_surveys(surveys)
        if sample is None:
            raise SettingError("has a split with no rows to train on. Give it more rows, or fewer splits.")
        problem = Problem.of(self.options, self.view, stats, self.schema, self.start)
        return self.options.solver(problem, problem.scaled(sample))
