import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import SGDClassifier, SGDRegressor

from tests.fit.fitting import fit
from tests.fit.named_cases import CASES, GAMMA, STEP
from tests.fit.samples import features, labels

X = features()
IN_ORDER = {"sampling": "sequential", "iterations": 3}
OURS = IN_ORDER | {"stepSize": STEP, "regularization": GAMMA, "penalizeBias": False}
THEIRS = {
    "learning_rate": "constant",
    "eta0": STEP,
    "alpha": GAMMA,
    "max_iter": 3,
    "tol": None,
    "shuffle": False,
}


def peer(kind, x, y, **parameters):
    return (SGDRegressor if kind == "number" else SGDClassifier)(**THEIRS | parameters).fit(x, y)


def assert_same_weights(fitted, estimator):
    expected = np.c_[np.atleast_2d(estimator.coef_), estimator.intercept_].T.squeeze()
    np.testing.assert_allclose(fitted.parameters, expected, atol=1e-5 * np.abs(expected).max())
    np.testing.assert_array_equal(fitted.parameters[:-1] == 0, expected[:-1] == 0)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("name", CASES)
def test_each_update_gives_scikit_learns_weights(name, form):
    case = CASES[name]
    y = labels(X, case.kind)
    fitted = fit(form(X), y, block_rows=50, costFunction=case.cost_function, **OURS | case.keys)
    assert_same_weights(fitted, peer(case.kind, X, y, loss=case.loss, **case.parameters))


@pytest.mark.parametrize("name", ["logistic", "L1", "elastic net", "averaged", "one-versus-all, L1"])
def test_rows_with_gaps_give_scikit_learns_weights(name):
    case, x = CASES[name], features(density=0.3)
    y, rows = labels(x, case.kind), csr_matrix(x)
    # With sparse rows scikit-learn damps the bias's step.
    fitted = fit(rows, y, costFunction=case.cost_function, **OURS | case.keys, fitBias=False)
    assert_same_weights(
        fitted, peer(case.kind, rows, y, loss=case.loss, fit_intercept=False, **case.parameters)
    )


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(("variant", "rate"), [("PA-I", "pa1"), ("PA-II", "pa2")])
@pytest.mark.parametrize(
    ("kind", "keys", "parameters"),
    [
        ("two", {}, {}),
        ("three", {}, {}),
        ("two", {"average": True, "fitBias": False}, {"average": True, "fit_intercept": False}),
        ("two", {"classWeight": "balanced"}, {"class_weight": "balanced"}),
        ("number", {"epsilon": 0.3}, {"epsilon": 0.3, "loss": "epsilon_insensitive"}),
    ],
)
def test_passive_aggressive_gives_scikit_learns_weights(kind, keys, parameters, variant, rate, form):
    pytest.importorskip("sklearn", minversion="1.8")  # Before it, the peer ignored eta0 as C.
    y, proc = labels(X, kind), f"PassiveAggressive{'Regressor' if kind == 'number' else 'Classifier'}"
    fitted = fit(form(X), y, proc=proc, aggressiveness=0.1, variant=variant, **IN_ORDER, **keys)
    assert_same_weights(fitted, peer(kind, X, y, learning_rate=rate, eta0=0.1, penalty=None, **parameters))


@pytest.mark.parametrize("kind", ["two", "three"])
@pytest.mark.parametrize("name", ["one-versus-all logistic", "modified Huber"])
def test_probabilities_are_scikit_learns(name, kind):
    case, y = CASES[name], labels(X, kind)
    model = fit(X, y, costFunction=case.cost_function, **OURS | case.keys).public
    estimator = peer(kind, X, y, loss=case.loss, **case.parameters)
    # Where no class claims a row, scikit-learn shares it out, and bigs gives it to the predicted class.
    claimed = estimator.decision_function(X).reshape(len(X), -1).max(axis=1) > -1
    np.testing.assert_allclose(
        model.predict_proba(X)[claimed], estimator.predict_proba(X)[claimed], atol=1e-4
    )
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    np.testing.assert_array_equal(model.predict(X), estimator.predict(X))
