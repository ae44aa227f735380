import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from bigs import BigsError
from tests.fit.fitting import fit, table
from tests.fit.named_cases import LOSSES
from tests.fit.samples import features, labels, with_ones

X, OTHER = features(80, 4), features(50, 4, seed=2)
Y = labels(X, "two")
LOGISTIC = {"costFunction": "LogRegressionCostFunction", "stepSize": 0.1}


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("name", LOSSES)
def test_the_cost_of_another_table_is_the_sum_of_q_with_its_penalty(name, form):
    (kind, loss), key = LOSSES[name], "parameter1" if name == "example" else "regularization"
    trained = fit(form(X), labels(X, kind), costFunction=name, stepSize=0.02, **{key: 0.2})
    w, y = trained.parameters, labels(OTHER, kind)
    cost = fit(form(OTHER), y, partitions=3, block_rows=7, proc="SgdCostEvaluator", model=trained).report[
        "cost"
    ]
    losses = loss(with_ones(OTHER) @ w, y)
    costs = losses + 0.2 * w @ w / 2
    assert cost == pytest.approx(
        {
            "rows": 50,
            "cost": costs.sum(),
            "mean_cost": costs.mean(),
            "loss": losses.sum(),
            "mean_loss": losses.mean(),
        },
        rel=1e-5,
    )


@pytest.mark.parametrize(
    "keys",
    [
        LOGISTIC | {"standardize": True, "penalizeBias": False, "l1Ratio": 0.5, "regularization": 0.1},
        LOGISTIC | {"classWeight": "balanced", "positiveClass": 1},
        {"costFunction": "LogRegressionCostFunction"},
        {"proc": "PassiveAggressiveClassifier"},
        {"proc": "OnlineKmeans", "numberOfCentroids": 3},
    ],
)
def test_the_cost_of_the_training_table_is_trainings_last(keys):
    data = table(X * [1, 10, 1, 1] + 3, labels(X, "three"), 2)
    trained = fit(data, **keys)
    cost = fit(data, proc="SgdCostEvaluator", model=trained).report["cost"]
    assert cost["mean_cost"] == pytest.approx(trained.setting["costs"][-1][1], rel=1e-5)


def test_predictions_come_in_the_order_of_import_with_metrics_if_there_are_labels():
    trained, y = fit(X, Y, **LOGISTIC), labels(OTHER, "two")
    expected = with_ones(OTHER) @ trained.parameters > 0
    labelled, bare = (
        fit(table(OTHER, given, 3, block_rows=7, shuffle=True), proc="SgdPredict", model=trained)
        for given in (y, None)
    )
    np.testing.assert_array_equal(labelled.predictions, expected)
    np.testing.assert_array_equal(bare.predictions, expected)
    assert labelled.setting["metrics"]["accuracy"]["splits"] == [np.mean(expected == (y > 0))]
    assert bare.report["metric"] is None


def test_a_metric_that_the_model_cannot_give_is_told_and_replaced():
    trained = fit(X, Y, costFunction="HingeCostFunction", stepSize=0.1)
    predicted = fit(X, Y, proc="SgdPredict", model=trained, metric="log_loss")
    assert predicted.report["metric"] == "accuracy"
    assert "has no log_loss" in predicted.notes[0]


def test_unseen_categories_count_as_none_and_are_told():
    def frame(colours):
        return pd.DataFrame({"size": X[:, 0], "colour": np.resize(colours, len(X))})

    trained = fit(frame(["red", "green"]), X[:, 1], costFunction="SquaredCostFunction", stepSize=0.05)
    predicted = fit(frame(["red", "pink"]), proc="SgdPredict", model=trained)
    size, _, red, bias = trained.parameters
    np.testing.assert_allclose(
        predicted.predictions, size * X[:, 0] + np.resize([red, 0], 80) + bias, atol=1e-6
    )
    assert "ignored 40 " in predicted.notes[0]


@pytest.mark.parametrize(
    ("x", "y", "keys", "message"),
    [
        (X, None, {"proc": "SgdCostEvaluator"}, "needs a label"),
        (X, Y + 1, {"proc": "SgdPredict"}, 'has the label "[02]"'),
        (X[:, :3], Y, {"proc": "SgdPredict"}, 'no column "4"'),
        (X, Y, {"proc": "SgdCostEvaluator", "costFunction": "SquaredCostFunction"}, "cannot evaluate"),
        (X, Y, {"proc": "SgdPredict", "metric": "rmse"}, "rmse.*accuracy"),
    ],
)
def test_a_stage_that_does_not_fit_the_model_is_refused(x, y, keys, message):
    with pytest.raises(BigsError, match=message):
        fit(x, y, model=fit(X, Y, **LOGISTIC), **keys)
