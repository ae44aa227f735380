import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import bigs
from bigs.api import scoring

RANDOM = np.random.default_rng(1)
X = RANDOM.normal(size=(400, 3))
Z = X @ [1.0, -2.0, 0.5] + RANDOM.normal(size=400)
QUICK = {"validation": None}


def scores(summary):
    return {name: spread["mean"] for name, spread in summary["stages"][0]["settings"][0]["metrics"].items()}


@pytest.mark.parametrize(("exact_scores", "tolerance"), [(10**6, 1e-9), (150, 1e-3)])
@pytest.mark.parametrize("y", [np.where(Z > 0, 7, -2), np.digitize(Z, [-1, 1])], ids=["two", "three"])
def test_classifier_metrics_are_scikit_learns(monkeypatch, y, exact_scores, tolerance):
    model = bigs.train(X, y, keys=QUICK, auto=False)
    predicted, probabilities = model.predict(X), model.predict_proba(X)
    assert model.classes.tolist() == sorted(set(y)) and predicted.dtype == np.int64
    monkeypatch.setattr(scoring, "_PIECE_SCORES", 64)
    monkeypatch.setattr("bigs.fit.validation.metrics.EXACT_SCORES", exact_scores)
    is_binary = len(model.classes) == 2
    expected = {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "f1": metrics.f1_score(y, predicted, pos_label=7)
        if is_binary
        else metrics.f1_score(y, predicted, average="macro"),
        "auc": metrics.roc_auc_score(
            y, probabilities[:, 1] if is_binary else probabilities, multi_class="ovr"
        ),
        "log_loss": metrics.log_loss(y, probabilities),
        "average_precision": metrics.average_precision_score(y == 7, probabilities[:, 1])
        if is_binary
        else metrics.average_precision_score(y, probabilities),
    }
    assert scores(model.evaluate(X, y)) == pytest.approx(expected, abs=tolerance)


def test_regressor_of_whole_numbers_is_evaluated_on_any_number():
    model = bigs.train(
        X, np.digitize(Z, [-1, 1]), keys=QUICK | {"costFunction": "SquaredCostFunction"}, auto=False
    )
    assert model.classes is None
    assert scores(model.evaluate(X, Z))["r2"] == pytest.approx(metrics.r2_score(Z, model.predict(X)))


def test_classifier_of_fractions_refuses_a_new_one():
    y = np.where(Z > 0, 0.5, 1.5)
    model = bigs.train(X, y, keys=QUICK | {"costFunction": "LogRegressionCostFunction"}, auto=False)
    assert model.classes.tolist() == [0.5, 1.5]
    with pytest.raises(bigs.BigsError, match=r"2\.5"):
        model.evaluate(X, y + 1)


def test_class_that_training_lacked_is_evaluated():
    y = np.digitize(Z, [-1, 1])
    model = bigs.train(X[y < 2], y[y < 2], keys=QUICK | {"classes": [0, 1, 2]}, auto=False)
    assert scores(model.evaluate(X, y))["accuracy"] == pytest.approx(np.mean(model.predict(X) == y))


def test_one_class_against_the_rest_is_evaluated():
    y = np.array(["a", "b", "c"])[np.digitize(Z, [-1, 1])]
    model = bigs.train(X, y, keys=QUICK | {"positiveClass": "a"}, auto=False)
    accuracy = np.mean((model.predict(X) == "a") == (y == "a"))
    assert scores(model.evaluate(X, y))["accuracy"] == pytest.approx(accuracy)


def test_saved_model_matches_a_frame_by_name(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(z=Z)
    bigs.train(frame, label="z", keys=QUICK | {"ignore": ["b"]}, auto=False).save(tmp_path / "m")
    model = bigs.Model.load(tmp_path / "m")
    assert model.features == ["a", "c"]
    expected = X[:, [0, 2]] @ model.parameters[:2] + model.parameters[2]
    assert model.predict(frame[["c", "a"]]) == pytest.approx(expected, abs=1e-5)


def test_labels_beside_a_file_are_refused():
    with pytest.raises(bigs.BigsError, match="must be in the file"):
        bigs.train("a.csv", Z, auto=False)


def test_training_goes_on_from_a_model(tmp_path):
    def trained(iterations, **keys):
        keys |= {"stepSize": 0.01, "iterations": iterations, "validation": None}
        return bigs.train(X, Z, keys=keys, auto=False)

    trained(2).save(tmp_path / "two.model")
    assert np.array_equal(trained(3, initialModel=tmp_path / "two.model").parameters, trained(5).parameters)
