"""Telling row ids, codes and marks for missing values from quantities, by a sample and never by the label."""

import re

import numpy as np
from numpy.typing import NDArray

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|code|key|zip)|zip_?code|post(al)?_?code)$|[a-z](Id|ID|Code|Zip)$|^(?i:id)[\W_]|^ID[a-z]"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key)|^(index|idx|level_0|(row|record|serial|case)[\W_]?(id|no\.?|num|number|names?)))$"
    r"|(Id|ID)$|^(?i:id)[\W_]|^ID[a-z]|^[Ii]d[A-Z]"
)
# What pandas, R and Spark call an index that they read back as a column.
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|_c0|__index_level_\d+__|__null_dask_index__")
_SENTINEL = re.compile(
    r"-?9{2,}(\.9+|[0-8])?|-?(7{3,}|8{3,})|-3276[78]|32767|65535|-?214748364[78]|-[1-9]0{2,}"
)
_LEAST_LEVELS, _FREQUENT = 20, 50
_SPIKES = 5
YEARS = range(1800, 2101)


def is_row_id(
    name: str, values: NDArray[np.float64], is_first: bool = False, is_unnamed: bool = False
) -> bool:
    """`is_unnamed` is for a first column whose header is blank, as that of a data frame's index is."""
    if is_unnamed or _INDEX_NAME.fullmatch(name):
        return len(values) > 0 and not (values % 1).any()
    if len(values) < 10:
        return False
    if values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        return not YEARS.start <= values[0] <= values[-1] < YEARS.stop
    if is_first and len(values) >= _LEAST_LEVELS and np.array_equal(np.sort(values), _count_from(values)):
        return True
    return bool(_ID_NAME.search(name)) and len(np.unique(values)) > 0.95 * len(values)


def _count_from(values: NDArray[np.float64]) -> NDArray[np.int64]:
    return np.arange(len(values)) + (0 if values.min() == 0 else 1)


def find_sentinel(values: NDArray[np.float64], lowest: float, highest: float) -> str | None:
    """A number, such as -999, that several cells hold and that lies far from all the others."""
    for extreme in (lowest, highest):
        # This spares nearly every column a look at its values.
        if not (abs(extreme) >= 99 or (extreme < 0 and extreme % 1 == 0)):
            continue
        spelled = f"{extreme:.12g}"
        is_usual = bool(_SENTINEL.fullmatch(spelled))
        if not is_usual and not (extreme < 0 and extreme % 1 == 0):
            continue
        count = np.count_nonzero(values == extreme)
        is_frequent = count >= max(3, len(values) / 50)
        if not is_frequent and not (is_usual and count > 1):
            continue
        others = values[values != extreme]
        levels = np.unique(others)
        if len(levels) < (2 if is_usual else 5):
            continue
        gap = np.abs(levels - extreme).min()
        # The only negative value among amounts stands out at a smaller distance.
        far = others.std() * (0.5 if extreme < 0 <= levels[0] else 3) if is_frequent else 3 * np.ptp(levels)
        if gap > max(far, 5 * np.median(np.diff(levels))):
            return spelled
    return None


def find_compact_date(values: NDArray[np.float64], lowest: float, highest: float) -> str | None:
    """The format of whole numbers, such as 20240131, that could all be dates."""
    if lowest < 19e6 or lowest == highest:
        return None
    for scale, date_format in ((1, "%Y%m%d"), (1e4, "%Y%m%d%H%M"), (1e6, "%Y%m%d%H%M%S")):
        if 19e6 * scale <= lowest and highest < 21e6 * scale and not (values % 1).any():
            month, day = np.divmod(values // scale % 1e4, 100)
            if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
                return date_format
    return None


def is_code(name: str, values: NDArray[np.float64]) -> bool:
    """Whole numbers that repeat, and are either named as codes or owe their frequency nothing to their size.

    A quantity's value is about as frequent as the next one, unless it is round, or a floor or a cap.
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
    gaps, counts = np.diff(levels[1:-1]), counts[1:-1]
    beside = float((counts[1:] * counts[:-1])[gaps == gaps.min()].sum())
    return not is_round and float(counts @ (counts - 1)) > _SPIKES * beside and bool(np.median(values) > 100)
