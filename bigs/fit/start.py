"""From a survey to the first solver, by way of choosing the features and the loss where those are asked for."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bigs.data.schema import Schema
from bigs.errors import SettingError
from bigs.fit.convex.baseline import baseline_of, constant_of
from bigs.fit.convex.epsilon import chosen_epsilon
from bigs.fit.cost_function import automatic_keys, loss_of
from bigs.fit.learning.assembly import basis_of, derived_features, errors_of
from bigs.fit.learning.learner import Learned, learn
from bigs.fit.learning.request import TermRequest
from bigs.fit.learning.tfidf import DocumentCounts
from bigs.fit.objective import Objective
from bigs.fit.packing import serializable
from bigs.fit.problem import Problem, Solution, Solver, no_costs
from bigs.fit.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.fit.spec import Spec
from bigs.fit.statistics import Survey, merge_surveys
from bigs.fit.validation.dependence import Dependence
from bigs.kernels.layout import Doubles
from bigs.model.loss import Loss
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import Indexed, Words
from bigs.model.trained import TrainedModel

_SAMPLE_VALUES = 2**22
_LEARNING_ROWS, _LEARNING_VALUES = 2**19, 2**23
_FIRST_ROWS = 8_000
"""Of a sample to learn from, those that give the constant model."""


def _learns(options: Spec, features: FeatureMap) -> bool:
    has_columns = not all(isinstance(term, Words | Indexed) for term in features.plain_terms)
    return has_columns and not features.inputs and (options.has_grids or bool(options.candidates))


def _weighs_words(options: Spec, features: FeatureMap) -> bool:
    return options.word_weights == "tfidf" and any(isinstance(term, Words) for term in features.terms)


def first_survey(options: Spec, view: View, partitions: int) -> Survey:
    (wanted, needed), most = options.sample_rows(view.features), _SAMPLE_VALUES
    if _learns(options, view.features):
        wanted, most = _LEARNING_ROWS, _LEARNING_VALUES
    rows = max(min(wanted, most // max(len(view.features.terms), 1)), needed)
    return Survey(view, -(-rows // partitions))


def surveyed(
    options: Spec,
    view: View,
    results: list[Any],
    schema: Schema,
    start: TrainedModel | None,
    dependence: Dependence,
) -> tuple[Problem[Any], Batch]:
    """With a sample of its rows, not yet scaled."""
    stats, sample = merge_surveys(results)
    if sample is None and schema.roles.weight:
        raise _lacking(f'row whose weight is above 0 in "{schema.roles.weight}"', view)
    if sample is None:
        raise SettingError("has a split with no rows to train on. Give it more rows, or fewer splits.")
    problem = Problem.of(options, view, stats, schema, start, dependence)
    _check_labels(problem)
    return problem, sample


def _check_labels(problem: Problem[Any]) -> None:
    loss, stats, schema = problem.objective.loss(problem.outputs), problem.stats, problem.schema
    # Only an array, or a table of store format 1, gets this far: others know the line to name.
    if not _admits(loss, stats.least_label):
        raise SettingError(
            f"has the label {stats.least_label:g}, and its loss needs {loss.domain} ones. Remove such rows."
        )
    if loss.link == "log" and schema.label and not stats.labels.mean[0] > 0:
        weighted = f' with a weight above 0 in "{schema.roles.weight}"' if schema.roles.weight else ""
        raise _lacking(
            f'label above 0 in "{schema.label.name}"{weighted}, which a log link needs', problem.view
        )


def _lacking(what: str, view: View) -> SettingError:
    if view.split is None:
        return SettingError(f"has no {what}. Check that column.")
    return SettingError(
        f"has a split with no {what}. The table has too few such rows to validate on: "
        "add more, or set validation: none."
    )


def first_solver(problem: Problem[Any], sample: Batch) -> Solver:
    options, features = problem.options, problem.view.features
    if _learns(options, features) or (_weighs_words(options, features) and not problem.start):
        return FeatureLearning(problem, sample if _learns(options, features) else None)
    return _own_solver(problem, sample)


def _own_solver(problem: Problem[Any], sample: Batch) -> Solver:
    problem, sample = _prepared(problem, sample)
    solver: Solver = problem.options.solver(problem, sample)
    return solver


def _prepared(problem: Problem[Any], sample: Batch) -> tuple[Problem[Any], Batch]:
    """With what the sample decides, and the sample scaled."""
    sample = problem.scaled(sample)
    problem = replace(problem, constant=constant_of(problem, sample))
    if "epsilon" in automatic_keys(problem.options.algorithm):
        problem = problem.choosing(epsilon=chosen_epsilon(problem, sample))
    return problem, sample


def _admits(loss: Loss, label: float) -> bool:
    return loss.domain == "any" or label > 0 or (label == 0 and loss.domain == "non-negative")


@serializable
@dataclass(frozen=True, eq=False)
class Learning(Scan):
    """It reads no rows. It is a task, for the first partition alone, so that the splits' run side by side."""

    objectives: list[tuple[Objective, Doubles]]
    view: View
    request: TermRequest
    sample: Batch
    rows: float

    def run(self, source: PartitionReader) -> Steps[Learned | None]:
        yield
        if source.partition.index:
            return None
        inputs, is_class = self.view.features.terms, self.view.target.purpose == "classifier"
        return learn(self.objectives, inputs, self.request, self.sample, self.rows, is_class)


@serializable
@dataclass(eq=False)
class FeatureLearning(Solver):
    """One round learns the terms and counts the words. A second surveys the rows again, as the new features."""

    problem: Problem[Any]
    sample: Batch | None
    costs: Doubles = field(default_factory=no_costs)
    learned: Learned | None = None
    view: View | None = None

    def progress(self) -> tuple[int, int | None]:
        return 0, None

    @property
    def _candidates(self) -> list[Spec]:
        options, stats = self.problem.options, self.problem.stats
        fitting = (own for own in options.candidates if _admits(loss_of(own.algorithm, 1), stats.least_label))
        return [own for own in fitting if stats.labels.mean[0] > 0] or [options]

    @property
    def _options(self) -> Spec:
        return self._candidates[self.learned.objective] if self.learned else self.problem.options

    def scans(self) -> list[Scan]:
        problem = self.problem
        if self.view:
            return [first_survey(replace(self._options, candidates=()), self.view, len(problem.stats.sizes))]
        plain = replace(problem.view, features=problem.view.features.unscaled(), class_weights=None)
        scans: list[Scan] = [DocumentCounts(plain)] * _weighs_words(problem.options, plain.features)
        if self.sample is None:
            return scans
        first, objectives = self.sample.take(np.arange(min(len(self.sample), _FIRST_ROWS))), []
        for options in self._candidates:
            own, scaled = _prepared(replace(problem, options=options), first)
            objectives.append((own.objective, baseline_of(own, scaled).biases))
        sample = replace(self.sample, weights=problem.view.row_weights(self.sample.y, self.sample.weights))
        request = TermRequest.of(problem.options, plain.features.terms)
        return [*scans, Learning(objectives, plain, request, sample, problem.stats.rows)]

    def advance(self, results: list[list[Any]]) -> Solver | Solution:
        before, options = self.problem, self._options
        if self.view is None:
            self.learned, self.sample = results[-1][0] if self.sample else None, None
            counts = (
                sum(results[0][1:], results[0][0]) if _weighs_words(options, before.view.features) else None
            )
            features = derived_features(before, self.learned if options.has_grids else None, counts)
            self.view = replace(before.view, features=features, class_weights=None, weight_scale=1.0)
            return self
        problem, sample = surveyed(options, self.view, results[0], before.schema, None, before.dependence)
        problem = replace(problem, penalties=before.penalties)
        if self.learned:
            names = (own.cost_function for own in self._candidates)
            tried = {
                name: own for name, own in zip(names, self.learned.errors, strict=False) if np.isfinite(own)
            }
            problem = replace(problem, findings={"losses_tried": tried} if tried else {})
        if self.learned and options.has_grids:
            basis, guess = basis_of(problem, self.learned)
            problem = replace(
                problem, learned=basis, guess=guess, errors=errors_of(self.view.features, self.learned)
            )
        return _own_solver(problem, sample)
