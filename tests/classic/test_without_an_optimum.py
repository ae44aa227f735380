"""The tuned defaults of the learners that cannot tell how far they are from an optimum."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

from tests.fit.fitting import fit
from tests.fit.samples import features, labels

PLAIN = features(2000, 6)
X = PLAIN * [1000, 0.01, 1, 50, 1, 1e5] + [5000, 3, 0, 0, -40, 0]


@pytest.mark.parametrize("kind", ["two", "three"])
@pytest.mark.parametrize(
    "keys",
    [
        {"costFunction": "PerceptronCostFunction"},
        {"costFunction": "PerceptronCostFunction", "method": "tuned", "stepSize": 10, "batchSize": 16},
        {"proc": "PassiveAggressiveClassifier"},
        {"proc": "PassiveAggressiveClassifier", "variant": "PA-II"},
    ],
)
def test_classifiers_come_near_logistic_regression_on_unscaled_columns_and_stop(keys, kind):
    y = labels(PLAIN, kind)
    fitted = fit(X, y, partitions=2, **keys)
    assert np.mean(fitted.public.predict(X) == y) > LogisticRegression().fit(PLAIN, y).score(PLAIN, y) - 0.02
    assert fitted.setting["converged"]
    assert fitted.setting["costs"][-1][0] < 100


@pytest.mark.parametrize("variant", ["PA-I", "PA-II"])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 1e9)])
def test_passive_aggressive_regression_comes_near_least_squares(scale, offset, variant):
    y = labels(PLAIN, "number") * scale + offset
    fitted = fit(X, y, proc="PassiveAggressiveRegressor", variant=variant)
    r2 = 1 - np.mean((fitted.public.predict(X) - y) ** 2) / y.var()
    assert r2 > LinearRegression().fit(PLAIN, y).score(PLAIN, y) - 0.01
    assert fitted.setting["in_force"]["aggressiveness"] > 0


@pytest.mark.parametrize("keys", [{"aggressiveness": 1}, {"sampling": "shuffle"}, {"method": "textbook"}])
def test_passive_aggressive_is_one_plain_pass_once_its_keys_are_given(keys):
    in_force = fit(PLAIN, labels(PLAIN, "two"), proc="PassiveAggressiveClassifier", **keys).setting[
        "in_force"
    ]
    expected = {
        "method": "textbook",
        "aggressiveness": 1,
        "iterations": 1,
        "average": False,
        "standardize": False,
    }
    assert {key: in_force[key] for key in expected} == expected


def test_passive_aggressive_stops_soon_on_separable_rows():
    x = features(100, 300)
    y = labels(x, "two")
    fitted = fit(x, y, proc="PassiveAggressiveClassifier")
    np.testing.assert_array_equal(fitted.public.predict(x), y)
    assert fitted.setting["costs"][-1][0] < 60


def test_a_tuned_step_that_diverges_begins_again_with_a_shorter_one_and_says_so():
    keys = {"costFunction": "KmeansCostFunction", "numberOfCentroids": 4, "method": "tuned", "iterations": 3}
    fitted = fit(PLAIN, stepSize=500, **keys)
    step = fitted.setting["in_force"]["stepSize"]
    assert fitted.notes == [f"Stage 1 diverged with stepSize 500, and so used {step:g}."]
    np.testing.assert_array_equal(fitted.parameters, fit(PLAIN, stepSize=step, **keys).parameters)
