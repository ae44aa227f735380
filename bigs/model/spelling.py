"""A row's numbers and dates as a reason writes them, by arithmetic that SQL can repeat to the bit."""

import numpy as np
import polars as pl

from bigs.kernels.layout import Doubles
from bigs.model.terms.plain import Date
from bigs.model.time_zones import DAY, transitions_of

DIGITS = 7
"""What float32 keeps of a number."""
MOST_DECIMALS = 12
DECADES = [float(f"1e{power}") for power in range(DIGITS - MOST_DECIMALS, 15)]
"""From each of these on, a number has one decimal fewer."""
LARGEST, TOO_LARGE = 1e15, "16 digits or more"
"""Up to here, a double holds every whole number."""
GROUPED_FROM = 10_000
"""So that a year has no comma."""
SLACK = 2.0**-23
"""Of a date's seconds, as much as float32 may have taken off, which would put midnight on the day before."""


def spelled_numbers(features: Doubles, origin: float) -> pl.Series:
    """A feature is a number less its origin."""
    x = features + origin
    size = np.maximum(np.abs(features), abs(origin) / 10**DIGITS)
    decimals = MOST_DECIMALS - np.searchsorted(DECADES, size, side="right")
    up, down = 10 ** decimals.clip(0), 10 ** (-decimals).clip(0)
    rounded = np.floor(np.minimum(np.abs(x), LARGEST) * up / down + 0.5).astype(np.int64) * down
    whole, rest = np.divmod(rounded, up)
    text = pl.Series(whole).cast(pl.String)
    if len(long := np.flatnonzero(whole >= GROUPED_FROM)):
        grouped = text.gather(long).str.pad_start(18, "0")
        groups = (pl.lit(grouped.str.slice(start, 3)) for start in range(0, 18, 3))
        text.scatter(
            long, pl.select(pl.concat_str(groups, separator=",").str.strip_chars_start("0,")).to_series()
        )
    fraction = pl.Series(10**MOST_DECIMALS + rest * (10**MOST_DECIMALS // up)).cast(pl.String).str.slice(1)
    sign = pl.Series(["", "-"]).gather(((x < 0) & (rounded > 0)).astype(np.int64))
    text = sign + text + ("." + fraction).str.strip_chars_end(".0")
    return text.scatter(np.flatnonzero(np.abs(x) >= LARGEST), TOO_LARGE)


def spelled_dates(features: Doubles, term: Date) -> pl.Series:
    """The day in the model's time zone, or the hour and minute of a time of day."""
    seconds = features + term.origin + np.abs(features) * SLACK
    if term.is_time_of_day:
        return (
            pl.Series((seconds % DAY // 60).astype(np.int64) * 60 * 10**9).cast(pl.Time).dt.to_string("%H:%M")
        )
    if term.zone is not None:
        changes, offsets = transitions_of(term.zone)
        seconds = seconds + np.asarray(offsets)[np.searchsorted(changes, seconds, side="right")]
    return pl.Series((seconds // DAY).astype(np.int32)).cast(pl.Date).cast(pl.String)
