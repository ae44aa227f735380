"""One model to be trained: a setting on a split's training rows, scaled by what the survey found."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bigs.features.encoder import number_features
from bigs.features.scaling import Scaling
from bigs.kernels.layout import Doubles, Integers
from bigs.model.trained import Link, TrainedModel
from bigs.serialization import serializable
from bigs.solvers.options import Recipe
from bigs.solvers.scans import Batch, Scan, View
from bigs.solvers.statistics import ColumnStats


@serializable
@dataclass(frozen=True, eq=False)
class Problem:
    recipe: Recipe
    view: View
    facts: ColumnStats
    scaling: Scaling
    start: TrainedModel | None

    @staticmethod
    def of(recipe: Recipe, view: View, facts: ColumnStats, start: TrainedModel | None) -> "Problem":
        scaling = _scaling(recipe, view, facts) if start is None else start.scaling
        scaling = replace(scaling, threshold=recipe.threshold)
        weights = None
        if recipe.class_weight == "balanced":
            counts = facts.class_counts
            weights = facts.rows / np.count_nonzero(counts) / np.where(counts > 0, counts, facts.rows)
        return Problem(recipe, replace(view, scaling=scaling, class_weights=weights), facts, scaling, start)

    @property
    def width(self) -> int:
        return self.scaling.width

    @property
    def outputs(self) -> int:
        return self.view.target.outputs

    @cached_property
    def mean_squares(self) -> Doubles:
        """Of the scaled features that occur."""
        moments = self.facts.moments
        shift, factor, _ = (array[moments.features].astype(np.float64) for array in self.scaling.everywhere)
        return (moments.squares / self.facts.rows + np.square(moments.mean - shift)) * factor**2

    @cached_property
    def active(self) -> Integers:
        """The features that are not zero in every scaled training row."""
        return self.facts.moments.features[self.mean_squares > 0]

    def scaled(self, sample: Batch) -> Batch:
        view = self.view
        weights = None if view.class_weights is None else view.class_weights[view.target.indices_of(sample.y)]
        return Batch(self.scaling.apply_to(sample.rows), sample.y, None, weights)

    def largest_column(self) -> str:
        """A sentence, with a leading space, on the column most to blame for too long a step."""
        if not len(self.mean_squares) or self.mean_squares.max() < 100:
            return ""
        at = int(self.mean_squares.argmax())
        name = self.view.schema.feature_name(int(self.facts.moments.features[at]))
        return f' Column "{name}" has values of around {np.sqrt(self.mean_squares[at]):.2g}.'

    def model(
        self, weights: Doubles, memory: dict[str, Any], link: Link = "none", **fields: Any
    ) -> TrainedModel:
        recipe, view, facts = self.recipe, self.view, self.facts
        prior = facts.class_counts if view.target.purpose == "classifier" else facts.labels.mean
        fields.setdefault("prior", prior)
        return TrainedModel(
            recipe.form,
            view.schema,
            self.scaling,
            view.target,
            weights,
            recipe.cost_function,
            recipe.algorithm.values(),
            link=link,
            fit_bias=recipe.fit_bias,
            penalize_bias=recipe.penalize_bias,
            class_weights=view.class_weights,
            memory=memory,
            **fields,
        )


@serializable
@dataclass(frozen=True, eq=False)
class Fitted:
    model: TrainedModel
    costs: Doubles
    chosen: dict[str, Any]
    """What training chose for the keys that were left to it."""
    converged: bool | None = None
    notes: tuple[str, ...] = ()


class Fit:
    """Training, as it stands between two rounds. Subclasses are packable dataclasses."""

    costs: Doubles
    """Rows of an iteration and its cost."""

    def scans(self) -> list[Scan]:
        """The next round."""
        raise NotImplementedError

    def advance(self, results: list[list[Any]]) -> "Fit | Fitted":
        """Take in `results[scan][partition]`."""
        raise NotImplementedError

    def chosen(self) -> dict[str, Any]:
        return {}

    def progress(self) -> tuple[int, int | None]:
        """The iterations that are done, and how many there will be if that is known."""
        return 0, 1


MAX_COSTS = 2_000


def no_costs() -> Doubles:
    return np.empty((0, 2))


def with_cost(costs: Doubles, iteration: int, cost: float) -> Doubles:
    """A long history loses every other row of its older half."""
    if len(costs) >= MAX_COSTS:
        costs = np.concatenate([costs[: MAX_COSTS // 2 : 2], costs[MAX_COSTS // 2 :]])
    return np.concatenate([costs, [[iteration, cost]]])


def standardizes(recipe: Recipe, view: View) -> bool:
    if recipe.standardize is None:
        return view.schema.indices is None and view.target.purpose != "unsupervised"
    return recipe.standardize


def _scaling(recipe: Recipe, view: View, facts: ColumnStats) -> Scaling:
    moments, is_indexed = facts.moments, view.schema.indices is not None
    standardize = standardizes(recipe, view)
    features, offsets = number_features(view.schema)
    if is_indexed and standardize:
        features, offsets = moments.features, np.zeros(len(moments.features))
    at = np.searchsorted(moments.features, features)
    mean, deviation = moments.mean[at], np.sqrt(moments.squares[at] / facts.rows)
    is_constant = deviation < np.finfo(np.float32).tiny
    factor = 1 / np.where(is_constant | (not standardize), 1, deviation)
    if is_indexed or recipe.form == "centroids":
        shift = np.zeros(len(features))
    elif recipe.fit_bias and not recipe.penalize_bias and (standardize or recipe.has_optimum):
        shift = mean  # beside a free bias, this changes no prediction of the optimum
    else:
        shift = np.where(is_constant & (standardize and recipe.fit_bias), mean, -offsets)
    return Scaling(
        view.schema.width,
        features,
        shift.astype(np.float32),
        factor.astype(np.float32),
        mean.astype(np.float32),
    )
