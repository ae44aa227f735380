"""What a model learned, drawn from its explanation: importances, curves, heat maps and ranked bars."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bigs.kernels.layout import Doubles
from bigs.model.explanation import ExplainedTerm, Explanation, explanation_of
from bigs.model.explanation.sentences import (
    NO_EFFECT,
    leading_output,
    scale_labels,
    spell_effect,
    with_effect,
)
from bigs.model.explanation.text import bounds_in_words, how_to_read
from bigs.model.terms.description import Part, Scale, read_off
from bigs.model.trained import TrainedModel
from bigs.report.svg import (
    BLUE,
    GREY,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    date_axis,
    label_axis,
    linear_axis,
    ratio_axis,
)
from bigs.report.text import chart_label

_TERMS, _RANKED, _CLUSTERS = 100, 20, 20
_BARS, _WORDS, _WORD_LISTS, _SHADES, _DENSITY_BINS = 20, 8, 30, 12, 24
_SIDE, _CELLS = 32, 400
"""The most cells along a heat map, and in all of it."""


def learned(model: TrainedModel) -> dict[str, Any]:
    explanation = explanation_of(model, _TERMS + 1)
    terms = explanation["terms"][:_TERMS]
    ranked = [term for term in terms if term["importance"]]
    clusters = sorted(explanation["clusters"] or [], key=lambda cluster: -cluster["size"])[:_CLUSTERS]
    plain = "the score" if explanation["classes"] else "the prediction"
    return {
        "label": explanation["label"],
        "lacks": explanation["lacks"],
        "edits": explanation["edits"],
        "how_to_read": how_to_read(explanation),
        "bounds": bounds_in_words(explanation),
        "moved": {"odds": "the log odds", "rate": "the prediction's logarithm", None: plain}[
            explanation["ratio"]
        ],
        "importances": ranked[:_RANKED],
        "unlisted": len(ranked) > _RANKED or len(explanation["terms"]) > _TERMS,
        "idle": [term["name"] for term in terms if term["effect"] == NO_EFFECT or term["importance"] == 0],
        "panels": [
            panel(term, explanation) for term in terms if term["parts"] and term["effect"] != NO_EFFECT
        ],
        "clusters": clusters,
        "furthest": max(
            (abs(trait["deviations"]) for cluster in clusters for trait in cluster["traits"]), default=1
        ),
    }


def panel(term: ExplainedTerm, explanation: Explanation) -> dict[str, Any]:
    """A term in the words of `explain`, with a drawing of each part that they describe."""
    parts = with_effect(term["parts"], bool(explanation["ratio"])) if term["effect"] != NO_EFFECT else []
    drawings = [{"title": part["name"], "note": ""} | _drawn(part, explanation) for part in parts]
    return {"title": term["name"], "effect": term["effect"], "drawings": drawings}


def _drawn(part: Part, explanation: Explanation) -> dict[str, Any]:
    outputs, is_ratio = explanation["outputs"], explanation["ratio"] is not None
    if not np.any(part["effects"]):
        return {}
    if part["kind"] == "pair":
        return _heat_map(part, is_ratio)
    if part["kind"] == "words" and len(outputs) > 1:
        return _words_by_class(part, outputs)
    if part["kind"] in ("categories", "words"):
        return _bars(part, is_ratio)
    return {"image": (_calendar if part["kind"] == "calendar" else _curve)(part, explanation)}


def _effect_axis(explanation: Explanation, effects: ArrayLike) -> Axis:
    outputs = explanation["outputs"]
    whose = f'"{chart_label(outputs[0])}"' if len(outputs) == 1 else "each class"
    what = ("Odds of" if explanation["ratio"] else "Score of") if explanation["classes"] else "Effect on"
    return (ratio_axis if explanation["ratio"] else linear_axis)(f"{what} {whose}", effects)


def _lines(chart: Chart, x: ArrayLike, effects: Doubles, outputs: list[str]) -> None:
    """Of many classes, those that the term moves most."""
    chart.level(0)
    shown = np.sort(np.argsort(-np.ptp(effects, axis=1), kind="stable")[: len(PALETTE)])
    names = outputs or [""]
    chart.series({names[at]: (x, effects[at]) for at in shown}, len(outputs) > 1)


def _curve(part: Part, explanation: Explanation) -> str:
    knots, quantiles = np.array(part["x"]), np.array(part.get("quantiles", []))
    x = np.unique(knots.clip(*_without_far_tails(quantiles))) if len(np.unique(quantiles)) > 1 else knots
    x = _steps(knots, quantiles) if part["kind"] == "bands" else x
    effects = np.array([read_off(part, row, x) for row in part["effects"]])
    has_band = "errors" in part and len(effects) == 1
    reach = 2 * read_off(part, part["errors"], x) if has_band else 0
    low, high = min((effects - reach).min(), 0), max((effects + reach).max(), 0)
    strip = 0.2 * (high - low) * bool(quantiles.size)
    y_axis = _effect_axis(explanation, [low - strip, high])
    name = part["name"]
    x_axis = date_axis(name, x, part["is_time_of_day"]) if part["is_date"] else linear_axis(name, x)
    chart = Chart(x_axis, y_axis)
    if strip and len(x) > 1:
        edges, shares = density(quantiles, x[0], x[-1])
        floor = np.full(len(shares), y_axis.low)
        tops = floor + strip * shares / (shares.max() or 1)
        chart.boxes(np.array([edges[:-1], edges[1:], floor, tops]).T[shares > 0], GREY, 0.6)
    if has_band:
        chart.band(x, effects[0] - reach, effects[0] + reach)
    _lines(chart, x, effects, explanation["outputs"])
    return chart.image()


def _steps(starts: Doubles, quantiles: Doubles) -> Doubles:
    """Both ends of each band. The outer ones reach as far as the rows, and far enough to be seen."""
    edges = starts[1:]
    low, high = _without_far_tails(quantiles) if quantiles.size else (starts[0], starts[-1])
    room = (max(high, edges[-1]) - min(low, edges[0])) / 20 or 1
    ends = min(low, edges[0] - room), max(high, edges[-1] + room)
    return np.sort(np.concatenate([ends, edges, np.nextafter(edges, -np.inf)]))


def _without_far_tails(quantiles: Doubles) -> tuple[float, float]:
    """The range to draw. A few outlying rows would squeeze the rest into a corner."""
    room = (quantiles[-2] - quantiles[1]) / 2 or np.inf
    return max(quantiles[0], quantiles[1] - room), min(quantiles[-1], quantiles[-2] + room)


def density(quantiles: Doubles, low: float, high: float) -> tuple[Doubles, Doubles]:
    """The edges of equal bins, and each one's share of the rows. A column of few values has rows only at those."""
    edges = np.linspace(low, high, _DENSITY_BINS + 1)
    if len(np.unique(quantiles)) <= len(quantiles) // 2:
        return edges, np.histogram(quantiles, edges)[0] / len(quantiles)
    below = np.interp(edges, quantiles, np.linspace(0, 1, len(quantiles)))
    below[0] *= low > quantiles[0]
    return edges, np.diff(below)


def _calendar(part: Part, explanation: Explanation) -> str:
    effects, x = np.array(part["effects"]), np.arange(len(part["labels"]))
    chart = Chart(label_axis(part["name"], part["labels"]), _effect_axis(explanation, np.append(effects, 0)))
    _lines(chart, x, effects, explanation["outputs"])
    if len(effects) == 1:
        chart.dots(x, effects[0])
    return chart.image()


def _bars(part: Part, is_ratio: bool) -> dict[str, Any]:
    effects = np.array(part["effects"][leading_output(part)])
    order = np.argsort(-effects, kind="stable").tolist()
    del order[_BARS // 2 : max(len(order) - _BARS // 2, 0)]
    bars = [
        {
            "label": chart_label(part["labels"][at], 60),
            "effect": spell_effect(effects[at], is_ratio),
            "length": effects[at] / (np.abs(effects).max() or 1),
            "share": part["shares"][at] if "shares" in part else None,
        }
        for at in order
    ]
    note = f"The highest and the lowest of {part['total']:,}." * (part["total"] > len(bars))
    return {"bars": bars, "has_shares": "shares" in part and part["kind"] != "words", "note": note}


def _words_by_class(part: Part, outputs: list[str]) -> dict[str, Any]:
    words = [
        (name, [chart_label(part["labels"][at], 60) for at in np.argsort(-row)[:_WORDS] if row[at] > 0])
        for name, row in zip(outputs[:_WORD_LISTS], np.array(part["effects"]), strict=False)
    ]
    return {"words": words, "note": f"What speaks most for each of {len(words)} classes."}


def _kept_cells(scale: Scale, shares: Doubles, most: int) -> NDArray[np.intp]:
    """The most frequent categories, or numbers evenly through the knots."""
    if "labels" in scale:
        return np.sort(np.argsort(-shares, kind="stable")[:most])
    return np.linspace(0, len(shares) - 1, min(len(shares), most)).round().astype(np.intp)


def _heat_map(part: Part, is_ratio: bool) -> dict[str, Any]:
    scales, labels = part["axes"][:2], [scale_labels(scale) for scale in part["axes"]]
    shape = [len(along) for along in labels]
    shares, effects = (
        np.reshape(part["shares"], shape),
        np.reshape(part["effects"][leading_output(part)], shape),
    )
    # Further columns are held where the term does most.
    held = np.unravel_index((shares * np.abs(effects)).sum(axis=(0, 1)).argmax(), shape[2:])
    shares, effects = shares[:, :, *held], effects[:, :, *held]
    where = [
        f"{scale['name']} is {along[at]}"
        for scale, along, at in zip(part["axes"][2:], labels[2:], held, strict=True)
    ]
    most = min(_SIDE, _CELLS // min(*shares.shape, math.isqrt(_CELLS)))
    kept = [_kept_cells(scale, shares.sum(axis=1 - at), most) for at, scale in enumerate(scales)]
    effects = effects[np.ix_(*kept)]
    is_seen = shares[np.ix_(*kept)] > 0
    if not effects[is_seen].any():
        return {}
    y, x = (
        label_axis(scale["name"], [along[at] for at in cells])
        for scale, along, cells in zip(scales, labels[:2], kept, strict=True)
    )
    chart = Chart(x, y, height=max(150, 15 * len(effects)), grid=False)
    shades = np.rint(_SHADES * effects / np.abs(effects[is_seen]).max())
    for shade in np.unique(shades[is_seen]):
        rows, columns = np.nonzero(is_seen & (shades == shade))
        corners = np.array([columns - 0.48, columns + 0.48, rows - 0.48, rows + 0.48]).T
        chart.boxes(
            corners, ORANGE if shade < 0 else BLUE if shade else GREY, 0.1 + 0.9 * abs(shade) / _SHADES
        )
    high, low = (spell_effect(end, is_ratio) for end in (effects[is_seen].max(), effects[is_seen].min()))
    note = f"Blue raises, up to {high}. Orange lowers, down to {low}."
    note += f" Shown where {' and '.join(where)}." * bool(where)
    note += " Blank cells had no rows." * (not is_seen.all())
    return {
        "image": chart.image(),
        "note": note + " Some values are not shown." * (effects.size < shares.size),
    }
