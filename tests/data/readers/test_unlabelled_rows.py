import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.api.in_memory import loaded_table
from bigs.data.readers import InMemory
from bigs.errors import BigsError


@pytest.mark.parametrize("mark", ["", "NA", " ? ", "nan", "-999.0"])
@pytest.mark.parametrize("labels", [("0", "1"), ("1.5", "2.5"), ("no", "yes"), ("FALSE", "TRUE"), ("N", "Y")])
def test_the_table_is_that_of_the_file_without_them(read, match, mark, labels):
    rows = [f"{n * 7 % 11},{'ab'[n % 2]},{labels[n % 2]}\n" for n in range(12)]
    keys = {"missing": "-999"} if "999" in mark else {}
    holed = "".join(["x,c,y\n", f"5,other,{mark}\n", *rows[:6], f"see note,z,{mark}\n", *rows[6:]])
    result, clean = read(holed, **keys), read("".join(["x,c,y\n", *rows]), **keys)
    assert (result.schema, result.bits) == (clean.schema, clean.bits)
    assert "Left out 2 rows with no label" in result.said
    scored = match(holed, clean.schema, need_label=True)
    assert scored.rows.labels.tolist() == clean.rows.labels.tolist()
    assert "Left out 2 rows with no label" in scored.said
    appended = read(holed, base=loaded_table("t", clean.schema, clean.blocks).table)
    assert len(appended.rows) == 12
    with pytest.raises(BigsError, match='line 2, column "y": the label is missing'):
        read(holed, unlabelled="refuse", **keys)


def test_the_first_chunks_may_have_no_label(read, small_chunks):
    result = read("x,y\n" + "1,\n" * 300 + "2,a\n3,b\n", header="true")
    assert result.rows.numbers.tolist() == [[2], [3]]
    result = read("1:9\n" * 100 + "1 1:2\n2:9 3:9\n0 2:3\n")
    assert (result.rows.indices.tolist(), result.rows.values.tolist()) == ([1, 2], [2, 3])


@pytest.mark.parametrize("classes", [("APAC", "EU", "NA"), ("effect", "null")])
def test_a_class_may_be_spelled_as_a_missing_value(read, match, classes):
    text = "x,y\n" + "".join(f"{n},{name}\n" for n, name in enumerate(classes))
    schema = read(text).schema
    assert schema.label.classes == classes
    assert len(match(text, schema, need_label=True).rows) == len(classes)


def test_frames_train_and_evaluate_without_them_and_predict_with_them():
    frame = pd.DataFrame({"x": np.arange(40.0) % 7, "y": ["a", "b", "a", None] * 10})
    model = bigs.train(frame, auto=False)
    np.testing.assert_array_equal(model.parameters, bigs.train(frame.dropna(), auto=False).parameters)
    assert model.evaluate(frame)["stages"][0]["rows"] == 30
    assert len(model.predict(frame)) == 40


def test_data_with_no_label_at_all_is_refused(read):
    with pytest.raises(BigsError, match="missing, as in every row"):
        read(InMemory(np.ones((2, 2)), [np.nan, np.nan]))
