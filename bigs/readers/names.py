"""Naming a file's columns, and matching them to those of a table or a model."""

import itertools
import unicodedata
from collections import Counter
from collections.abc import Sequence

from bigs.errors import BigsError, did_you_mean
from bigs.readers.batch import Batch, Layout
from bigs.readers.cells import as_text
from bigs.readers.options import ParserOptions, abridged, counted
from bigs.table.schema import Schema


def known_names(options: ParserOptions, expected: Schema | None) -> set[str]:
    """The names, case-folded, by which a header can be recognised."""
    names = [*options.columns, *options.ignore, *options.categorical, *options.text]
    names += [options.label] if options.label and options.has_label else []
    names += expected.file_columns if expected else []
    return {name.casefold() for name in names if any(map(str.isalpha, name))}


def column_names(
    file: str, header: Sequence[str] | None, width: int, options: ParserOptions, expected: Schema | None
) -> tuple[str, ...]:
    """The file's columns, spelled as in `expected` where they are found there."""
    is_numbered = expected is not None and expected.file_columns == _numbers(len(expected.file_columns))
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
        return _numbers(width)
    names = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    names = [name or number for name, number in zip(names, _numbers(width), strict=True)]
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


def _numbers(width: int) -> tuple[str, ...]:
    return tuple(str(number) for number in range(1, width + 1))


def _by_position(file: str, width: int, expected: Schema) -> tuple[str, ...]:
    label = expected.label.name if expected.label else None
    unlabelled = tuple(name for name in expected.file_columns if name != label)
    for names in (expected.file_columns, unlabelled, tuple(column.name for column in expected.columns)):
        if len(names) == width:
            return names
    raise BigsError(
        f"{file} has {counted(width, 'column')} and no header that names them, where "
        f"{len(expected.file_columns):,} are expected ({abridged(expected.file_columns)}). "
        "Add a header, or set columns or separator."
    )


def check_features(layout: Layout, schema: Schema) -> None:
    if layout.is_indexed != (schema.indices is not None):
        found, wanted = (
            ("indexed features", "columns") if layout.is_indexed else ("columns", "indexed features")
        )
        raise BigsError(
            f"{layout.file} has {found} ({layout.form}), where {wanted} are expected. "
            "Give data of the same format, or set parser."
        )
    present = set(layout.names)
    absent = [column.name for column in schema.columns if column.name not in present]
    if absent:
        others = [name for name in layout.names if name not in schema.file_columns]
        hint = did_you_mean(absent[0], others) or f" It has: {abridged(layout.names)}."
        listed = abridged([f'"{name}"' for name in absent])
        raise BigsError(f"{layout.file} lacks the column{'s' * (len(absent) > 1)} {listed}.{hint}")


def matched_label(layout: Layout, schema: Schema, options: ParserOptions) -> str:
    """The column that holds the label of `schema`."""
    assert schema.label is not None
    if layout.is_indexed:
        return layout.names[0]
    name = schema.label.name
    if options.label and options.has_label:
        name = options.find_column("label", options.label, layout.names)
        if any(column.name == name for column in schema.columns):
            raise options.error("label", f'"{name}" is a feature. The label is "{schema.label.name}".')
    if name not in layout.names:
        raise BigsError(f'{layout.file} lacks the label column "{name}". If it has another name, set label.')
    return name


def check_texts(layout: Layout, batch: Batch, schema: Schema) -> None:
    """Matched by position, a text column must not hold single words while phrases go unused beside it."""
    texts = [column.name for column in schema.columns if column.kind == "text"]
    if not texts or (schema.has_header and layout.has_header):
        return

    def holds_phrases(name: str) -> bool:
        cells = as_text(batch.column(name)[:100])
        return bool(cells.str.contains(r"\S\s+\S").sum() > len(cells) / 2)

    used = {column.name for column in schema.columns}
    for name in itertools.filterfalse(holds_phrases, texts):
        if others := [other for other in layout.names if other not in used and holds_phrases(other)]:
            raise BigsError(
                f"{layout.file} is matched by position, and the model reads its text from column "
                f"{layout.names.index(name) + 1}, but the phrases are in column {layout.names.index(others[0]) + 1}. "
                f'Reorder the columns, or set columns to name that one "{name}".'
            )
