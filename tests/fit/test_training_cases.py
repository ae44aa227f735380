"""Small tables on which training has gone wrong for users."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_iris

import bigs
from bigs import BigsError
from tests.fit.fitting import fit, table
from tests.fit.samples import features, labels

LOGISTIC, SQUARED = {"costFunction": "LogRegressionCostFunction"}, {"costFunction": "SquaredCostFunction"}
X = features(60, 3)
Y = labels(X, "two")
MILLIONS = np.array([[1e6], [2e6], [3e6]]), np.array([1, 2, 3])


def job(**keys):
    return {"stage.01.proc": "Sgd", "stage.01.input.table": "t"} | {
        f"stage.01.{k}": v for k, v in keys.items()
    }


def test_a_job_that_diverges_says_what_to_change_and_stores_no_model(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n1e6,1\n2e6,2\n3e6,3\n")
    keys = job(**{"Sgd.costFunction": "SquaredCostFunction", "Sgd.iterations": 50})
    with bigs.Store(tmp_path / "bigs.db") as store:
        store.import_file(tmp_path / "t.csv", "t")
        with pytest.raises(
            BigsError, match=r'diverged in iteration 1 with stepSize 0.01. Column "x".*Remove stepSize'
        ):
            store.run(keys=keys | {"stage.01.Sgd.stepSize": 0.01})
        assert store.status(1)["state"] == "failed"
        with pytest.raises(BigsError, match="diverged"):
            store.model(1, 1)
        store.run(keys=keys)
        np.testing.assert_allclose(store.model(2).predict(tmp_path / "t.csv"), [1, 2, 3], atol=1e-3)


@pytest.mark.parametrize(
    "keys",
    [
        {"iterations": 1},
        {"average": True},
        {"batchSize": 2},
        {"batchSize": "all"},
        {"l1Ratio": 1},
        {"partitions": 3},
        {"iterations": "auto"},
        {"costFunction": "AdalineCostFunction"},
        {"costFunction": "SquaredHingeCostFunction"},
        {"costFunction": "KmeansCostFunction", "numberOfCentroids": 1, "stepSize": 5},
    ],
)
def test_every_kind_of_descent_notices_divergence(keys):
    with pytest.raises(BigsError, match="diverged"):
        fit(*MILLIONS, **SQUARED | {"stepSize": 0.01, "iterations": 50} | keys)


def test_a_bounded_loss_that_ends_worse_than_it_began_is_told():
    fitted = fit(X * 1000, np.resize([-1, 1], 60), stepSize=1, **LOGISTIC)
    assert "higher cost than it began with" in fitted.notes[0]


def test_a_negative_shrink_factor_is_refused_at_load_or_in_a_sweep_skipped(tmp_path):
    keys = {"Sgd.costFunction": "HingeCostFunction", "Sgd.stepSize": 1, "HingeCostFunction.regularization": 3}
    with bigs.Store(tmp_path / "bigs.db") as store, pytest.raises(BigsError, match="1 − ηγ negative"):
        store.load_job(keys=job(**keys))
    report = fit(X, Y, stepSize=[1, 0.01], regularization=3, **LOGISTIC).report
    assert "1 − ηγ negative" in report["settings"][0]["error"]
    assert report["best"] == 2


@pytest.mark.parametrize("keys", [{}, {"stepSize": 0.02, "iterations": 60}])
def test_rows_sorted_by_class_train_as_well_as_shuffled_ones(keys):
    x, y = load_iris(return_X_y=True)
    order = np.random.default_rng(0).permutation(150)
    from_sorted, from_shuffled = (
        np.mean(fit(table(x[rows], y[rows], 3, shuffle=True), **LOGISTIC, **keys).public.predict(x) == y)
        for rows in (np.arange(150), order)
    )
    assert from_sorted > max(from_shuffled - 0.03, 0.93)


def test_the_tuned_optimum_is_the_tables_and_not_the_mean_of_the_partitions():
    data, keys = table(np.array([[1.0], [2.0]]), np.array([0, 2]), 2), {"fitBias": False, "regularization": 0}
    assert fit(data, **SQUARED, **keys).parameters == pytest.approx([0.8, 0], abs=1e-4)
    averaged = fit(data, stepSize=0.1, instancesPerDataPartition=200, **SQUARED, **keys)
    assert averaged.parameters == pytest.approx([0.5, 0], abs=1e-4)


@pytest.mark.parametrize(
    "keys", [LOGISTIC, {"proc": "PassiveAggressiveClassifier"}, {"proc": "BernoulliNaiveBayes"}]
)
def test_one_class_only_is_a_clear_error(keys):
    with pytest.raises(BigsError, match='only one class, "a"'):
        fit(X, np.full(60, "a"), **keys)


def test_more_partitions_than_rows_become_fewer():
    fitted = fit(X[:5], [0, 1, 0, 1, 1], numberOfPartitions=9, stepSize=0.1, **LOGISTIC)
    assert fitted.setting["in_force"]["numberOfPartitions"] == 5
    assert "uses 5 partitions" in fitted.notes[0]


@pytest.mark.parametrize("value", [0, 0.1, 7, 3e9, np.nan])
@pytest.mark.parametrize(
    "keys",
    [
        LOGISTIC,
        {"costFunction": "PerceptronCostFunction"},
        {"stepSize": 0.1, "standardize": True, **LOGISTIC},
        {"proc": "PassiveAggressiveClassifier", "standardize": True},
    ],
)
def test_a_constant_column_has_weight_zero(keys, value):
    parameters = fit(np.c_[X, np.full(60, value)], Y, partitions=2, **keys).parameters
    assert parameters[3] == 0
    assert np.isfinite(parameters).all()


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("initialization", ["kmeans++", "samples", "random"])
@pytest.mark.parametrize(
    "keys",
    [
        {"proc": "OnlineKmeans"},
        {"costFunction": "KmeansCostFunction"},
        {"costFunction": "KmeansCostFunction", "stepSize": 0.1},
    ],
)
def test_three_centroids_on_two_distinct_points(keys, initialization, form):
    x = np.array([[20.0], [20], [20], [50]])
    fitted = fit(form(x), numberOfCentroids=3, initialization=initialization, **keys)
    assert np.isfinite(fitted.parameters).all()
    assert sorted(fitted.setting["cluster_sizes"]) == [0, 1, 3]
    assert "only 2 distinct points" in fitted.notes[0]


@pytest.mark.parametrize("partitions", [1, 4])
@pytest.mark.parametrize("initialization", ["kmeans++", "samples", "random"])
@pytest.mark.parametrize("copies", [1, 5])
def test_eleven_centroids_on_sixteen_points_leave_none_empty(copies, initialization, partitions):
    x = np.array(list(np.ndindex(4, 4)) * copies, float)
    fitted = fit(
        x, partitions=partitions, proc="OnlineKmeans", numberOfCentroids=11, initialization=initialization
    )
    sizes = np.bincount(fitted.public.predict(x), minlength=11)
    assert sizes.all()
    assert fitted.setting["cluster_sizes"] == sizes.tolist()
