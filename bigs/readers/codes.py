"""Telling row ids and codes from quantities, by a sample of a column and never by the label."""

import re

import numpy as np
from numpy.typing import NDArray

_CODE_NAME = re.compile(r"(?i:(^|[\W_])(id|code|key)|zip|zip_?code|post(al)?_?code)$|[a-z](Id|ID|Code)$")
_LEAST_LEVELS, _FREQUENT = 20, 50
_SPIKES = 5


def is_row_id(name: str, values: NDArray[np.float64]) -> bool:
    if len(values) < 10:
        return False
    if values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        return True
    is_called_id = name.lower() in ("id", "index") or name.endswith(("_id", "Id", "ID", " id"))
    return is_called_id and len(np.unique(values)) > 0.95 * len(values)


def is_code(name: str, values: NDArray[np.float64]) -> bool:
    """Whole numbers that repeat, and are either named as codes or owe their frequency nothing to their size.

    A quantity's value is about as frequent as the next one, unless it is 0 or a round number.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 3 or levels[0] < 0 or (levels % 1).any() or len(levels) > 0.75 * len(values):
        return False
    if _CODE_NAME.search(name):
        return True
    if len(levels) < _LEAST_LEVELS or levels[counts.argmax()] == 0:
        return False
    last_digits = np.bincount(
        (levels[np.argsort(-counts, kind="stable")[:_FREQUENT]] % 10).astype(np.intp), minlength=10
    )
    is_round = max(last_digits.max(), last_digits[0] + last_digits[5]) > last_digits.sum() / 2
    gaps = np.diff(levels)
    beside = float((counts[1:] * counts[:-1])[gaps == gaps.min()].sum())
    return not is_round and float(counts @ (counts - 1)) > _SPIKES * beside and bool(np.median(values) > 100)
