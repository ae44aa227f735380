"""A setting, or a path of them, on one split or on the whole table: surveyed, trained, and scored."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from bigs.data.roles import RoleValues
from bigs.data.schema import Schema
from bigs.fit.cost_function import SgdAlgorithm, predict
from bigs.fit.offsets import offset_warning
from bigs.fit.packing import serializable
from bigs.fit.problem import Solution, Solver
from bigs.fit.profiling import Profiling
from bigs.fit.scales import scale_warning
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.fit.spec import Spec
from bigs.fit.start import first_solver, first_survey, surveyed
from bigs.fit.validation.dependence import Dependence
from bigs.fit.validation.metrics import EXACT_SCORES, Tally, summarise, tally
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


@serializable
@dataclass(eq=False)
class Trial:
    path: dict[int, Spec]
    """By setting. Each after the first has a weaker penalty, and begins where the one before it ended."""
    view: View
    schema: Schema
    start: TrainedModel | None
    dependence: Dependence
    partitions: int
    is_scored: bool
    solver: Solver | None = None
    solutions: list[Solution] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)
    is_measured: bool = False
    scale_warning: str | None = None
    offset_warning: str | None = None
    """It holds only if the link is, or turns out to be, the logarithm."""

    @property
    def options(self) -> Spec:
        return next(iter(self.path.values()))

    @property
    def setting(self) -> int:
        """The one that is being trained, or else the last."""
        return list(self.path)[min(len(self.solutions), len(self.path) - 1)]

    @property
    def is_trained(self) -> bool:
        return len(self.solutions) == len(self.path)

    @property
    def is_done(self) -> bool:
        return self.is_trained and (self.is_measured or not self.scans())

    def _measures(self) -> list[Score | Profiling]:
        models = [solution.model for solution in self.solutions]
        # The splits may have chosen losses whose deviances cannot be compared.
        scored = [replace(model, loss=None) for model in models] if self.options.candidates else models
        scans: list[Score | Profiling] = [Score(scored, self.options.algorithm, self.view)] * self.is_scored
        is_profiled = models[0].profile is not None and models[0].form == "linear"
        return scans + [Profiling(models, self.view, self.partitions)] * is_profiled

    def scans(self) -> list[Scan]:
        if self.is_trained:
            return [*self._measures()]
        if self.solver:
            return self.solver.scans()
        return [first_survey(self.options, self.view, self.partitions)]

    def advance(self, results: list[list[Any]]) -> None:
        if self.is_trained:
            self._take_measures(results)
        elif self.solver:
            self._solve(self.solver, results)
        else:
            problem, sample = surveyed(
                self.options, self.view, results[0], self.schema, self.start, self.dependence
            )
            self.offset_warning = offset_warning(problem, sample)
            self.solver = first_solver(replace(problem, penalties=len(self.path)), sample)

    def _take_measures(self, results: list[list[Any]]) -> None:
        self.is_measured = True
        for scan, parts in zip(self._measures(), results, strict=True):
            if isinstance(scan, Profiling):
                profiled = zip(self.solutions, scan.profiled(parts), strict=True)
                self.solutions = [replace(solution, model=model) for solution, model in profiled]
            else:
                by_model = zip(scan.models, *parts, strict=True)
                self.summaries = [summarise(model, tallies) for model, *tallies in by_model]

    def _solve(self, solver: Solver, results: list[list[Any]]) -> None:
        while isinstance(outcome := solver.advance(results), Solution):
            if self.view.split and outcome.model.memory:  # no split's model is continued
                outcome = replace(outcome, model=replace(outcome.model, memory={}))
            self.solutions = [*self.solutions, outcome]
            if self.is_trained:
                self.scale_warning = None if self.view.split else scale_warning(solver.problem, outcome.model)
                self.solver = None
                return
            self.solver = solver = solver.warm_started(solver.problem.under(self.path[self.setting]))
            if solver.scans():
                return
            results = []
        self.solver = outcome
