"""`sample_weight` and `class_weight`, as one weight for each row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.data.readers.parsed import FLOAT32_MAX
from bigs.kernels.layout import Doubles, Integers


def sample_weights(sample_weight: Any, rows: int) -> Doubles | None:
    if sample_weight is None:
        return None
    weights = _numbers(sample_weight, "sample_weight")
    if weights.shape not in ((), (rows,)):
        raise ValueError(f"sample_weight has shape {weights.shape}, and X needs ({rows},).")
    if not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some row a weight above zero.")
    return np.broadcast_to(weights, rows)


def times_class_weights(
    weights: Doubles | None, class_weight: Mapping[Any, float], classes: NDArray[Any], indices: Integers
) -> Doubles:
    """A class that is not listed weighs 1."""
    names = classes.tolist()
    # A fold may lack a class, so a key too many is a mistake only if a class has none.
    if (unknown := [key for key in class_weight if key not in names]) and set(names) - set(class_weight):
        raise ValueError(f"class_weight has {unknown}, which are not among the classes {names}.")
    of_row = _numbers([class_weight.get(name, 1) for name in names], "class_weight").take(indices)
    product = of_row if weights is None else of_row * weights
    if not product.any():
        raise ValueError("class_weight leaves every row a weight of zero. Give some class more.")
    return product


def _numbers(given: Any, name: str) -> Doubles:
    try:
        weights: Doubles = np.asarray(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers: {error}") from None
    if len(bad := weights[~((weights >= 0) & (weights <= FLOAT32_MAX))]):
        raise ValueError(f"{name} has {bad[0]:g}, and a weight must be from 0 to {FLOAT32_MAX:.2g}.")
    return weights
