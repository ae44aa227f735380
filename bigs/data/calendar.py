"""A date's month, weekday and hour as one small code. Its float32 feature is too coarse to give them."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Doubles

PARTS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
MISSING_DATE = 12 * 7 * 24
_THURSDAY = 3
"""The first of January 1970."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_WEEK = 7 * 86_400
_ZONED_WEEKS = range(-3652 * _WEEK, 6783 * _WEEK, _WEEK)
"""From 1900 to 2100. Before and after, a zone's clock stays as it is."""


def calendar_codes(seconds: Doubles) -> NDArray[np.uint16]:
    """From a clock's seconds since 1970, with NaN for a missing date."""
    days, hours = np.divmod(np.floor(np.nan_to_num(seconds) / 3600).astype(np.int64), 24)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
    codes = (months * 7 + (days + _THURSDAY) % 7) * 24 + hours
    return np.where(np.isnan(seconds), MISSING_DATE, codes).astype(np.uint16)


def part_by_code(part: str) -> NDArray[np.intp]:
    """For each code but that of a missing date, the index of its month, weekday or hour."""
    return np.unravel_index(np.arange(MISSING_DATE), [len(names) for names in PARTS.values()])[
        list(PARTS).index(part)
    ]


def spell_moment(seconds: float, is_time_of_day: bool = False) -> str:
    """In UTC, without the parts of its time that are 0."""
    text = f"{_EPOCH + timedelta(seconds=round(seconds)):%Y-%m-%d %H:%M:%S}"
    return text[-8:].removesuffix(":00") if is_time_of_day else text.removesuffix(" 00:00:00")


@cache
def zone_transitions(zone: str) -> tuple[Doubles, Doubles]:
    """The instants at which a zone's clock changes, and its seconds ahead of UTC before each and after the last."""
    if zone.startswith(("+", "-")):
        return np.empty(0), np.array([float(zone[0] + "60") * (int(zone[1:3]) * 60 + int(zone[4:]))])
    rules = ZoneInfo(zone)

    def ahead(instant: int) -> float:
        return (
            (_EPOCH + timedelta(seconds=instant)).astimezone(rules).utcoffset() or timedelta()
        ).total_seconds()

    instants, offsets = [], [ahead(_ZONED_WEEKS[0])]
    for start, stop in pairwise(_ZONED_WEEKS):
        if ahead(stop) != offsets[-1]:
            instants.append(
                start + bisect_left(range(start, stop), True, key=lambda at: ahead(at) != offsets[-1])
            )
            offsets.append(ahead(stop))
    return np.array(instants, np.float64), np.array(offsets)


def zone_offsets(zone: str, instants: Doubles) -> Doubles:
    """The seconds by which the zone's clock is ahead of UTC."""
    changes, offsets = zone_transitions(zone)
    return offsets[np.searchsorted(changes, instants, side="right")]


def converted_codes(
    codes: NDArray[np.uint16], instants: Doubles, zone: str, other: str
) -> NDArray[np.uint16]:
    """In the `other` zone. Rounding may have moved an instant into the next hour, which its code shows."""
    hours = np.floor((instants + zone_offsets(zone, instants)) / 3600)
    exact = instants + 60 * ((codes - hours + 12) % 24 - 12)
    return calendar_codes(exact + zone_offsets(other, exact))
