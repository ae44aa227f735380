"""A workbook's cells are read as the CSV file of what they show."""

import datetime
import zipfile

import numpy as np
import pytest

pytest.importorskip("python_calamine")
xlsxwriter, xlwt = pytest.importorskip("xlsxwriter"), pytest.importorskip("xlwt")


@pytest.fixture(params=["xlsx", "xls"])
def workbook(request, tmp_path):
    """Saves a column of cells in one number format, and a label, at B3."""

    def save(cells, number_format, header="x", from_1904=False):
        path = tmp_path / f"book.{request.param}"
        if request.param == "xlsx":
            book = xlsxwriter.Workbook(path, {"date_1904": from_1904})
            sheet, style = book.add_worksheet(), book.add_format({"num_format": number_format})
        else:
            book = xlwt.Workbook()
            book.dates_1904 = from_1904
            sheet, style = book.add_sheet("data"), xlwt.easyxf(num_format_str=number_format)
        sheet.write(2, 1, header)
        sheet.write(2, 2, "y")
        for row, cell in enumerate(cells):
            sheet.write(row + 3, 1, cell, style)
            sheet.write(row + 3, 2, "ab"[row % 2])
        book.close() if request.param == "xlsx" else book.save(path)
        return path

    return save


def csv(*cells):
    return "x,y\n" + "".join(f"{cell},{'ab'[row % 2]}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize("number_format", ["0%", "0.00%", "0.0%;[Red]-0.0%"])
@pytest.mark.parametrize("keys", [{}, {"decimal": "comma"}])
def test_a_percentage_is_one_value(read, match, workbook, number_format, keys):
    book, text = (
        workbook([0.089, 0.07, "12%", -1.5, 0], number_format),
        csv("8.9%", "7%", "12%", "-150%", "0%"),
    )
    expected = np.float32([[8.9], [7], [12], [-150], [0]])
    np.testing.assert_array_equal(read(book, **keys).rows.numbers, expected)
    np.testing.assert_array_equal(match(book, read(text).schema).rows.numbers, expected)
    np.testing.assert_array_equal(match(text, read(book).schema).rows.numbers, expected)


@pytest.mark.parametrize("number_format", ['0.0"%"', r"0.0\%", "0.0_%"])
def test_a_literal_percent_sign_does_not_scale(read, workbook, number_format):
    assert read(workbook([8.5, 7], number_format)).rows.numbers.tolist() == [[8.5], [7]]


def test_a_model_of_fractions_gets_fractions(read, match, workbook):
    schema = read(csv(0.25, 0.5)).schema
    assert match(workbook([0.25, 0.5], "0%"), schema).rows.numbers.tolist() == [[0.25], [0.5]]


def test_percentages_far_down_and_under_a_number(read, workbook):
    result = read(workbook([""] * 300 + [0.25, 0.5], "0%", header=2024), header="true")
    assert (list(result.kinds), result.rows.numbers[-2:].tolist()) == (["2024"], [[25], [50]])


@pytest.mark.parametrize("workbook", ["xlsx"], indirect=True)
def test_faulty_styles_are_reported(read, workbook, tmp_path):
    with (
        zipfile.ZipFile(workbook([0.25, 0.5], "0%")) as whole,
        zipfile.ZipFile(tmp_path / "b", "w") as faulty,
    ):
        for name in whole.namelist():
            faulty.writestr(name, whole.read(name).replace(b"gray125", b"plaid"))
    result = read(tmp_path / "b")
    assert result.rows.numbers.tolist() == [[0.25], [0.5]]
    assert "5% is 0.05" in result.said


@pytest.mark.parametrize("from_1904", [False, True])
@pytest.mark.parametrize(
    ("number_format", "shown"),
    [("h:mm", ("00:00:00", "01:30:00", "08:30:00")), ("[h]:mm", ("00:00:00", "08:30:00", "25:30:00"))],
)
def test_times_and_durations_are_their_text(read, workbook, from_1904, number_format, shown):
    book = workbook([8.5 / 24, 0, 25.5 / 24], number_format, from_1904=from_1904)
    assert read(book, categorical="x").schema.columns[0].categories == shown


@pytest.mark.parametrize(("from_1904", "day"), [(False, "1899-12-31"), (True, "1904-01-01")])
def test_a_model_that_has_times_as_dates_gets_dates(read, match, workbook, from_1904, day):
    dated = read(csv(f"{day} 06:00:00", f"{day} 18:00:00"))
    book = workbook([0.25, 0.75], "h:mm", from_1904=from_1904)
    np.testing.assert_array_equal(match(book, dated.schema).rows.numbers, dated.rows.numbers)


@pytest.mark.parametrize("missing", ["9999-12-31", "9999-12-31 00:00:00"])
def test_a_far_date_can_be_missing(read, workbook, missing):
    days = [datetime.date(2024, 1, 31), datetime.date(9999, 12, 31), datetime.datetime(2024, 3, 1, 12)]
    result = read(workbook(days, "dd/mm/yyyy"), missing=missing)
    assert result.bits == read(csv("2024-01-31", "", "2024-03-01 12:00")).bits


def test_an_empty_column_keeps_its_place(read, match, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a") as book:
        book.add_worksheet().write_row(0, 0, [1.5, None, 2.5])
    schema = read("1,2,3,a\n4,5,6,b\n").schema
    np.testing.assert_array_equal(match(tmp_path / "a", schema).rows.numbers, [[1.5, np.nan, 2.5]])
