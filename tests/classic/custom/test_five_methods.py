import inspect
import math

import numpy as np
import pytest
import scipy.sparse

from bigs.classic.custom.running import Methods, how_it_runs
from bigs.errors import BigsError, DivergedError
from bigs.kernels.layout import SparseRows, new_rule
from bigs.modules.learning.sgd import SgdAlgorithm

pytestmark = pytest.mark.filterwarnings("error")

RANDOM = np.random.default_rng(0)
DENSE = (RANDOM.normal(size=(11, 3)) * RANDOM.integers(0, 2, (11, 3))).astype(np.float32)
CSR = scipy.sparse.csr_array(DENSE)
SPARSE = SparseRows(CSR.indptr.astype(np.int64), CSR.indices.astype(np.uint32), CSR.data)
Y, WEIGHTS, W = RANDOM.normal(size=11), RANDOM.integers(0, 3, 11) / 2, RANDOM.normal(size=(4, 1))
ORDER = RANDOM.permutation(11).astype(np.uint32)


class Ridge(SgdAlgorithm):
    """With w as a column, and methods that spoil their arguments."""

    gamma = 0.5
    fault = 0
    mode = "ridge"

    @property
    def penalty(self):
        return self.gamma if self.mode == "ridge" else 0.0

    def predict_annotation(self, x, w):
        return x @ w.ravel()

    def get_cost_gradient(self, x, y, w):
        if self.fault == 1:
            x[0] = x[len(x)]
        if self.fault == 2:
            return w[1:].copy()
        x *= self.predict_annotation(x, w) - y
        w *= self.penalty
        return x.reshape(-1, 1) + w

    def get_cost(self, x, y, w):
        return (self.predict_annotation(x, w) - y) ** 2 / 2


class SlowRidge(Ridge):
    def predict_annotation(self, x, w):
        return math.fsum(x * w.ravel())


each_class = pytest.mark.parametrize("cls", [Ridge, SlowRidge])
each_storage = pytest.mark.parametrize("rows", [DENSE, SPARSE], ids=["dense", "sparse"])


def test_one_class_is_compiled_and_the_other_is_not():
    assert "Ridge is compiled" in how_it_runs(Ridge(), W)
    assert "is interpreted, which is slower, because numba cannot use math.fsum" in how_it_runs(
        SlowRidge(), W
    )


@each_class
@each_storage
@pytest.mark.parametrize("batch", [1, 4])
@pytest.mark.parametrize("weights", [WEIGHTS, np.empty(0)], ids=["weighted", "plain"])
def test_descent_follows_the_formula(cls, rows, batch, weights):
    x, expected, iterates = np.column_stack([DENSE, np.ones(11)]), W.ravel(), []
    for t, first in enumerate(range(0, 11, batch)):
        chosen = ORDER[first : first + batch]
        gradients = (x[chosen] @ expected - Y[chosen])[:, None] * x[chosen] + 0.25 * expected
        gradients *= weights[chosen, None] if len(weights) else 1
        expected = expected - 0.1 / math.sqrt(1 + t) * gradients.mean(axis=0)
        iterates.append(expected)

    w, total, rule = W.copy(), np.ones_like(W), new_rule(step=0.1, decay=1, power=0.5, average_from=2)
    Methods(cls.with_values({"gamma": 0.25}), 3, True).descend(rows, Y, ORDER, weights, batch, rule, w, total)
    np.testing.assert_allclose(w.ravel(), expected, rtol=1e-12)
    np.testing.assert_allclose(total.ravel(), 1 + sum(iterates[1:]), rtol=1e-12)
    assert (rule["updates"], rule["averaged"]) == (len(iterates), len(iterates) - 1)


@each_class
@each_storage
@pytest.mark.parametrize("fit_bias", [True, False])
def test_sums_costs_and_predictions_follow_the_formula(cls, rows, fit_bias):
    x, w = np.column_stack([DENSE, np.ones(11)])[:, : 3 + fit_bias], W[: 3 + fit_bias].copy()
    w.flags.writeable = False
    methods, z = Methods(cls(), 3, fit_bias), (x @ w).ravel()
    np.testing.assert_allclose(methods.predictions(rows, w), z)
    np.testing.assert_allclose(methods.costs(rows, Y, w), (z - Y) ** 2 / 2)
    expected = (WEIGHTS * (z - Y)) @ x + WEIGHTS.sum() * 0.5 * w.ravel()
    np.testing.assert_allclose(methods.gradient_sum(rows, Y, WEIGHTS, w), expected[:, None])


@each_class
def test_a_fault_shows_the_users_line(cls):
    line = inspect.getsourcelines(Ridge.get_cost_gradient)[1]
    with pytest.raises(BigsError, match=rf"raised IndexError.*test_five_methods.py, line {line + 2},"):
        Methods(cls.with_values({"fault": 1}), 3, True).gradient_sum(DENSE, Y, WEIGHTS, W)
    with pytest.raises(
        BigsError, match=rf"shape of w, \(4, 1\), but returned the shape \(3, 1\).*line {line}"
    ):
        Methods(cls.with_values({"fault": 2}), 3, True).gradient_sum(DENSE, Y, WEIGHTS, W)


@each_class
def test_overflow_is_silent_divergence(cls):
    w = W.copy()
    try:
        Methods(cls(), 3, True).descend(DENSE, Y, ORDER, np.empty(0), 1, new_rule(step=1e200), w, np.empty(0))
    except DivergedError:
        w[:] = np.nan
    assert not np.isfinite(w).all()


def methods_of(**members):
    return Methods(type("Mine", (SgdAlgorithm,), members)(), 3, True)


@each_storage
def test_the_first_weights_come_from_samples_with_a_bias(rows):
    methods = methods_of(get_initial_parameters=lambda self, samples: samples.T)
    np.testing.assert_array_equal(methods.initial(rows), np.vstack([DENSE.T, np.ones(11)]))
    assert methods.initial(rows).flags.c_contiguous
    assert (methods_of().sample_size(), methods_of().initial(DENSE[:0]).tolist()) == (0, [0, 0, 0, 0])


def test_what_the_first_weights_would_leave_in_self_is_refused_if_it_is_read():
    def remember(self, samples):
        self.width = samples.shape[1]
        return np.zeros(self.width)

    assert len(methods_of(get_initial_parameters=remember).initial(DENSE)) == 4
    with pytest.raises(BigsError, match=r"sets self\.width and get_?[cC]ost reads it"):
        methods_of(get_initial_parameters=remember, get_cost=lambda self, x, y, w: self.width).initial(DENSE)


def test_wrong_results_say_what_is_wanted():
    with pytest.raises(BigsError, match="must return one number, but returned '1'"):
        methods_of(predict_annotation=lambda self, x, w: "1").predictions(DENSE, W)
    with pytest.raises(BigsError, match="must return an array of numbers, but returned None"):
        methods_of(get_initial_parameters=lambda self, samples: None).initial(DENSE)
    with pytest.raises(BigsError, match="a whole number, 0 or more, but returned -1"):
        methods_of(getNumberOfDataItemsToUseDuringParametersInitialization=lambda self: -1).sample_size()
    with pytest.raises(BigsError, match="has no method get_cost"):
        methods_of().costs(DENSE, Y, W)
