"""What a newcomer tries first either works, or says what to do."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bigs import Model, train

SPAM, HAM = "win a free prize now", "see you at lunch today"


@pytest.fixture
def texts(bigs):
    Path("sms.tsv").write_text("".join(f"spam\t{SPAM} {n}\nham\t{HAM} {n}\n" for n in range(20)))
    bigs("train sms.tsv --no-auto --label 1 -o sms.model --set validation=none")
    return bigs


@pytest.mark.parametrize(
    ("content", "cause", "keys"),
    [
        (f'id,message\n1,"{SPAM}"\n2,{HAM}\n', "may be a table", "--set separator=comma --set header=true"),
        (f"message\n{SPAM}\n{HAM}\n", "may be a header", "--set header=true"),
        (f"{SPAM}, yes\n{HAM}, no\n{HAM}, no\n", "may be a table", "--set separator=none"),
    ],
)
def test_texts_that_may_be_a_table_are_refused_until_a_key_says(texts, content, cause, keys):
    Path("new.txt").write_text(content)
    assert cause in texts.error("predict sms.model new.txt")
    assert texts(f"predict sms.model new.txt {keys}").stdout.startswith("prediction\nspam\nham\n")


def test_an_id_is_not_taken_for_the_text(texts):
    Path("new.csv").write_text(f"message,id\n{SPAM},1\n{HAM},2\n")
    command = "predict sms.model new.csv --set separator=comma --set header=true"
    assert "the phrases are in column 1" in texts.error(command)
    assert texts(f"{command} --set columns=2,id").stdout == "prediction\nspam\nham\n"


def test_a_text_model_takes_a_list_of_texts(texts):
    assert Model.load("sms.model").predict([SPAM, HAM]).tolist() == ["spam", "ham"]


def test_predict_says_how_it_read_and_names_an_unseen_category(bigs):
    Path("a.csv").write_text("sex,y\n" + "male,0\nfemale,1\n" * 5)
    Path("b.csv").write_text("sex\nMale\nfemale\n")
    bigs("train a.csv --no-auto -o a.model")
    said = bigs("predict a.model b.csv").stderr
    assert "Read 2 rows: one column, with a header." in said
    assert '"Male" in "sex"' in said


def test_boolean_labels_come_back_as_booleans():
    x = np.arange(20.0)[:, None]
    assert train(x, pd.Series(x[:, 0] > 9), auto=False).predict([[0], [19]]).tolist() == [False, True]


def test_a_list_given_again_grows_and_a_key_may_be_pasted(bigs):
    bigs("import.file datasets/iris.csv iris --set ignore=sepal_width --set 'ignore: petal_width'")
    assert bigs.json("table.show iris")["features"] == 2


def test_appending_refuses_respelled_classes_and_leaves_the_table(bigs):
    Path("a.csv").write_text("x,y\n1,no\n2,yes\n")
    Path("b.csv").write_text("x,y\n1,no.\n2,Yes\n")
    bigs("import.file a.csv t")
    assert "renameLabels: no. -> no, Yes -> yes\nOn the command" in bigs.error("import.file b.csv t --append")
    assert bigs.json("table.show t")["rows"] == 2
    bigs("import.file b.csv t --append --set 'renameLabels: no. -> no, Yes -> yes'")
    assert bigs.json("table.show t")["classes"] == ["no", "yes"]


def test_a_column_that_gives_the_label_away_is_suspected(bigs):
    parts = np.random.default_rng(0).integers(100, size=(600, 2))
    pd.DataFrame(np.c_[parts, parts.sum(axis=1)], columns=["a", "b", "sum"]).to_csv("a.csv", index=False)
    assert "gives the label away" in bigs("train a.csv --no-auto -o a.model").stdout
    assert "gives the label away" not in bigs("train a.csv --no-auto -o a.model --set ignore=a").stdout


def test_a_label_of_names_is_doubted(bigs):
    Path("a.csv").write_text("x,name\n" + "".join(f"{n % 7},n{n}\n" for n in range(30)))
    assert "a class of its own" in bigs("import.file a.csv t").stderr


def test_scores_on_the_training_rows_say_so(iris):
    assert "trained on these rows" in iris("run jobs/multiclass-iris.job").stdout


@pytest.mark.parametrize(
    ("command", "status", "remedy"),
    [
        ("summary 1", 2, "validation.summary"),
        ("job.load jobs/annotatedCsv.parser", 1, "a parser key"),
        ("run jobs/sgd-logit-iris.job --set stepSize=1", 1, "stage.01.Sgd.stepSize"),
        ("table.drop t", 2, "drop.table"),
        ("output.download 1 1 -o a.model", 2, "add the format: model"),
        ("train datasets/iris.csv --no-auto -o a.onnx", 2, "output.download"),
        ("train datasets/iris.csv --no-auto -o a.model --set regularization=0.1,0.01", 1, "colons"),
    ],
)
def test_the_remedy_is_named(bigs, command, status, remedy):
    assert remedy in bigs.error(command, status)


FLIPPED = """
import numpy as np
from bigs.modules.learning.sgd import LinearCostFunction, SgdAlgorithm

class Loss(LinearCostFunction):
    def loss(self, z, y):
        return (y - z) ** 2 / 2
    def derivative(self, z, y):
        return y - z

class Five(SgdAlgorithm):
    def get_initial_parameters(self, samples):
        return np.zeros(samples.shape[1])
    def get_cost(self, x, y, w):
        return (y - w @ x) ** 2 / 2
    def get_cost_gradient(self, x, y, w):
        return (y - w @ x) * x
    def predict_annotation(self, x, w):
        return w @ x
"""


def test_a_gradient_of_the_wrong_sign_is_named(bigs):
    Path("flipped.py").write_text(FLIPPED)
    command = (
        "train datasets/iris.csv --no-auto --label petal_width -o a.model --set validation=none --store s.db"
    )
    assert "the slope of its loss" in bigs.error(f"{command} --set costFunction=flipped.Loss")
    assert "gradient is that of its cost" in bigs(f"{command} --set costFunction=flipped.Five").stderr
    assert bigs.json("--store s.db job.status 2")["stages"][0]["converged"] is False


def test_a_model_that_is_no_better_than_guessing_says_so(iris):
    command = "run jobs/sgd-logit-iris.job --set stage.01.Sgd.iterations=1 --set stage.01.Sgd.stepSize="
    assert "no better than always" in iris(command + "0.00001").stdout
    assert "no better than always" not in iris(command + "0.05").stdout


def test_a_stage_with_no_validation_is_in_the_summary(bigs):
    bigs("import.file datasets/iris.csv test")
    shown = bigs("run jobs/onlineKmeans-iris.job").stdout
    assert "Stage 1: OnlineKmeans" in shown
    assert "Cluster sizes: " in shown


def test_a_column_that_was_empty_in_training_may_hold_text(bigs):
    Path("old.csv").write_text("x,extra,y\n" + "".join(f"{n % 7},,{n % 7 + n / 50}\n" for n in range(30)))
    bigs("train old.csv --no-auto -o m.model")
    Path("new.csv").write_text("x,extra\n3,Shed\n3,\n")
    _, with_text, without = bigs("predict m.model new.csv").stdout.split()
    assert with_text == without
    Path("new.csv").write_text("x,extra\nShed,\n3,\n")
    assert "is not a number" in bigs.error("predict m.model new.csv")


def test_advice_can_be_pasted(bigs):
    rows = "".join(f"{n + 1},{n * n % 11},{n * n % 11 + n % 3 / 7}\n" for n in range(200))
    Path("rows.csv").write_text(f"row id,x,y\n{rows}")
    command = "train rows.csv --no-auto -o m.model"
    advice = bigs(command).stderr.partition("To leave it out, add: ")[2].splitlines()[0]
    assert advice == "--set 'ignore=row id'"
    bigs(f"{command} {advice}")
    assert Model.load("m.model").features == ["x"]
