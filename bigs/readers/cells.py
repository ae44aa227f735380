"""Reading one column's cells as numbers, categories or words."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.readers.options import ParserOptions
from bigs.table.schema import HASHED_WIDTH, MISSING_CATEGORY, stable_hashes

MISSING_NUMBERS = ("", "?", "na", "n/a", "#n/a", "nan", "null")
# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[\w--{_UNSPACED}]+"


def as_text(cells: pl.Series) -> pl.Series:
    """The cells without their padding. An empty one is ""."""
    if cells.dtype.is_float():
        cells = cells.fill_nan(None)
    return cells.cast(pl.String).str.strip_chars().fill_null("")


def is_missing(text: pl.Series, options: ParserOptions) -> pl.Series:
    """Which cells of a numeric or date column are missing."""
    return text.str.to_lowercase().is_in([*MISSING_NUMBERS, *map(str.lower, options.missing)])


def parse_numbers(cells: pl.Series, options: ParserOptions, decimal_comma: bool) -> pl.Series:
    """Float64, with NaN for a missing cell and null for one that is no number."""
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64).fill_null(np.nan)
    else:
        text = cells.cast(pl.String)
        numbers = (text.str.replace_many([",", "."], [".", ","]) if decimal_comma else text).cast(
            pl.Float64, strict=False
        )
        if numbers.has_nulls():
            odd = numbers.is_null().arg_true()
            numbers = numbers.scatter(
                odd, _parse_odd_numbers(as_text(text.gather(odd)), options, decimal_comma)
            )
    if codes := missing_codes(options):
        numbers = numbers.set(numbers.is_in(codes).fill_null(False), np.nan)
    return numbers


def number_remedy(cell: object, column: str) -> str:
    """What to do about a cell that `parse_numbers` cannot read."""
    text = str(cell).strip()
    if text == column:
        return "The row repeats the header: remove it, or import the parts as a folder of files."
    if re.fullmatch(r"[-+−]?[0-9.,'\s]*[0-9]", text):
        return "For thousands separators or another decimal mark, set decimal: point or decimal: comma."
    if re.fullmatch(r"\(.*\d.*\)|.*\d-", text):
        return "Write a negative number with a minus sign before it."
    if re.search(r"\d", text) and not text.startswith("#"):
        return "Write the number alone, in the digits 0 to 9, with no unit, currency or percent sign."
    return "Mend it, remove a row of titles, units or totals, or list it in the missing key."


def missing_codes(options: ParserOptions) -> list[float]:
    """The numbers, such as -999, that stand for a missing value."""
    if not options.missing:
        return []
    return pl.Series(options.missing).cast(pl.Float64, strict=False).drop_nulls().to_list()


def _parse_odd_numbers(text: pl.Series, options: ParserOptions, decimal_comma: bool) -> pl.Series:
    missing = is_missing(text, options)
    text = text.str.replace("−", "-", literal=True)
    if decimal_comma:
        text = text.str.replace_many([",", "."], [".", ","])
    if options.decimal:
        is_grouped = text.str.contains(r"^[-+]?[1-9]\d{0,2}([,'\s]\d{3})+(\.\d*)?$")
        text = text.str.replace_all(r"[,'\s]", "").zip_with(is_grouped, text)
    return text.cast(pl.Float64, strict=False).set(missing, np.nan)


def factorize(cells: pl.Series) -> tuple[pl.Series, NDArray[np.uint32]]:
    """The distinct cells in order of appearance, and each cell's index among them."""
    text = (cells.fill_nan(None) if cells.dtype.is_float() else cells).cast(pl.String).fill_null("")
    distinct = text.unique(maintain_order=True)
    if distinct.is_empty():
        return distinct, np.zeros(0, np.uint32)
    return distinct, text.replace_strict(distinct, np.arange(len(distinct), dtype=np.uint32)).to_numpy()


def as_categories(cells: pl.Series, options: ParserOptions) -> pl.Series:
    """One spelling for what programs write in several ways: accents, TRUE and true, 3.0 and 3."""
    text = as_text(cells).str.normalize("NFC")
    lower = text.str.to_lowercase()
    text = lower.zip_with(lower.is_in(["true", "false"]), text).str.replace(r"^(-?\d+)\.0+$", "$1")
    return (
        text.set(lower.is_in(list(map(str.lower, options.missing))), MISSING_CATEGORY)
        if options.missing
        else text
    )


def word_features(cells: pl.Series) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each word of the cells, its row and its feature."""
    words = as_text(cells).str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    rows = np.repeat(np.arange(len(cells)), words.list.len().to_numpy())
    distinct, codes = factorize(words.explode(empty_as_null=False))
    return rows, (stable_hashes(distinct.to_list()) % HASHED_WIDTH).astype(np.int64)[codes]
