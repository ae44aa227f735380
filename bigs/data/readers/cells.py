"""Reading one column's cells as numbers, categories, words or dates."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.data.booleans import TRUTH
from bigs.data.readers.number_forms import DECORATED, swap_marks, undecorated
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import ParsedRows, name_of
from bigs.data.schema import MISSING_CATEGORY, MISSING_NUMBERS, TIME_OF_DAY, NumberForm
from bigs.wording import quoted

# A category that is padded, is not ASCII, or has another spelling.
_RESPELLED = r"[^ -~]|^ | $|^(?i:true|false)$|\.0+$"
_SAMPLED_CELLS = 2**10

ISO_DATE = "%Y-%m-%d"
_TIMES: tuple[str, ...] = (
    "",
    " %H:%M:%S%.f",
    " %H:%M",
    " %H:%M:%S%.f%#z",
    " %H:%M%#z",
    " %I:%M:%S %p",
    " %I:%M %p",
)
_COMPACT_TIMES = (" %H%M", " %H%M%S%.f", " %H%M%#z", " %H%M%S%.f%#z")
_COMPACT_DATE = "%Y%m%d"
_DATE_LIKE = (
    r"^(\p{L}{3,9},? )?(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{1,4}[-/]\d\d?|\d\d?[-/ ]\p{L}{3,9}[-/ ]\d{2,4}"
    r"|\p{L}{3,9}( \d\d?,)? \d{4})($|[ T,:])|^\d\d?:\d\d(:[\d.]+)?( [AaPp][Mm])?$"
    r"|^(19|20)\d\d[01]\d[0-3]\d[T _-][0-2]\d:?[0-5]\d(:?[0-5]\d(\.\d+)?)?(Z| ?[+-][\d:]{2,5}| UTC)?$"
    r"|^\d\d?(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\d\d(\d\d)?($|[ :])"
    r"|^(\p{L}{3} )?\p{L}{3,9} +\d\d? (\d\d:\d\d:\d\d )?\d{4}($| \d)|^\d{4}-?(W\d\d|Q[1-4]$)"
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
    (_COMPACT_DATE,),
    ("%d%B%Y",),
    ("%d%B%y",),
    ("%d%B%Y:%H:%M:%S",),
    ("%B %d %Y",),
    ("%a %B %d %H:%M:%S %Y",),
    ("%Y-%m",),
    (TIME_OF_DAY,),
)


def as_text(cells: pl.Series) -> pl.Series:
    """The cells without their padding. An empty one is ""."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def is_missing(text: pl.Series, options: ParserOptions) -> pl.Series:
    """Which cells of a numeric or date column are missing."""
    spellings = [*MISSING_NUMBERS, *map(str.lower, options.missing)]
    # A longer cell is none of them, and lowering all of a long text is slow.
    return text.str.head(max(map(len, spellings)) + 1).str.to_lowercase().is_in(spellings)


def parse_numbers(
    cells: pl.Series,
    options: ParserOptions,
    decimal_comma: bool,
    form: NumberForm | None = None,
    is_boolean: bool = False,
) -> pl.Series:
    """Float64, with NaN for a missing cell and null for one that is no number."""
    mark = form.decimal if form else None
    if given := options.decimal or mark:
        decimal_comma = given == "comma"
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64).fill_null(np.nan)
    else:
        text, is_grouped = cells.cast(pl.String), mark is not None or options.has_thousands
        numbers = _parse_text(text, options, form, decimal_comma, is_grouped)
        if is_boolean and numbers.has_nulls():
            truths = (
                as_text(text).str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
            )
            numbers = numbers.fill_null(truths)
        # A mark that is only remembered gives way to cells which all fit the other one.
        is_remembered = options.known and not options.decimal and (mark or options.known.decimal == "comma")
        if is_remembered and numbers.has_nulls():
            other = _parse_text(text, options, form, not decimal_comma, mark is not None)
            is_in_doubt = (
                as_text(text).filter(numbers.is_null()).str.contains(r"^\D*[1-9]\d{0,2}[.,]\d{3}\D*$")
            )
            numbers = numbers if other.has_nulls() or is_in_doubt.all() else other
    if options.missing:
        # Numbers, such as -999, that stand for a missing value.
        codes = pl.Series(options.missing).cast(pl.Float64, strict=False).drop_nulls()
        codes = codes.cast(pl.Float32) if cells.dtype == pl.Float32 else codes
        numbers = numbers.set(numbers.is_in(codes.to_list()).fill_null(False), np.nan)
    return numbers


def _parse_text(
    text: pl.Series, options: ParserOptions, form: NumberForm | None, decimal_comma: bool, is_grouped: bool
) -> pl.Series:
    numbers = (swap_marks(text) if decimal_comma else text).cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return numbers
    failed = numbers.is_null().arg_true()
    others = as_text(text.gather(failed))
    found = undecorated(others, form, decimal_comma, is_grouped)
    return numbers.scatter(failed, found.set(is_missing(others, options), np.nan))


def number_remedy(cell: object, column: str, is_in_memory: bool) -> str:
    """What to do about a cell that `parse_numbers` cannot read."""
    text = str(cell).strip()
    if text == column and not is_in_memory:
        return "The row repeats the header: remove it, or import the parts as a folder of files."
    marks = "For thousands separators or another decimal mark, set decimal: point or decimal: comma."
    if re.fullmatch(r"[-+−(]?[0-9.,'\s]*[0-9][-)]?", text):
        return marks
    if re.fullmatch(DECORATED, text):
        units = "The numbers of a column must share one currency or percent sign, or all have none."
        return f"{units} A model or a table keeps the one that it was first read with. {marks}"
    if re.search(r"\d", text) and not text.startswith("#"):
        return "Write the number in the digits 0 to 9, and as the others of its column are written."
    if is_in_memory:
        return "Give a number, or None for a missing value."
    return "Fix it, remove a row of titles, units or totals, or list it in the missing key."


def count_phrases(text: pl.Series) -> int:
    """How many cells hold more than one word."""
    return int(text.str.contains(r"\S\s+\S").sum())


def factorize(cells: pl.Series) -> tuple[pl.Series, NDArray[np.intp]]:
    """The distinct cells, in no particular order, and each cell's index among them."""
    if cells.dtype.is_integer() and not cells.has_nulls():
        numbers, codes = np.unique(cells.to_numpy(), return_inverse=True)
        return pl.Series(numbers), codes
    if not isinstance(cells.dtype, pl.Categorical | pl.Enum) or cells.has_nulls():
        text = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String)
        text = text.fill_null("") if text.has_nulls() else text
        if len(text) >= 16 * _SAMPLED_CELLS and (found := _factorize_few(text)):
            return found
        cells = as_categorical(text)
    codes = cells.to_physical().to_numpy().astype(np.intp)
    example_rows = np.full(codes.max(initial=-1) + 1, -1)
    example_rows[codes] = np.arange(len(codes))
    occurs = example_rows >= 0
    distinct = cells.gather(example_rows[occurs]).cast(pl.String)
    return distinct, codes if occurs.all() else (np.cumsum(occurs) - 1).take(codes)


def _factorize_few(text: pl.Series) -> tuple[pl.Series, NDArray[np.intp]] | None:
    """Looks cells up among those of a sample, by 16 bits of their hashes. A cast to categories is slower.

    None if the sample has too many distinct cells.
    """
    step = len(text) // _SAMPLED_CELLS
    sampled = text.gather_every(step).hash().to_numpy()
    slots, examples = np.unique(sampled >> 48, return_index=True)
    if len(slots) > len(sampled) / 4:
        return None
    table = np.zeros(2**16, np.intp)
    table[slots] = np.arange(len(slots))
    hashes = text.hash().to_numpy()
    # Clipping spares the check of bounds.
    codes = table.take((hashes >> 48).view(np.int64), mode="clip")
    unknown = np.flatnonzero(sampled[examples].take(codes, mode="clip") != hashes)
    _, firsts, others = np.unique(hashes[unknown], return_index=True, return_inverse=True)
    codes[unknown] = len(slots) + others
    return text.gather(np.concatenate([examples * step, unknown[firsts]])), codes


def as_categorical(text: pl.Series) -> pl.Series:
    """With categories of its own. By default polars keeps those of all columns in one table."""
    return text.cast(pl.Categorical(pl.Categories.random()))


def as_categories(cells: pl.Series, options: ParserOptions) -> pl.Series:
    """One spelling for what programs write in several ways: accents, TRUE and true, 3.0 and 3."""
    if cells.dtype.is_integer() and not options.missing:
        return cells.cast(pl.String)
    is_text = cells.dtype == pl.String and not cells.has_nulls()
    if is_text and not options.missing and not cells.str.contains(_RESPELLED).any():
        return cells
    text = as_text(cells).str.normalize("NFC")
    lower = text.str.to_lowercase()
    text = lower.zip_with(lower.is_in(["true", "false"]), text).str.replace(r"^(-?\d+)\.0+$", "$1")
    if not options.missing:
        return text
    marks = [re.sub(r"^(-?\d+)\.0+$", r"\1", mark.lower()) for mark in options.missing]
    return text.set(text.str.to_lowercase().is_in(marks), MISSING_CATEGORY)


def parse_dates(cells: pl.Series, date_format: str, options: ParserOptions) -> pl.Series:
    """Unix seconds, with NaN and null as for numbers. A time of day may follow; with no zone it is UTC."""
    if cells.dtype in (pl.Date, pl.Datetime):
        seconds = (cells.dt.epoch("us") / 1e6).fill_null(np.nan)
    else:
        seconds = _parse_date_text(as_text(cells), date_format, options)
    if options.missing:  # 9999-12-31 is 9999-12-31 00:00:00.
        marks, plain = pl.Series(options.missing), options.changed(missing=())
        codes = parse_dates(marks, date_format, plain).fill_null(parse_dates(marks, ISO_DATE, plain))
        seconds = seconds.set(seconds.is_in(codes.drop_nulls().to_list()).fill_null(False), np.nan)
    return seconds


def _parse_date_text(text: pl.Series, date_format: str, options: ParserOptions) -> pl.Series:
    if date_format.replace("%", "").isalpha():
        text = text.str.replace(r"^(\d+)\.0$", "$1")  # pandas makes floats of whole numbers with gaps.
    seconds = pl.repeat(None, len(text), dtype=pl.Float64, eager=True).set(is_missing(text, options), np.nan)
    if date_format == TIME_OF_DAY:
        text, date_format = "1970-01-01 " + text, ISO_DATE
    if "T" not in date_format:
        text = text.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r" (UTC|GMT)$", "")
    times = ("",) if any(code in date_format for code in ("%H", "%I", "%T", "%s")) else _TIMES
    if date_format == _COMPACT_DATE:
        text, times = text.str.replace(r"^(\d{8})[_-]", "$1 "), times + _COMPACT_TIMES
    for pattern in [date_format + time for time in times]:
        rows = seconds.is_null().arg_true()
        if rows.is_empty():
            break
        try:
            moments = text.gather(rows).str.to_datetime(pattern, time_unit="us", strict=False)
        except pl.exceptions.PolarsError as error:
            message = f'"{date_format}" is no date format. An example is %d/%m/%Y.'
            raise options.error("dateFormat", message) from error
        # %Y also takes the 24 of 01/02/24 for a year.
        found = (moments.dt.epoch("us") / 1e6).set((moments.dt.year() < 100).fill_null(False), None)
        seconds = seconds.scatter(rows, found)
    return seconds


def looks_like_dates(text: pl.Series) -> bool:
    # The search is slow, so it is on evenly spread cells.
    some = text.gather_every(len(text) // _SAMPLED_CELLS + 1)
    return some.str.contains(_DATE_LIKE).sum() > len(some) / 2


def find_date_format(
    text: pl.Series, sample: ParsedRows, options: ParserOptions, is_numeric: bool
) -> str | None:
    def failures(date_format: str) -> int:
        return parse_dates(text, date_format, options).null_count()

    if (
        options.date_format
        and len(text)
        and failures(options.date_format) <= (0 if is_numeric else len(text) / 2)
    ):
        return options.date_format
    if is_numeric or not looks_like_dates(text):
        return None
    for group in _DATE_FORMATS:
        counts = [failures(date_format) for date_format in group]
        if min(counts) >= len(text) / 2:
            continue
        if counts.count(min(counts)) > 1:
            raise sample.error(
                0,
                f"dates such as {quoted(text[0])} may have the day or the month first. "
                f"Set dateFormat: {group[0]} or dateFormat: {group[-1]}",
                name_of(text),
            )
        return group[counts.index(min(counts))]
    return None
