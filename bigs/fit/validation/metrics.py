"""Metrics and ROC curves, from tallies that are bounded in size and merge across partitions."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.data.roles import NO_ROLES, RoleValues
from bigs.fit.packing import serializable
from bigs.fit.validation import diagnostics
from bigs.kernels.layout import Doubles
from bigs.model.loss import Loss, evaluate
from bigs.model.stage_report import Diagnostics
from bigs.model.target import Purpose, Target
from bigs.model.trained import Predictions, TrainedModel

EXACT_SCORES = 600_000
"""Past this many rows × classes in a table, scores are rounded to 9 significant bits, which bounds their count."""
MAX_RANKED_CLASSES = 100
MAX_DIAGNOSED_CLASSES = 30
_CURVE_POINTS = 200


@serializable
@dataclass(frozen=True, eq=False)
class Histogram:
    values: Doubles
    counts: Doubles

    @staticmethod
    def of(scores: NDArray[np.floating], rounded: bool, weights: Doubles | None = None) -> "Histogram":
        if rounded:  # keep the sign, the exponent and 8 bits
            scores = (scores.astype(np.float32).view(np.uint32) & np.uint32(0xFFFF8000)).view(np.float32)
        if weights is None:
            values, counts = np.unique(scores, return_counts=True)
        else:
            values, inverse = np.unique(scores[weights > 0], return_inverse=True)
            counts = np.bincount(inverse, weights[weights > 0], len(values))
        return Histogram(values.astype(np.float64), counts.astype(np.float64))

    @staticmethod
    def merged(parts: "list[Histogram]") -> "Histogram":
        if len(parts) == 1:
            return parts[0]
        values, counts = (np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0]))
        return Histogram.of(values, False, counts)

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


def average_precision(curve: tuple[Doubles, Doubles], negatives: float, positives: float) -> float:
    """From a ROC curve: the precision at each threshold, weighted by the recall that is gained there."""
    false, true = curve[0][1:] * negatives, curve[1][1:] * positives
    return float(np.diff(curve[1]) @ (true / (true + false)))


def thinned(curve: tuple[Doubles, Doubles]) -> Doubles:
    """A few points, evenly spread along the curve."""
    chosen = np.unique(np.searchsorted(curve[0] + curve[1], np.linspace(0, 2, _CURVE_POINTS)))
    return np.array(curve)[:, chosen.clip(max=len(curve[0]) - 1)].round(5)


METRICS: dict[Purpose, tuple[str, ...]] = {
    "classifier": ("accuracy", "balanced_accuracy", "f1", "auc", "log_loss", "average_precision"),
    "regressor": ("rmse", "mae", "r2", "deviance", "pinball"),
    "unsupervised": ("mean_cost", "silhouette"),
}
LOSS_METRICS = ("deviance", "pinball")
"""Only a model whose loss they are has them."""
LOWER_IS_BETTER = frozenset({"log_loss", "rmse", "mae", "mean_cost", *LOSS_METRICS})
_EXAMPLES = 500
_UNMERGED = 16
_ROUNDING = 1e-13
"""The share of a sum of squares that may be left, in place of 0, as the variation of a constant."""


def default_metric(purpose: Purpose, loss: Loss | None) -> str:
    return loss.metric if loss and loss.metric else METRICS[purpose][0]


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
    is_rounded: bool = False
    bins: dict[str, list[Doubles]] = field(default_factory=dict)
    """A regressor's rows, binned by their "predictions" and by their "errors", in parts."""

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.sums = self.sums | {name: self.sums.get(name, 0) + value for name, value in other.sums.items()}
        if len(self.examples) < _EXAMPLES:
            self.examples = np.concatenate([self.examples, other.examples])[:_EXAMPLES]
        self.is_rounded |= other.is_rounded
        for name, more_bins in other.bins.items():
            parts = self.bins.get(name, []) + more_bins
            self.bins[name] = [diagnostics.coarsened(parts)] if len(parts) > _UNMERGED else parts
        if other.scores:
            pairs = zip(self.scores or [[] for _ in other.scores], other.scores, strict=True)
            self.scores = [own + more for own, more in pairs]
            if len(self.scores[0]) > _UNMERGED:
                self.compact()

    def compact(self) -> "Tally":
        self.scores = [[Histogram.merged(parts)] for parts in self.scores]
        self.bins = {name: [diagnostics.coarsened(parts)] for name, parts in self.bins.items()}
        return self


def tally(
    model: TrainedModel, y: Doubles, predictions: Predictions, rounded: bool, roles: RoleValues = NO_ROLES
) -> Tally:
    target, weights = model.target, roles.weights
    result = Tally(len(y), {"weight": len(y) if weights is None else weights.sum()}, is_rounded=rounded)
    if target.purpose == "classifier":
        truth, classes = target.indices_of(y), len(target.classes)
        pairs = truth * classes + predictions.values.astype(np.int64)
        result.sums["confusion"] = np.bincount(pairs, weights, classes**2).reshape(classes, classes)
        if predictions.probabilities is not None:
            likelihoods = predictions.probabilities[np.arange(len(y)), truth]
            result.sums["log_loss"] = -_total(
                np.log(np.maximum(likelihoods, np.finfo(np.float64).eps)), weights
            )
        if predictions.scores is not None and classes <= MAX_RANKED_CLASSES:
            ranks = _about_the_bias(model, predictions.scores) if rounded else predictions.scores
            for k, scores in enumerate(ranks.T):
                positive = truth == (1 if classes == 2 else k)
                result.scores += [
                    [Histogram.of(scores.compress(side), rounded, None if weights is None else weights[side])]
                    for side in (~positive, positive)
                ]
    elif target.purpose == "regressor":
        result.sums |= _regression_sums(model, y, predictions, roles)
        result.bins = _regression_bins(y, predictions.values, roles) if len(y) else {}
        result.examples = np.array([y[:_EXAMPLES], predictions.values[:_EXAMPLES]], np.float64).T
    elif predictions.costs is not None:
        result.sums["cost"] = _total(predictions.costs, weights)
    return result


def _total(values: NDArray[Any], weights: Doubles | None) -> float:
    """A row of no weight adds nothing, even if it overflowed."""
    return float((values if weights is None else np.where(weights > 0, values, 0) * weights).sum())


def _regression_sums(
    model: TrainedModel, y: Doubles, predictions: Predictions, roles: RoleValues
) -> dict[str, Any]:
    constant = np.full((len(y), 1), model.prior[0] if model.constant is None else model.constant)
    errors, guess_errors = predictions.values - y, model.from_margins(constant, roles).values - y
    spread = (
        y - model.prior[0]
    )  # About the training mean, so that a label in the billions keeps its variance.
    parts = {
        "squared": np.square(errors),
        "absolute": np.abs(errors),
        "spread": spread,
        "spread_squared": np.square(spread),
        "guess_squared": np.square(guess_errors),
        "guess_absolute": np.abs(guess_errors),
    }
    sums: dict[str, Any] = {name: _total(values, roles.weights) for name, values in parts.items()}
    if model.loss and model.loss.metric and predictions.scores is not None:
        fitted, weights, offsets = roles.fitted(y, model.fits_rates)
        both = (z if offsets is None else z + offsets[:, None] for z in (predictions.scores, constant))
        rule = model.loss.rule()
        sums["losses"] = np.array([_total(evaluate(z, fitted, rule)[0][:, 0], weights) for z in both])
        sums["loss_weight"] = _total(np.ones(len(y)), weights)
    return sums


def _regression_bins(y: Doubles, predicted: NDArray[Any], roles: RoleValues) -> dict[str, list[Doubles]]:
    """An exposure is divided out, or the rows would be ranked by it and not by their risk."""
    actual, weights, _ = roles.fitted(y, as_rates=True)
    with np.errstate(over="ignore", invalid="ignore"):
        rates = predicted if roles.exposures is None else predicted / roles.exposures
        return {
            "predictions": [diagnostics.number_bins(rates, weights, actual, np.square(actual - rates))],
            "errors": [diagnostics.number_bins(y - predicted, roles.weights)],
        }


def _class_bins(model: TrainedModel, total: Tally) -> dict[str, Doubles]:
    """From the histograms, so that they cost nothing for each row."""
    found = {}
    for k, name in enumerate(model.target.classes[-(len(total.scores) // 2) :]):
        negatives, positives = total.scores[2 * k][0], total.scores[2 * k + 1][0]
        scores = np.concatenate([negatives.values, positives.values])
        order = np.argsort(scores, kind="stable")
        scores, weights = scores[order], np.concatenate([negatives.counts, positives.counts])[order]
        firsts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))
        sums = (np.add.reduceat(own, firsts) for own in (weights, weights * (order >= len(negatives.values))))
        found[name] = diagnostics.class_bins(_as_predicted(model, k, scores[firsts], total.is_rounded), *sums)
    return found


def _as_predicted(model: TrainedModel, output: int, scores: Doubles, is_rounded: bool) -> Doubles:
    """A histogram's scores as probabilities, if the model has them. This undoes `_about_the_bias`."""
    origin = model.from_margins(model.weights[None, :, -1]) if is_rounded else None
    if origin and origin.scores is not None:
        centre = origin.scores[0, output]
        if origin.scores is origin.probabilities:
            centre = centre.clip(1e-6, 1 - 1e-6)
            return np.asarray(np.exp(-np.logaddexp(0, np.log((1 - centre) / centre) - scores)))
        scores = scores + centre
    if len(model.target.classes) > 2:
        return scores
    probabilities = model.from_margins(scores[:, None]).probabilities
    return scores if probabilities is None else probabilities[:, 1]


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
    sums = total.compact().sums
    summary: dict[str, Any] = {"rows": total.rows, "metrics": {}, "baseline": {}}
    if not (weight := sums.get("weight")):
        return summary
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
        if total.scores and len(confusion) <= MAX_DIAGNOSED_CLASSES:
            summary["class_bins"] = _class_bins(model, total)
        if "log_loss" in sums:
            shares = np.maximum(model.prior / model.prior.sum(), np.finfo(np.float64).eps)
            summary["metrics"]["log_loss"] = sums["log_loss"] / weight
            summary["baseline"]["log_loss"] = -(confusion.sum(axis=1) * np.log(shares)).sum() / weight
        sizes = np.reshape([parts[0].counts.sum() for parts in total.scores], (-1, 2))
        if ranked := [(curve, own[0], own[1]) for curve, own in zip(curves, sizes, strict=True) if curve]:
            summary["metrics"]["average_precision"] = np.mean([average_precision(*own) for own in ranked])
            summary["baseline"]["average_precision"] = np.mean([own[2] / weight for own in ranked])
    elif "squared" in sums:
        variation = sums["spread_squared"] - sums["spread"] ** 2 / weight
        if variation < _ROUNDING * sums["spread_squared"] or total.rows == 1:
            variation = 0
        summary |= {
            "metrics": _from_errors(sums["squared"], sums["absolute"], variation, weight),
            "baseline": _from_errors(sums["guess_squared"], sums["guess_absolute"], variation, weight),
            "examples": total.examples,
            "number_bins": {name: parts[0] for name, parts in total.bins.items()},
        }
        summary["offsets"] = [role for role in ("exposure", "offset") if getattr(model.schema.roles, role)]
        if model.loss and (name := model.loss.metric):
            factor = (2 if name == "deviance" else 1) / sums["loss_weight"]
            summary["metrics"][name], summary["baseline"][name] = factor * sums["losses"]
    elif "cost" in sums:
        summary["metrics"] = {"mean_cost": sums["cost"] / weight}
    if "silhouette" in sums and sums["silhouette"][1]:
        summary["metrics"]["silhouette"] = sums["silhouette"][0] / sums["silhouette"][1]
    for part_name in ("metrics", "baseline"):
        summary[part_name] = {name: float(v) for name, v in summary[part_name].items() if math.isfinite(v)}
    return summary


def over_splits(splits: list[dict[str, Any]]) -> dict[str, Any]:
    """Means and spreads, the confusion matrix and diagnostics of all the splits, and the first one's ROC curves."""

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
    if found := _diagnostics(splits):
        pooled["diagnostics"] = found
    pooled |= {"offsets": splits[0]["offsets"]} if splits[0].get("offsets") else {}
    return pooled | {"scored_rows": sum(split["rows"] for split in splits)}


def _diagnostics(splits: list[dict[str, Any]]) -> dict[str, Diagnostics]:
    rows, found = sum(split["rows"] for split in splits), {}
    has_probabilities = all("log_loss" in split["metrics"] for split in splits if "class_bins" in split)
    if classes := [split["class_bins"] for split in splits if "class_bins" in split]:
        for name in classes[0]:
            found[name] = diagnostics.of_a_class([own[name] for own in classes], rows, has_probabilities)
    elif numbers := [split["number_bins"] for split in splits if "number_bins" in split]:
        with np.errstate(over="ignore", invalid="ignore"):
            found[""] = diagnostics.of_a_number(
                [own["predictions"] for own in numbers], [own["errors"] for own in numbers], rows
            )
    return {name: own for name, own in found.items() if own}


def _named_curves(target: Target, curves: list[tuple[Doubles, Doubles] | None]) -> dict[str, Any]:
    names = target.classes[-len(curves) :]
    return {name: thinned(curve) for name, curve in zip(names, curves, strict=True) if curve}


def _from_confusion(confusion: Any) -> dict[str, float]:
    right, actual, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / np.where(actual + predicted > 0, actual + predicted, 1)
    return {
        "accuracy": right.sum() / actual.sum(),
        "balanced_accuracy": np.mean(right[actual > 0] / actual[actual > 0]),
        "f1": f1[1] if len(f1) == 2 else f1[actual + predicted > 0].mean(),
    }


def _from_errors(squared: float, absolute: float, variation: float, weight: float) -> dict[str, float]:
    r2 = 1 - squared / variation if variation > 0 else math.nan
    return {"rmse": math.sqrt(squared / weight), "mae": absolute / weight, "r2": r2}
