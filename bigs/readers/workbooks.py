"""Excel workbooks. A sheet's cells go through the CSV reader, which finds its title, header and kinds."""

import io
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import polars as pl

from bigs.errors import BigsError, require_extra
from bigs.readers.csv_rows import read_csv_rows
from bigs.readers.options import ParserOptions
from bigs.readers.parsed import UnparsedRows
from bigs.readers.sources import InputFile, TextChunk, reading
from bigs.table.schema import Mark, Schema
from bigs.wording import abridged, quoted

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_CELLS_AT_ONCE = 2**20


def read_workbook_rows(
    file: InputFile, options: ParserOptions, expected: Schema | None, keep_blank: bool
) -> Iterator[UnparsedRows]:
    with reading(file.path):
        content = b"".join(iter(lambda: file.read(2**24), b""))
    # A zip archive lists its members in plain bytes.
    if (
        content.startswith(b"PK")
        and b"xl/workbook" not in content
        and b"opendocument.spreadsheet" not in content
    ):
        raise BigsError(f"{file.name} is a zip archive, and no whole workbook. Unpack it, or copy it again.")
    require_extra("excel", "fastexcel", f"Reading the workbook {file.name}")
    import fastexcel

    decimal = options.decimal or (expected.decimal if expected else None) or "point"
    try:
        book = fastexcel.read_excel(content)
        sheet = _choose_sheet(book, file.name, options)
        cells = _cells(book, sheet, decimal)[options.skip_rows :]
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise BigsError(
            f"{file.name} cannot be read as a workbook ({reason}). Save it again, with no password."
        ) from error
    as_csv = options.changed(separator=",", quote='"', decimal=decimal)
    chunks = _chunks(cells, options.skip_rows + 1)
    for unparsed in read_csv_rows(file.name, chunks, as_csv, expected, keep_blank):
        info = unparsed.info
        form = info.form.replace("comma-separated", f"sheet {quoted(sheet)} of a workbook")
        yield unparsed.described(replace(info, form=form, separator=None))


def _choose_sheet(book: "ExcelReader", file: str, options: ParserOptions) -> str:
    names = book.sheet_names
    if (given := options.sheet) is not None:
        for name in names:
            if name.casefold() == given.casefold():
                return name
        if given.isdecimal() and 1 <= int(given) <= len(names):
            return names[int(given) - 1]
        raise options.error("sheet", f"{file} has no sheet {quoted(given)}. It has: {abridged(names)}.")
    if len(names) == 1:
        return names[0]
    sheets = (book.load_sheet(name, header_row=None, n_rows=1, dtypes="string") for name in names)
    filled = [sheet.name for sheet in sheets if sheet.width and sheet.visible == "visible"]
    if len(filled) > 1:
        raise BigsError(
            f"{file} has several sheets: {abridged(filled)}. Choose one, as in sheet: {filled[0]}"
        )
    return (filled or names)[0]


def _cells(book: "ExcelReader", sheet: str, decimal: Mark) -> pl.DataFrame:
    """As text, in which numbers have all their digits and the given decimal mark."""

    def load(dtype: Literal["string", "float", "boolean"]) -> pl.DataFrame:
        return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))

    columns = []
    # fastexcel rounds a number's text to nine places. It makes a boolean of a number, but not of a text like 007.
    for text, numbers, truths in zip(load("string"), load("float"), load("boolean"), strict=True):
        is_number = truths.is_not_null() & text.cast(pl.Float64, strict=False).is_not_null()
        exact = numbers.cast(pl.String).str.strip_suffix(".0")
        exact = exact.str.replace(".", ",", literal=True) if decimal == "comma" else exact
        columns.append(exact.zip_with(is_number, text))
    return pl.DataFrame(columns)


def _chunks(cells: pl.DataFrame, line: int) -> Iterator[TextChunk]:
    for rows in cells.iter_slices(max(_CELLS_AT_ONCE // max(cells.width, 1), 100)):
        text = io.BytesIO()
        rows.write_csv(text, include_header=False)
        yield TextChunk(text.getvalue(), line)
        line += rows.height
