""" "Converged" means within the tolerance of an independent solver, on tables that are made to mislead."""

import numpy as np
import pytest
import scipy.sparse

from benchmarks.jobs import cost_function
from benchmarks.optimum import LOG_LINKED, REGRESSORS, Objective
from bigs.fit.convex import newton
from tests.fit.fitting import fit, table
from tests.fit.named_cases import LOSSES

WITHOUT_A_SOLVER = ("example", "PerceptronCostFunction", "FractionalLogisticCostFunction")
CONVEX = [name.removesuffix("CostFunction") for name in LOSSES if name not in WITHOUT_A_SOLVER]
PENALTIES = [(1e-4, 0.0), (1e-2, 0.0), (1e-2, 1.0), (1e-3, 0.5), (0.0, 0.0)]
MOST_PASSES = 1_500


def ill_conditioned(random):
    x = random.standard_normal((300, 6))
    return x[:, :1] + x * 10.0 ** random.uniform(-3, 0, 6), x


def wide(random):
    return [random.standard_normal((40, 60))] * 2


def sparse(random):
    x = scipy.sparse.random_array((400, 30), density=0.15, format="csr", rng=random)
    return x, x.toarray() * 3


def badly_scaled(random):
    x = random.standard_normal((300, 6))
    return (x + random.uniform(-30, 30, 6)) * 10.0 ** random.uniform(-2, 3, 6), x


def made(shape, loss, seed, classes=2):
    """The label follows hidden columns, which the table shows only through its awkward ones."""
    random = np.random.default_rng([seed, CONVEX.index(loss)])
    x, hidden = shape(random)
    z = hidden @ random.standard_normal(hidden.shape[1]) / 2 + random.logistic(size=x.shape[0])
    z = np.exp(z / 3) if loss in LOG_LINKED else z
    y = z if loss in REGRESSORS else np.searchsorted(np.quantile(z, np.arange(1, classes) / classes), z)
    return x.astype(np.float32).astype(np.float64), y


def assert_converges_to_the_least(x, y, loss, gamma, l1_ratio, **keys):
    fitted = fit(x, y, partitions=2, standardize=False, **cost_function(loss, gamma, l1_ratio), **keys)
    assert fitted.setting["converged"], fitted.notes
    assert not fitted.notes
    assert fitted.rounds <= MOST_PASSES
    objective = Objective(loss, x, y, gamma, l1_ratio)
    ours, least = objective(fitted.parameters), objective(objective.optimum(iterations=4_000))
    assert ours <= least + fitted.setting["in_force"]["tolerance"] * ours
    assert least <= ours * 1.002, "the independent solver is no judge here"
    assert fitted.setting["costs"][-1][1] == pytest.approx(ours, rel=1e-4)


@pytest.mark.parametrize("seed", range(len(PENALTIES)))
@pytest.mark.parametrize("shape", [ill_conditioned, wide, sparse, badly_scaled])
@pytest.mark.parametrize("loss", CONVEX)
def test_converged_means_within_the_tolerance(loss, shape, seed):
    gamma, l1_ratio = PENALTIES[seed]
    gamma = gamma or 0.1 * (shape is wide)  # with no penalty, a wide table is fitted exactly
    assert_converges_to_the_least(*made(shape, loss, seed), loss, gamma, l1_ratio)


@pytest.mark.parametrize(("gamma", "l1_ratio"), PENALTIES)
@pytest.mark.parametrize("shape", [ill_conditioned, sparse, badly_scaled])
def test_so_does_it_for_a_softmax(shape, gamma, l1_ratio):
    assert_converges_to_the_least(*made(shape, "LogRegression", 0, 3), "LogRegression", gamma, l1_ratio)


@pytest.mark.parametrize("loss", ["Squared", "LogRegression"])
def test_a_valley_between_two_columns_is_found_beyond_the_width_of_a_matrix(loss):
    random = np.random.default_rng(0)
    a, d = random.normal(90_000, 30_000, 4_000).round(), random.normal(0, 100, 4_000).round()
    levels = scipy.sparse.eye_array(2_600, format="csr")[random.permutation(4_000) % 2_600]
    x, y = scipy.sparse.hstack([np.c_[a, a + d], levels], format="csr"), d / 50 + random.normal(0, 0.3, 4_000)
    y = y if loss == "Squared" else 1 * (y > 0)
    fitted = fit(x, y, **cost_function(loss, 1e-4))
    # The same problem on centred a and on d, but for a penalty on these two weights that is far below the tolerance.
    plain = Objective(
        loss, scipy.sparse.hstack([np.c_[(a - a.mean()) / 3e4, d], levels], format="csr"), y, 1e-4
    )
    assert fitted.setting["converged"]
    assert Objective(loss, x, y, 1e-4)(fitted.parameters) == pytest.approx(plain(plain.optimum()), rel=2e-4)


USERS = """
import math
from bigs.modules.learning.sgd import LinearCostFunction

class Counts(LinearCostFunction):
    def loss(self, z, y):
        return math.exp(z) - y * z

    def derivative(self, z, y):
        return math.exp(z) - y

class Absolute(LinearCostFunction):
    def loss(self, z, y):
        return max(abs(z - y) - 0.1, 0.0)

    def derivative(self, z, y):
        return math.copysign(1.0, z - y) if abs(z - y) > 0.1 else 0.0
"""


@pytest.fixture
def users(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USERS)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("level", [5, -3, 12])
def test_a_users_loss_starts_from_its_best_constant_whatever_its_link(users, level):
    random = np.random.default_rng(0)
    x = random.standard_normal((5_000, 1))
    y = random.poisson(np.exp(level + x[:, 0] / 2)) + 0.0
    weights, design = np.array([0, np.log(y.mean())]), np.c_[x, np.ones(len(x))]
    for _ in range(30):
        means = np.exp(design @ weights)
        weights -= np.linalg.solve(design.T * means @ design, design.T @ (means - y))
    fitted = fit(table(x, y, labelType="number"), costFunction="mine.Counts", regularization=0)
    assert fitted.setting["converged"]
    assert fitted.parameters == pytest.approx(weights, abs=5e-3)
    assert fitted.rounds <= 12


def test_the_kink_of_a_users_loss_is_found_and_rounded(users):
    x, y = made(ill_conditioned, "EpsilonInsensitive", 0)
    fitted = fit(x, y, costFunction="mine.Absolute", standardize=False)
    objective = Objective("EpsilonInsensitive", x, y)
    assert fitted.setting["converged"]
    assert objective(fitted.parameters) == pytest.approx(objective(objective.optimum()), rel=2e-3)


def test_a_tolerance_that_cannot_be_proved_ends_as_stalled():
    fitted = fit(*made(ill_conditioned, "LogRegression", 0), tolerance=0, **cost_function("LogRegression"))
    assert fitted.setting["converged"] is False
    assert "stalled" in " ".join(fitted.notes)
    assert fitted.rounds < 100


def test_the_limit_on_iterations_ends_as_stopped_short(monkeypatch):
    monkeypatch.setattr(newton, "MAX_ITERATIONS", 3)
    fitted = fit(*made(ill_conditioned, "Hinge", 0), **cost_function("Hinge"))
    assert fitted.setting["converged"] is False
    assert "short of convergence" in " ".join(fitted.notes)


def test_a_warm_start_at_the_optimum_needs_one_pass():
    x, y = made(ill_conditioned, "LogRegression", 0)
    first = fit(x, y, **cost_function("LogRegression"))
    again = fit(x, y, initialModel=first, **cost_function("LogRegression"))
    assert len(first.setting["costs"]) > 2
    assert again.setting["costs"] == [[1, pytest.approx(first.setting["costs"][-1][1])]]


def test_a_warm_start_far_worse_than_a_constant_is_dropped():
    x, y = made(wide, "Squared", 0)
    again = fit(x, y, initialModel=fit(x, 1e6 * y, **cost_function("Squared")), **cost_function("Squared"))
    assert again.setting["costs"][0][1] == pytest.approx(y.var() / 2, rel=1e-3)


@pytest.mark.parametrize("loss", ["LogRegression", "Squared", "Hinge"])
def test_the_warm_up_goes_most_of_the_way(loss):
    x, y = made(lambda random: [random.standard_normal((5_000, 40))] * 2, loss, 0)
    costs, objective = fit(x, y, average=True, **cost_function(loss)).setting["costs"], Objective(loss, x, y)
    assert costs[0][1] - costs[-1][1] < 0.1 * (objective(np.zeros(41)) - costs[-1][1])
