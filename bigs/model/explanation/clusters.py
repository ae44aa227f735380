"""Each cluster's size, and what sets it apart from the rows as a whole."""

from typing import TypedDict

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.contributions import name_of
from bigs.model.explanation.sentences import spell_x
from bigs.model.terms.plain import Date
from bigs.model.trained import TrainedModel

_TRAITS, _SAID = 8, 3


class Trait(TypedDict):
    feature: str
    value: float
    """The cluster's mean, in the file's units. For a category, its share of the rows."""
    overall: float
    deviations: float
    """How many standard deviations it is above the overall mean."""
    effect: str


class Cluster(TypedDict):
    number: int
    size: int
    share: float
    effect: str
    traits: list[Trait]


def _standardised(model: TrainedModel) -> tuple[Doubles, Doubles, Doubles]:
    """The clusters' shares, the overall mean, and the centroids' distances from it in deviations."""
    shares = model.prior / (model.prior.sum() or 1)
    overall = shares @ model.weights
    deviations = model.profile.deviations if model.profile else None
    spreads = np.sqrt(shares @ np.square(model.weights - overall)) if deviations is None else deviations
    return shares, overall, (model.weights - overall) / np.where(spreads > 0, spreads, np.inf)


def clusters_of(model: TrainedModel) -> list[Cluster]:
    shares, overall, distances = _standardised(model)
    *values, means = model.features.points_in_file_units(np.vstack([model.weights, overall]))
    clusters = []
    for number, distance in enumerate(distances):
        features = np.argsort(-np.abs(distance), kind="stable")[:_TRAITS].tolist()
        traits = [
            _trait(model, at, values[number][at], means[at], distance[at]) for at in features if distance[at]
        ]
        effect = "; ".join(trait["effect"] for trait in traits[:_SAID]) or "like the rows as a whole"
        size, share = round(model.prior[number]), float(shares[number])
        clusters.append(Cluster(number=number, size=size, share=share, effect=effect, traits=traits))
    return clusters


def _trait(model: TrainedModel, feature: int, value: float, overall: float, deviations: float) -> Trait:
    at = int(np.searchsorted(model.features.starts, feature, "right")) - 1
    term, name = model.features.terms[at], model.feature_name(feature)
    called = f"column {name}" if name.isdecimal() else name  # a file with no header has numbers for names
    if term.storage != "codes":
        is_time_of_day = isinstance(term, Date) and term.is_time_of_day
        here, usual = (spell_x(number, isinstance(term, Date), is_time_of_day) for number in (value, overall))
        effect = f"{'high' if deviations > 0 else 'low'} {called} ({here} against {usual})"
    else:
        effect = f"{'often' if deviations > 0 else 'seldom'} {name} ({value:.0%} against {overall:.0%})"
    return Trait(
        feature=name, value=float(value), overall=float(overall), deviations=float(deviations), effect=effect
    )


def separation_of(model: TrainedModel) -> list[tuple[str, float | None, str]]:
    """Each column, with the share of its variance that lies between the clusters, from the greatest on."""
    shares, overall, _ = _standardised(model)
    firsts, deviations = model.features.starts[:-1], model.profile.deviations if model.profile else None
    between = np.add.reduceat(shares @ np.square(model.weights - overall), firsts)
    names = [name_of(term) for term in model.features.terms]
    if deviations is None:
        return [(names[at], None, "") for at in np.argsort(-between, kind="stable")]
    totals = np.add.reduceat(np.square(deviations, dtype=np.float64), firsts)
    parts = np.minimum(between / np.where(totals > 0, totals, np.inf), 1)
    return [
        (names[at], float(parts[at]), f"{parts[at]:.0%} of its variance lies between the clusters")
        for at in np.argsort(-parts, kind="stable")
    ]
