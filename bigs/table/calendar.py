"""A date's month, weekday and hour as one small code. Its float32 feature is too coarse to give them."""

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
