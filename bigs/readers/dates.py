"""Finding how a column's dates are written, and reading them as seconds."""

import numpy as np
import polars as pl

from bigs.readers.batch import Batch, quoted
from bigs.readers.cells import as_text, is_missing
from bigs.readers.options import ParserOptions

ISO_DATE = "%Y-%m-%d"
_TIME_OF_DAY = "%H:%M"
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
_DATE_LIKE = (
    r"^(\p{L}{3,9},? )?(\d{1,4}[-/.]\d\d?([-/.]\d{1,4})?|\d\d?[-/ ]\p{L}{3,9}[-/ ]\d{2,4}"
    r"|\p{L}{3,9}( \d\d?,)? \d{4})($|[ T,:])|^\d\d?:\d\d(:[\d.]+)?( [AaPp][Mm])?$"
)
# The formats of one group can be taken for each other.
_DATE_FORMATS = (
    (ISO_DATE,),
    ("%Y/%m/%d",),
    ("%Y.%m.%d",),
    ("%d.%m.%Y",),
    ("%d.%m.%y",),
    ("%d/%m/%Y", "%m/%d/%Y"),
    ("%d-%m-%Y", "%m-%d-%Y"),
    ("%d/%m/%y", "%m/%d/%y"),
    ("%d %B %Y",),
    ("%d-%B-%Y",),
    ("%d-%B-%y",),
    ("%B %d, %Y",),
    ("%a, %d %B %Y",),
    ("%d/%B/%Y:%H:%M:%S %z",),
    ("%Y-%m",),
    (_TIME_OF_DAY,),
)


def parse_dates(cells: pl.Series, date_format: str, options: ParserOptions) -> pl.Series:
    """Unix seconds, with NaN and null as for numbers. A time of day may follow; with no zone it is UTC."""
    if cells.dtype in (pl.Date, pl.Datetime):
        return (cells.dt.epoch("us") / 1e6).fill_null(np.nan)
    text = as_text(cells)
    seconds = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).set(is_missing(text, options), np.nan)
    if date_format == _TIME_OF_DAY:
        text, date_format = "1970-01-01 " + text, ISO_DATE
    if "T" not in date_format:
        text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" (UTC|GMT)$", "")
    times = ("",) if any(code in date_format for code in ("%H", "%I", "%T", "%s")) else _TIMES
    for pattern in [date_format + time for time in times]:
        rows = seconds.is_null().arg_true()
        if rows.is_empty():
            break
        try:
            parsed = text.gather(rows).str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            message = f'"{date_format}" is no date format. An example is %d/%m/%Y.'
            raise options.error("dateFormat", message) from error
        # %Y also takes the 24 of 01/02/24 for a year.
        parsed_seconds = (parsed.dt.epoch("us") / 1e6).set((parsed.dt.year() < 100).fill_null(False), None)
        seconds = seconds.scatter(rows, parsed_seconds)
    return seconds


def looks_like_dates(text: pl.Series) -> bool:
    return text.str.contains(_DATE_LIKE).sum() > len(text) / 2


def find_date_format(text: pl.Series, sample: Batch, options: ParserOptions, is_numeric: bool) -> str | None:
    def faults(date_format: str) -> int:
        return parse_dates(text, date_format, options).null_count()

    if (
        options.date_format
        and len(text)
        and faults(options.date_format) <= (0 if is_numeric else len(text) / 2)
    ):
        return options.date_format
    if is_numeric or not looks_like_dates(text):
        return None
    for group in _DATE_FORMATS:
        counts = [faults(date_format) for date_format in group]
        if min(counts) >= len(text) / 2:
            continue
        if counts.count(min(counts)) > 1:
            raise sample.error(
                0,
                f"dates such as {quoted(text[0])} may have the day or the month first. "
                f"Set dateFormat: {group[0]} or dateFormat: {group[-1]}",
                text.name,
            )
        return group[counts.index(min(counts))]
    return None
