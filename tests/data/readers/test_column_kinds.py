import numpy as np
import pytest

from bigs.data.readers import columns
from bigs.data.schema import HASHED_WIDTH, MAX_CATEGORIES, stable_hashes
from bigs.errors import BigsError


def table(cells, labels=None):
    labels = labels or [index % 2 for index in range(len(cells))]
    return "x\ty\n" + "".join(f"{cell}\t{label}\n" for cell, label in zip(cells, labels, strict=True))


def test_na_is_a_category_among_words_and_missing_among_numbers(read):
    result = read("\ufeffregion,x,y\nNA,1,0\nEU,NA,1\n,2,1\n")
    region, x = result.schema.columns
    assert (region.name, region.categories, region.missing, x.missing) == ("region", ("", "EU", "NA"), 1, 1)
    assert result.rows.categories[:, 0].tolist() == stable_hashes(["NA", "EU", ""]).tolist()
    np.testing.assert_array_equal(result.rows.numbers[:, 0], [1, np.nan, 2])


def test_a_late_fraction_is_read_and_a_late_word_refused(read):
    whole = "x,y\n" + "7,0\n8,1\n" * 100_000
    assert read(whole + "1.5,0\n").rows.numbers[-1, 0] == 1.5
    with pytest.raises(BigsError, match=r'line 200002, column "x": "oops" is not a number.*categorical: x'):
        read(whole + "oops,0\n")


def test_an_early_word_among_numbers_is_refused_until_a_key_settles_it(read):
    content = table([1, 2, "3+", "2.0"])
    with pytest.raises(BigsError, match='line 4, column "x"'):
        read(content)
    assert read(content, categorical="x").schema.columns[0].categories == ("1", "2", "3+")


def test_unix_times_keep_their_seconds_and_ordinary_numbers_have_no_offset(read):
    result = read(table([1_700_000_000 + second for second in range(5)]))
    assert result.schema.columns[0].offset == 1_700_000_002
    assert result.rows.numbers[:, 0].tolist() == [-2, -1, 0, 1, 2]
    for cells in ([2011, 2012], [0.9978, 0.9968], [0.1, 0.1], [0, 1e9]):
        assert read(table(cells)).schema.columns[0].offset == 0


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-02", "2024-01-13"),
        ("2024-01-02T00:00:00Z", "2024-01-13T02:00:00+02:00"),
        ("2024-01-02 00:00", "2024-01-13 00:00:00.000"),
        ("2024/01/02", "2024/01/13"),
        ("02/01/2024", "13/01/2024"),
        ("1/2/2024", "1/13/2024 12:00 AM"),
        ("1/2/24", "1/13/24"),
        ("02.01.2024", "13.01.2024"),
        ("2.1.24", "13.1.24"),
        ("2024.01.02", "2024.01.13"),
        ("Tue, 02 Jan 2024 00:00:00 GMT", "Sat, 13 Jan 2024 01:00:00 +0100"),
        ("02/Jan/2024:00:00:00 +0000", "12/Jan/2024:17:00:00 -0700"),
        ("2 Jan 2024", "13 January 2024"),
        ("Jan 2, 2024", "Jan 13, 2024"),
    ],
)
def test_dates_are_seconds(read, cells):
    result = read(table([*cells, ""]))
    assert (result.kinds, result.schema.columns[0].offset) == ({"x": "date"}, 1704153600)
    np.testing.assert_array_equal(result.rows.numbers[:, 0], [0, 11 * 86400, np.nan])


def test_times_of_day_are_seconds(read):
    result = read(table(["0:00", "10:30:05", "1:00 PM"]))
    assert (result.rows.numbers[:, 0] + result.schema.columns[0].offset).tolist() == [0, 37805, 46800]


def test_doubtful_and_impossible_dates_are_refused(read):
    content = table(["01/02/2024", "02/02/2024"])
    with pytest.raises(BigsError, match="dateFormat: %d/%m/%Y or dateFormat: %m/%d/%Y"):
        read(content)
    assert read(content, dateFormat="%d/%m/%Y").rows.numbers[1, 0] == 86400
    with pytest.raises(BigsError, match='line 4, column "x": "2024-02-30" is not a date'):
        read(table(["2024-01-01", "2024-01-02", "2024-02-30"]))


def test_words_are_lower_cased_counted_and_kept_apart_by_column(read):
    rows = read("a,b,y\nWin win now!,call me,0\n,see you,1\n").rows
    win, now, call, me = (stable_hashes(["win", "now", "call", "me"]) % HASHED_WIDTH).tolist()
    expected = sorted([(win, 2), (now, 1), (HASHED_WIDTH + call, 1), (HASHED_WIDTH + me, 1)])
    assert rows.starts.tolist() == [0, 4, 6]
    assert list(zip(rows.indices[:4], rows.values[:4], strict=True)) == expected


def test_repeated_phrases_are_categories_and_too_many_categories_are_hashed(read):
    assert read(table(["New York", "San Jose"] * 3)).kinds == {"x": "categorical"}
    result = read(table([f"user{number}" for number in range(MAX_CATEGORIES + 1)]))
    assert (result.kinds, result.schema.width) == ({"x": "categorical"}, HASHED_WIDTH)


def test_columns_are_chosen_by_name_or_number(read):
    result = read("y,a,b,c,d\n0,1,2,3,4\n1,5,6,7,8\n", label=1, ignore="A", categorical=3, text="c")
    assert result.kinds == {"b": "categorical", "c": "text", "d": "numeric"}
    assert (result.schema.label.name, result.schema.label.position) == ("y", 0)


def test_spellings_of_one_number_are_one_class(read):
    label = read(table([1, 2, 3, 4], ["+1", "1", "1.0", "-1"])).schema.label
    assert (label.is_class, label.values, label.counts) == (True, ("+1", "-1"), (3, 1))


@pytest.mark.parametrize(
    ("labels", "keys", "is_class", "listed"),
    [
        (range(20), {}, True, 20),
        (range(21), {}, False, 21),
        ([0.5, 1], {}, False, 2),
        (range(1001), {}, False, 0),
        (range(30), {"labelType": "class"}, True, 30),
        ([0, 1], {"labelType": "number"}, False, 2),
        (["a", "b.", "b"], {"renameLabels": "b. -> b"}, True, 2),
        ([0, 1, "x"], {"categorical": "y"}, True, 3),
    ],
)
def test_the_label_is_a_class_by_rule_or_by_key(read, labels, keys, is_class, listed):
    label = read(table([1] * len(labels), labels), **keys).schema.label
    assert (label.is_class, len(label.values)) == (is_class, listed)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 1, "x"], 'line 4, column "y": the label "x" is not a number'),
        ([0, "NA"], "line 3.*missing"),
        (["a", "", "b"], "line 3.*missing"),
        ([0, "inf"], "line 3.*not within"),
        ([f"c{number}" for number in range(1001)], "line 1002.*limit of 1,000 classes"),
    ],
)
def test_a_bad_label_is_refused(read, labels, message):
    with pytest.raises(BigsError, match=message):
        read(table([1] * len(labels), labels), unlabelled="refuse")


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (table(range(30), [0] * 15 + [1] * 15), "row id"),
        (table([5] * 30, [0] * 29 + [1]), "unbalanced"),
        (table(["02139", "10001"]), "categorical: x"),
        (table(["3 janvier 2024", "4 mars 2024"]), "set dateFormat"),
        (table([1, 2, 3], ["yes", "?", "yes"]), '"?" is read as a class'),
        (table(["5 kg", "7 kg", "9 kg"]), "unit"),
        (table(["Rome", "rome", "Rome", "Oslo"]), '"Rome" and "rome"'),
        (table([1, 2, 3], ["yes", "Yes", "no"]), "renameLabels: Yes -> yes"),
        (table(["a", "b", "Total"], [1.5, 2, 2.5]), "line 4 looks like a row of totals"),
    ],
)
def test_a_doubtful_table_is_warned_of(read, content, warning):
    assert warning in " ".join(read(content).reader.warnings)


def test_a_wide_table_has_a_short_report(read):
    result = read(("1," * 784 + "0\n") + ("2," * 784 + "1\n"))
    assert "Numeric, 784 columns" in result.said
    assert len(result.said) < 300


@pytest.mark.parametrize("keys", [{}, {"missing": "3"}, {"categorical": "c0", "ignore": "c1"}])
def test_a_wide_file_is_read_as_its_columns_are_one_by_one(read, monkeypatch, keys):
    rows, random = 40, np.random.default_rng(0)
    kinds = [
        random.normal(size=rows),
        np.arange(rows),
        1.7e9 + random.integers(50, size=rows),
        5000 + random.random(rows),
        random.random(rows) * 1e-43,
        [f"{code:05}" for code in random.integers(9000, size=rows)],
        random.choice(["NA", "", "3", " 2.5", "-0", "1e8"], rows),
        random.choice(["red", "7"], rows, p=[0.9, 0.1]),
        [""] * rows,
        [f"2024-01-{1 + day % 28:02}" for day in range(rows)],
        np.arange(rows) % 2,
    ] * 30
    lines = [[f"c{at}" for at in range(len(kinds))], *zip(*kinds, strict=True)]
    content = "".join(",".join(map(str, line)) + "\n" for line in lines)
    together = read(content, **keys)
    monkeypatch.setattr(columns, "_MANY_COLUMNS", 1000)
    apart = read(content, **keys)
    assert (together.schema, together.said, together.bits) == (apart.schema, apart.said, apart.bits)


@pytest.mark.parametrize("distinct", [3, 200, 5000])
def test_common_and_rare_cells_keep_their_categories_among_many_rows(read, distinct):
    numbers = np.random.default_rng(0).integers(distinct, size=20_000)
    cells = [f"a rather long category {number}" if number else "" for number in numbers]
    cells[1::100] = [f"rare {number // 2}" for number in range(200)]
    found = read(table(cells), categorical="x").rows.categories[:, 0]
    np.testing.assert_array_equal(found, stable_hashes(cells))
