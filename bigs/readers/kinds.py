"""Deciding each column's kind, and which is the label, from the first rows."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.errors import BigsError
from bigs.readers.batch import Batch, Layout, quoted
from bigs.readers.cells import as_text, is_missing, parse_numbers
from bigs.readers.dates import ISO_DATE, find_date_format, looks_like_dates, parse_dates
from bigs.readers.options import ParserOptions
from bigs.table.schema import Column, Label, Schema

_DRESSED_NUMBER = r"^[-+−(]?[$€£¥]?\s?-?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%$€£)-]?$"
_NUMBER_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?[\p{L}°/]{1,8}$"


def sample_rows(columns: int) -> int:
    """How many rows decide. It is counted in rows so that a file's spelling cannot change the decision."""
    return min(max(1_000_000 // columns, 100), 10_000)


def decide_schema(
    layout: Layout, sample: Batch, options: ParserOptions, label_name: str | None, warnings: list[str]
) -> Schema:
    """The schema with no categories, labels or counts yet."""
    names = layout.names
    chosen: dict[str, str] = {}
    for key in ("categorical", "text", "ignore"):
        if layout.is_indexed and getattr(options, key):
            raise options.error(key, f"{key} needs named columns, and {layout.file} is {layout.form}.")
        chosen |= {options.find_column(key, reference, names): key for reference in getattr(options, key)}
    label = None
    if label_name is not None:
        if chosen.get(label_name) in ("ignore", "text"):
            key = chosen[label_name]
            raise options.error(
                key, f'{key} names "{label_name}", which is the label. Set label to another column.'
            )
        label = _decide_label(sample, label_name, label_name in chosen, options, layout)
    if layout.is_indexed:
        return Schema((), label, range(1, 1), has_header=False)
    columns = []
    for name in names:
        if name == label_name or chosen.get(name) == "ignore":
            continue
        cells = sample.column(name)
        if name in chosen:
            columns.append(Column(name, "text") if chosen[name] == "text" else _categorical(name))
        else:
            columns.append(_decide_column(cells, sample, options, warnings))
    if options.date_format and not any(column.date_format == options.date_format for column in columns):
        message = f'dateFormat "{options.date_format}" fits no column. An example is %d/%m/%Y for 31/01/2024.'
        raise options.error("dateFormat", message)
    if not columns:
        raise BigsError(
            f"{layout.file} has no column left to learn from ({layout.form}). "
            "Set separator if it is misjudged, or label: none if there is no label."
        )
    return Schema(tuple(columns), label, None, names, layout.has_header)


def _categorical(name: str) -> Column:
    return Column(name, "categorical", categories=())


def _decide_label(sample: Batch, name: str, is_text: bool, options: ParserOptions, layout: Layout) -> Label:
    cells = sample.column(name)
    if options.renames or not cells.dtype.is_numeric():
        cells = as_text(cells).replace(options.renames)
    numbers = parse_numbers(cells, options, sample.decimal_comma)
    is_numeric = options.label_type == "number" or (not is_text and _is_numeric(cells, numbers))
    if options.label_type == "class" and numbers.has_nulls():
        is_numeric = False
    return Label(name, not is_numeric, is_numeric, position=layout.names.index(name))


def _is_numeric(cells: pl.Series, numbers: pl.Series) -> bool:
    """Also true when a few cells are no numbers: they are then refused, and never made categories."""
    if not numbers.has_nulls():
        return True
    others = as_text(cells).filter(numbers.is_null())
    present = len(cells) - int(numbers.is_nan().sum())
    others = others.filter(~others.str.contains(_DRESSED_NUMBER))
    return len(others) <= present / 10 or (len(others) <= present / 2 and others.n_unique() <= 2)


def _decide_column(cells: pl.Series, sample: Batch, options: ParserOptions, warnings: list[str]) -> Column:
    name = cells.name
    if cells.dtype in (pl.Date, pl.Datetime):
        return _date(cells, ISO_DATE, options)
    if cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return _categorical(name)
    numbers = parse_numbers(cells, options, sample.decimal_comma)
    is_numeric = _is_numeric(cells, numbers)
    if not is_numeric or options.date_format:
        text = as_text(cells)
        text = text.filter(~is_missing(text, options))
        if date_format := find_date_format(text, sample, options, is_numeric):
            return _date(cells, date_format, options)
    if is_numeric:
        values = numbers.to_numpy()
        values = values[np.isfinite(values)]
        if len(values) >= 10 and _counts_rows(name, values):
            warnings.append(f'Column "{name}" looks like a row id. To leave it out, set ignore: {name}')
        elif cells.dtype == pl.String and (is_code := cells.str.contains(r"^\s*0\d{3,}\s*$")).any():
            warnings.append(
                f'Column "{name}" is read as numbers, but {quoted(cells.filter(is_code)[0])} looks like a '
                f"code. To read codes as categories, set categorical: {name}"
            )
        return Column(name, "numeric", offset_for(values))
    is_distinct = text.n_unique() > len(text) / 2
    if looks_like_dates(text) and text.n_unique() > min(len(text) / 2, 50):
        warnings.append(
            f'Column "{name}" is not read as dates, because the form of {quoted(text[0])} is not known. '
            "If it holds dates, set dateFormat."
        )
    if is_distinct and text.str.contains(_NUMBER_WITH_UNIT).all():
        warnings.append(
            f'Column "{name}" is read as categories, because it has a unit, as in {quoted(text[0])}. '
            "Remove the unit to have them read as numbers."
        )
    elif is_distinct and text.str.contains(r"\S\s+\S").sum() >= len(text) / 2:
        return Column(name, "text")
    elif numbers.null_count() <= len(text) / 2:
        example = quoted(cells.filter(numbers.is_null())[0])
        warnings.append(
            f'Column "{name}" is read as categories, because it has cells like {example} among numbers. '
            "If they stand for missing values, list them in the missing key."
        )
    elif len(text) >= 20 and text.n_unique() == len(text):
        warnings.append(f'Column "{name}" looks like a row id. To leave it out, set ignore: {name}')
    return _categorical(name)


def _counts_rows(name: str, values: NDArray[np.float64]) -> bool:
    if values[1] - values[0] == 1 and (np.diff(values) == 1).all():
        return True
    is_called_id = name.lower() in ("id", "index") or name.endswith(("_id", "Id", "ID", " id"))
    return is_called_id and len(np.unique(values)) == len(values)


def offset_for(values: NDArray[np.float64]) -> float:
    """The first value if float32 would blur the differences between the values, and else 0."""
    if len(values) == 0 or np.abs(values).max() > np.finfo(np.float32).max:
        return 0.0
    spread = np.ptp(values)
    is_far = np.abs(values).min() > max(2**24, spread)
    is_blurred = spread > 0 and np.abs(values.astype(np.float32) - values).max() > 1e-4 * spread
    return float(values[0]) if is_far or is_blurred else 0.0


def _date(cells: pl.Series, date_format: str, options: ParserOptions) -> Column:
    seconds = parse_dates(cells, date_format, options).drop_nulls().drop_nans()
    return Column(cells.name, "date", seconds[0] if len(seconds) else 0.0, date_format=date_format)
