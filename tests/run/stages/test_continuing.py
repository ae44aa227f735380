import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression, SGDClassifier

from bigs import BigsError
from tests.fit.fitting import fit
from tests.fit.samples import features, labels

X = features(121, 6, density=0.6)
Y, THREE = labels(X, "two"), labels(X, "three")
LOGISTIC = {"costFunction": "LogRegressionCostFunction", "regularization": 0.01}
TEXTBOOK = LOGISTIC | {"stepSize": 0.1}


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    "keys",
    [
        TEXTBOOK,
        LOGISTIC | {"method": "textbook"},
        LOGISTIC | {"schedule": "optimal", "sampling": "shuffle"},
        TEXTBOOK | {"schedule": "invscaling", "standardize": True, "penalizeBias": False},
        TEXTBOOK | {"sampling": "sequential", "instancesPerDataPartition": 17},
        TEXTBOOK | {"average": True, "l1Ratio": 0.5},
        TEXTBOOK | {"average": 130, "batchSize": 1},
        TEXTBOOK | {"average": True, "batchSize": "all", "schedule": "invscaling", "l1Ratio": 1},
        {"proc": "PassiveAggressiveClassifier", "aggressiveness": 1, "average": True},
        {"proc": "OnlineKmeans", "numberOfCentroids": 3},
        {"costFunction": "KmeansCostFunction", "numberOfCentroids": 3, "stepSize": 0.1, "average": True},
    ],
)
def test_two_iterations_and_then_three_are_five(keys, form):
    keys = keys | {"partitions": 3, "block_rows": 25}
    continued = fit(
        form(X), THREE, iterations=3, initialModel=fit(form(X), THREE, iterations=2, **keys), **keys
    )
    whole = fit(form(X), THREE, iterations=5, **keys)
    np.testing.assert_array_equal(continued.parameters, whole.parameters)
    assert continued.setting["costs"] == whole.setting["costs"][2:]


def test_new_rows_continue_the_schedule_as_partial_fit_does():
    keys = TEXTBOOK | {"schedule": "invscaling", "sampling": "sequential", "penalizeBias": False}
    continued = fit(X[50:], Y[50:], initialModel=fit(X[:50], Y[:50], **keys), **keys)
    peer = SGDClassifier("log_loss", alpha=0.01, learning_rate="invscaling", eta0=0.1, shuffle=False)
    peer.partial_fit(X[:50], Y[:50], classes=[-1, 1]).partial_fit(X[50:], Y[50:])
    np.testing.assert_allclose(continued.parameters, [*peer.coef_[0], *peer.intercept_], atol=1e-6)


def test_tuned_is_a_warm_start_toward_the_new_tables_optimum_with_the_old_scaling():
    old = X[:50] * 3 + 1
    continued = fit(X, Y, initialModel=fit(old, -Y[:50], **LOGISTIC), **LOGISTIC)
    peer = LogisticRegression(C=1 / (0.01 * len(X)), tol=1e-8).fit(X / old.std(axis=0), Y)
    np.testing.assert_allclose(
        continued.parameters, [*peer.coef_[0] / old.std(axis=0), *peer.intercept_], atol=0.05
    )


@pytest.mark.parametrize("keys", [{}, {"average": True, "standardize": True}, {"l1Ratio": 0.5}])
def test_new_categories_start_at_zero_and_old_weights_keep_their_columns(keys):
    def frame(colours):
        return pd.DataFrame({"colour": np.resize(colours, len(X)), "size": X[:, 1] * 5})

    first = fit(frame(["green", "red"]), Y, **TEXTBOOK | keys)
    idle = {"stepSize": 1e-30, "instancesPerDataPartition": 1, "initialModel": first}
    continued = fit(frame(["blue", "red", "pink"])[["size", "colour"]], Y, **TEXTBOOK | keys | idle)
    assert continued.public.features == ["colour=blue", "colour=green", "colour=pink", "colour=red", "size"]
    np.testing.assert_allclose(continued.parameters, np.insert(first.parameters, [0, 1], 0), atol=0.01)


def test_wider_sparse_rows_go_on_as_if_the_first_had_been_as_wide():
    keys, narrow = TEXTBOOK | {"average": True}, X[:50, :4]
    ends = [
        fit(csr_matrix(X), Y, initialModel=fit(csr_matrix(x), Y[:50], **keys), **keys).parameters
        for x in (narrow, np.pad(narrow, [(0, 0), (0, 2)]))
    ]
    np.testing.assert_array_equal(*ends)


def test_a_new_class_is_an_error_unless_it_was_listed():
    old, new = np.where(Y > 0, 6, 5), np.where(Y > 0, 6, 8)
    with pytest.raises(BigsError, match=r'"8".*"5", "6".*classes key'):
        fit(X, new, initialModel=fit(X, old, **TEXTBOOK), **TEXTBOOK)
    continued = fit(X, new, initialModel=fit(X, old, classes=[5, 6, 8], **TEXTBOOK), iterations=5, **TEXTBOOK)
    assert np.mean(continued.public.predict(X) == new) > 0.8


def test_a_later_table_may_have_one_class():
    first = fit(X, Y, **TEXTBOOK)
    assert fit(X[Y < 0], Y[Y < 0], initialModel=first, **TEXTBOOK).parameters[-1] < first.parameters[-1]


@pytest.mark.parametrize("keys", [{"stepSize": 0.1}, {"stepSize": 0.1, "batchSize": "all"}, {}])
def test_a_bias_cannot_be_dropped_silently(keys):
    with pytest.raises(BigsError, match="fitBias"):
        fit(X, Y, initialModel=fit(X, Y, **LOGISTIC), fitBias=False, **LOGISTIC, **keys)


@pytest.mark.parametrize(
    ("x", "keys", "message"),
    [
        (
            X,
            {"proc": "OnlineKmeans", "numberOfCentroids": 2},
            "is a linear model, but OnlineKmeans trains k-means",
        ),
        (X, {"costFunction": "SquaredCostFunction"}, "is a classifier"),
        (X, {"proc": "MultinomialNaiveBayes"}, "a model of its own"),
        (X, TEXTBOOK | {"positiveClass": -1}, "classes are"),
        (X[:, :4], TEXTBOOK, 'no column "5"'),
        (csr_matrix(X), TEXTBOOK, "data of the same form"),
    ],
)
def test_a_model_that_does_not_fit_is_refused(x, keys, message):
    with pytest.raises(BigsError, match=message):
        fit(x, Y, initialModel=fit(X, Y, **TEXTBOOK), **keys)


def test_yes_or_no_features_are_not_taken_for_numbers():
    with pytest.raises(BigsError, match="BernoulliNaiveBayes"):
        fit(X, Y, initialModel=fit(X, Y, proc="BernoulliNaiveBayes"), **TEXTBOOK)
