import numpy as np
import pytest

from bigs.data.schema import stable_hashes
from bigs.data.table import Table
from bigs.errors import BigsError

TRAINING = "id,size,y,colour\n1,1700000000,no,red\n2,1700000001,yes,blue\n3,1700000002,no,red\n"
MESSAGES = "ham\tsee you, soon\nspam\twin a prize\nham\tcall me later\n"


@pytest.fixture(scope="module")
def schema(read):
    return read(TRAINING, label="y", ignore="id").schema


def as_table(result):
    return Table("old", result.schema, 1, (tuple(map(len, result.blocks)),), 0)


@pytest.mark.parametrize(
    "content",
    [
        "colour;extra;size\ngreen;x;1700000005\n7;x;\n",
        "SIZE,Y,Colour\n1700000005,,green\n,,7\n",
        "1,1700000005,maybe,green\n2,,,7\n",
        "1,1700000005,green\n2,,7\n",
    ],
)
def test_columns_are_matched_by_name_or_place_and_keep_the_models_kinds(match, schema, content):
    rows = match(content, schema).rows
    np.testing.assert_array_equal(rows.numbers[:, 0], [4, np.nan])
    assert rows.categories[:, 0].tolist() == stable_hashes(["green", "7"]).tolist()
    assert rows.labels.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("size,color,y\n1,red,no\n", 'lacks the column "colour". Did you mean "color"'),
        ("size,colour\n1,red\n", 'lacks the label column "y"'),
        ("1,2,3,4,5\n", "5 columns and no header"),
        ("1 1:2\n", "LIBSVM"),
        (
            "size,colour,y\n1,red,no\n1,red,yes.\n",
            r'line 3: .*"yes\.".*"no", "yes".*renameLabels: yes\. -> yes',
        ),
        ("size,colour,y\n1,red,NO\n1,red,yes.\n", r"renameLabels: NO -> no, yes\. -> yes$"),
        ("size,colour,y\n", "no rows"),
    ],
)
def test_a_file_that_does_not_fit_the_model_is_refused(match, schema, content, message):
    with pytest.raises(BigsError, match=message):
        match(content, schema, need_label=True)


def test_a_new_category_is_none_of_the_known_ones(read, match, schema):
    known = set(read(TRAINING, label="y", ignore="id").rows.categories[:, 0].tolist())
    rows = match("colour,size\ngreen,1\nred,1\n", schema).rows
    assert [code in known for code in rows.categories[:, 0].tolist()] == [False, True]


def test_labels_are_coded_as_the_model_codes_them(read, match, schema):
    result = match(
        "size,colour,z\n1,red,yes.\n1,red,no\n", schema, True, label="z", renameLabels="yes. -> yes"
    )
    assert result.rows.labels.tolist() == [1, 0]
    classes, numbers = read("x,y\n1,+1\n2,-1\n").schema, read("x,y\n1,0.5\n2,1\n").schema
    assert match("x,y\n1,1.0\n", classes, True).rows.labels.tolist() == [1]
    assert match("x,y\n1,7\n", numbers, True).rows.labels.tolist() == [7]
    with pytest.raises(BigsError, match='does not know the label "0"'):
        match("x,y\n1,0\n", classes, True)


def test_a_row_of_empty_cells_is_predicted_unless_it_pads_the_end(match, schema, small_chunks):
    rows = match("size,colour\n1,red\n" + ",\n" * 300 + "\n2,red\n" + ",\n" * 300, schema).stored
    assert rows.row_numbers.tolist() == list(range(302))


def test_a_model_without_names_takes_a_file_with_a_header(read, match):
    schema = read("1,2,a\n3,4,b\n").schema
    assert match("width,height\n5,6\n", schema).rows.numbers.tolist() == [[5, 6]]


def test_dates_are_read_in_the_models_format(read, match):
    schema = read("day,y\n01/02/2024,0\n13/02/2024,1\n").schema
    for content, keys in [("02/02/2024", {}), ("2024-02-02", {}), ("02.02.24", {"dateFormat": "%d.%m.%y"})]:
        assert match(f"day\n{content}\n", schema, **keys).rows.numbers.tolist() == [[86400]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("Hello, how are you\n", [4]),
        ('"Win" now, friend\n\nok, see you at 10:30\n\n', [3, 0, 6]),
        ("one two\nthree four\nfive six\n", [2, 2, 2]),
        ("hi, you\nbye, now\nwell ok\n", [2, 2, 2]),
        (MESSAGES, [3, 3, 3]),
    ],
)
def test_a_text_model_takes_raw_messages_or_labelled_ones(read, match, content, words):
    schema = read(MESSAGES, label=1).schema
    assert np.diff(match(content, schema).rows.starts).tolist() == words


def test_raw_messages_may_have_a_header_and_quotes(read, match):
    schema = read("y\tmessage\n" + MESSAGES, label="y").schema
    assert np.diff(match('message\n"one,\ntwo"\nthree, four, five\n', schema).rows.starts).tolist() == [2, 3]


def test_an_append_keeps_the_layout_and_grows_the_schema(read):
    base = as_table(read(TRAINING, label="y", ignore="id"))
    result = read("colour,y,size,new\n5,maybe,,1\nred,no,1700000009,2\n", base=base, shuffle="false")
    size, colour = result.schema.columns
    assert (size.missing, colour.categories) == (1, ("5", "blue", "red"))
    assert (result.schema.label.values, result.schema.label.counts) == (("no", "yes", "maybe"), (3, 1, 1))
    rows = result.stored
    assert (rows.labels.tolist(), rows.label_ranks.tolist()) == ([2, 0], [0, 2])
    assert (rows.row_numbers.tolist(), rows.numbers[1, 0]) == ([3, 4], 8)
    assert "does not have: new" in result.said
    assert not result.reader.shuffled


def test_an_append_widens_the_indices(read):
    assert read("0 0:1 2:1\n", base=as_table(read("1 5:1\n"))).schema.indices == range(6)


def test_max_categories_is_kept_through_appends(read):
    def table(result):
        return Table("t", result.schema, 1, ((len(result.stored),),), 0)

    first = read("c,y\na,0\nb,1\n", maxCategories=3)
    second = read("c,y\nc,0\n", base=table(first))
    assert second.schema.columns[0].categories == ("a", "b", "c")
    third = read("c,y\nd,0\n", base=table(second))
    assert third.schema.columns[0].categories is None
    with pytest.raises(BigsError, match="already hashed"):
        read("c,y\nd,0\n", base=table(third), maxCategories=9)
