import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import pytest

from bigs import Model

IRIS = "datasets/iris.csv"
OWN_CLASS = """
import numpy as np
from bigs.modules.learning.sgd import SgdAlgorithm

class Mine(SgdAlgorithm):
    def get_cost_gradient(self, x, y, w):
        return (w @ x - y) * x

    def predict_annotation(self, x, w):
        return sorted([-1.0, 1.0])[int(w @ x > 0)]
"""


def score(summary, metric):
    stage = summary["stages"][0]
    return stage["settings"][stage["best"] - 1]["metrics"][metric]


def test_train_picks_from_the_label_and_leaves_only_the_model(bigs):
    before = set(Path().iterdir())
    result = bigs(f"train {IRIS} --no-auto -o m", env={"BIGS_STORE": "variable.db"})
    assert "logistic regression" in result.stderr and "5 folds" in result.stdout
    assert set(Path().iterdir()) - before == {Path("m")}
    result = bigs(f"train {IRIS} --no-auto -o m --label petal_width")
    assert "least squares" in result.stderr and "always the mean" in result.stdout


def test_train_gives_the_same_model_in_memory_and_through_a_store(bigs, monkeypatch):
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", "scratch")
    keys = "--set seed=3 --set regularization=0.1:0.001"
    in_memory = bigs.json(f"train {IRIS} --no-auto -o memory {keys}")
    assert bigs.json(f"train {IRIS} --no-auto -o temporary --memory 1K {keys}") == in_memory
    assert bigs.json(f"--store kept.db train {IRIS} --no-auto -o kept {keys}") == in_memory | {"job": 1}
    bigs(f"train - --no-auto -o piped {keys}", input=Path(IRIS).read_text())
    for other in ("temporary", "kept", "piped"):
        assert np.array_equal(Model.load(other).parameters, Model.load("memory").parameters)
    assert not list(Path("scratch").iterdir())


def test_train_replaces_no_table_of_a_store(bigs):
    for _ in range(2):
        bigs(f"train {IRIS} --no-auto -o m --store kept.db --set validation=none")
    assert [table["name"] for table in bigs.json("table.list --store kept.db")] == ["iris.csv", "iris.csv-2"]
    assert [job["state"] for job in bigs.json("job.list --store kept.db")] == ["done", "done"]


@pytest.mark.parametrize(
    ("limit", "keys", "splits"),
    [(151, "", 5), (150, "", 1), (150, "--set numberOfFolds=3", 3), (151, "--set numberOfBootstraps=2", 2)],
)
def test_validation_follows_the_size_and_the_keys(bigs, monkeypatch, limit, keys, splits):
    monkeypatch.setattr("bigs.api.train_keys.HOLDOUT_ROWS", limit)
    assert len(score(bigs.json(f"train {IRIS} --no-auto -o m {keys}"), "accuracy")["splits"]) == splits


def test_train_without_a_label_says_how_to_cluster(bigs):
    unlabelled = f"train {IRIS} --no-auto -o m --label none --set ignore=species"
    advice = bigs.error(unlabelled).partition("or add: ")[2]
    assert "Cluster sizes" in bigs(f"{unlabelled} {advice}").stdout
    bigs(f"{unlabelled} {advice.replace('auto', '3')}")
    assert set(bigs(f"predict m {IRIS}").stdout.split()) == {"prediction", "0", "1", "2"}
    assert score(bigs.json(f"evaluate m {IRIS}"), "mean_cost")["mean"] == pytest.approx(78.85 / 300, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o absent/m", "no folder"),
        ("-o jobs", "is a folder"),
        ("-o broken.csv", "overwrite"),
        ("-o m --set regularisation=1", "regularization"),
        ("-o m --set seperator=tab", '"separator"'),
        ("-o m --set numberOfCentroids=3", "proc=OnlineKmeans"),
        ("-o m --set proc=SgdPredict", "does not train"),
    ],
)
def test_train_refuses_before_it_reads_the_data(bigs, arguments, message):
    Path("broken.csv").write_text("a,b,y\n1,2,0\n3,1\n")
    assert message in bigs.error(f"train broken.csv --no-auto {arguments}")


def test_predict_keeps_the_order_and_needs_no_label(bigs):
    bigs(f"train {IRIS} --no-auto -o m --set validation=none")
    header, *rows = csv.reader(Path(IRIS).read_text().splitlines())
    Path("new.csv").write_text("".join(";".join(row[3::-1]) + "\n" for row in [header, *rows]))
    names, *lines = csv.reader(bigs("predict m new.csv --probabilities").stdout.splitlines())
    classes = sorted({row[4] for row in rows})
    assert names == ["prediction", *(f"p({name})" for name in classes)]
    probabilities = np.array([line[1:] for line in lines], float)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert [line[0] for line in lines] == [classes[k] for k in probabilities.argmax(axis=1)]
    accuracy = np.mean([line[0] == row[4] for line, row in zip(lines, rows, strict=True)])
    assert accuracy > 0.95
    assert score(bigs.json(f"evaluate m {IRIS}"), "accuracy")["mean"] == pytest.approx(accuracy)
    assert bigs("predict m -", input=",".join(header) + "\n").stdout == "prediction\n"


def test_labels_stay_text_in_a_spreadsheet_and_new_categories_are_counted(bigs):
    Path("a.csv").write_text("c,y\n" + 'u,=1+1\nv,"a, ""b"""\n' * 5)
    bigs("train a.csv --no-auto -o m")
    result = bigs("predict m -", input="c\nu\nv\nw\n")
    assert list(csv.reader(io.StringIO(result.stdout)))[1:3] == [["'=1+1"], ['a, "b"']]
    assert "Ignored 1 value" in result.stderr


def test_failed_prediction_leaves_the_old_file(bigs):
    bigs(f"train {IRIS} --no-auto -o m --set validation=none")
    Path("out.csv").write_text("old")
    Path("bad.csv").write_text(Path(IRIS).read_text() + "1,2\n")
    before = set(Path().iterdir())
    assert "line 152" in bigs.error("predict m bad.csv -o out.csv")
    assert Path("out.csv").read_text() == "old" and set(Path().iterdir()) == before


def test_wrong_model_or_label_is_explained(bigs):
    bigs(f"train {IRIS} --no-auto -o m --set costFunction=HingeCostFunction --set validation=none")
    assert "LogRegressionCostFunction" in bigs.error(f"predict m {IRIS} --probabilities")
    assert "not a bigs model" in bigs.error(f"predict {IRIS} m")
    assert "Cannot read the model" in bigs.error(f"predict absent {IRIS}")
    Path("dotted.csv").write_text(Path(IRIS).read_text().replace("setosa", "setosa."))
    message = bigs.error("evaluate m dotted.csv")
    assert 'setosa."' in message and 'setosa"' in message


def test_own_class_predicts_only_when_its_code_is_given(bigs):
    Path("mine.py").write_text(OWN_CLASS)
    keys = "--set costFunction=mine.Mine --set stepSize=0.01 --set iterations=3 --set validation=none"
    bigs(f"train datasets/iris0.csv --no-auto -o m {keys}")
    assert "--code" in bigs.error("predict m datasets/iris0.csv")
    assert score(bigs.json("evaluate m datasets/iris0.csv --code mine.py"), "accuracy")["mean"] == 1
