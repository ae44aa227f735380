from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans

from bigs import BigsError, Model
from bigs.classic.lloyd import Assigner
from bigs.data.csr import from_scipy
from bigs.fit.scans import Batch
from tests.fit.fitting import fit
from tests.fit.samples import blobs, features

ONLINE, SGD = {"proc": "OnlineKmeans"}, {"costFunction": "KmeansCostFunction"}
X = features(90, 9, density=0.6)


def starting_at(centroids):
    """A model whose centroids are these points, none of which has any rows behind it to speak of."""
    x = np.array(centroids, float)
    return fit(x, numberOfCentroids=len(x), stepSize=1e-30, **SGD)


def astray_at(centroids, folder):
    """The file of a model whose centroids no row has ever chosen."""
    Model(replace(starting_at(centroids).model, memory={})).save(folder / "astray")
    return str(folder / "astray")


def cost_of(x, centroids):
    return np.square(x[:, :, None] - centroids).sum(axis=1).min(axis=1).mean() / 2


def plain_pass(x, centroids, counts, step=None, batch=1):
    centroids, counts = centroids.copy(), counts.copy()
    for at in range(0, len(x), batch):
        rows = x[at : at + batch]
        nearest = np.square(rows[:, None] - centroids).sum(axis=2).argmin(axis=1)
        for k in set(nearest):
            counts[k] += np.sum(nearest == k)
            centroids[k] += (rows[nearest == k] - centroids[k]).sum(axis=0) * (
                step / len(rows) if step else 1 / counts[k]
            )
    return centroids, counts


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("keys", [SGD, ONLINE | {"hessian": False, "aggregation": "average"}])
def test_a_fixed_step_moves_the_nearest_centroid_and_partitions_are_averaged(keys, batch, form):
    keys = keys | {"numberOfCentroids": 4, "sampling": "sequential", "batchSize": batch, "partitions": 3}
    centroids = fit(form(X), stepSize=1e-30, iterations=1, **keys).parameters.T
    for _ in range(3):
        centroids = np.mean(
            [plain_pass(x, centroids, np.zeros(4), 0.1, batch)[0] for x in np.split(X, 3)], axis=0
        )
    np.testing.assert_allclose(
        fit(form(X), stepSize=0.1, iterations=3, **keys).parameters.T, centroids, atol=1e-5
    )


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("partitions", [1, 3])
def test_the_hessian_step_is_one_over_the_count_and_counts_weigh_the_merge(partitions, batch, form):
    keys = ONLINE | {"numberOfCentroids": 4, "sampling": "sequential", "batchSize": batch}
    first = fit(form(X), iterations=1, **keys)
    centroids, counts = first.parameters.T, first.model.memory["counts"]
    assert counts.sum() == len(X)
    for _ in range(2):
        ends = [plain_pass(x, centroids, counts / partitions, batch=batch) for x in np.split(X, partitions)]
        counts = sum(own for _, own in ends)
        centroids = sum(end * own[:, None] for end, own in ends) / counts[:, None]
    fitted = fit(form(X), initialModel=first, iterations=2, partitions=partitions, **keys)
    np.testing.assert_allclose(fitted.parameters.T, centroids, atol=1e-5)


def test_a_batch_of_all_the_rows_is_lloyds_algorithm():
    start = starting_at(X[:4])
    fitted = fit(
        X, partitions=3, initialModel=start, numberOfCentroids=4, batchSize="all", iterations=3, **ONLINE
    )
    lloyd = KMeans(4, init=start.parameters.T, n_init=1, max_iter=3, tol=0).fit(X)
    np.testing.assert_allclose(fitted.parameters.T, lloyd.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("form", [np.asarray, lambda x: from_scipy(csr_matrix(x))])
@pytest.mark.parametrize("rows", [1, 64, 150])
def test_cluster_sums_are_those_of_numpy_with_each_row_times_its_factor(rows, form):
    x, centroids = features(rows, 9, density=0.6).astype(np.float32), 0.5 * X[:5].astype(float)
    counts, weights = (np.arange(rows) + 1.0) % 3, np.linspace(0.1, 2, rows)
    sums = Assigner(centroids).add(Batch(form(x), np.zeros(rows), counts, weights))
    squared = np.square(x[:, None] - centroids).sum(axis=2)
    members = np.eye(5)[squared.argmin(axis=1)].T * counts * weights
    np.testing.assert_allclose(np.c_[sums.totals, sums.sizes], members @ np.c_[x, np.ones(rows)], atol=1e-9)
    assert sums.loss == pytest.approx(squared.min(axis=1) @ (counts * weights) / 2, rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_the_defaults_end_where_lloyds_algorithm_stays_on_any_threads(form):
    x, keys = features(5000, 3), ONLINE | {"numberOfCentroids": 7, "tolerance": 0, "partitions": 3}
    one, two = (fit(form(x), threads=threads, **keys).parameters.T for threads in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one, KMeans(7, init=one, n_init=1, tol=0).fit(x).cluster_centers_, atol=1e-5)


def test_matching_saves_what_plain_averaging_ruins():
    # Each partition's first row takes the first centroid: to the left in one, to the right in the other.
    sides = np.concatenate([np.resize([-10, 10], 100), np.resize([10, -10], 100)])
    x = np.c_[sides, 1 + 0.1 * features(200, 1)]
    keys = ONLINE | {"numberOfCentroids": 2, "partitions": 2, "sampling": "sequential", "iterations": 1}
    keys["initialModel"] = starting_at([[0, 1], [0, -1]])
    matched, averaged = (fit(x, aggregation=how, **keys) for how in ("hungarian", "average"))
    np.testing.assert_allclose(np.sort(matched.parameters[0]), [-10, 10], atol=0.3)
    assert cost_of(x, averaged.parameters) > 100 * cost_of(x, matched.parameters)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("initialization", ["kmeans++", "samples", "random"])
@pytest.mark.parametrize("keys", [ONLINE, SGD])
def test_the_defaults_end_within_a_hundredth_of_scikit_learn(keys, initialization, form):
    x = blobs([[0, 0, 1], [4, 0, 1], [0, 4, 1], [4, 4, 5]], 100, spread=1)
    fitted = fit(form(x), partitions=4, numberOfCentroids=4, initialization=initialization, **keys)
    cost = cost_of(x, fitted.parameters)
    assert cost < 1.01 * KMeans(4, n_init=5, random_state=0).fit(x).inertia_ / len(x) / 2
    assert fitted.setting["converged"]
    assert fitted.setting["costs"][-1][1] == pytest.approx(cost, rel=1e-5)
    assert fitted.setting["cluster_sizes"] == np.bincount(fitted.public.predict(form(x))).tolist()


@pytest.mark.parametrize("keys", [ONLINE, SGD, SGD | {"stepSize": 0.05, "iterations": 10, "average": True}])
def test_empty_clusters_are_reseeded(keys, tmp_path):
    x, astray = blobs([[0, 0], [5, 0], [0, 5]]), astray_at([[1, 1], [100, 100], [-100, 100]], tmp_path)
    fitted = fit(x, partitions=2, initialModel=astray, numberOfCentroids=3, **keys)
    assert fitted.setting["cluster_sizes"] == [60, 60, 60]


def test_many_empty_clusters_are_all_filled_even_in_one_iteration(tmp_path):
    astray = astray_at(1000 + features(30, 9), tmp_path)
    fitted = fit(X, initialModel=astray, numberOfCentroids=30, iterations=1, **ONLINE)
    assert min(fitted.setting["cluster_sizes"]) > 0


def test_restarts_find_what_one_seeding_misses():
    x = blobs(6 * np.array(list(np.ndindex(3, 2))), 20)
    keys = ONLINE | {"numberOfCentroids": 6, "initialization": "samples", "seed": [0, 1, 2, 3]}
    once, often = (
        [setting["costs"][-1][1] for setting in fit(x, restarts=restarts, **keys).report["settings"]]
        for restarts in (1, 30)
    )
    assert max(often) < 0.1 < 1 < max(once)


@pytest.mark.parametrize("initialization", ["kmeans++", "random"])
def test_centroids_are_in_the_files_units(initialization):
    centres = np.array([[1.7e9, 0.001], [1.7e9 + 50, 0.005]])
    x = np.repeat(centres, 50, axis=0) + features(100, 2) * [1, 1e-4]
    fitted = fit(x, numberOfCentroids=2, standardize=True, initialization=initialization, **ONLINE)
    np.testing.assert_array_less(np.abs(np.sort(fitted.parameters).T - centres), [[0.5, 5e-5]] * 2)


def test_a_model_goes_on_only_with_its_own_count_of_centroids():
    with pytest.raises(BigsError, match="has 4 centroids"):
        fit(X, initialModel=starting_at(X[:4]), numberOfCentroids=3, **ONLINE)


def test_a_step_that_the_hessian_overrules_is_told():
    assert not fit(X, numberOfCentroids=2, **ONLINE).notes
    assert "set hessian: false" in fit(X, numberOfCentroids=2, stepSize=0.1, **ONLINE).notes[0]
