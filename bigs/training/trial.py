"""One setting on one split, or on the whole table: surveyed, trained, and scored."""

from dataclasses import dataclass, replace
from typing import Any

from bigs.custom import running
from bigs.errors import SettingError
from bigs.model.trained import TrainedModel
from bigs.modules.learning.sgd.functions import KmeansCostFunction
from bigs.serialization import serializable
from bigs.solvers import seeding
from bigs.solvers import step_size as calibration
from bigs.solvers.five_methods import CustomDescent
from bigs.solvers.kmeans import CentroidDescent
from bigs.solvers.linear import LinearDescent
from bigs.solvers.naive_bayes import NaiveBayes
from bigs.solvers.options import Recipe
from bigs.solvers.problem import Fit, Fitted, Problem
from bigs.solvers.quasi_newton import QuasiNewton
from bigs.solvers.scans import Scan, View
from bigs.solvers.sgd import Descent
from bigs.solvers.statistics import Survey, merge_surveys
from bigs.solvers.warmup import SgdWarmup
from bigs.training.scoring import Score
from bigs.validation.metrics import summarise

_SAMPLE_VALUES = 2**22
_DESCENTS: dict[str, type[Descent]] = {
    "linear": LinearDescent,
    "centroids": CentroidDescent,
    "custom": CustomDescent,
}


@serializable
@dataclass(eq=False)
class Trial:
    setting: int
    recipe: Recipe
    view: View
    start: TrainedModel | None
    partitions: int
    is_scored: bool
    fit: Fit | None = None
    fitted: Fitted | None = None
    summary: dict[str, Any] | None = None

    @property
    def is_done(self) -> bool:
        return self.fitted is not None and (self.summary is not None or not self.is_scored)

    def scans(self) -> list[Scan]:
        if self.fitted:
            return [Score(self.fitted.model, self.recipe.algorithm, self.view)]
        return (
            self.fit.scans() if self.fit else [Survey(self.view, -(-self._sample_rows() // self.partitions))]
        )

    def advance(self, results: list[list[Any]]) -> None:
        if self.fitted:
            self.summary = summarise(self.fitted.model, results[0])
            return
        outcome = self.fit.advance(results) if self.fit else self._begin(results[0])
        self.fit, self.fitted = (None, outcome) if isinstance(outcome, Fitted) else (outcome, None)
        if self.fitted and self.view.split:  # no split's model is continued
            self.fitted = replace(self.fitted, model=replace(self.fitted.model, memory={}))

    def _sample_rows(self) -> int:
        recipe, schema = self.recipe, self.view.schema
        if isinstance(recipe.algorithm, KmeansCostFunction) and recipe.form == "centroids":
            centroids = recipe.algorithm.number_of_centroids
            wanted, needed = seeding.sample_rows(centroids), 2 * centroids
        elif recipe.form == "custom":
            needed = running.Methods(recipe.algorithm, schema.width, recipe.fit_bias).sample_size()
            wanted = calibration.SAMPLE_ROWS
        else:
            wanted, needed = calibration.SAMPLE_ROWS, 1
        return max(min(wanted, _SAMPLE_VALUES // max(len(schema.columns), 1)), needed)

    def _begin(self, surveys: list[Any]) -> Fit:
        facts, sample = merge_surveys(surveys)
        if sample is None:
            raise SettingError("has a split with no rows to train on. Give it more rows, or fewer splits.")
        recipe, problem = self.recipe, Problem.of(self.recipe, self.view, facts, self.start)
        if recipe.counts:
            return NaiveBayes(problem)
        if recipe.has_optimum and self.start:
            return QuasiNewton.begin(problem, self.start.weights, {})
        return (SgdWarmup if recipe.has_optimum else _DESCENTS[recipe.form]).begin(
            problem, problem.scaled(sample)
        )
