import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import logsumexp

from bigs.modules.learning.sgd import functions
from tests.fit.fitting import fit
from tests.fit.named_cases import LOSSES
from tests.fit.samples import blobs, features, labels, with_ones

X = features(60, 4)
GAMMA = 0.3


def differences(cost, w, h=1e-6):
    nudges = h * np.eye(w.size).reshape(-1, *w.shape)
    return np.reshape([(cost(w + nudge) - cost(w - nudge)) / (2 * h) for nudge in nudges], w.shape)


def penalty_key(name):
    return "parameter1" if name == "example" else "regularization"


def test_every_linear_cost_function_has_a_definition_here():
    assert set(LOSSES) == set(functions.__all__) - {"KmeansCostFunction", "AutoCostFunction"}


@pytest.mark.parametrize("name", LOSSES)
def test_a_classs_cost_is_its_definition_and_its_gradient_is_the_slope(name):
    kind, loss = LOSSES[name]
    algorithm = getattr(functions, name).with_values({penalty_key(name): GAMMA, "l1Ratio": 0.25})
    w = np.array([0.9, -1.4, 0.6, 1.0, 0.5])
    for x, y in zip(with_ones(X), labels(X, kind), strict=True):
        penalty = GAMMA * (0.25 * np.abs(w).sum() + 0.75 * w @ w / 2)
        assert algorithm.get_cost(x, y, w) == pytest.approx(loss(w @ x, y) + penalty)
        slope = differences(lambda v, x=x, y=y: algorithm.get_cost(x, y, v), w)
        np.testing.assert_allclose(algorithm.get_cost_gradient(x, y, w), slope, atol=1e-4)


def test_the_k_means_class_has_the_slope_of_its_cost():
    algorithm, w = functions.KmeansCostFunction.with_values({"numberOfCentroids": 3}), X[:3].T / 2
    for x in X[:20]:
        assert algorithm.get_cost(x, 0, w) == pytest.approx(min(np.sum((x - c) ** 2) for c in w.T) / 2)
        slope = differences(lambda v, x=x: algorithm.get_cost(x, 0, v), w)
        np.testing.assert_allclose(algorithm.get_cost_gradient(x, 0, w), slope, atol=1e-6)


def assert_steps_down(cost, x, y, start, **keys):
    """One batch of every row, by the kernel and by exact descent, over which the cost is recorded."""
    w = start.parameters
    for batching in ({"batchSize": len(X), "sampling": "sequential"}, {"batchSize": "all", "partitions": 7}):
        stepped = fit(x, y, initialModel=start, stepSize=0.5, **keys, **batching)
        np.testing.assert_allclose((w - stepped.parameters) / 0.5, differences(cost, w), atol=2e-5)
        recorded = [value for _, value in stepped.setting["costs"]]
        assert recorded == pytest.approx([cost(w), cost(stepped.parameters)], rel=1e-5)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("name", LOSSES)
def test_training_steps_down_the_slope_of_the_mean_cost(name, form):
    kind, loss = LOSSES[name]
    y, keys = labels(X, kind), {"costFunction": name, penalty_key(name): GAMMA}
    start = fit(form(X), y, stepSize=0.1, **keys)
    assert_steps_down(
        lambda w: loss(with_ones(X) @ w, y).mean() + GAMMA * w @ w / 2, form(X), y, start, **keys
    )


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("class_weight", ["none", "balanced"])
@pytest.mark.parametrize("multiclass", ["multinomial", "ova"])
def test_several_classes_step_down_the_slope_too(multiclass, class_weight, form):
    y = labels(X, "three")
    weights = (len(y) / 3 / np.bincount(y))[y] if class_weight == "balanced" else 1
    is_own = np.eye(3, dtype=bool)[y]

    def cost(w):
        z = with_ones(X) @ w
        each = logsumexp(z, axis=1) - z[is_own]
        if multiclass == "ova":
            each = np.logaddexp(0, np.where(is_own, -z, z)).sum(axis=1)
        return np.mean(weights * each) + GAMMA * np.sum(w[:-1] ** 2) / 2

    keys = {"costFunction": "LogRegressionCostFunction", "multiclass": multiclass, "regularization": GAMMA}
    keys |= {"classWeight": class_weight, "penalizeBias": False}
    assert_steps_down(cost, form(X), y, fit(form(X), y, stepSize=0.1, **keys), **keys)


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
def test_centroids_step_down_the_slope_too(form):
    x, keys = blobs([[0, 0], [3, 0], [0, 3]], 20, spread=1), {"costFunction": "KmeansCostFunction"}
    keys["numberOfCentroids"] = 3

    def cost(w):
        return np.square(x[:, :, None] - w).sum(axis=1).min(axis=1).mean() / 2

    assert_steps_down(cost, form(x), None, fit(form(x), stepSize=0.01, **keys), **keys)
