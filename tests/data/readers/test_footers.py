"""Notes and totals below a table are skipped and reported, and rows that look like them are not."""

import csv
import gzip
import io

import pytest

from bigs.data.readers import footers
from bigs.errors import BigsError

FIRMS = ["Acme", "Big Oil", "Zenith"]
TABLE = "firm,staff,sales\n" + "".join(f"{FIRMS[n % 3]},{n + 1},{n}.5\n" for n in range(30))
TOTAL = "Total,465,450\n"
FOOTERS = [
    TOTAL,
    "TOTAL (all firms),,450.00\n\n",
    "Total,465\n",
    ",465,450\n",
    TOTAL + "Average,15.5,15\n",
    "Grand total,930,900\n",
    "Source: a survey\n",
    "Source: a survey, by post, in May\n",
    "* provisional,,\n,,\n",
    "\nFigures rounded\n",
    "All of these figures are rounded to halves\n",
    '"Note: one\nand two, three"\n',
    "(30 rows)\n",
    TOTAL + '"---"\n' + "".join(f'"Remark {n} on the query"\n' for n in range(90)),
]


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("footer", FOOTERS, ids=range(len(FOOTERS)))
def test_a_footer_is_skipped_and_reported(read, match, request, footer, is_chunked):
    clean = read(TABLE)
    if is_chunked:
        request.getfixturevalue("small_chunks")
    found = read(gzip.compress((TABLE + footer).encode()))
    assert (found.schema, found.bits) == (clean.schema, clean.bits)
    assert f"line {32 + footer.startswith(chr(10))} (" in found.said
    predicted = match(TABLE + footer, clean.schema)
    assert len(predicted.rows) == 30
    assert "Skipped below the table" in predicted.reader.warnings[0]


@pytest.mark.parametrize("row", ["Total,12,7.5", "Total Energies,900,800.5", "Newco,,", "Co: Ltd, 3, 4.5"])
def test_a_last_row_of_data_stays(read, match, row):
    assert len(match(f"{TABLE}{row}\n", read(TABLE).schema).rows) == 31


@pytest.mark.parametrize("rest", ["Big O", "Newco", "Acme,3", "Total,12", "17", "# more\nAcme,3,4.5\n"])
def test_a_cut_row_or_a_note_among_rows_is_refused(read, rest):
    with pytest.raises(BigsError, match=r"line 32: the row has .*skipFooter"):
        read(TABLE + rest)


def test_texts_that_await_their_label_are_no_notes(read, match):
    schema = read("text,y\n" + "good day,1\nbad day,0\n" * 9, text="text").schema
    assert len(match("text,y\nhi,1\na,\nb,\nc,\nRe: you,\n", schema).rows) == 5


def test_a_note_does_not_hide_that_spaces_separate(read):
    assert len(read("a b\n1 2\n3 4\n5 7\n\nSource: the big book\n").rows) == 3


def test_a_total_that_stands_among_numbers_needs_no_sum(read):
    assert len(read("year,rate\n2001,1.5\n2002,2.5\n2003,3.5\nTotal,2.4\n").rows) == 3


def test_the_total_of_a_long_file_exceeds_the_sum_of_its_last_rows(read, small_chunks, monkeypatch):
    monkeypatch.setattr(footers, "_COMPARED_BYTES", 50)
    assert len(read(TABLE + TOTAL).rows) == 30
    assert len(read(TABLE + "Total,40,41.5\n").rows) == 31


@pytest.mark.parametrize("lines", [0, 1, 25])
def test_the_key_counts_lines(read, small_chunks, lines):
    found = read(TABLE + TOTAL, skipFooter=lines)
    assert found.rows.numbers[:, 0].tolist() == [*range(1, 31), 465][: 31 - lines]
    assert ("as skipFooter asks" in found.said) == bool(lines)
    assert len(read("1 1:2\n0 2:3\n" * 20, skipFooter=lines).rows) == 40 - lines


def test_each_file_of_a_folder_has_its_footer(read, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(TABLE + TOTAL)
    found = read(tmp_path)
    assert (len(found.rows), found.said.count("Skipped below")) == (60, 2)


def test_a_sheet_has_a_footer(read, tmp_path):
    pytest.importorskip("fastexcel")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in csv.reader(io.StringIO(TABLE + TOTAL + "\nSource: a survey\n")):
        book.active.append(row)
    book.save(tmp_path / "firms.xlsx")
    assert read(tmp_path / "firms.xlsx").bits == read(TABLE).bits
    assert read(tmp_path / "firms.xlsx", skipFooter=3).bits == read(TABLE).bits
