"""A file's columns: their kinds and names, and matching them to those of a table or a model."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bigs.errors import BigsError, did_you_mean
from bigs.readers.cells import (
    ISO_DATE,
    as_text,
    count_phrases,
    find_date_format,
    is_missing,
    looks_like_dates,
    parse_dates,
    parse_numbers,
)
from bigs.readers.codes import is_code, is_row_id
from bigs.readers.options import ParserOptions
from bigs.readers.parsed import FLOAT32_MAX, FileInfo, ParsedRows
from bigs.readers.roles import given_roles
from bigs.table.schema import Column, Label, Schema
from bigs.wording import abridged, counted, quoted

_FORMATTED_NUMBER = r"^[-+−(]?[$€£¥]?\s?-?(\d{1,3}([,.'\s]\d{3})+|\d+)([.,]\d+)?\s?[%$€£)-]?$"
_CODE = r"^\s*0\d{3,}\s*$"
_MANY_COLUMNS = 16
_NUMBER_WITH_UNIT = r"^[-+]?\d[\d.,]*\s?[\p{L}°/]{1,8}$"


def sample_rows(columns: int) -> int:
    """How many rows decide the kinds. Not a count of bytes, which would depend on the file's format."""
    return min(max(1_000_000 // columns, 100), 10_000)


def decide_schema(
    info: FileInfo, sample: ParsedRows, options: ParserOptions, label_name: str | None, warnings: list[str]
) -> Schema:
    """The schema with no categories, labels or counts yet."""
    names = info.names
    chosen: dict[str, str] = {}
    automatic = set()
    reserved = {"auto", "none"} - {name.casefold() for name in names}
    for key in ("categorical", "text", "ignore"):
        references = [text for text in getattr(options, key) if text.casefold() not in reserved]
        if "auto" in reserved and "auto" in map(str.casefold, getattr(options, key)):
            automatic.add(key)
        if info.is_indexed and references:
            raise options.error(key, f"{key} needs named columns, and {info.file} is {info.form}.")
        chosen |= {options.find_column(key, reference, names): key for reference in references}
    roles = given_roles(options, info)
    for role, name in roles.columns().items():
        if name == label_name:
            raise options.error(
                role, f'{role} names "{name}", which is the label. Set label to another column.'
            )
        chosen[name] = "ignore"
    label = None
    if label_name is not None:
        if chosen.get(label_name) in ("ignore", "text"):
            key = chosen[label_name]
            raise options.error(
                key, f'{key} names "{label_name}", which is the label. Set label to another column.'
            )
        label = _decide_label(sample, label_name, label_name in chosen, options, info)
    if info.is_indexed:
        return Schema((), label, range(1, 1), has_header=False)
    columns = []
    plain = _plain_numbers(sample, options)
    if automatic:
        chosen = (
            _ids_and_codes(
                sample,
                [name for name in names if name != label_name and name not in chosen],
                automatic,
                options,
            )
            | chosen
        )
    for name in names:
        if name == label_name or chosen.get(name) == "ignore":
            continue
        if name in plain and name not in chosen:
            values, offset = plain[name]
            if is_row_id(name, values):
                warnings.append(_row_id_warning(name))
            columns.append(Column(name, "numeric", offset))
            continue
        cells = sample.column(name)
        if name in chosen:
            columns.append(Column(name, "text") if chosen[name] == "text" else _categorical(name))
        else:
            columns.append(_decide_column(cells, sample, options, warnings))
    columns = [replace(own, ngrams=options.ngrams or 1) if own.kind == "text" else own for own in columns]
    if options.date_format and not any(column.date_format == options.date_format for column in columns):
        message = f'dateFormat "{options.date_format}" fits no column. An example is %d/%m/%Y for 31/01/2024.'
        raise options.error("dateFormat", message)
    if not columns:
        raise BigsError(
            f"{info.file} has no column left to learn from ({info.form}). "
            "Set separator if it is misjudged, or label: none if there is no label."
        )
    return Schema(tuple(columns), label, None, names, info.has_header, roles=roles)


def _ids_and_codes(
    sample: ParsedRows, names: list[str], keys: set[str], options: ParserOptions
) -> dict[str, str]:
    """For the keys that are auto, the key that each of these columns belongs in."""
    found = {}
    for name in names:
        cells, warnings = sample.column(name), list[str]()
        if cells.dtype.is_float() and (cells % 1).sum():
            continue
        column = _decide_column(cells, sample, options, warnings)
        if _row_id_warning(name) in warnings:
            found[name] = "ignore"
        elif column.kind == "numeric":
            values = parse_numbers(cells, options, sample.decimal_comma).to_numpy()
            if is_code(name, values[np.isfinite(values)]) or (
                cells.dtype == pl.String and cells.str.contains(_CODE).any()
            ):
                found[name] = "categorical"
    if list(found.values()).count("ignore") == len(names):  # a table's only feature is no id
        return {}
    return {name: key for name, key in found.items() if key in keys}


def _plain_numbers(
    sample: ParsedRows, options: ParserOptions
) -> dict[str, tuple[NDArray[np.float64], float]]:
    """The finite values and the offset of each column of text in which every cell is a number or missing.

    They are read as one series, since a call to polars for each column would be most of a wide file's import.
    """
    texts = [cells for cells in sample.frame.get_columns() if cells.dtype == pl.String]
    if len(texts) < _MANY_COLUMNS or options.date_format:
        return {}
    joined, shape = pl.concat(texts, rechunk=True), (len(texts), sample.frame.height)
    numbers = parse_numbers(joined, options, sample.decimal_comma)
    is_doubtful = (numbers.is_null() | joined.str.contains(_CODE).fill_null(False)).to_numpy().reshape(shape)
    values = numbers.to_numpy().reshape(shape)
    is_finite = np.isfinite(values)
    offsets = _offsets_for(values)
    plain = {}
    for at in np.flatnonzero(~is_doubtful.any(axis=1)).tolist():
        plain[texts[at].name] = values[at][is_finite[at]], offsets[at]
    return plain


def _row_id_warning(name: str) -> str:
    return f'Column "{name}" looks like a row id. To leave it out, set ignore: {name}'


def _categorical(name: str) -> Column:
    return Column(name, "categorical", categories=())


def _decide_label(
    sample: ParsedRows, name: str, is_text: bool, options: ParserOptions, info: FileInfo
) -> Label:
    cells = sample.column(name)
    if options.renames or not cells.dtype.is_numeric():
        cells = as_text(cells).replace(options.renames)
    numbers = parse_numbers(cells, options, sample.decimal_comma)
    is_numeric = options.label_type == "number" or (not is_text and _is_numeric(cells, numbers))
    if options.label_type == "class" and numbers.has_nulls():
        is_numeric = False
    return Label(name, not is_numeric, is_numeric, position=info.names.index(name))


def _is_numeric(cells: pl.Series, numbers: pl.Series) -> bool:
    """Also true when a few cells are no numbers: they are then refused, and never made categories."""
    if not numbers.has_nulls():
        return True
    others = as_text(cells).filter(numbers.is_null())
    present = len(cells) - int(numbers.is_nan().sum())
    others = others.filter(~others.str.contains(_FORMATTED_NUMBER))
    return len(others) <= present / 10 or (len(others) <= present / 2 and others.n_unique() <= 2)


def _decide_column(
    cells: pl.Series, sample: ParsedRows, options: ParserOptions, warnings: list[str]
) -> Column:
    name = cells.name
    if cells.dtype in (pl.Date, pl.Datetime):
        return _date(cells, ISO_DATE, options)
    if isinstance(cells.dtype, pl.Boolean | pl.Categorical | pl.Enum):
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
        if is_row_id(name, values):
            warnings.append(_row_id_warning(name))
        elif cells.dtype == pl.String and (is_padded := cells.str.contains(_CODE)).any():
            warnings.append(
                f'Column "{name}" is read as numbers, but {quoted(cells.filter(is_padded)[0])} looks like a '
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
    elif is_distinct and count_phrases(text) >= len(text) / 2:
        return Column(name, "text")
    elif numbers.null_count() <= len(text) / 2:
        example = quoted(cells.filter(numbers.is_null())[0])
        warnings.append(
            f'Column "{name}" is read as categories, because it has cells like {example} among numbers. '
            "If they stand for missing values, list them in the missing key."
        )
    elif len(text) >= 20 and text.n_unique() == len(text):
        warnings.append(_row_id_warning(name))
    return _categorical(name)


def offset_for(values: NDArray[np.float64]) -> float:
    """The first value if float32 would blur the differences between the values, and else 0."""
    if len(values) == 0 or np.abs(values).max() > FLOAT32_MAX:
        return 0.0
    spread = np.ptp(values)
    is_far = np.abs(values).min() > max(2**24, spread)
    is_blurred = spread > 0 and np.abs(values.astype(np.float32) - values).max() > 1e-4 * spread
    return float(values[0]) if is_far or is_blurred else 0.0


def _offsets_for(columns: NDArray[np.float64]) -> list[float]:
    """`offset_for` each row's finite values. Most rows are seen at once to need none."""
    highest, lowest = np.fmax.reduce(columns, axis=1), np.fmin.reduce(columns, axis=1)
    with np.errstate(over="ignore", invalid="ignore"):
        size = np.maximum(highest, -lowest)
        # float32 errs by at most 2**-24 of a normal number.
        is_sharp = (size > 1e-30) & (size < 2**24) & (size < 1000 * (highest - lowest))
    return [
        0.0 if sharp else offset_for(values[np.isfinite(values)])
        for values, sharp in zip(columns, is_sharp.tolist(), strict=True)
    ]


def _date(cells: pl.Series, date_format: str, options: ParserOptions) -> Column:
    seconds = parse_dates(cells, date_format, options).drop_nulls().drop_nans()
    return Column(cells.name, "date", seconds[0] if len(seconds) else 0.0, date_format=date_format)


def known_names(options: ParserOptions, expected: Schema | None) -> set[str]:
    """The names, case-folded, by which a header can be recognised."""
    names = [
        *options.columns,
        *options.ignore,
        *options.categorical,
        *options.text,
        *options.roles.columns().values(),
    ]
    names += [options.label] if options.label and options.has_label else []
    names += expected.file_columns if expected else []
    return {name.casefold() for name in names if any(map(str.isalpha, name))} - (
        {"auto", "none"} if expected is None else set()
    )


def column_names(
    file: str, header: Sequence[str] | None, width: int, options: ParserOptions, expected: Schema | None
) -> tuple[str, ...]:
    """The file's columns, spelled as in `expected` where they are found there."""
    is_numbered = expected is not None and expected.file_columns == _numbered_names(
        len(expected.file_columns)
    )
    if options.columns:
        header = options.columns
        if expected and expected.label and len(header) == width + 1:
            header = [name for name in header if name != expected.label.name]
        if len(header) != width:
            message = f"columns gives {counted(len(options.columns), 'name')}, but {file} has {width:,}."
            raise options.error("columns", message)
    elif expected and (header is None or (is_numbered and not set(header) <= set(expected.file_columns))):
        return _by_position(file, width, expected)
    if header is None:
        return _numbered_names(width)
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    names = [name or number for name, number in zip(names, _numbered_names(width), strict=True)]
    if expected:
        present = set(names)
        known = set(expected.file_columns)
        absent_by_case = {name.casefold(): name for name in expected.file_columns if name not in present}
        names = [name if name in known else absent_by_case.get(name.casefold(), name) for name in names]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise BigsError(
            f'{file}: {count} columns are named "{name}". Rename them, or give all the names in the columns '
            "key. If the first row is no header, set header: false or skipRows."
        )
    return tuple(names)


def _numbered_names(width: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, width + 1))


def _by_position(file: str, width: int, expected: Schema) -> tuple[str, ...]:
    label = expected.label.name if expected.label else None
    unlabelled = tuple(name for name in expected.file_columns if name != label)
    needed = {expected.roles.offset, expected.roles.exposure, *(column.name for column in expected.columns)}
    in_order = unlabelled or [column.name for column in expected.columns]
    for names in (expected.file_columns, unlabelled, tuple(name for name in in_order if name in needed)):
        if len(names) == width:
            return names
    raise BigsError(
        f"{file} has {counted(width, 'column')} and no header that names them, where "
        f"{len(expected.file_columns):,} are expected ({abridged(expected.file_columns)}). "
        "Add a header, or set columns or separator."
    )


def check_features(info: FileInfo, schema: Schema) -> None:
    if info.is_indexed != (schema.indices is not None):
        found, wanted = (
            ("indexed features", "columns") if info.is_indexed else ("columns", "indexed features")
        )
        raise BigsError(
            f"{info.file} has {found} ({info.form}), where {wanted} are expected. "
            "Give data of the same format, or set parser."
        )
    present = set(info.names)
    absent = [column.name for column in schema.columns if column.name not in present]
    if absent:
        others = [name for name in info.names if name not in schema.file_columns]
        hint = did_you_mean(absent[0], others) or f" It has: {abridged(info.names)}."
        listed = abridged([f'"{name}"' for name in absent])
        raise BigsError(f"{info.file} lacks the column{'s' * (len(absent) > 1)} {listed}.{hint}")


def matched_label(info: FileInfo, schema: Schema, options: ParserOptions) -> str:
    """The column that holds the label of `schema`."""
    assert schema.label is not None
    if info.is_indexed:
        return info.names[0]
    name = schema.label.name
    if options.label and options.has_label:
        name = options.find_column("label", options.label, info.names)
        if any(column.name == name for column in schema.columns):
            raise options.error("label", f'"{name}" is a feature. The label is "{schema.label.name}".')
    if name not in info.names:
        raise BigsError(f'{info.file} lacks the label column "{name}". If it has another name, set label.')
    return name


def check_texts(parsed: ParsedRows, schema: Schema) -> None:
    """Matched by position, a text column must not hold single words while phrases go unused beside it."""
    info = parsed.info
    texts = [column.name for column in schema.columns if column.kind == "text"]
    if not texts or (schema.has_header and info.has_header):
        return

    def holds_phrases(name: str) -> bool:
        cells = as_text(parsed.column(name)[:100])
        return count_phrases(cells) > len(cells) / 2

    used = {column.name for column in schema.columns}
    for name in itertools.filterfalse(holds_phrases, texts):
        if others := [other for other in info.names if other not in used and holds_phrases(other)]:
            raise BigsError(
                f"{info.file} is matched by position, and the model reads its text from column "
                f"{info.names.index(name) + 1}, but the phrases are in column {info.names.index(others[0]) + 1}. "
                f'Reorder the columns, or set columns to name that one "{name}".'
            )
