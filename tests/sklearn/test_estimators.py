import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris, make_blobs, make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

from bigs.sklearn import BigsClassifier, BigsKMeans, BigsRegressor

FORMS = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
CASES = {
    "classifier": (
        BigsClassifier(),
        *make_classification(2000, 8, n_classes=3, n_informative=5, random_state=0),
    ),
    "regressor": (BigsRegressor(), *make_regression(2000, 8, noise=20, bias=100, random_state=0)),
    "k-means": (BigsKMeans(3), *make_blobs(2000, 8, random_state=0)),
}
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "It wants 1e-7, which is float32's own rounding."
    for form in ("dense", "sparse")
}
EACH = pytest.mark.parametrize(("estimator", "X", "y"), CASES.values(), ids=CASES)


@pytest.mark.parametrize(
    "estimator", [BigsClassifier(), BigsRegressor(), BigsKMeans(2), BigsRegressor(auto=True)], ids=repr
)
def test_scikit_learns_checks_pass(estimator):
    expected = {} if isinstance(estimator, BigsKMeans) else EXPECTED_FAILURES
    results = check_estimator(estimator, expected_failed_checks=expected, on_skip=None)
    assert {result["check_name"] for result in results} >= set(EXPECTED_FAILURES)


@pytest.mark.parametrize("estimator", [BigsClassifier(), BigsRegressor()], ids=["classifier", "regressor"])
@pytest.mark.parametrize("check", EXPECTED_FAILURES)
def test_the_expected_failures_pass_at_float32s_precision(estimator, check, monkeypatch):
    close = partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5)
    monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", close)
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@FORMS
@pytest.mark.parametrize("classes", [2, 3])
def test_the_classifier_finds_logistic_regressions_optimum(form, classes):
    X, y = make_classification(500, 6, n_classes=classes, n_informative=4, random_state=0)
    y = np.array(["10", "9", "9.0"])[y]
    ours = BigsClassifier(alpha=0.01, keys={"tolerance": 1e-7}).fit(form(X), y)
    theirs = LogisticRegression(C=1 / (0.01 * len(X)), tol=1e-8).fit(X, y)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=0.01, strict=True)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=0.01)
    z = X @ ours.coef_.T + ours.intercept_
    np.testing.assert_allclose(ours.decision_function(X), z.squeeze(), atol=1e-4)


@FORMS
def test_the_regressor_finds_ridges_optimum(form):
    _, X, y = CASES["regressor"]
    ours, theirs = BigsRegressor(alpha=0.1).fit(form(X), y), Ridge(alpha=0.1 * len(X)).fit(X, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1, strict=True)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, abs=1)


@FORMS
def test_k_means_is_as_good_as_scikit_learns(form):
    X = load_iris().data
    ours = BigsKMeans(3).fit(form(X))
    assert ours.inertia_ == pytest.approx(KMeans(3, n_init=10, random_state=0).fit(X).inertia_, rel=0.01)
    assert ours.inertia_ == pytest.approx(np.square(X - ours.cluster_centers_[ours.labels_]).sum(), rel=1e-4)


@EACH
def test_partial_fit_over_small_batches_comes_close_to_fit(estimator, X, y):
    online = clone(estimator)
    classes = {"classes": [0, 1, 2]} if isinstance(online, BigsClassifier) else {}
    for rows in np.split(np.arange(len(X)), [100, 101, 103, *range(200, 2000, 200)]):
        online.partial_fit(X[rows], y[rows], **classes)
    assert online.score(X, y) == pytest.approx(clone(estimator).fit(X, y).score(X, y), rel=0.05)


@EACH
def test_a_pickled_estimator_goes_on_as_the_original_does(estimator, X, y):
    original = clone(estimator).fit(X[:1000], y[:1000])
    copy = pickle.loads(pickle.dumps(original))
    for each in (original, copy):
        each.partial_fit(sparse.csc_matrix(X[1000:]), y[1000:])
    np.testing.assert_array_equal(copy.predict(X), original.predict(sparse.coo_array(X)))


def test_partial_fit_can_begin_with_one_class_and_refuses_an_unannounced_one():
    classifier = BigsClassifier().partial_fit([[1.0], [2.0]], ["b", "b"], classes=["a", "b", "c"])
    assert classifier.predict_proba([[1.0]]).argmax() == 1
    with pytest.raises(ValueError, match="'d'"):
        classifier.partial_fit([[1.0]], ["d"])


def test_partial_fit_refuses_to_balance_classes_by_one_batch():
    with pytest.raises(ValueError, match="class_weight"):
        BigsClassifier(class_weight="balanced").partial_fit([[1.0], [2.0]], [0, 1], classes=[0, 1])


def test_a_batch_that_misses_a_cluster_leaves_its_centroid_alone():
    _, X, y = CASES["k-means"]
    online = BigsKMeans(3).partial_fit(X)
    before = online.cluster_centers_
    np.testing.assert_allclose(online.partial_fit(X[y == 0][:20]).cluster_centers_, before, atol=1)


def test_a_grid_search_over_a_pipeline():
    X, y = load_iris(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), BigsClassifier())
    search = GridSearchCV(pipeline, {"bigsclassifier__alpha": np.array([10, 0.001])}, cv=3).fit(X, y)
    assert search.best_params_ == {"bigsclassifier__alpha": 0.001}
    assert search.best_score_ > 0.94
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X.columns)


def test_unix_times_keep_their_seconds_and_a_missing_one_is_the_mean():
    seconds = np.arange(100.0)
    regressor = BigsRegressor(standardize=True).fit(pd.DataFrame({"t": 1.7e9 + seconds}), seconds)
    assert regressor.predict(pd.DataFrame({"t": [1.7e9 + 3, np.nan]})) == pytest.approx([3, 49.5], abs=0.1)


def test_repeated_sparse_entries_are_summed_and_the_callers_matrix_is_untouched():
    X = sparse.csr_array(([1.0, 2.0, 5.0], [1, 1, 0], [0, 2, 3]), shape=(2, 3))
    assert sorted(BigsKMeans(2).fit(X).cluster_centers_.round(4).tolist()) == [[0, 3, 0], [5, 0, 0]]
    assert X.data.tolist() == [1, 2, 5]


def test_threads_do_not_change_the_result():
    _, X, y = CASES["classifier"]
    one, two = (BigsClassifier(keys={"numberOfPartitions": 3}, n_threads=n).fit(X, y) for n in (1, 2))
    np.testing.assert_array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize(
    ("parameters", "value", "message"),
    [
        ({"loss": "logistic"}, 1, "one of log_loss"),
        ({"alpha": -1}, 1, "alpha"),
        ({"class_weight": "equal"}, 1, "class_weight must be"),
        ({"class_weight": {"0": 2}}, 1, "not among the classes"),
        ({"class_weight": {0: -2}}, 1, "class_weight has -2"),
        ({"class_weight": {0: 0, 1: 0}}, 1, "weight of zero"),
        ({"n_threads": 0}, 1, "n_threads"),
        ({"keys": {"stepsize": 1}}, 1, "stepSize"),
        ({"keys": {"Sgd.positiveClass": 0}}, 1, "cannot have Sgd.positiveClass"),
        ({}, np.inf, "infinity"),
        ({}, 1e39, "too large"),
    ],
)
def test_bad_input_is_a_value_error(parameters, value, message):
    with pytest.raises(ValueError, match=message):
        BigsClassifier(**parameters).fit([[0.0], [value]], [0, 1])
