"""Textbook SGD against the algorithm of Zinkevich et al. (2010), written out in NumPy."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import expit

from tests.fit.fitting import fit, table
from tests.fit.samples import features, labels, with_ones

ROWS, STEP, GAMMA = 90, 0.1, 0.05
X = features(ROWS, 19, density=0.5)
Y = labels(X, "two")
LOGISTIC = {"costFunction": "LogRegressionCostFunction", "stepSize": STEP, "regularization": GAMMA}


def plain_sgd(orders, batch=1, step=lambda t: STEP, average=False):
    """`orders[iteration][partition]` are the rows in the order in which they are drawn."""
    x, w, done, iterates = with_ones(X), np.zeros(X.shape[1] + 1), 0, []
    for iteration in orders:
        ends = []
        for order in iteration:
            v, t = w, done
            for at in range(0, len(order), batch):
                rows = order[at : at + batch]
                slopes = -Y[rows] * expit(-Y[rows] * (x[rows] @ v))
                v, t = v - step(t) * (slopes @ x[rows] / len(rows) + GAMMA * v), t + 1
                iterates.append(v)
            ends.append(v)
        w, done = np.mean(ends, axis=0), t
    return np.mean(iterates, axis=0) if average else w


def drawn_orders(tmp_path, monkeypatch, rows, layout, **keys):
    """The rows that a job draws, as a user's class sees them on a table whose label is the row's number."""
    (tmp_path / "witness.py").write_text(WITNESS.format(log=str(tmp_path / "log")))
    monkeypatch.chdir(tmp_path)
    data = table(np.ones((rows, 1)), np.arange(rows), **layout, labelType="number")
    fit(data, costFunction="witness.Witness", stepSize=1, **keys)
    seen = np.loadtxt(tmp_path / "log", dtype=int)
    (tmp_path / "log").unlink()
    return seen.reshape(keys["iterations"], layout["partitions"], -1)


WITNESS = """
import numpy as np
from bigs.modules.learning.sgd import SgdAlgorithm

class Witness(SgdAlgorithm):
    def get_cost_gradient(self, x, y, w):
        with open({log!r}, "a") as log:
            print(int(y), file=log)
        return np.zeros_like(w)

    def predict_annotation(self, x, w):
        return 0.0
"""


@pytest.fixture
def draw(tmp_path, monkeypatch):
    return lambda rows=ROWS, *, layout, **keys: drawn_orders(tmp_path, monkeypatch, rows, layout, **keys)


@pytest.mark.parametrize("instances", [None, 11, 100])
@pytest.mark.parametrize("layout", [{"partitions": 1}, {"partitions": 3, "block_rows": 13}])
@pytest.mark.parametrize("sampling", ["replacement", "shuffle", "sequential"])
def test_the_kernels_agree_with_numpy_on_the_rows_drawn(draw, sampling, layout, instances):
    keys = {"sampling": sampling, "iterations": 3, "seed": 5}
    keys |= {"instancesPerDataPartition": instances} if instances else {}
    orders, size = draw(layout=layout, **keys), ROWS // layout["partitions"]
    assert orders.shape[2] == (instances or size)
    assert (orders // size == np.arange(layout["partitions"])[:, None]).all()
    for rows in (X, csr_matrix(X)):
        np.testing.assert_allclose(
            fit(rows, Y, **layout, **keys, **LOGISTIC).parameters, plain_sgd(orders), atol=2e-6
        )


BLOCKS = {"partitions": 2, "block_rows": 13}


def test_sequential_sampling_goes_on_where_it_stopped(draw):
    orders = draw(layout=BLOCKS, sampling="sequential", iterations=4, instancesPerDataPartition=20)
    np.testing.assert_array_equal(orders[:, 1].ravel(), 45 + np.arange(80) % 45)


def test_a_shuffle_takes_each_row_once_and_is_new_each_pass(draw):
    orders = draw(layout=BLOCKS, sampling="shuffle", iterations=2, instancesPerDataPartition=90)
    passes = (orders % 45).reshape(8, 45)
    assert (np.sort(passes) == np.arange(45)).all()
    assert len(np.unique(passes, axis=0)) == 8


def test_the_default_draws_uniformly_with_replacement(draw):
    orders = draw(layout=BLOCKS, iterations=60)
    assert np.mean([len(set(order)) / 45 for order in orders[:, 0]]) == pytest.approx(1 - 1 / np.e, abs=0.03)
    counts = np.bincount(orders.ravel(), minlength=ROWS)
    assert 50 < np.sum((counts - 60) ** 2 / 60) < 140  # χ² of 88 degrees of freedom


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize(
    ("keys", "plain"),
    [
        ({"batchSize": 4}, {"batch": 4}),
        ({"batchSize": 1000}, {"batch": 1000}),
        ({"average": True}, {"average": True}),
        ({"schedule": "optimal"}, {"step": lambda t: STEP / (1 + STEP * GAMMA * t)}),
        (
            {"schedule": "invscaling", "batchSize": 7, "average": True},
            {"step": lambda t: STEP / np.sqrt(1 + t), "batch": 7, "average": True},
        ),
    ],
)
def test_batches_schedules_and_averages_go_on_across_merges(keys, plain, form):
    fitted = fit(form(X), Y, partitions=3, sampling="sequential", iterations=4, **LOGISTIC, **keys)
    expected = plain_sgd([np.arange(ROWS).reshape(3, -1)] * 4, **plain)
    np.testing.assert_allclose(fitted.parameters, expected, atol=2e-6)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("partitions", [1, 7])
def test_batch_descent_is_exact_whatever_the_partitions(partitions, average):
    keys = {"batchSize": "all", "iterations": 20, "average": average}
    fitted = fit(X, Y, partitions=partitions, block_rows=8, **LOGISTIC, **keys)
    expected = plain_sgd([[np.arange(ROWS)]] * 20, batch=ROWS, average=average)
    np.testing.assert_allclose(fitted.parameters, expected, atol=1e-6)


def test_number_of_partitions_overrides_the_tables():
    fitted = fit(X, Y, partitions=2, numberOfPartitions=4, sampling="sequential", **LOGISTIC)
    np.testing.assert_allclose(fitted.parameters, plain_sgd([np.array_split(np.arange(ROWS), 4)]), atol=2e-6)


def test_only_the_seed_changes_the_bits():
    first, threaded, reseeded = (
        fit(X, Y, partitions=4, iterations=2, **LOGISTIC, **keys).parameters
        for keys in ({}, {"threads": 3, "seed": 0}, {"seed": 1})
    )
    np.testing.assert_array_equal(first, threaded)
    assert not np.allclose(first, reseeded)
