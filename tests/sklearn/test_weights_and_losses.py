import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_classification
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge, TweedieRegressor
from sklearn.metrics import log_loss, mean_pinball_loss
from sklearn.utils import get_tags

from bigs.sklearn import BigsClassifier, BigsKMeans, BigsRegressor

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
TIGHT = {"tolerance": 1e-8}
_random = np.random.default_rng(0)
X = _random.normal(size=(400, 3))
Z = X @ [0.5, -0.3, 0.1] + 1
AMOUNTS = _random.gamma(2, np.exp(Z) / 2)
CLASSES = np.array(["a", "b", "c"])[np.digitize(Z + _random.normal(size=400), [0, 1])]
WEIGHTS = _random.integers(0, 4, 400) * np.where(AMOUNTS > 3, 3, 1)


@FORMS
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 5, "c": 0.5}], ids=str)
def test_weighted_classes_and_rows_give_logistic_regressions_optimum(form, class_weight):
    by_class = class_weight if isinstance(class_weight, dict) else {}
    total = WEIGHTS @ [by_class.get(name, 1) for name in CLASSES]
    ours = BigsClassifier(alpha=0.05, class_weight=class_weight, keys=TIGHT)
    theirs = LogisticRegression(C=1 / (0.05 * total), class_weight=class_weight, tol=1e-8)
    ours.fit(form(X), CLASSES, sample_weight=WEIGHTS)
    theirs.fit(X, CLASSES, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@FORMS
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, Ridge(alpha=0.1 * WEIGHTS.sum())),
        ({"loss": "poisson"}, TweedieRegressor(power=1, alpha=0.1, tol=1e-8)),
        ({"loss": "gamma"}, TweedieRegressor(power=2, alpha=0.1, tol=1e-8)),
        ({"loss": "tweedie", "power": 1.2}, TweedieRegressor(power=1.2, alpha=0.1, tol=1e-8)),
    ],
    ids=["squared", "poisson", "gamma", "tweedie"],
)
def test_a_weighted_regressor_predicts_scikit_learns_means(form, ours, theirs):
    ours = BigsRegressor(alpha=0.1, keys=TIGHT, **ours).fit(form(X), AMOUNTS, sample_weight=WEIGHTS)
    theirs.fit(X, AMOUNTS, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-3, atol=1e-3)
    assert get_tags(ours).target_tags.positive_only == get_tags(theirs).target_tags.positive_only


def test_a_weighted_quantile_has_the_least_pinball_loss():
    ours, theirs = (
        mean_pinball_loss(
            AMOUNTS, each.fit(X, AMOUNTS, sample_weight=WEIGHTS).predict(X), sample_weight=WEIGHTS, alpha=0.9
        )
        for each in (
            BigsRegressor("quantile", quantile=0.9, alpha=0),
            QuantileRegressor(quantile=0.9, alpha=0),
        )
    )
    assert ours == pytest.approx(theirs, rel=1e-3)


@FORMS
def test_weighted_k_means_has_scikit_learns_centroids_and_inertia(form):
    points = make_blobs(400, 2, centers=[[0, 0], [10, 0], [20, 10]], random_state=0)[0]
    weights = WEIGHTS * np.where(points[:, 1] > 0, 5, 1)
    ours = BigsKMeans(3).fit(form(points), sample_weight=weights)
    theirs = KMeans(3, n_init=3, random_state=0).fit(points, sample_weight=weights)
    np.testing.assert_allclose(*(np.sort(k.cluster_centers_, axis=0) for k in (ours, theirs)), atol=1e-3)
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-4)
    assert ours.score(points, sample_weight=weights) == pytest.approx(-theirs.inertia_, rel=1e-4)


@pytest.mark.parametrize(
    ("estimator", "y", "more"),
    [
        (BigsClassifier(), Z > 1, {"classes": [False, True]}),
        (BigsRegressor("poisson"), AMOUNTS, {}),
        (BigsKMeans(2), Z, {}),
    ],
    ids=["classifier", "regressor", "k-means"],
)
def test_partial_fit_learns_nothing_from_rows_of_weight_zero(estimator, y, more):
    spoiled = np.where(WEIGHTS[:, None] > 0, X, 9)
    one, other = (
        clone(estimator)
        .partial_fit(X, y, **more)
        .partial_fit(rows, y, sample_weight=WEIGHTS)
        .partial_fit(X, y)
        for rows in (X, spoiled)
    )
    np.testing.assert_allclose(one.predict(X), other.predict(X), rtol=1e-5)


def test_partial_fit_takes_a_weight_for_each_class():
    by_class = BigsClassifier(class_weight={"a": 9}).partial_fit(X, CLASSES, ["a", "b", "c"])
    by_row = BigsClassifier().partial_fit(X, CLASSES, ["a", "b", "c"], sample_weight=1 + 8 * (CLASSES == "a"))
    np.testing.assert_array_equal(by_class.coef_, by_row.coef_)


def test_an_automatic_alpha_is_near_the_best_on_new_rows_and_partial_fit_keeps_it():
    rows, y = make_classification(3000, 50, n_informative=5, flip_y=0.1, random_state=0)

    def loss(model):
        return log_loss(y[200:], model.predict_proba(rows[200:]))

    ours = BigsClassifier(alpha="auto").fit(rows[:200], y[:200])
    best = min(loss(LogisticRegression(C=C).fit(rows[:200], y[:200])) for C in np.logspace(-3, 1, 9))
    assert loss(ours) < 1.03 * best
    chosen = ours.alpha_
    assert loss(ours) == pytest.approx(
        loss(LogisticRegression(C=1 / (200 * chosen)).fit(rows[:200], y[:200])), rel=0.01
    )
    assert (ours.partial_fit(rows, y).alpha_, ours.alpha) == (chosen, "auto")
    with pytest.raises(ValueError, match="call fit first"):
        clone(ours).partial_fit(rows, y, [0, 1])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_automatic_epsilon_follows_the_noise(method):
    y = Z + np.random.default_rng(1).normal(scale=50, size=len(Z))
    regressor = getattr(BigsRegressor("huber", epsilon="auto"), method)(X, y)
    assert regressor.epsilon_ == pytest.approx(1.345 * 50, rel=0.2)
    assert not hasattr(BigsRegressor().fit(X, y), "epsilon_")


@pytest.mark.parametrize(
    ("parameters", "label", "weights", "message"),
    [
        ({"loss": "poisson"}, -1, None, r"y\[1\] is -1.*0 or more"),
        ({"loss": "tweedie"}, -1, None, r"y\[1\] is -1.*0 or more"),
        ({"loss": "gamma"}, 0, None, r"y\[1\] is 0.*above 0"),
        ({"loss": "tweedie", "power": 2}, 0, None, r"y\[1\] is 0.*above 0"),
        ({"loss": "tweedie", "power": 3}, 1, None, "power"),
        ({"loss": "quantile", "quantile": 1}, 1, None, "quantile"),
        ({}, 1, [1, -1], "sample_weight has -1"),
        ({}, 1, [1, np.nan], "sample_weight has nan"),
        ({}, 1, [1, np.inf], "sample_weight has inf"),
        ({}, 1, [1, "a"], "sample_weight must be numbers"),
        ({}, 1, [1], "sample_weight has shape"),
    ],
)
def test_a_bad_label_or_weight_is_a_value_error(parameters, label, weights, message):
    with pytest.raises(ValueError, match=message):
        BigsRegressor(**parameters).fit([[0.0], [1.0]], [1, label], sample_weight=weights)
