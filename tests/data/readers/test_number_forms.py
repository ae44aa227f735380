import numpy as np
import polars as pl
import pytest

from bigs.data.readers import InMemory, columns
from bigs.data.table import Table
from bigs.errors import BigsError
from bigs.wording import quoted


def table(*cells, separator=","):
    return f"x{separator}y\n" + "".join(f'"{cell}"{separator}{at % 2}\n' for at, cell in enumerate(cells))


FORMS = {
    ("US$47.50", "US$3"): [47.5, 3],
    ("$5,126", "$7,000"): [5126, 7000],
    ("$3.125", "$.50"): [3.125, 0.5],
    ("8.90%", "-0.5 %", "0"): [8.9, -0.5, 0],
    ("8,90 %", "12 %"): [8.9, 12],
    ("1.234,50 €", "7,25 €", "2.000 €"): [1234.5, 7.25, 2000],
    ("€5,126", "€12"): [5126, 12],
    ("45,126 EUR", "12 EUR"): [45126, 12],
    ("R$ 1.234,56", "-R$ 5,00"): [1234.56, -5],
    ("CHF 1'200.50", "CHF 12.-"): [1200.5, 12],
    ("1\u202f234,5 zł", "99 zł"): [1234.5, 99],
    ("₹12,34,567", "₹500"): [1234567, 500],
    ("1,234,567", "1,234", "5"): [1234567, 1234, 5],
    ("1.234.567", "1.234"): [1234567, 1234],
    ("1 234", "5"): [1234, 5],
    ("(47.50)", "12"): [-47.5, 12],
    ("($1,200.00)", "$ (5.00)", "-$3", "$-4", "$ -"): [-1200, -5, -3, -4, 0],
    ("(5.5%)", "+2%"): [-5.5, 2],
    ("47.50-", "1,200.25-", "3"): [-47.5, -1200.25, 3],
    ("£5", "NA", ""): [5, np.nan, np.nan],
    tuple(f"{n}.5 kg" for n in range(25)): [n + 0.5 for n in range(25)],
    tuple(f"ZMW {n}.50" for n in range(25)): [n + 0.5 for n in range(25)],
}


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("cells", FORMS, ids=lambda cells: cells[0])
def test_decorated_numbers_are_numbers_in_training_and_after(read, match, cells, separator):
    result, expected = read(table(*cells, separator=separator)), np.float32(FORMS[cells])
    np.testing.assert_array_equal(result.rows.numbers[:, 0], expected)
    assert f"Read as numbers: x ({quoted(cells[0])} as {FORMS[cells][0]})" in result.said
    assert not result.reader.warnings
    # A cell alone does not show its form.
    for cell, number in list(zip(cells, expected, strict=True))[:3]:
        for source in (table(cell, separator=separator), InMemory(pl.DataFrame({"x": [cell]}))):
            np.testing.assert_array_equal(match(source, result.schema).rows.numbers[0], [number])


def test_labels_and_roles_have_forms_too(read, match, monkeypatch):
    content = 'x,w,o,y\n1,"1,200.5",(2),"$5,126"\n2,3,4,($7.50)\n'
    monkeypatch.setattr(columns, "_MANY_COLUMNS", 1)
    result = read(content, weight="w", offset="o")
    rows = result.rows
    assert (rows.labels.tolist(), rows.weights.tolist(), rows.offsets.tolist()) == (
        [5126, -7.5],
        [1200.5, 3],
        [-2, 4],
    )
    assert match('x,o,z\n1,0,"$1,000"\n', result.schema, True, label="z").rows.labels.tolist() == [1000]


@pytest.mark.parametrize(
    "cells",
    [
        [f"R{n}" for n in range(30)],
        [f"{n}A" for n in range(30)],
        ["<=50", ">50"],
        ["$0-$10", "$10-$20"],
        ["1-2", "3-4"],
    ],
)
def test_codes_and_ranges_stay_categories(read, cells):
    assert read(table(*cells * 2)).kinds == {"x": "categorical"}


def test_an_amount_in_doubt_needs_the_key_or_another_number(read):
    content = table("1.234 €", "5.678 €")
    with pytest.raises(BigsError, match="decimal: point or decimal: comma"):
        read(content)
    assert read(content, decimal="comma").rows.numbers[0, 0] == 1234
    assert read('a,b,y\n"1,234",0.5,0\n"5,678",1.5,1\n').rows.numbers[0, 0] == 1234


@pytest.mark.parametrize("content", ['x,z,y\n"1,2",0.5,0\n"3,4",1.5,1\n', table("(1,2)", "(3,4)")])
def test_lists_and_pairs_are_no_numbers(read, content):
    with pytest.raises(BigsError, match="categorical: x"):
        read(content)


def test_a_unit_that_the_model_never_had_is_refused(read, match):
    for training, cell in [(("0.05", "0.5"), "5%"), (("$5", "$6"), "€5")]:
        with pytest.raises(BigsError, match="share one currency or percent sign"):
            match(table(cell), read(table(*training)).schema)


@pytest.mark.parametrize(
    ("training", "keys", "later", "number"),
    [
        ("x;y\n1.234;0\n", {"decimal": "comma"}, "x;y\n2.125;0\n", 2125),
        ("x,y\n1.234,0\n", {"decimal": "comma"}, "x,y\n2.125,0\n", 2125),
        ("x;y\n1.234;0\n", {"decimal": "comma"}, "x,y\n2125.5,0\n", 2125.5),
        ("x;y\n1,234;0\n", {"decimal": "point"}, "x;y\n2,125;0\n", 2125),
        ("x;y\n0.5;0\n", {}, "x;y\n2.125;0\n", 2.125),
        ("x\ty\n1,5\t0\n", {}, "x\ty\n2,125\t0\n", 2.125),
        ("x;y\n1,5;0\n", {}, "x,y\n2.125,0\n", 2.125),
        ("x;y\n1.234,5;0\n", {}, "x,y\n2125.5,0\n", 2125.5),
        ("x;y\n1,5;0\n", {}, InMemory(pl.DataFrame({"x": ["2,125"], "y": [0]})), 2.125),
        ("x;y\n1,5;0\n", {}, InMemory(pl.DataFrame({"x": ["2.5"], "y": [0]})), 2.5),
    ],
)
def test_the_decimal_mark_is_remembered_unless_a_cell_shows_the_other(
    read, match, training, keys, later, number
):
    schema = read(training, **keys).schema
    schema = type(schema).from_json(schema.to_json())
    assert match(later, schema).rows.numbers[0, 0] == number
    assert read(later, base=Table("t", schema, 1, ((1,),), 0)).rows.numbers[0, 0] == number


def test_full_width_digits_are_digits(read):
    assert read("x,y\n1.5,a\n－９０２．２５,b\n3,a\n").rows.numbers[:, 0].tolist() == [1.5, -902.25, 3]
