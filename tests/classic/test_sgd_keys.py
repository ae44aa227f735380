import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import Lasso

from bigs import BigsError
from tests.fit.fitting import fit, table
from tests.fit.samples import features, labels, with_ones

X = features(300, 5)
Y, NUMBERS, THREE = (labels(X, kind) for kind in ("two", "number", "three"))
NAMES = np.array(["a", "b", "c"])[THREE]
LOGISTIC, SQUARED = {"costFunction": "LogRegressionCostFunction"}, {"costFunction": "SquaredCostFunction"}

TEXTBOOK = {"method": "textbook", "iterations": 1, "sampling": "replacement", "average": False}
TEXTBOOK |= {"standardize": False, "penalizeBias": True}
TUNED = {"method": "tuned", "iterations": "auto", "sampling": "shuffle", "standardize": True}
TUNED |= {"penalizeBias": False}
BOTH = {"numberOfPartitions": 2, "batchSize": 1, "fitBias": True, "classWeight": "none", "seed": 0}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"stepSize": 0.1}, TEXTBOOK | {"schedule": "constant", "instancesPerDataPartition": 150}),
        ({"schedule": "invscaling"}, TEXTBOOK | {"powerT": 0.5}),
        ({"method": "textbook"}, TEXTBOOK),
        ({}, TUNED),
        ({"stepSize": "auto"}, TUNED),
        ({"stepSize": 0.1, "method": "tuned"}, TUNED),
    ],
)
def test_the_method_follows_the_keys_and_sets_the_defaults(keys, expected):
    fitted = fit(X, Y, partitions=2, **LOGISTIC, **keys)
    assert {key: fitted.setting["in_force"][key] for key in expected | BOTH} == expected | BOTH
    assert fitted.report["method"] == expected["method"]
    assert fitted.model.cost_parameters["regularization"] == 0.0001
    assert np.mean(fitted.public.predict(X) == Y) > 0.85


def test_a_sweep_of_steps_has_one_method():
    settings = fit(X, Y, stepSize=["auto", 0.1], **LOGISTIC).report["settings"]
    assert [setting["in_force"]["method"] for setting in settings] == ["textbook"] * 2


def test_libsvm_rows_and_k_means_are_not_standardised_by_default():
    assert fit(csr_matrix(X), Y, **LOGISTIC).setting["in_force"]["standardize"] is False
    assert not fit(X, costFunction="KmeansCostFunction", numberOfCentroids=2).setting["in_force"][
        "standardize"
    ]


@pytest.mark.parametrize(
    ("bias", "is_centred"),
    [({"penalizeBias": False}, True), ({"penalizeBias": True}, False), ({"fitBias": False}, False)],
)
def test_standardising_trains_on_scaled_numbers_and_reports_in_the_files_units(bias, is_centred):
    x = X * [1, 100, 0.01, 7, 1] + [0, 50, 0, -9, 3]
    shift, deviation = x.mean(axis=0) * is_centred, x.std(axis=0)
    keys = {"stepSize": 0.01, "regularization": 0.1, **SQUARED, **bias}
    ours = fit(pd.DataFrame(x, columns=list("abcde")).assign(kind=NAMES), NUMBERS, standardize=True, **keys)
    one_hot = np.eye(3)[THREE]
    scaled = fit(np.c_[(x - shift) / deviation, one_hot], NUMBERS, **keys).parameters
    weights = scaled[:5] / deviation
    np.testing.assert_allclose(
        ours.parameters, [*weights, *scaled[5:8], scaled[8] - weights @ shift], rtol=2e-3
    )


def test_a_missing_number_is_the_columns_mean():
    x = X + 2
    x[::3, 1] = np.nan
    filled, keys = np.where(np.isnan(x), np.nanmean(x, axis=0), x), {"stepSize": 0.01, **SQUARED}
    np.testing.assert_allclose(
        fit(x, NUMBERS, **keys).parameters, fit(filled, NUMBERS, **keys).parameters, atol=1e-5
    )


@pytest.mark.parametrize(("low", "high"), [(9, 10), ("no", "yes"), (-2.5, -1.5)])
def test_the_greater_number_or_the_later_text_is_positive(low, high):
    fitted = fit(X, np.where(Y > 0, high, low), stepSize=0.1, **LOGISTIC)
    assert fitted.report["classes"] == [str(low), str(high)]
    np.testing.assert_array_equal(fitted.parameters, fit(X, Y, stepSize=0.1, **LOGISTIC).parameters)


@pytest.mark.parametrize(
    ("y", "positive", "classes"),
    [(NAMES, "b", ["not b", "b"]), (Y, -1, ["1", "-1"]), (THREE, 1.0, ["not 1", "1"])],
)
def test_the_positive_class_stands_against_all_the_others(y, positive, classes):
    keys = {"stepSize": 0.1, "classWeight": "balanced", **LOGISTIC}
    fitted = fit(X, y, positiveClass=positive, **keys)
    assert fitted.report["classes"] == classes
    np.testing.assert_array_equal(
        fitted.parameters, fit(X, np.where(y == positive, 1, -1), **keys).parameters
    )


@pytest.mark.parametrize("keys", [{"stepSize": 0.1}, {"stepSize": 0.1, "classWeight": "balanced"}, {}])
def test_listed_classes_have_weights_though_the_table_lacks_them(keys):
    kept = NAMES != "b"
    fitted = fit(X[kept], NAMES[kept], classes=["c", "b", "a"], **LOGISTIC, **keys)
    assert fitted.report["classes"] == ["a", "b", "c"]
    assert fitted.parameters.shape == (6, 3)
    assert np.mean(fitted.public.predict(X[kept]) == NAMES[kept]) > 0.8


@pytest.mark.parametrize(
    ("y", "keys", "message"),
    [
        (NAMES, {"positiveClass": "d", **LOGISTIC}, 'positiveClass is "d".*"a", "b", "c"'),
        (NAMES, {"classes": ["a", "b"], **LOGISTIC}, '"c", which classes lacks'),
        (NAMES, SQUARED, "predicts a number.*is text"),
        (NUMBERS, LOGISTIC, "predicts a class.*many values"),
        (NUMBERS, {"classWeight": "balanced", **SQUARED}, "for classifiers"),
        (None, LOGISTIC, "needs a label"),
        (Y, {"schedule": "optimal", "regularization": 0, **LOGISTIC}, "decays by the regularization"),
    ],
)
def test_keys_that_do_not_fit_the_label_are_refused(y, keys, message):
    with pytest.raises(BigsError, match=message):
        fit(X, y, **keys)


def test_a_cost_function_overrides_the_labels_type():
    assert fit(X, THREE, stepSize=0.01, **SQUARED).report["purpose"] == "regressor"
    assert fit(table(X, THREE, labelType="number"), stepSize=0.01, **LOGISTIC).report["classes"] == [
        "0",
        "1",
        "2",
    ]


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    "keys",
    [
        {"partitions": 1},
        {"partitions": 8},
        {"partitions": 8, "average": 3000},
        {"partitions": 8, "batchSize": 5, "stepSize": 0.01},
        {"partitions": 8, "batchSize": "all", "stepSize": 0.5},
        {"partitions": 8, "batchSize": "all", "stepSize": 0.5, "average": True},
    ],
)
def test_the_lassos_zeros_survive_the_merge(keys, form):
    x = features(2000, 30)
    y = labels(x, "number")
    keys = {
        "stepSize": 0.002,
        "iterations": 25,
        "l1Ratio": 1,
        "regularization": 0.1,
        "penalizeBias": False,
    } | keys
    weights, lasso = fit(form(x), y, **SQUARED, **keys).parameters[:-1], Lasso(0.1).fit(x, y).coef_
    np.testing.assert_array_equal(np.flatnonzero(weights), np.flatnonzero(lasso))
    np.testing.assert_allclose(weights, lasso, atol=0.1)


def test_each_iterations_cost_is_recorded():
    keys = {"stepSize": 0.01, "regularization": 0.1, "partitions": 3, **SQUARED}
    weights = [np.zeros(6), *(fit(X, NUMBERS, iterations=n, **keys).parameters for n in (1, 2, 3))]
    costs = [np.mean((with_ones(X) @ w - NUMBERS) ** 2) / 2 + 0.1 * w @ w / 2 for w in weights]
    np.testing.assert_allclose(
        fit(X, NUMBERS, iterations=3, **keys).setting["costs"], list(enumerate(costs)), rtol=1e-5
    )


def test_auto_iterations_stop_when_the_gain_falls_below_the_tolerance():
    keys = {"stepSize": 0.05, "batchSize": "all", "iterations": "auto", "regularization": 0, **SQUARED}
    loose, tight = (fit(X, NUMBERS, tolerance=tolerance, **keys) for tolerance in (1e-2, 1e-7))
    for fitted, tolerance in ((loose, 1e-2), (tight, 1e-7)):
        costs = np.array(fitted.setting["costs"])[:, 1]
        gains = 1 - costs[1:] / costs[:-1]
        assert fitted.setting["converged"]
        assert gains[-1] < tolerance < gains[-10]
    np.testing.assert_allclose(tight.parameters, np.linalg.lstsq(with_ones(X), NUMBERS)[0], atol=1e-3)


def test_auto_iterations_say_when_they_give_up():
    fitted = fit(X, NUMBERS, stepSize=1e-4, batchSize="all", iterations="auto", tolerance=0, **SQUARED)
    assert fitted.setting["converged"] is False
    assert "short of convergence" in fitted.notes[0]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e5])
@pytest.mark.parametrize("batch", [1, 16, "all"])
def test_a_chosen_step_suits_the_scale_of_the_rows(scale, batch):
    keys = {"method": "textbook", "iterations": 10, "fitBias": False, "regularization": 0, "batchSize": batch}
    least = np.linalg.lstsq(X, NUMBERS)[1][0] / len(X) / 2
    assert fit(X * scale, NUMBERS, **keys, **SQUARED).setting["costs"][-1][1] < 1.1 * least
