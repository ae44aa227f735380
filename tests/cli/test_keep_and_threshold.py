import csv
import io
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import confusion_matrix, f1_score

from bigs import BigsError, Model, train
from bigs.api import scoring
from bigs.data.readers import sources

NEW = 'x,id,"note, long",y\n1.50,007,"say ""hi"", twice",no\n,,,\n-2e0,=1+1,"two\nlines",\n NA,x, padded ,yes\n,,,\n'
QUICK = {"validation": "none"}


def table(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.fixture
def model(bigs):
    random = np.random.default_rng(0)
    x = random.normal(size=300).round(2)
    y = np.where(x + random.normal(size=300) > 0, "yes", "no")
    pl.DataFrame({"id": np.arange(300), "x": x, "y": y}).write_csv("old.csv")
    Path("new.csv").write_text(NEW)
    train("old.csv", keys=QUICK | {"ignore": "id"}, auto=False).save("m")
    return Model.load("m")


def test_cells_are_copied_as_written_and_change_no_prediction(bigs, model):
    plain = table(bigs("predict m new.csv --probabilities").stdout)
    source = table(NEW.replace("=1+1", "'=1+1"))[:-1]
    expected = [[row[1], row[3], row[2], row[0], *rest] for row, rest in zip(source, plain, strict=True)]
    flags = """--probabilities --keep 'ID, y,"note, long"' --keep 1"""
    assert table(bigs(f"predict m new.csv {flags}").stdout) == expected
    assert table(bigs(f"predict m - {flags}", input=NEW).stdout) == expected


def test_kept_cells_stay_with_their_rows_across_chunks_pieces_and_files(bigs, model, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_LINES", 8)
    monkeypatch.setattr(scoring, "_PIECE_SCORES", 3)
    frame = pl.read_csv("old.csv")
    Path("parts").mkdir()
    Path("parts/a.csv").write_text(
        frame[:50].write_csv() + ",,\n" * 20 + frame[50:100].write_csv(include_header=False)
    )
    frame[100:].select("y", "x", "id").write_parquet("parts/b.parquet")
    found = pl.read_csv(bigs("predict m parts --keep id,x --probabilities").stdout.encode())
    assert found["id"].to_list() == [*range(50), *[None] * 20, *range(50, 300)]
    found, (weight, bias) = found.drop_nulls(), model.parameters
    assert np.allclose(found["p(yes)"], 1 / (1 + np.exp(-weight * found["x"].to_numpy() - bias)), atol=1e-6)
    assert model.predict("parts", keep="id").height == 320


def test_parquet_keeps_typed_columns_and_a_pandas_index(bigs, model):
    columns = {
        "x": [1.0],
        "big": [2**60 + 1],
        "day": [date(2024, 2, 29)],
        "for": [timedelta(hours=1)],
        "all": [[1]],
    }
    pl.DataFrame(columns).write_parquet("typed.parquet")
    assert table(bigs("predict m typed.parquet --keep big,day,for").stdout)[1] == [
        str(2**60 + 1),
        "2024-02-29",
        "PT1H",
        "yes",
    ]
    assert '"all" is List' in bigs.error("predict m typed.parquet --keep all")
    pd.DataFrame({"x": [1.0]}, pd.Index(["a"], name="key")).to_parquet("indexed.parquet")
    assert bigs("predict m indexed.parquet --keep key").stdout == "key,prediction\na,yes\n"


def test_keep_with_no_header_no_rows_or_libsvm(bigs, model):
    assert bigs("predict m - --keep id", input="05,2.0\n06,-2.0\n").stdout == "id,prediction\n05,yes\n06,no\n"
    assert bigs("predict m - --keep id", input="id,x\n").stdout == "id,prediction\n"
    Path("s.svm").write_text("+1 1:1\n-1 2:1\n" * 5)
    bigs("train s.svm --no-auto -o s --set validation=none")
    assert [row[0] for row in table(bigs("predict s s.svm --keep label").stdout)[:3]] == ["label", "+1", "-1"]


def test_a_column_that_is_not_there_writes_nothing(bigs, model):
    assert 'new.csv has no column "idd". Did you mean "id"' in bigs.error(
        "predict m new.csv --keep idd -o out"
    )
    assert not Path("out").exists()
    assert "empty" in bigs.error("predict m new.csv --keep id,", 2)


def test_the_model_keeps_columns_in_a_frame(model):
    frame = pd.DataFrame({"x": [2.0, -2.0], "prediction": [7, 8]})
    assert model.predict(frame, keep="prediction").to_dicts() == [
        {"prediction_": 7, "prediction": "yes"},
        {"prediction_": 8, "prediction": "no"},
    ]
    found = model.predict_proba("new.csv", keep=["id"])
    assert found.columns == ["id", "prediction", "p(no)", "p(yes)"] and found["id"][0] == "007"
    assert np.array_equal(found[:, 2:].to_numpy(), model.predict_proba("new.csv"))


def test_a_threshold_is_the_least_probability_of_the_positive_class(bigs, model):
    chances, truth = model.predict_proba("old.csv")[:, 1], pl.read_csv("old.csv")["y"].to_numpy()
    for threshold in (0, float(np.sort(chances)[60]), 1):
        expected = np.where(chances >= threshold, "yes", "no")
        assert bigs(f"predict m old.csv --threshold {threshold!r}").stdout.split()[1:] == expected.tolist()
        assert np.array_equal(model.predict("old.csv", threshold=threshold), expected)
        (setting,) = bigs.json(f"evaluate m old.csv --threshold {threshold!r}")["stages"][0]["settings"]
        assert setting["confusion"] == confusion_matrix(truth, expected).tolist()
        assert setting["metrics"]["f1"]["mean"] == pytest.approx(f1_score(truth, expected, pos_label="yes"))
    assert [model.predict({"x": 0}, threshold=p)[0] for p in (0.1, 0.9)] == ["yes", "no"]
    assert '"yes" is predicted from a probability of 0.2' in bigs("evaluate m old.csv --threshold 0.2").stdout


def test_a_threshold_needs_two_classes_with_probabilities(bigs, model):
    bigs("train datasets/iris.csv --no-auto -o three --set validation=none")
    bigs("train old.csv --no-auto --label x -o number --set validation=none")
    bigs("train old.csv --no-auto -o hinge --set validation=none --set costFunction=HingeCostFunction")
    for command in ("predict", "evaluate"):
        assert "has 3" in bigs.error(f"{command} three datasets/iris.csv --threshold 0.3")
        assert "has none" in bigs.error(f"{command} number old.csv --threshold 0.3")
        assert "no probabilities" in bigs.error(f"{command} hinge old.csv --threshold 0.3")
        bigs.error(f"{command} m old.csv --threshold 30", 2)
    for wrong in (30, float("nan"), "0.3"):
        with pytest.raises(BigsError, match="from 0 to 1"):
            model.predict({"x": 0}, threshold=wrong)


def test_predicting_imports_nothing_that_trains(model):
    call = ["predict", "m", "new.csv", "--keep", "id", "--set", "missing=x"]
    script = (
        f"import sys; from bigs.cli.group import command_line; command_line({call}, standalone_mode=False);"
        "print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    modules = done.stderr.splitlines()[-1].split()
    unwanted = ("bigs.run", "bigs.fit", "bigs.modules", "bigs.classic")
    assert "bigs.api.scoring" in modules and not [name for name in modules if name.startswith(unwanted)]
