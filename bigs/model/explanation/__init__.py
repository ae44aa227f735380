"""What a model learned, as `explain --json` prints it."""

from typing import TypedDict

import numpy as np

from bigs.model.contributions import Contributions
from bigs.model.explanation.clusters import Cluster, clusters_of, separation_of
from bigs.model.explanation.coefficients import (
    RATIOS,
    CoefficientRow,
    Ratio,
    StandardErrors,
    coefficients_of,
    standard_errors_of,
)
from bigs.model.explanation.future import Future, future_of
from bigs.model.explanation.sentences import NO_EFFECT, Sentences
from bigs.model.loss import mean_of
from bigs.model.terms.description import Part
from bigs.model.trained import TrainedModel
from bigs.parameters import spell_value


class ExplainedTerm(TypedDict):
    name: str
    importance: float | None
    """None if the model file does not have it."""
    effect: str
    parts: list[Part]


class Explanation(TypedDict):
    cost_function: str
    label: str | None
    classes: list[str] | None
    roles: dict[str, str]
    ratio: Ratio | None
    """What exp(effect) multiplies, if it has such a meaning."""
    outputs: list[str]
    """What each list of effects is on: the label, the positive class, or each class."""
    bias: list[float] | None
    bounds: list[float] | None
    """The least and the greatest prediction, before any offset or exposure."""
    terms: list[ExplainedTerm]
    future: Future | None
    """None if the model has no time."""
    clusters: list[Cluster] | None
    coefficients: list[CoefficientRow] | None
    standard_errors: StandardErrors | None
    lacks: list[str]
    edits: list[str]
    """What people changed after training."""


def explanation_of(model: TrainedModel, most_terms: int | None = None) -> Explanation:
    """With `most_terms`, only those that matter most."""
    label, classes = model.schema.label, list(model.target.classes)
    name = label.name if label and model.target.purpose != "unsupervised" else None
    outputs = (classes[1:] if len(classes) == 2 else classes) or ([name] if name else [])
    terms: list[ExplainedTerm] = []
    bias, future = None, None
    if model.form == "linear":
        contributions = Contributions(model)
        terms, bias = _terms(contributions, outputs, most_terms), contributions.biases.tolist()
        future = future_of(contributions, outputs)
    elif model.form == "centroids":
        terms = [
            ExplainedTerm(name=column, importance=size, effect=effect, parts=[])
            for column, size, effect in separation_of(model)[:most_terms]
        ]
    return Explanation(
        cost_function=spell_value(model.cost_function),
        label=name,
        classes=classes or None,
        roles=model.schema.roles.columns(),
        ratio=RATIOS.get(model.link),
        outputs=outputs,
        bias=bias,
        bounds=mean_of(np.array(model.bounds), model.link).tolist() if model.bounds else None,
        terms=terms,
        future=future,
        clusters=clusters_of(model) if model.form == "centroids" else None,
        coefficients=coefficients_of(model),
        standard_errors=standard_errors_of(model),
        lacks=_lacks(model),
        edits=list(model.edits),
    )


def _terms(contributions: Contributions, outputs: list[str], most: int | None) -> list[ExplainedTerm]:
    model, names = contributions.model, contributions.names
    importances = model.profile.importances if model.profile else None
    sentences = Sentences(model, outputs)
    sizes = [contributions.largest_weight(name) for name in names] if importances is None else importances
    terms = []
    for at in np.argsort(-np.asarray(sizes), kind="stable")[:most].tolist():
        parts, importance = (
            contributions.described(names[at]),
            None if importances is None else float(importances[at]),
        )
        effect = NO_EFFECT if importance == 0 else sentences.of(parts)
        terms.append(ExplainedTerm(name=names[at], importance=importance, effect=effect, parts=parts))
    return terms


def _lacks(model: TrainedModel) -> list[str]:
    if model.form == "custom":
        return [f"Only {model.cost_function} knows what its weights mean. For the numbers, use: bigs export"]
    if model.profile:
        return []
    return [
        "This model file is of format 1, and has no summary of its training rows. So it has no importances, no "
        "names of words and no held-out scores, and its categories are not centred. Train it again to have them."
    ]
