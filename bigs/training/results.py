"""What a stage leaves in the store: the names of its outputs, and the shape of its report.

Stores keep these, so a later version may add keys but must not change or need any.
"""

import json
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from bigs.engine.protocol import Payload
from bigs.features.feature_map import FeatureMap
from bigs.features.grids import Grid, term_sources
from bigs.features.terms import Term
from bigs.kernels.layout import Doubles, Integers
from bigs.model.file import from_bytes, to_bytes
from bigs.model.target import Purpose
from bigs.model.trained import TrainedModel
from bigs.serialization import Deferred
from bigs.validation.diagnostics import Diagnostics

REPORT = "report"
"""JSON of a `StageReport`. It is written last, so a stage that has one is complete."""
PREDICTIONS = "predictions"
"""Followed by a space and a partition's number."""


def model_name(setting: int) -> str:
    """A model file. Every setting that did not fail has one, trained on the whole table."""
    return f"model {setting}"


class Spread(TypedDict):
    mean: float
    std: float
    splits: list[float | None]


class SettingReport(TypedDict):
    setting: int
    values: dict[str, Any]
    metrics: dict[str, Spread]
    error: NotRequired[str]
    """Why the setting was invalid, or how it diverged."""
    baseline: NotRequired[dict[str, Spread]]
    """The metrics of always guessing the majority or the mean."""
    offsets: NotRequired[list[str]]
    """Which of the roles exposure and offset a regressor has. Its baseline has them too."""
    scored_rows: NotRequired[int]
    confusion: NotRequired[list[list[float]]]
    """[true][predicted]: the rows, or their weights, over all the splits.
    Like the next three, only for the best setting."""
    roc: NotRequired[dict[str, list[list[float]]]]
    """By class, the first split's false positive rates and true positive rates."""
    diagnostics: NotRequired[dict[str, Diagnostics]]
    """Over all the splits, by class. A regressor's are under the empty name."""
    examples: NotRequired[list[list[float]]]
    """Some pairs of a true and a predicted number."""
    in_force: NotRequired[dict[str, Any]]
    """The process's keys, with what training chose for those left to it."""
    costs: NotRequired[list[list[float]]]
    """Pairs of an iteration and the mean cost after it, on the whole table."""
    converged: NotRequired[bool]
    """Absent unless the learner was to go on until it converged."""
    cluster_sizes: NotRequired[list[int]]
    chosen: NotRequired[dict[str, float]]
    """For the cost function's keys that are auto, what the model of the whole table has."""
    path: NotRequired[list[list[float]]]
    """Pairs of a penalty that was tried for that model, and its mean loss on held-out training rows."""
    penalised_by_term: NotRequired[bool]
    """Under `regularization: auto`, that each term chose a penalty for itself, which left none for `chosen`."""
    loss_chosen_for: NotRequired[Literal["class", "number", "rate"]]
    """If the cost function was chosen, the kind of label that it had to suit."""
    losses_tried: NotRequired[dict[str, float]]
    """If the cost function was chosen, each one's RMSE on left-out training rows."""
    clusterings: NotRequired[list[list[float]]]
    """For `numberOfCentroids: auto`, each number that was tried, with its mean cost and silhouette on a sample."""
    terms: NotRequired[dict[str, list[str]]]
    """If they were chosen, their names by kind."""
    likely_leaks: NotRequired[list[str]]
    """The columns on which an all but perfect held-out score rests."""
    balanced: NotRequired[bool]
    """Where a model is only scored, that it was trained with balanced class weights."""


class Cost(TypedDict):
    rows: int
    cost: float
    mean_cost: float
    loss: float
    """Without the penalty."""
    mean_loss: float


class StageReport(TypedDict):
    stage: int
    kind: Literal["training", "prediction", "cost"]
    process: str
    table: str
    rows: int
    purpose: Purpose
    classes: list[str] | None
    method: str | None
    """textbook or tuned, for the processes that have a method."""
    validation: str | None
    """In words. Without it, a sweep is ranked on its training rows."""
    metric: str | None
    """None when the stage has no metrics."""
    best: int
    settings: list[SettingReport]
    cost: NotRequired[Cost]


def term_kinds(features: FeatureMap) -> dict[str, list[str]]:
    def kind_of(term: Term) -> str:
        if not isinstance(term, Grid):
            return {"categorical": "categories", "text": "words"}.get(term.kind, "lines")
        if len(term.axes) == 2:
            return "pairs"
        return "calendar" if not term.axes[0].knots else "curves" if term.width > 3 else "lines"

    kinds: dict[str, list[str]] = {
        kind: [] for kind in ("curves", "lines", "calendar", "categories", "pairs", "words")
    }
    for term in features.terms:
        kinds[kind_of(term)].append(term.title)
    sources = (source for term in features.terms for source in term_sources(term))
    used = {source.column for source in sources}
    kinds["no effect"] = list(
        dict.fromkeys(term.column for term in features.plain_terms if term.column not in used)
    )
    return {kind: names for kind, names in kinds.items() if names}


def pack_report(report: StageReport) -> Payload:
    return [json.dumps(report, allow_nan=False).encode()]


def unpack_report(content: Payload) -> StageReport:
    report: StageReport = json.loads(bytes(content[0]))
    return report


def pack_model(model: TrainedModel) -> Payload:
    return Deferred(model, lambda model: [to_bytes(model)])


def unpack_model(content: Payload) -> TrainedModel:
    return content.value if isinstance(content, Deferred) else from_bytes(b"".join(content), "the model")


def pack_predictions(row_numbers: Integers, values: Doubles) -> Payload:
    """A value is a number, or the index of a class or of a cluster."""
    return [row_numbers.astype("<i8").tobytes(), values.astype("<f8").tobytes()]


def unpack_predictions(content: Payload) -> tuple[Integers, Doubles]:
    return np.frombuffer(content[0], "<i8"), np.frombuffer(content[1], "<f8")
