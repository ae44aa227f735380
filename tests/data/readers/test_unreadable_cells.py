import numpy as np
import pytest

from bigs.errors import BigsError

ODD = ["2201 - 2301", "27.1 (Unreliable)", "<5", "n.d."]


def table(cells):
    return "x,y\n" + "".join(f"{cell},{row}.5\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize("odd", ODD)
@pytest.mark.parametrize("usual", [range(100, 160), [f"2024-01-{day:02}" for day in range(1, 31)]])
def test_the_refusal_names_the_key_and_the_key_works(read, match, usual, odd):
    content = table([*usual, odd, odd])
    with pytest.raises(BigsError, match=rf"line {len(usual) + 2}.*unreadable=missing"):
        read(content)
    result, blank = read(content, unreadable="missing"), read(table([*usual, "", ""]))
    np.testing.assert_array_equal(result.rows.numbers, blank.rows.numbers)
    assert f'2 unreadable cells, taken for missing, such as "{odd}" in' in result.said

    later = match(table([odd]), result.schema)
    assert np.isnan(later.rows.numbers).all()
    assert "1 unreadable cell," in later.reader.warnings[0]
    with pytest.raises(BigsError, match="unreadable=missing"):
        match(table([odd]), result.schema, unreadable="refuse")


def test_many_annotated_numbers_are_missing_under_the_key(read):
    content = table([f"{n} (Unreliable)" if n % 3 == 0 else n for n in range(100, 190)])
    assert "set unreadable: missing" in read(content).said
    expected = [np.nan if n % 3 == 0 else n for n in range(100, 190)]
    np.testing.assert_array_equal(read(content, unreadable="missing").rows.numbers[:, 0], expected)


@pytest.mark.parametrize("odd", ODD)
def test_a_row_with_an_unreadable_label_is_left_out(read, odd):
    content = "x,y\n" + "".join(f"{n},{odd if n == 7 else n * 1.5}\n" for n in range(50))
    with pytest.raises(BigsError, match="unreadable=missing"):
        read(content)
    result = read(content, unreadable="missing")
    assert result.rows.labels.tolist() == [n * 1.5 for n in range(50) if n != 7]
    assert "Left out 1 row with no label" in result.said
