"""The scan that finds the cost and its gradient, on every row."""

from dataclasses import dataclass, replace

import numpy as np

from bigs.kernels.layout import Doubles, Integers
from bigs.losses.loss import evaluate
from bigs.model.trained import margins
from bigs.serialization import serializable
from bigs.solvers.objective import Objective, add_combination
from bigs.solvers.scans import PartitionReader, Scan, Steps, View

_FOLDED_SHIFT = 16
"""Past this many deviations from zero, a column must be centred before float32 can multiply it well."""


@serializable
@dataclass(frozen=True, eq=False)
class Place:
    """Weights of the active features, and the loss to be differentiated there."""

    objective: Objective
    view: View
    active: Integers
    weights: Doubles
    smoothing: float

    def full_weights(self) -> Doubles:
        if len(self.active) == self.objective.width:
            return self.weights
        weights = np.zeros((len(self.weights), self.objective.width + 1))
        weights[:, self.active], weights[:, -1] = self.weights[:, :-1], self.weights[:, -1]
        return weights


@serializable
@dataclass(frozen=True, eq=False)
class Gradient(Scan):
    place: Place
    folds_scaling: bool

    @staticmethod
    def at(place: Place, has_missing: bool) -> "Gradient":
        """Where it is safe, the weights are unscaled once and the rows are not scaled at all."""
        scaling = place.view.features.scaling
        is_near = np.abs(scaling.shift * scaling.factor).max(initial=0) <= _FOLDED_SHIFT
        return Gradient(place, bool(is_near) and not has_missing)

    def run(self, source: PartitionReader) -> Steps[tuple[Doubles, Doubles]]:
        """The sums of the loss, of the smoothed loss and of the squared slope; and of the gradient."""
        place, view, weights = self.place, self.place.view, self.place.full_weights()
        scaling = view.features.scaling if self.folds_scaling else None
        if scaling:
            view, weights = (
                replace(view, features=view.features.unscaled()),
                scaling.unscaled_weights(weights),
            )
        sums, gradient = np.zeros(3), np.zeros_like(weights)
        with place.objective.rule(len(weights)) as exact:
            smooth = exact.copy()
            smooth["smoothing"] = place.smoothing
            for batch in source.batches(view):
                z = margins(batch.rows, weights)
                values, slopes, _ = evaluate(z, batch.y, smooth)
                sums[:2] += batch.weighted(values).sum()
                if place.smoothing:
                    sums[0] += batch.weighted(evaluate(z, batch.y, exact)[0] - values).sum()
                    sums[2] += batch.weighted(slopes * slopes).sum()
                add_combination(batch.rows, batch.weighted(slopes), gradient)
                yield
        gradient = scaling.scaled_sums(gradient) if scaling else gradient
        return sums, gradient.take(np.append(place.active, -1), axis=1)
