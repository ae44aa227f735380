"""Metrics and ROC curves, from tallies that are bounded in size and merge across partitions."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.target import Purpose, Target
from bigs.model.trained import Predictions, TrainedModel
from bigs.serialization import serializable

EXACT_SCORES = 600_000
"""Past this many rows × classes in a table, scores are rounded to 9 significant bits, which bounds their count."""
MAX_RANKED_CLASSES = 100
_CURVE_POINTS = 200


@serializable
@dataclass(frozen=True, eq=False)
class Histogram:
    values: Doubles
    counts: Doubles

    @staticmethod
    def of(scores: Doubles, rounded: bool) -> "Histogram":
        if rounded:  # keep the sign, the exponent and 8 bits
            bits = scores.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF8000)
            singles, counts = np.unique(bits.view(np.float32), return_counts=True)
            return Histogram(singles.astype(np.float64), counts.astype(np.float64))
        values, counts = np.unique(scores, return_counts=True)
        return Histogram(values, counts.astype(np.float64))

    @staticmethod
    def merged(parts: "list[Histogram]") -> "Histogram":
        if len(parts) == 1:
            return parts[0]
        values, inverse = np.unique(np.concatenate([part.values for part in parts]), return_inverse=True)
        counts = np.bincount(inverse, np.concatenate([part.counts for part in parts]), len(values))
        return Histogram(values, counts.astype(np.float64))

    def share_from(self, thresholds: Doubles) -> Doubles:
        """The share of the scores at or above each threshold."""
        above = np.append(np.cumsum(self.counts[::-1])[::-1], 0)
        return above[np.searchsorted(self.values, thresholds)] / above[0]  # type: ignore[no-any-return]


def roc_curve(negatives: Histogram, positives: Histogram) -> tuple[Doubles, Doubles] | None:
    """False and true positive rates. None unless there are rows of both kinds."""
    if not len(negatives.values) or not len(positives.values):
        return None
    thresholds = np.append(np.union1d(negatives.values, positives.values), np.inf)[::-1]
    return negatives.share_from(thresholds), positives.share_from(thresholds)


def thinned(curve: tuple[Doubles, Doubles]) -> Doubles:
    """A few points, evenly spread along the curve."""
    chosen = np.unique(np.searchsorted(curve[0] + curve[1], np.linspace(0, 2, _CURVE_POINTS)))
    return np.array(curve)[:, chosen.clip(max=len(curve[0]) - 1)].round(5)


METRICS: dict[Purpose, tuple[str, ...]] = {
    "classifier": ("accuracy", "balanced_accuracy", "f1", "auc", "log_loss"),
    "regressor": ("rmse", "mae", "r2"),
    "unsupervised": ("mean_cost",),
}
"""The first of each ranks the settings by default."""
LOWER_IS_BETTER = frozenset({"log_loss", "rmse", "mae", "mean_cost"})
_EXAMPLES = 500
_UNMERGED = 16
_ROUNDING = 1e-13
"""The share of a sum of squares that may be left, in place of 0, as the variation of a constant."""


@serializable
@dataclass(eq=False)
class Tally:
    rows: int = 0
    sums: dict[str, Any] = field(default_factory=dict)
    """Numbers and arrays that merge by addition."""
    scores: list[list[Histogram]] = field(default_factory=list)
    """For each output, the parts of the histogram of its negatives, then of its positives."""
    examples: Doubles = field(default_factory=lambda: np.empty((0, 2)))
    """A few pairs of a true and a predicted number."""

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.sums = self.sums | {name: self.sums.get(name, 0) + value for name, value in other.sums.items()}
        if len(self.examples) < _EXAMPLES:
            self.examples = np.concatenate([self.examples, other.examples])[:_EXAMPLES]
        if other.scores:
            pairs = zip(self.scores or [[] for _ in other.scores], other.scores, strict=True)
            self.scores = [own + more for own, more in pairs]
            if len(self.scores[0]) > _UNMERGED:
                self.compact()

    def compact(self) -> "Tally":
        self.scores = [[Histogram.merged(parts)] for parts in self.scores]
        return self


def tally(model: TrainedModel, y: Doubles, predictions: Predictions, rounded: bool) -> Tally:
    target, result = model.target, Tally(len(y))
    if target.purpose == "classifier":
        truth, classes = target.indices_of(y), len(target.classes)
        pairs = truth * classes + predictions.values.astype(np.int64)
        result.sums["confusion"] = np.bincount(pairs, minlength=classes**2).reshape(classes, classes)
        if predictions.probabilities is not None:
            likelihoods = predictions.probabilities[np.arange(len(y)), truth]
            result.sums["log_loss"] = -np.log(np.maximum(likelihoods, np.finfo(np.float64).eps)).sum()
        if predictions.scores is not None and classes <= MAX_RANKED_CLASSES:
            ranks = _about_the_bias(model, predictions.scores) if rounded else predictions.scores
            for k, scores in enumerate(ranks.T):
                positive = truth == (1 if classes == 2 else k)
                result.scores += [
                    [Histogram.of(scores.compress(side), rounded)] for side in (~positive, positive)
                ]
    elif target.purpose == "regressor":
        # About the training mean, so that a label in the billions keeps its variance.
        errors, spread = predictions.values - y, y - model.prior[0]
        result.sums = {
            "squared": np.square(errors).sum(),
            "absolute": np.abs(errors).sum(),
            "spread": spread.sum(),
            "spread_squared": np.square(spread).sum(),
            "spread_absolute": np.abs(spread).sum(),
        }
        result.examples = np.array([y[:_EXAMPLES], predictions.values[:_EXAMPLES]], np.float64).T
    elif predictions.costs is not None:
        result.sums["cost"] = predictions.costs.sum()
    return result


def _about_the_bias(model: TrainedModel, scores: Doubles) -> Doubles:
    """In the same order, but fit for rounding: small weights huddle the scores round that of a row of zeros."""
    origin = model.from_margins(model.weights[None, :, -1])
    assert origin.scores is not None
    if origin.scores is not origin.probabilities:
        return scores - origin.scores
    centre = origin.scores.clip(1e-6, 1 - 1e-6)
    with np.errstate(divide="ignore"):
        log_odds: Doubles = np.log(scores / (1 - scores) * ((1 - centre) / centre))
    return log_odds.clip(-1e3, 1e3)


def summarise(model: TrainedModel, tallies: list[Tally]) -> dict[str, Any]:
    """One split's `metrics`, the `baseline` of always guessing, and what the report draws."""
    total = Tally()
    for part in tallies:
        total.add(part)
    sums, rows = total.compact().sums, total.rows
    summary: dict[str, Any] = {"rows": rows, "metrics": {}, "baseline": {}}
    if "confusion" in sums:
        confusion = sums["confusion"]
        guessed = np.zeros_like(confusion)
        guessed[:, model.prior.argmax()] = confusion.sum(axis=1)
        summary |= {
            "metrics": _from_confusion(confusion),
            "baseline": _from_confusion(guessed),
            "confusion": confusion,
        }
        curves = [
            roc_curve(total.scores[at][0], total.scores[at + 1][0]) for at in range(0, len(total.scores), 2)
        ]
        if areas := [np.trapezoid(curve[1], curve[0]) for curve in curves if curve]:
            summary["metrics"]["auc"], summary["baseline"]["auc"] = np.mean(areas), 0.5
            summary["roc"] = _named_curves(model.target, curves)
        if "log_loss" in sums:
            shares = np.maximum(model.prior / model.prior.sum(), np.finfo(np.float64).eps)
            summary["metrics"]["log_loss"] = sums["log_loss"] / rows
            summary["baseline"]["log_loss"] = -(confusion.sum(axis=1) * np.log(shares)).sum() / rows
    elif "squared" in sums:
        variation = sums["spread_squared"] - sums["spread"] ** 2 / rows
        if variation < _ROUNDING * sums["spread_squared"]:
            variation = 0
        summary |= {
            "metrics": _from_errors(sums["squared"], sums["absolute"], variation, rows),
            "baseline": _from_errors(sums["spread_squared"], sums["spread_absolute"], variation, rows),
            "examples": total.examples,
        }
    elif "cost" in sums:
        summary["metrics"] = {"mean_cost": sums["cost"] / rows}
    for part_name in ("metrics", "baseline"):
        summary[part_name] = {name: float(v) for name, v in summary[part_name].items() if math.isfinite(v)}
    return summary


def over_splits(splits: list[dict[str, Any]]) -> dict[str, Any]:
    """Means and spreads, the confusion matrix of all the splits together, and the first split's curves."""

    def spread(part: str) -> dict[str, Any]:
        names = [name for group in METRICS.values() for name in group]
        values = {name: [split[part].get(name) for split in splits] for name in names}
        known = {name: [value for value in values[name] if value is not None] for name in names}
        return {
            name: {
                "mean": float(np.mean(known[name])),
                "std": float(np.std(known[name])),
                "splits": values[name],
            }
            for name in names
            if known[name]
        }

    pooled: dict[str, Any] = {"metrics": spread("metrics"), "baseline": spread("baseline")}
    if matrices := [split["confusion"] for split in splits if "confusion" in split]:
        pooled["confusion"] = np.sum(matrices, axis=0).tolist()
    if curves := next((split["roc"] for split in splits if "roc" in split), None):
        pooled["roc"] = {name: curve.tolist() for name, curve in curves.items()}
    if "examples" in splits[0]:
        pooled["examples"] = splits[0]["examples"].tolist()
    return pooled | {"scored_rows": sum(split["rows"] for split in splits)}


def _named_curves(target: Target, curves: list[tuple[Doubles, Doubles] | None]) -> dict[str, Any]:
    names = target.classes[-len(curves) :]
    return {name: thinned(curve) for name, curve in zip(names, curves, strict=True) if curve}


def _from_confusion(confusion: Any) -> dict[str, float]:
    right, actual, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / np.maximum(actual + predicted, 1)
    return {
        "accuracy": right.sum() / actual.sum(),
        "balanced_accuracy": np.mean(right[actual > 0] / actual[actual > 0]),
        "f1": f1[1] if len(f1) == 2 else f1[actual + predicted > 0].mean(),
    }


def _from_errors(squared: float, absolute: float, variation: float, rows: int) -> dict[str, float]:
    r2 = 1 - squared / variation if variation > 0 and rows > 1 else math.nan
    return {"rmse": math.sqrt(squared / rows), "mae": absolute / rows, "r2": r2}
