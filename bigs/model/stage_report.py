"""How a stage was trained and how well it did.

Stores and model files keep these, so a later version may add keys but must not change or need any.
"""

from typing import Any, Literal, NotRequired, TypedDict

from bigs.model.target import Purpose


class Diagnostics(TypedDict):
    """Of one class against the rest, or of a number. With an exposure, numbers are rates, weighted by it."""

    calibration: NotRequired[list[list[float]]]
    """For each group of rows, from the lowest predictions on: its share, its mean prediction and its mean label."""
    lift: NotRequired[list[list[float]]]
    """Pairs of a share of the rows, from the highest predictions on, and the share of the labels' total in it."""
    precision_recall: NotRequired[list[list[float]]]
    """Pairs of a recall and its precision."""
    thresholds: NotRequired[list[list[float]]]
    """A probability; the share of the rows that reach it; their precision; and their recall."""
    residuals: NotRequired[list[list[float]]]
    """For each group: its mean prediction, and the mean and standard deviation of true - predicted."""
    percentiles: NotRequired[list[float]]
    """Of true - predicted in the label's units, at `PERCENTILES`."""


class Spread(TypedDict):
    mean: float
    std: float
    splits: list[float | None]


class ByDistance(TypedDict):
    column: str
    """The time."""
    is_date: bool
    """If so, times and distances are in seconds."""
    metric: str
    """rmse, log_loss or error_rate."""
    bands: list[list[float]]
    """For each band of held-out rows: their mean distance from the last training time, and their error."""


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
    Like the next four, only for the best setting."""
    roc: NotRequired[dict[str, list[list[float]]]]
    """By class, the first split's false positive rates and true positive rates."""
    diagnostics: NotRequired[dict[str, Diagnostics]]
    """Over all the splits, by class. A regressor's are under the empty name."""
    by_time: NotRequired[list[list[float]]]
    """For each bin of held-out rows: their mean time, label and prediction. Of two classes, the second is 1."""
    by_distance: NotRequired[ByDistance]
    examples: NotRequired[list[list[float]]]
    """Only in older stores: some pairs of a true and a predicted number."""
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
    for_new_ones: NotRequired[dict[str, dict[str, Spread]]]
    """For a column such as a store that the score rests on, the metrics with its categories taken for unseen."""
    found: NotRequired[list[str]]
    """A sentence for each thing that training found in the rows, with what it did about it."""
    steps: NotRequired[dict[str, float]]
    """The held-out error after each step that was taken, of constant, linear, curves and pairs."""
    steps_metric: NotRequired[str]
    """The metric that `steps` are in."""
    interval: NotRequired[dict[str, float]]
    """The share that was `asked` for, the `coverage` of the scored rows, and the mean `width`."""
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
