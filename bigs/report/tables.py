"""The confusion matrix and the table of centroids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.model.trained import TrainedModel
from bigs.report.summary import count_format, precision_and_recall

_CLASSES = 30
_CLUSTERS = 20
_CENTROID_FEATURES = 8


def confusion(counts: list[list[float]], classes: list[str]) -> dict[str, Any]:
    """With many classes, only those in the most mistakes are shown."""
    matrix = np.array(counts)
    right, true, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    shown = np.sort(_greatest(true + predicted - 2 * right, _CLASSES))
    rows, form = [], count_format(counts)
    for k in shown:
        precision, recall = precision_and_recall(counts, k)
        cells = [(format(count, form), count / (true[k] or 1)) for count in matrix[k, shown].tolist()]
        rows.append({"name": classes[k], "cells": cells, "precision": precision, "recall": recall})
    return {"rows": rows, "total": int(true.sum())}


def centroids(model: TrainedModel) -> dict[str, Any]:
    """The largest clusters, in the features that set the centroids furthest apart."""
    features = np.sort(_greatest(model.weights.var(axis=0), _CENTROID_FEATURES))
    shown = np.sort(_greatest(model.prior, _CLUSTERS))
    values = model.features.points_in_file_units(model.weights)[np.ix_(shown, features)]
    shades = (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), np.finfo(float).tiny)
    rows = [
        {
            "number": int(k),
            "size": int(model.prior[k]),
            "bar": model.prior[k] / max(model.prior.max(), 1),
            "cells": list(zip(values[at], shades[at], strict=True)),
        }
        for at, k in enumerate(shown)
    ]
    return {"rows": rows, "features": [model.feature_name(int(feature)) for feature in features]}


def _greatest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The places of the greatest values, from the greatest on."""
    places = np.sort(np.argpartition(values, -min(count, len(values)))[-count:])
    return places[np.argsort(-values[places], kind="stable")]
