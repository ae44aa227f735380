"""ARFF as Weka specifies it."""

from datetime import UTC, datetime

import pytest

from bigs.errors import BigsError


def arff(kind, *rows):
    return f"@relation r\n@attribute x {kind}\n@attribute y {{1, 2, 3}} % it's\n@data\n" + "\n".join(rows)


@pytest.mark.parametrize(
    ("pattern", "cell", "moment"),
    [
        ("dd/MM/yyyy", "01/02/2024", (2024, 2, 1)),
        ("'MM/dd/yy'", "01/02/24", (2024, 1, 2)),
        ("yyyyMMdd", "20240201", (2024, 2, 1)),
        ("yyyy", "1999", (1999, 1, 1)),
        ("\"yyyy-dd-MM'T'HH\"", "2024-01-02T07", (2024, 2, 1, 7)),
        ('"EEE, d MMM yyyy h:mm a"', "'Thu, 1 Feb 2024 3:04 PM'", (2024, 2, 1, 15, 4)),
        ('"yyyy.MM.dd HH:mm:ss.SSS Z"', '"2024.02.01 03:04:05.000 +0100"', (2024, 2, 1, 2, 4, 5)),
        ("", "2024-02-01T03:04:05", (2024, 2, 1, 3, 4, 5)),
    ],
)
def test_dates_have_the_declared_format(read, pattern, cell, moment):
    (column,) = read(arff(f"date {pattern}", f"{cell},1", "?,2")).schema.columns
    assert (column.kind, column.offset) == ("date", datetime(*moment, tzinfo=UTC).timestamp())


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("'a, b'", "a, b"),
        ('"it\'s"', "it's"),
        (r"'it\'s \"so\"'", 'it\'s "so"'),
        ("'5% {off}'", "5% {off}"),
        (r"'a\\'", "a\\"),
        (r"'a\tb\nc\\n'", "a\tb\nc\\n"),
        ("'?'", "?"),
        ("O'Neil", "O'Neil"),
    ],
)
def test_quotes_escapes_comments_and_tabs(read, cell, value):
    rows = ["'z z',1 % isn't, a row", "  % nor 'this", f"{cell}, 2", '"z z"\t3', f"{cell}\t '1'%"]
    found = read(arff(f"{{'z z', {cell}}}", *rows))
    assert set(found.schema.columns[0].categories) == {"z z", value}
    assert found.schema.label.counts == (2, 1, 1)


def test_declared_numbers_are_categories_and_classes(read):
    schema = read(arff("{1,2,3}", "1,3", "2,2", "3,1")).schema
    assert (schema.columns[0].categories, schema.label.is_class) == (("1", "2", "3"), True)


@pytest.mark.parametrize(
    ("kind", "row", "message"),
    [
        ("{1,2}", "4,1", 'line 5, column "x": "4" is not a declared value'),
        ("date dd/MM/yyyy", "01/13/2024,1", "line 5.*dd/MM/yyyy"),
        ("date yyyy-ww", "2024-07,1", "dateFormat"),
        ("string", "'open,1", "line 5: a quote is opened"),
        ("real", "1,1,{5}", "line 5: .*weights"),
        ("relational", "1,1", "line 2: an @attribute"),
    ],
)
def test_what_breaks_the_declarations_is_refused(read, kind, row, message):
    with pytest.raises(BigsError, match=message):
        read(arff(kind, row))


def test_a_faulty_date_can_be_missing(read):
    found = read(arff("date dd/MM/yyyy", "01/02/2024,1", "02/02/2024,2", "soon,3"), unreadable="missing")
    assert found.rows.numbers[:2, 0].tolist() == [0, 86_400]
    assert "1 unreadable cell" in found.said
