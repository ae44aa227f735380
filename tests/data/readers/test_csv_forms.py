import gzip
import io
import subprocess
import sys

import pytest

from bigs.data.readers import sources
from bigs.errors import BigsError

ROWS = [
    ["when", "city", "amount", "note", "flag", "y"],
    ["2024-01-05", "Paris", "1234.5", "hello there my friend", "true", "yes"],
    ["2024-02-15", "Bogotá", "-22.25", "what a fine day", "false", "no"],
    ["2024-03-25", "Paris", "", "nothing to see here", "true", "yes"],
    ["2024-04-02", "Rome", "45000.75", "go away right now", "false", "no"],
    ["2024-04-03", "Rome", "0.5", "come back again soon", "true", "no"],
]


def written(separator=",", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in ROWS)


CLEAN = written()
EUROPEAN = written(";").replace(".", ",")
SAME_TABLE = {
    "semicolons": written(";"),
    "tabs": written("\t"),
    "pipes": written("|"),
    "spaces": written("  ", cell='"{}"'),
    "decimal commas": EUROPEAN,
    "CRLF": written(end="\r\n"),
    "CR": written(end="\r"),
    "mixed line ends": CLEAN.replace("yes\n", "yes\r\n"),
    "no last line end": CLEAN[:-1],
    "byte-order mark": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "quoted": written(cell='"{}"'),
    "padded": written(cell=" {} "),
    "padded quotes": written(cell=' "{}" '),
    "separator at the end": written(end=",\n"),
    "separator at the end of data rows": written(end=",\n").replace("y,\n", "y\n", 1),
    "blank lines": "\n" + CLEAN.replace("no\n", "no\n\n  \n,,,,,\n") + ",,\n\n",
    "title": "Sales of 2024\n\n" + CLEAN,
    "padded title": "Sales,,,,,\nExported,2024-05-01,,,,\n,,,,,\n" + CLEAN,
    "comments": "# from the shop, in euros\n" + CLEAN,
    "sep line": "sep=;\n" + written(";"),
    "line break in a cell": CLEAN.replace("what a fine day", '"what a\r\nfine, ""day"""'),
    "bare quote in a cell": CLEAN.replace("fine day", 'fine" day'),
    "separate accents": CLEAN.replace("á", "a\u0301"),
    "capital booleans": CLEAN.replace("true", "TRUE", 1),
    "exponent and minus sign": CLEAN.replace("1234.5", "1.2345E3").replace("-22", "−22"),
    **{f"missing as {word}": CLEAN.replace(",,", f",{word},") for word in ("?", "NA", "n/a", "NaN", "NULL")},
}


@pytest.mark.parametrize("variant", SAME_TABLE)
def test_a_file_as_people_save_it_gives_the_clean_table(read, variant):
    clean, result = read(CLEAN), read(SAME_TABLE[variant])
    assert result.schema == clean.schema
    assert result.bits == clean.bits


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (EUROPEAN.replace("1234", "1.234").replace("45000", "45\xa0000"), {"decimal": ","}),
        (CLEAN.replace("1234.5", '"1,234.5"'), {"decimal": "point"}),
        ("a,b,c,d,e,f\n1,2\n" + CLEAN, {"skipRows": 2}),
        (CLEAN.partition("\n")[2], {"columns": ", ".join(ROWS[0])}),
        (written("~", cell="'{}'"), {"separator": "~", "quote": "'"}),
        (CLEAN.replace(",,", ",-999.0,"), {"missing": "-999"}),
        (CLEAN.replace(",,", ",#DIV/0!,"), {"missing": "#DIV/0!"}),
    ],
)
def test_a_key_settles_what_cannot_be_detected(read, content, keys):
    assert read(content, **keys).bits == read(CLEAN).bits


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,y\n1,2,0\n3,1\n", "line 3: the row has 2 cells"),
        ("a,b,y\n1,2,0\n\n3,1,4,5\n4,5,6\n", "line 4: the row has 4 cells"),
        ("1,2\n1,2,0\n3,1,1\n", "line 2: the row has 3 cells.*skipRows"),
        ('a,y\n"two\nlines",0\nb\nc,1\n', 'line 4: the row has 1 cell ."b".,'),
        ("a,b,y\n1,2,\n3,4,\n", 'line 2, column "y": the label is missing'),
        ("a,y\n1,0\n\ninf,1\n", 'line 4, column "a": "inf" is not within'),
        ("a,y\n1,0\n1e39,1\n", 'line 3, column "a"'),
        ('a,y\n"1,234",0\n"5,678",1\n', 'line 2, column "a".*decimal: point'),
        ("a;y\n1,5;0\n1.234;1\n", 'line 3, column "a": "1.234".*decimal'),
        ("a,y\n$5.50,0\n$6,0\n€7.25,1\n", 'line 4, column "a": "€7.25" is not a number.*one currency'),
        ('ham\t"Hi" she said\nspam\twin it now\n', "line 1.*quote: none"),
        ('ham\tfine\nham\t"Hi\nspam\twin\n', "line 2.*not closed.*quote: none"),
        ('ham\tfine\nham\t"Hi\nspam\twin"\nham\tbye\n', "line 2: a quote joins 2 lines.*quote: none"),
        ("x,1,2,0\n1,2,3,1\n4,5,6,0\n", 'line 1: "x".*header: true'),
        ("a;y\n981;0\n2.046;1\n", 'line 3: the point in "2.046".*decimal: comma'),
        ("a,y\n5%,0\n0.07,1\n", "line 2.*percent sign"),
        ("a,b,y\nkg,m,s\n1,2,3\n4,5,6\n", "line 2.*second header, set skipRows: 2 and"),
        ("name,2020\na,47\nb,3\n", "header: true or header: false"),
        ("name,10,20,30\n" + "".join(f"n{n},{n},1,7\n" for n in range(12)), "header: true"),
        ("a,y\n1,0\n2,1\na,y\n3,1\n", "line 4.*repeats the header"),
        ('{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n', "is JSON"),
        ("a,a,y\n1,2,0\n", '2 columns are named "a"'),
        ("a,y\n1,0\ncafé,1\n".encode("cp1252"), "line 3.*encoding: cp1252"),
        (CLEAN.encode("utf-16"), "encoding: utf-16"),
        (gzip.compress(CLEAN.encode())[:-20], "incomplete gzip"),
        ("", "no rows"),
        ("a,b,y\n", "no rows"),
        ("1\n2\n", "no column left"),
        pytest.param("1," * 100_000 + "1\n", "more than 100,000 columns", id="wide"),
    ],
)
def test_a_fault_is_refused_with_its_place_and_remedy(read, content, message):
    with pytest.raises(BigsError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("1,2,0\n3,4,1\n", ("1", "2", "3"), 2),
        (",,0\n1,2,0\n3,4,1\n", ("1", "2", "3"), 3),
        ("|junk\n1,2,0\n3,4,1\n", ("1", "2", "3"), 2),
        ("Report,,\n,,\n1,2,0\n3,4,1\n", ("1", "2", "3"), 2),
        ("Report,,\nExported,2024-05-01,\n,,\n1,2,0\n3,4,1\n", ("1", "2", "3"), 2),
        ("red,,\n\nred,2,0\n\nblue,4,1\n", ("1", "2", "3"), 3),
        ("red,,\nred,2,0\nblue,4,1\n", ("1", "2", "3"), 3),
        (",a,y\n0,2,0\n1,4,1\n", ("1", "a", "y"), 2),
        ("2019,2020,2021,y\n5,2,3,0\n1,4,7,1\n", ("2019", "2020", "2021", "y"), 2),
        ("0,1,2\n.5,.1,0\n.2,.3,1\n.4,.7,1\n", ("0", "1", "2"), 3),
        ("name,2019,2020,2021\nn1,47,1,48\n", ("name", "2019", "2020", "2021"), 1),
        ("name,2020,2010\nn1,4700,1\nn2,5,6\n", ("name", "2020", "2010"), 2),
        ("2019,2020,2021\n47,1,48\n5,6,9\n", ("2019", "2020", "2021"), 2),
        ("name,2020-01-01,2020-02-01\nn1,47,1\n", ("name", "2020-01-01", "2020-02-01"), 1),
        ("a,2019,2020\nb,2001,2005\nc,1999,2020\n", ("1", "2", "3"), 3),
        (",0,1,y\n0,5,2,a\n1,3,7,b\n", ("unnamed 1", "0", "1", "y"), 2),
        (",0,1\n0,5,2\n1,3,7\n", ("unnamed 1", "0", "1"), 2),
        ('"x" "y"\n"1" 47 94\n', ("row.names", "x", "y"), 1),
        ('"x" "y"\n"Fiat 128" "a" "b"\n"Volvo" "c" "b"\n', ("row.names", "x", "y"), 2),
        ("x\ty\n1\t4\t9\n2\t5\t9\n3\t6\t9\n", ("row.names", "x", "y"), 3),
        ("$5,a\n$7,b\n", ("1", "2"), 2),
        ("colour,y\nred,a\nblue,b\nred,a\n", ("colour", "y"), 3),
        ("red,a\nblue,b\nred,a\n", ("1", "2"), 3),
        ("x^2,y\nx^,0\nx^,1\n", ("x^2", "y"), 2),
        (" 1.0   2.5  0\n10.0  12.5  1\n", ("1", "2", "3"), 2),
        ("1,5;2,5;0\n3,5;4,5;1\n", ("1", "2", "3"), 2),
        ("1,a;b,0\n2,c;d,1\n", ("1", "2", "3"), 2),
        ("2024-01-01 10:30,5,0\n2024-01-01 11:30,6,1\n", ("1", "2", "3"), 2),
    ],
)
def test_the_header_and_separator_are_told_from_the_data(read, content, names, rows):
    result = read(content, label="none")
    assert (result.schema.file_columns, len(result.rows)) == (names, rows)


def test_a_point_before_three_digits_is_settled_by_a_key_or_another_cell(read):
    content = "a;y\n2.125;0\n"
    assert read(content, decimal="comma").rows.numbers[0, 0] == 2125
    assert read(content, decimal="point").rows.numbers[0, 0] == 2.125
    assert read(content + "0.125;1\n").rows.numbers[0, 0] == 2.125


def test_the_report_names_what_was_skipped(read):
    said = read("Sales\n" + CLEAN + "\n\n").said
    assert 'line 1 ("Sales")' in said
    assert "Skipped 2 lines with no data" in said
    assert "amount (1)" in said


def test_the_report_says_when_an_empty_last_column_is_left_out(read):
    assert "an empty last column left out" in read("1,2,\n3,4,\n").said
    assert "left out" not in read("1,2\n3,4\n").said


def test_standard_input_may_be_zipped(read, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read("-").bits == read(CLEAN).bits


def test_a_folder_is_read_by_name_and_its_columns_matched(read, tmp_path):
    (tmp_path / "2.csv").write_text("Y;a\n1;3\n")
    (tmp_path / "1.csv").write_text("a,y\n1,0\n2,0\n")
    (tmp_path / "3.csv.gz").write_bytes(gzip.compress(b"4,1\n"))
    (tmp_path / ".hidden").write_text("junk")
    (tmp_path / "_SUCCESS").touch()
    progress = []
    rows = read(tmp_path, on_progress=lambda *call: progress.append(call)).rows
    assert (rows.numbers[:, 0].tolist(), rows.labels.tolist()) == ([1, 2, 3, 4], [0, 0, 1, 1])
    assert {phase: done == total for phase, done, total in progress} == {"reading": True, "storing": True}


def test_an_absent_file_is_named(read, tmp_path):
    with pytest.raises(BigsError, match=r"Cannot read .*absent\.csv"):
        read(tmp_path / "absent.csv")


def test_an_endless_line_is_refused(read, small_chunks, monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE_BYTES", 1000)
    with pytest.raises(BigsError, match="line 3: the line is longer than the limit"):
        read("a,y\n1,0\n" + "x" * 5000)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"lable": "y"}, 'Did you mean "label"'),
        ({"label": "amuont"}, 'Did you mean "amount"'),
        ({"ignore": "9"}, "no such column"),
        ({"ignore": "y"}, "which is the label"),
        ({"separator": "::"}, "one ASCII character"),
        ({"encoding": "klingon"}, "no known encoding"),
        ({"parser": "Xml"}, "AnnotatedCSVFileParser"),
        ({"renameLabels": "a = b"}, "old -> new"),
        ({"columns": "a, b"}, "gives 2 names"),
        ({"dateFormat": "%Q"}, "fits no column"),
    ],
)
def test_a_bad_key_is_refused(read, keys, message):
    with pytest.raises(BigsError, match=f"--set: .*{message}"):
        read(CLEAN, **keys)


def test_the_package_imports_without_polars():
    code = "import sys, bigs.modules.data; print('polars' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
