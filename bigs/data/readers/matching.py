"""Naming a file's columns, and matching them to those of a table or a model."""

import itertools
from collections import Counter
from collections.abc import Sequence

import polars as pl

from bigs.data.readers.cells import as_text, count_phrases
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import FileInfo, ParsedRows
from bigs.data.readers.sources import IN_MEMORY
from bigs.data.schema import Schema, tidied
from bigs.errors import BigsError, did_you_mean
from bigs.wording import abridged, counted

ROW_NAMES = "row.names"


def known_names(options: ParserOptions, expected: Schema | None) -> set[str]:
    """The names, case-folded, by which a header can be recognised."""
    names = [
        *options.columns,
        *options.ignore,
        *options.categorical,
        *options.text,
        *options.time_columns,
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
        if header and header[0] in ("", ROW_NAMES) and not expected.has_header:
            return (ROW_NAMES, *_by_position(file, width - 1, expected))
        return _by_position(file, width, expected)
    if header is None:
        return _numbered_names(width)
    names = list(map(tidied, header))
    taken = set(names)
    names = [
        name or (f"unnamed {number}" if number in taken else number)
        for name, number in zip(names, _numbered_names(width), strict=True)
    ]
    if expected:
        names = respelled_names(names, expected)
    name, count = Counter(names).most_common(1)[0]
    if count > 1 and file == IN_MEMORY:
        raise BigsError(f'{file}: {count} columns are named "{name}". Rename them.')
    if count > 1:
        raise BigsError(
            f'{file}: {count} columns are named "{name}". Rename them, or give all the names in the columns '
            "key. If the first row is no header, set header: false or skipRows."
        )
    return tuple(names)


def respelled_names(names: list[str], expected: Schema) -> list[str]:
    """In the letter case that `expected` has."""
    present, known = set(names), set(expected.file_columns)
    absent_by_case = {name.casefold(): name for name in expected.file_columns if name not in present}
    return [name if name in known else absent_by_case.get(name.casefold(), name) for name in names]


def _numbered_names(width: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, width + 1))


def _by_position(file: str, width: int, expected: Schema) -> tuple[str, ...]:
    label = expected.label.name if expected.label else None
    unlabelled = tuple(name for name in expected.file_columns if name != label)
    needed = {expected.roles.offset, expected.roles.exposure, *expected.inputs}
    in_order = unlabelled or expected.inputs
    for names in (expected.file_columns, unlabelled, tuple(name for name in in_order if name in needed)):
        if len(names) == width:
            return names
    if file == IN_MEMORY:
        raise BigsError(
            f"The data has {counted(width, 'column')}, where {len(in_order):,} are expected "
            f"({abridged(in_order)}). Give them in that order, or by name in a data frame or a dictionary."
        )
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
            f"Give data of the same format{'' if info.is_in_memory else ', or set parser'}."
        )
    present = set(info.names)
    absent = [name for name in schema.inputs if name not in present]
    if absent:
        others = [name for name in info.names if name not in schema.file_columns]
        hint = did_you_mean(absent[0], others) or f" It has: {abridged(info.names)}."
        if absent[0] == "1" == schema.columns[0].name and schema.has_header:
            hint += " If that was an unnamed index, train again with ignore: 1"
        if f"{absent[0]}=" in info.file:
            hint += f" To read {absent[0]} from the subfolders' names, give the folder above them."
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
        if name in schema.inputs:
            raise options.error("label", f'"{name}" is a feature. The label is "{schema.label.name}".')
    if name not in info.names:
        raise BigsError(f'{info.file} lacks the label column "{name}". If it has another name, set label.')
    return name


def fractions_for_percentages(parsed: ParsedRows, schema: Schema) -> list[str]:
    """A workbook holds 33% as 0.33, and so does a file or a frame that was made from one."""
    warnings = []
    for name in (
        name for name, form in schema.forms.items() if form.unit == "%" and name in parsed.info.names
    ):
        cells = parsed.column(name).cast(pl.String).drop_nulls()
        numbers = cells.cast(pl.Float64, strict=False).drop_nulls().drop_nans().abs()
        if (numbers <= 1).all() and (numbers % 1 > 0).any() and not cells.str.contains("%").any():
            warnings.append(
                f'Column "{name}" was trained on as percentages, with 33% as 33, but in {parsed.info.file} it '
                "has only fractions. If 0.33 means 33% there, multiply the column by 100."
            )
    return warnings


def check_texts(parsed: ParsedRows, schema: Schema) -> None:
    """Matched by position, a text column must not hold single words while phrases go unused beside it."""
    info = parsed.info
    texts = [column.name for column in schema.columns if column.kind == "text"]
    if not texts or (schema.has_header and info.has_header):
        return

    def holds_phrases(name: str) -> bool:
        cells = as_text(parsed.column(name)[:100])
        return count_phrases(cells) > len(cells) / 2

    used = set(schema.inputs)
    for name in itertools.filterfalse(holds_phrases, texts):
        if others := [other for other in info.names if other not in used and holds_phrases(other)]:
            raise BigsError(
                f"{info.file} is matched by position, and the model reads its text from column "
                f"{info.names.index(name) + 1}, but the phrases are in column {info.names.index(others[0]) + 1}. "
                f'Reorder the columns, or set columns to name that one "{name}".'
            )
