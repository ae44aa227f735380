"""The tables that are mostly users' names, and so are left to the browser to lay out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.model.trained import TrainedModel

_CLASSES = 30
_WEIGHTS = 15
_CLUSTERS = 20
_CENTROID_FEATURES = 8


def confusion(counts: list[list[int]], classes: list[str]) -> dict[str, Any]:
    """Of many classes, those that take part in the most mistakes."""
    matrix = np.array(counts)
    right, true, predicted = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    shown = np.sort(_greatest(true + predicted - 2 * right, _CLASSES))
    rows = [
        {
            "name": classes[k],
            "cells": [(count, count / max(true[k], 1)) for count in matrix[k, shown].tolist()],
            "precision": right[k] / predicted[k] if predicted[k] else None,
            "recall": right[k] / true[k] if true[k] else None,
        }
        for k in shown
    ]
    return {"rows": rows, "total": int(true.sum())}


def weights(model: TrainedModel) -> dict[str, Any]:
    """Ranked as the model holds them, since in the file's units a column of small numbers would lead."""
    scaled, own_units = model.weights[:, :-1], model.in_file_units(model.weights)
    sizes = np.abs(scaled)
    largest = [at for at in _greatest(sizes.ravel(), _WEIGHTS) if sizes.flat[at]]
    rows = [
        {
            "feature": model.schema.feature_name(feature),
            "class": model.target.classes[output] if len(scaled) > 1 else None,
            "weight": own_units[output, feature],
            "bar": scaled[output, feature] / sizes.flat[largest[0]],
        }
        for output, feature in (divmod(int(at), scaled.shape[1]) for at in largest)
    ]
    return {
        "rows": rows,
        "total": scaled.size,
        "zeros": scaled.size - np.count_nonzero(scaled),
        "standardized": bool((model.scaling.factor != 1).any()),
        "hashed": any(not column.is_number and column.categories is None for column in model.schema.columns),
    }


def clusters(model: TrainedModel) -> dict[str, Any]:
    """The largest clusters, in the features that set the centroids furthest apart."""
    features = np.sort(_greatest(model.weights.var(axis=0), _CENTROID_FEATURES))
    shown = np.sort(_greatest(model.prior, _CLUSTERS))
    values = model.parameters()[np.ix_(features, shown)].T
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
    return {"rows": rows, "features": [model.schema.feature_name(int(feature)) for feature in features]}


def _greatest(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The places of the greatest values, from the greatest on."""
    places = np.sort(np.argpartition(values, -min(count, len(values)))[-count:])
    return places[np.argsort(-values[places], kind="stable")]
