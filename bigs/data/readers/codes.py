"""Telling row ids, codes and marks for missing values from quantities, by a sample and never by the label."""

import re
from itertools import product, takewhile

import numpy as np
from numpy.typing import NDArray

_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(id|code|key|zip)|zip_?code|post(al)?_?code)$|[a-z](Id|ID|Code|Zip)$|^(?i:id)[\W_]|^ID[a-z]"
)
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key)|^(row|record|serial|case)[\W_]?(id|no\.?|num|number|names?))$"
    r"|[a-z](Id|ID)$|^(?i:id)[\W_]|^ID[a-z]|^[Ii]d[A-Z]"
)
_ENTITY_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|user|customer|client|member|account|household|student|employee"
    r"|device|store|shop|firm|e-?mail|phone)[\W_]?(id|no\.?|nr|num|number|name)?"
)
_COUNTER_NAME = re.compile(r"(?i)index|idx|level_0|row|obs|no\.?|nr|#|(s|sl|sr)[\W_]*no\.?")
_TIME_NAME = re.compile(r"(?i)^t$|time|date|year|quarter|month|week|day|hour|minute|period|step")
# What pandas, R and Spark call an index that they read back as a column.
_INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|\.\.\.1|_c0|__index_level_\d+__|__null_dask_index__")
_SENTINEL = re.compile(
    r"-?9{2,}(\.9+|[0-8])?|-?9[78]|-?(7{3,}|8{3,})|-3276[78]|32767|65535|-?214748364[78]|-[1-9]0{2,}"
)
_LEAST_LEVELS, _FREQUENT = 20, 50
_SPIKES = 5
_MOST_SENTINELS = 3
"""At each end."""
_MANY_LEVELS = 128
"""Up to so many, a curve can give each value an effect of its own."""
YEARS = range(1800, 2101)


def is_row_id(name: str, values: NDArray[np.float64], is_unnamed: bool = False) -> bool:
    """Both the values and the name must say so, since a day or an amount may differ in every row too.

    `is_unnamed` is for a first column whose header is blank, as that of a data frame's index is.
    """
    if is_unnamed or _INDEX_NAME.fullmatch(name):
        return len(values) > 0 and not (values % 1).any()
    if len(values) < 10 or _TIME_NAME.search(name):
        return False
    if _COUNTER_NAME.fullmatch(name):
        return counts_rows(name, np.sort(values))
    is_named = _ID_NAME.search(name) and not (values % 1).any()
    return bool(is_named) and len(np.unique(values)) > 0.95 * len(values)


def counts_rows(name: str, values: NDArray[np.float64]) -> bool:
    """Whether each number is one more than the last, and nothing says that they tell the time."""
    if len(values) < 10 or values[1] - values[0] != 1 or _TIME_NAME.search(name):
        return False
    return bool((np.diff(values) == 1).all()) and not YEARS.start <= values[0] <= values[-1] < YEARS.stop


def find_sentinels(values: NDArray[np.float64], lowest: float, highest: float) -> tuple[float, ...]:
    """Numbers, such as -999, that lie far from all the others."""
    # This spares nearly every column a look at its values.
    if not (lowest <= -99 or highest >= 99 or (lowest <= 0 and lowest % 1 == 0)):
        return ()
    levels, counts = np.unique(values, return_counts=True)
    # A survey has several, such as 97, 98 and 99, and one would hide the next.
    is_usual = {at: bool(_SENTINEL.fullmatch(f"{levels[at]:.12g}")) for at in _ends(len(levels))}
    below = len(list(takewhile(lambda at: is_usual.get(at) and levels[at] < 0, range(len(levels)))))
    above = len(list(takewhile(lambda at: is_usual.get(at) and levels[at] > 0, range(len(levels))[::-1])))
    for low, high in sorted(product(range(max(below, lowest % 1 == 0) + 1), range(above + 1)), key=sum)[
        :0:-1
    ]:
        inner = slice(low, len(levels) - high)
        ends = [*range(low), *range(inner.stop, len(levels))]
        if all(_is_far(levels[at], counts[at], is_usual[at], levels[inner], counts[inner]) for at in ends):
            return tuple(levels[ends].tolist())
    return ()


def _ends(count: int) -> set[int]:
    return {*range(count)[:_MOST_SENTINELS], *range(count)[-_MOST_SENTINELS:]}


def _is_far(
    value: float, count: int, is_usual: bool, levels: NDArray[np.float64], counts: NDArray[np.intp]
) -> bool:
    """Whether a value that `count` cells hold is no part of the distribution of the others."""
    if len(levels) < (3 if is_usual else 5):
        return False
    gap, span = np.abs(levels - value).min(), np.ptp(levels)
    if gap <= 5 * np.median(np.diff(levels)):
        return False
    if value == 0:  # as for a year or a Unix time that is not known
        return bool(gap > 10 * span)
    is_only_negative = value < 0 <= levels[0]
    if is_usual and is_only_negative:
        return True
    if count >= max(3, counts.sum() / 50) and (is_usual or value < 0):
        deviation = np.sqrt(np.cov(levels, fweights=counts))
        return bool(gap > deviation * (0.5 if is_only_negative else 3))
    return is_usual and bool(count > 1 and gap > 3 * span)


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


def is_named_as_code(name: str) -> bool:
    return bool(_CODE_NAME.search(name))


def is_named_as_entity(name: str) -> bool:
    """As `user_id` and `patient` are."""
    return bool(_ID_NAME.search(name) or _ENTITY_NAME.fullmatch(name))


def numbers_things(name: str, levels: NDArray[np.float64]) -> bool:
    """Whether these sorted whole numbers leave few gaps, and nothing says that they tell the time."""
    if len(levels) < 2 or _TIME_NAME.search(name) or YEARS.start <= levels[0] <= levels[-1] < YEARS.stop:
        return False
    return bool(len(levels) > np.ptp(levels) / 2)


def may_be_code(name: str, values: NDArray[np.float64]) -> bool:
    """Whole numbers that repeat, and are named as codes, number many things from 1, or come in spikes.

    A quantity's value is about as frequent as the next one, unless it is round, or a floor or a cap.
    """
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 3 or levels[0] < 0 or (levels % 1).any() or len(levels) > 0.75 * len(values):
        return False
    if is_named_as_code(name) or (len(levels) >= _LEAST_LEVELS and is_named_as_entity(name)):
        return True
    if len(levels) < _LEAST_LEVELS or levels[counts.argmax()] == 0 or _TIME_NAME.search(name):
        return False
    if levels[0] <= 1 and len(levels) > max(_MANY_LEVELS, 0.95 * levels[-1]):
        is_capped = counts[-1] > _SPIKES * counts.mean()
        return bool(1 / 3 < np.mean(values > levels[-1] / 2) < 2 / 3 and not is_capped)
    last_digits = np.bincount(
        (levels[np.argsort(-counts, kind="stable")[:_FREQUENT]] % 10).astype(np.intp), minlength=10
    )
    is_round = max(last_digits.max(), last_digits[0] + last_digits[5]) > last_digits.sum() / 2
    gaps, counts = np.diff(levels[1:-1]), counts[1:-1]
    beside = float((counts[1:] * counts[:-1])[gaps == gaps.min()].sum())
    return not is_round and float(counts @ (counts - 1)) > _SPIKES * beside and bool(np.median(values) > 100)
