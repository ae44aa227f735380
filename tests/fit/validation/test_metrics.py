import numpy as np
import pytest
from sklearn import metrics

from tests.fit.fitting import fit
from tests.fit.samples import features, labels, with_ones

X, TEST = features(200, 4), features(500, 4, seed=3)
LOGISTIC = {"costFunction": "LogRegressionCostFunction", "stepSize": 0.05}


def scored(trained, x, y):
    """By partitions and blocks, so that the tallies are merged."""
    return fit(x, y, partitions=3, block_rows=len(x) // 70 + 1, proc="SgdPredict", model=trained).setting


def means(spreads):
    return {name: spread["mean"] for name, spread in spreads.items()}


def from_classes(y, predicted):
    return {
        "accuracy": metrics.accuracy_score(y, predicted),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, predicted),
        "f1": metrics.f1_score(y, predicted, average="binary" if len(set(y)) == 2 else "macro"),
    }


def from_probabilities(y, p):
    auc = metrics.roc_auc_score(y, p[:, 1] if p.shape[1] == 2 else p, multi_class="ovr")
    precision = metrics.average_precision_score(y, p[:, 1] if p.shape[1] == 2 else p)
    return {"auc": auc, "log_loss": metrics.log_loss(y, p), "average_precision": precision}


@pytest.mark.parametrize("x", [TEST, TEST.round()], ids=["distinct scores", "tied scores"])
@pytest.mark.parametrize("kind", ["two", "three"])
def test_a_classifiers_metrics_and_baseline_are_scikit_learns(kind, x):
    trained, y = fit(X, labels(X, kind), **LOGISTIC), labels(TEST, kind)
    setting, predicted = scored(trained, x, y), trained.public.predict(x)
    expected = from_classes(y, predicted) | from_probabilities(y, trained.public.predict_proba(x))
    assert means(setting["metrics"]) == pytest.approx(expected)
    assert setting["confusion"] == metrics.confusion_matrix(y, predicted).tolist()

    classes, counts = np.unique(labels(X, kind), return_counts=True)
    guesses, shares = np.full(len(y), classes[counts.argmax()]), np.tile(counts / len(X), (len(y), 1))
    assert means(setting["baseline"]) == pytest.approx(
        from_classes(y, guesses) | from_probabilities(y, shares)
    )


@pytest.mark.parametrize("kind", ["two", "three"])
def test_without_probabilities_margins_give_the_auc_and_there_is_no_log_loss(kind):
    trained, y = fit(X, labels(X, kind), costFunction="HingeCostFunction", stepSize=0.05), labels(TEST, kind)
    truth = y if kind == "two" else np.eye(3)[y]
    found = means(scored(trained, TEST, y)["metrics"])
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(truth, with_ones(TEST) @ trained.parameters))
    assert "log_loss" not in found


def test_the_roc_curve_lies_on_scikit_learns():
    trained, y = fit(X, labels(X, "two"), **LOGISTIC), labels(TEST, "two")
    ours = np.transpose(scored(trained, TEST, y)["roc"]["1"])
    theirs = np.transpose(
        metrics.roc_curve(y, with_ones(TEST) @ trained.parameters, drop_intermediate=False)[:2]
    )
    assert np.abs(ours[:, None] - theirs).sum(axis=2).min(axis=1).max() < 1e-4
    assert ours[[0, -1]].tolist() == [[0, 0], [1, 1]]


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"stepSize": "auto", "regularization": 1000},
        {"costFunction": "ModifiedHuberCostFunction", "stepSize": 0.01},
    ],
)
@pytest.mark.parametrize("kind", ["two", "three"])
def test_binned_scores_keep_the_auc_even_when_they_huddle(kind, keys, monkeypatch):
    trained = fit(X, labels(X, kind), **LOGISTIC | keys)
    x = features(20_000, 4, seed=4)
    y = labels(x, kind)
    exact = scored(trained, x, y)["metrics"]["auc"]["mean"]
    monkeypatch.setattr("bigs.fit.validation.metrics.EXACT_SCORES", 100)
    binned = scored(trained, x, y)["metrics"]["auc"]["mean"]
    assert 0 < abs(binned - exact) < 1e-4


def test_a_table_of_one_class_has_no_auc():
    y = labels(TEST, "two")
    found = scored(fit(X, labels(X, "two"), **LOGISTIC), TEST[y > 0], y[y > 0])["metrics"]
    assert set(found) == {"accuracy", "balanced_accuracy", "f1", "log_loss"}


@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_regressors_metrics_and_baseline_are_scikit_learns(offset):
    def expected(predicted):
        return {
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "mae": metrics.mean_absolute_error(y, predicted),
            "r2": metrics.r2_score(y, predicted),
        }

    known, y = labels(X, "number") + offset, labels(TEST, "number") + offset
    trained = fit(X, known, costFunction="SquaredCostFunction")
    setting = scored(trained, TEST, y)
    assert means(setting["metrics"]) == pytest.approx(expected(trained.public.predict(TEST)))
    assert means(setting["baseline"]) == pytest.approx(expected(np.full(len(y), known.mean())), abs=1e-6)


@pytest.mark.parametrize("value", [0.1, 1 / 3, 7.7, 123.456])
def test_a_constant_label_has_no_r2(value):
    trained = fit(X, labels(X, "number"), costFunction="SquaredCostFunction", stepSize=0.01)
    assert set(scored(trained, TEST, np.full(len(TEST), value))["metrics"]) == {"rmse", "mae"}


def test_the_mean_cost_of_clusters_is_half_the_mean_squared_distance():
    trained = fit(X, proc="OnlineKmeans", numberOfCentroids=3)
    distances = metrics.pairwise_distances_argmin_min(TEST, trained.parameters.T)[1]
    silhouette = metrics.silhouette_score(TEST, trained.public.predict(TEST))
    assert means(scored(trained, TEST, None)["metrics"]) == pytest.approx(
        {"mean_cost": np.mean(distances**2) / 2, "silhouette": silhouette}
    )
