"""Telling when a row happened from other dates and numbers, by names and values and never by the label."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from bigs.data.readers.codes import YEARS
from bigs.kernels.layout import Doubles

Clock = Literal["date", "year", "day", "week", "month", "period"]
"""What a column's numbers count. A date's are Unix seconds."""

_DAY = 86_400
_UNIX_TIMES = (3e8, 4.2e9)
"""From 1979 to 2103."""
_CYCLES = {"day": 31, "week": 53, "month": 12, "period": 13}
"""A number that stays within this may go round and round."""
_LONGEST_HISTORY = 15 * 365 * _DAY
"""Unsorted dates that are spread over longer are more often those of births."""
_SPELLINGS = {"yr": "year", "qtr": "quarter", "mnth": "month", "mon": "month", "mo": "month", "hr": "hour"}
_FILLERS = {"id", "no", "nr", "num", "number", "index", "idx", "at", "on", "of", "utc"}
_TIME_WORDS = {"date", "time", "datetime", "timestamp", "ts", "dt", "ds", "year", "quarter", *_CYCLES}
_ORIGIN = re.compile(
    r"birth|\bb(orn|day|date)\b|\bdob\b|d o b|buil[td]|construct|found|renovat|manufact|geburt|naci|naiss"
)
_MILESTONE = re.compile(
    r"sign ?up|join|hire|regist|enrol|expir|matur|releas|deliver|ship|updat|modif|\b(first|last|since|due|end)\b"
)
_EVENT = re.compile(r"order|sale|sold|purchase|transaction|invoice|event|observ|visit|created|pickup")


def words_of(name: str) -> list[str]:
    """In lower case and spelled out, without those that say nothing, as in `week_no`."""
    words = re.findall(r"[^\W\d_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", name).lower())
    return [_SPELLINGS.get(word, word) for word in words if word not in _FILLERS]


def is_origin(name: str) -> bool:
    """As a birth is: it tells a thing's age, and not when the row was recorded."""
    return bool(_ORIGIN.search(" ".join(words_of(name))))


def may_be_clock(name: str) -> bool:
    """Whether a number of this name is worth a look."""
    words = words_of(name)
    return len(words) == 1 and words[0] in _TIME_WORDS


def clock_of(name: str, values: Doubles, has_year: bool) -> Clock | None:
    """What a number that `may_be_clock` counts, unless it is a duration or a place in the calendar."""
    (word,), lowest, highest = words_of(name), values.min(), values.max()
    if word != "day" and YEARS.start <= lowest <= highest < YEARS.stop:
        return "year"
    if _UNIX_TIMES[0] <= lowest <= highest <= _UNIX_TIMES[1]:
        return "date"
    clocks: tuple[Clock, ...] = ("day", "week", "month", "period")
    clock = next((clock for clock in clocks if clock == word), None)
    if clock is None or (values % 1).any():
        return None
    # Beside a year, a day may be that of the year. A panel's weeks start again with each of its members.
    cycle = {"day": 366 if has_year else 31, "week": 53 * has_year}.get(clock, _CYCLES[clock])
    if highest > cycle:
        return clock
    # An experiment's 30 days never start again, or have equally many rows, as the days of months have not.
    is_balanced = not has_year and np.ptp(np.unique(values, return_counts=True)[1]) == 0
    return clock if highest > _CYCLES["month"] and (_agreement(values) == 1 or is_balanced) else None


class Signs(NamedTuple):
    """That a column is the time. Of several columns, the one with the greater signs is taken."""

    is_enough: bool
    is_ordered: bool
    is_no_milestone: bool
    is_date: bool
    is_one_column: bool
    is_named: bool
    middle: float


def signs_of(names: Sequence[str], clock: Clock, times: Doubles) -> Signs:
    words = words_of(names[0])
    # A panel of 8 times steps back once in 8 rows, and shuffled rows do so once in 2.
    is_ordered = _agreement(times) >= 0.8
    is_milestone = bool(_MILESTONE.search(" ".join(words)))
    is_named = clock == "date" and (set(words) <= _TIME_WORDS or bool(_EVENT.search(" ".join(words))))
    counts = np.unique(times, return_counts=True)[1]
    # By chance, counts vary about as much as their mean. A panel's hardly do, and lone rows need a steady step.
    is_steady = counts.var() < counts.mean() / 10 and (counts.mean() >= 2 or _has_one_step(times))
    if clock == "date":
        is_filled = np.ptp(times) <= _LONGEST_HISTORY and _is_even(times)
    else:
        is_filled = clock in ("day", "week") and times.max() > _CYCLES[clock] and _is_even(times)
    is_enough = is_ordered or (not is_milestone and bool(is_named or is_steady or is_filled))
    return Signs(
        is_enough,
        is_ordered,
        not is_milestone,
        clock == "date",
        len(names) == 1,
        is_named,
        float(np.median(times)),
    )


def _agreement(times: Doubles) -> float:
    """Of the steps from row to row, the share that go the commoner way."""
    steps = np.diff(times)
    rises, falls = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    return max(rises, falls) / max(rises + falls, 1)


def _has_one_step(values: Doubles) -> bool:
    """Whether most of the distinct values are the least step apart. Months differ by a ninth."""
    steps = np.diff(np.unique(values))
    return bool(np.median(steps) <= steps.min() * 1.12)


def _is_even(times: Doubles) -> bool:
    """Whether each tenth of the span has at least a quarter of its share of the rows."""
    return bool(np.histogram(times, 10)[0].min() >= len(times) / 40)


def never_falls(values: Doubles, times: Doubles) -> bool:
    """As the time rises, but for a twentieth of their range."""
    is_known = np.isfinite(values) & np.isfinite(times)
    if is_known.sum() < 2:
        return False
    values, times = values[is_known], times[is_known]
    steps = np.diff(values[np.lexsort((values, times))])
    return bool(-steps[steps < 0].sum() <= np.ptp(values) / 20)


def counts_time(name: str, values: Doubles, times: Doubles) -> bool:
    """Whether numbers are a counter or a reading of the time. A price index rises too, but by uneven steps."""
    if not never_falls(values, times):
        return False
    words = words_of(name)
    if words and words[-1] in _TIME_WORDS - {"time"} and "per" not in words:
        return len(words) == 1 or len(np.unique(values)) > 2  # `is_leap_year` is a flag.
    is_known = np.isfinite(values) & np.isfinite(times)
    values, times = values[is_known], times[is_known]
    levels = np.unique(values)
    # A few steps are more likely a change of price or of policy.
    if len(levels) < 8 or np.ptp(times) == 0:
        return False
    is_stepped = _has_one_step(levels)
    if is_stepped and not (levels % 1).any() and len(levels) >= 0.95 * len(np.unique(times)):
        return True
    # A reading of the time is a line in it, but for its rounding and the months' unequal lengths.
    x, y = times - times.mean(), values - values.mean()
    errors = np.abs(y - x * (x * y).sum() / (x * x).sum())
    return bool(errors.max() <= max(0.6 * np.diff(levels).min() * is_stepped, np.ptp(levels) / 1000))
