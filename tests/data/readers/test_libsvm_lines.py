import pytest

from bigs.errors import BigsError


def entries(records):
    return records.starts.tolist(), records.indices.tolist(), records.values.tolist()


def test_comments_and_query_ids_are_no_features(read):
    result = read("# made by hand\n1 1:2 # id:7\n\n0 qid:3 1:5\n")
    assert entries(result.rows) == ([0, 1, 2], [1, 1], [2, 5])
    assert result.schema.indices == range(1, 2)


def test_an_index_is_the_same_feature_in_any_file(read, match):
    schema = read("1 0:1 2:1\n").schema
    assert schema.indices == range(3)
    assert entries(match("1 2:1\n1 9:1\n", schema).rows) == ([0, 1, 2], [2, 9], [1, 1])


def test_indices_are_sorted_and_a_label_may_stand_alone(read):
    assert entries(read("1 3:1 1:2\n-1\n1 2:4\n").rows) == ([0, 2, 2, 3], [1, 3, 2], [2, 1, 4])


def test_labels_may_be_text(read):
    assert read("spam 1:1\nham 2:1\n").schema.label.classes == ("ham", "spam")


def test_only_prediction_allows_a_line_without_a_label(read, match):
    schema = read("1 1:1\n").schema
    assert entries(match("1:2 3:4\n1 2:5\n", schema).rows) == ([0, 2, 3], [1, 3, 2], [2, 4, 5])
    with pytest.raises(BigsError, match=r"line 2.*label is missing"):
        read("1 1:1\n2:5\n", unlabelled="refuse")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:1 2:5", "index 2 occurs twice"),
        (f"1 {2**40}:1", "past the limit"),
        (f"1 {2**32 - 1}:1", "past the limit"),
        ("1 2:1 7", '"7" is not index:value'),
        ("1 2: 3:1", '"2:" is not index:value'),
        ("1 :2", '":2" is not index:value'),
        ("1 -2:1", "is not index:value"),
        ("1 2:1:3", "is not index:value"),
        ("1 2:x", "is not index:value"),
        ("1 2:nan", "finite"),
        ("1 2:1e39", "finite"),
        ("1,2 3:1", "several labels"),
    ],
)
def test_a_faulty_line_is_refused_with_its_number(read, small_chunks, line, message):
    with pytest.raises(BigsError, match=f"line 101: .*{message}"):
        read("1 1:1\n" * 100 + line + "\n0 1:1\n")
