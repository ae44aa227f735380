"""Each part of the tuned solver, against NumPy or scikit-learn, or by the passes that it saves."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Lasso

from benchmarks.jobs import cost_function
from benchmarks.optimum import Objective
from bigs.fit.convex import convergence, hessian, table_cost, weights
from bigs.fit.convex.proximal import minimise_with_l1
from tests.fit.fitting import fit
from tests.fit.test_honest_convergence import ill_conditioned, made, sparse, wide


def calls_of(monkeypatch, owner, name):
    """Fills with the arguments and the result of each call."""
    calls, function = [], getattr(owner, name)

    def recorded(*arguments):
        calls.append((arguments, function(*arguments)))
        return calls[-1][1]

    monkeypatch.setattr(owner, name, recorded)
    return calls


def unscaled_fit(x, y, loss, gamma, l1_ratio=0.0, **keys):
    return fit(x, y, standardize=False, **cost_function(loss, gamma, l1_ratio), **keys)


def centred(random):
    x = random.standard_normal((300, 5))
    return x - x.mean(axis=0), x


@pytest.mark.parametrize(("gamma", "l1_ratio"), [(1.0, 0.0), (0.1, 0.5), (0.1, 1.0)])
def test_the_duality_gap_is_never_below_the_true_gap(monkeypatch, gamma, l1_ratio):
    calls = calls_of(monkeypatch, table_cost, "duality_gap")
    x, y = made(centred, "Squared", 0)
    unscaled_fit(x, y, "Squared", gamma, l1_ratio)
    objective = Objective("Squared", x, y, gamma, l1_ratio)
    least = objective(objective.optimum())
    gaps, bounds = np.array([(point.cost - least, bound) for (_, point, _), bound in calls]).T
    assert gaps[0] > 1e-5
    assert (bounds >= gaps - 1e-7).all()


def test_the_newton_decrement_is_four_times_the_gap_of_a_quadratic(monkeypatch):
    calls = calls_of(monkeypatch, table_cost, "duality_gap")
    x, y = made(ill_conditioned, "Squared", 0)
    unscaled_fit(x, y, "Squared", 1e-2)
    objective, design = Objective("Squared", x, y, 1e-2), np.c_[x, np.ones(len(x))]
    slope = design.T @ -y / len(y)  # at weights of zero
    bound = convergence.newton_decrement(calls[0][0][0], slope[None], (design.T @ design / len(y))[None])
    assert bound == pytest.approx(4 * (objective(np.zeros(7)) - objective(objective.optimum())), rel=1e-4)


def test_conjugate_gradients_bound_the_gap_after_every_product(monkeypatch):
    calls = calls_of(monkeypatch, table_cost, "duality_gap")
    x, y = made(ill_conditioned, "Squared", 0)
    unscaled_fit(x, y, "Squared", 1e-2)
    convex, point, preconditioner = calls[0][0]
    at = convex, point, preconditioner.on(np.ones((1, 7), bool), None)
    objective, design = Objective("Squared", x, y, 1e-2), np.c_[x, np.ones(len(x))]
    if convex.problem.scaling.shift.any():
        design[:, :-1] -= convex.problem.scaling.shift
    gap = point.cost - objective(objective.optimum())
    solver = convergence.ConjugateGradients.begin(*at)
    for _ in range(3):
        assert solver.gap(*at) >= gap > 1e-5
        solver = solver.after(solver.search @ design.T @ design / len(y), *at)
    assert solver.gap(*at) == pytest.approx(4 * gap, rel=0.01)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_measured_hessian_is_numpys(monkeypatch, classes):
    measured = calls_of(monkeypatch, table_cost, "pinned")
    points = calls_of(monkeypatch, table_cost, "duality_gap")
    monkeypatch.setattr(table_cost, "_SOFTMAX_DAMPING", 0.0)
    x, y = made(centred, "LogRegression", 0, classes)
    unscaled_fit(x, y, "LogRegression", 1e-2)
    design = np.c_[x, np.ones(len(x))]
    z = design @ points[0][0][1].weights.T
    shares = expit(z) if classes == 2 else softmax(z, axis=1)
    between = shares[:, :, None] * (np.eye(z.shape[1]) - shares[:, None, :])
    expected = np.einsum("rab,ri,rj->aibj", between, design, design) / len(x)
    assert measured[0][0][0].products == pytest.approx(expected.reshape(1, 6 * z.shape[1], -1), abs=1e-5)


def test_the_proximal_step_is_scikit_learns_lasso():
    random = np.random.default_rng(0)
    x = random.standard_normal((200, 1)) + 0.05 * random.standard_normal((200, 12))
    x /= np.sqrt(np.square(x).mean(axis=0))
    y = x @ random.normal(0, 3, 12)
    lasso = Lasso(3e-3, fit_intercept=False, tol=1e-12, max_iter=10**6).fit(x, y).coef_
    ours = minimise_with_l1(x.T @ x / 200, -x.T @ y / 200, np.zeros(12), np.full(12, 3e-3))
    assert 1 < np.count_nonzero(lasso) < 12
    assert ours == pytest.approx(lasso, abs=1e-5)


@pytest.mark.parametrize("loss", ["Squared", "LogRegression"])
def test_the_best_constant_is_the_mean_or_the_log_odds(monkeypatch, loss):
    calls = calls_of(monkeypatch, weights, "baseline_of")
    x, y = made(centred, "Squared", 0)
    y = y + 50 if loss == "Squared" else 1 * (y > 2)
    unscaled_fit(x, y, loss, 1e-2)
    best = y.mean() if loss == "Squared" else np.log(y.mean() / (1 - y.mean()))
    assert calls[0][1].biases == pytest.approx([best], rel=1e-4)


def test_the_line_search_never_lets_a_smooth_cost_rise(monkeypatch):
    monkeypatch.setattr(hessian, "MAX_DENSE_FEATURES", 0)  # L-BFGS overshoots more often than Newton
    x, y = made(ill_conditioned, "Squared", 0)
    costs = [cost for _, cost in unscaled_fit(x, y, "Squared", 1e-4, iterations=30).setting["costs"]]
    assert np.diff(costs).max() <= 1e-6 * costs[0]


def test_a_proof_by_conjugate_gradients_rests_on_a_gradient_in_float64(monkeypatch):
    calls = calls_of(monkeypatch, convergence.ConjugateGradients, "begin")
    monkeypatch.setattr(hessian, "MAX_DENSE_FEATURES", 0)
    x, y = made(sparse, "Squared", 0)
    unscaled_fit(x, y, "Squared", 0.0, iterations=100)
    point, design = calls[0][0][1], np.c_[x.toarray(), np.ones(len(y))]
    errors = design @ point.weights[0] - y
    assert point.gradient[0] == pytest.approx(design.T @ errors / len(y), abs=1e-13)


@pytest.mark.parametrize(
    ("shape", "loss", "l1_ratio", "widest_matrix", "most"),
    [
        pytest.param(ill_conditioned, "Squared", 0, 100, 6, id="newton"),
        pytest.param(ill_conditioned, "Squared", 0, 0, 45, id="lbfgs"),
        pytest.param(wide, "Squared", 1, 100, 6, id="proximal"),
        pytest.param(wide, "Huber", 0, 100, 24, id="huber"),
        pytest.param(sparse, "Hinge", 0, 100, 55, id="hinge"),
    ],
)
def test_few_passes_are_needed(monkeypatch, shape, loss, l1_ratio, widest_matrix, most):
    monkeypatch.setattr(hessian, "MAX_DENSE_FEATURES", widest_matrix)
    fitted = unscaled_fit(*made(shape, loss, 0), loss, 1e-2 if l1_ratio else 1e-4, l1_ratio, iterations=most)
    assert fitted.setting["converged"]
    assert fitted.rounds <= most
