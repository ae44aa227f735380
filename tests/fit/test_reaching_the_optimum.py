"""With no key but the cost function, training ends where an independent solver does."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from benchmarks.jobs import cost_function, weights_of
from benchmarks.optimum import KINKED, REGRESSORS, Objective
from tests.fit.fitting import fit, table

SMOOTH = ["LogRegression", "SquaredHinge", "Adaline", "ModifiedHuber", "Squared", "Huber"]


def problem(loss, rows=600, columns=6, classes=2, positives=0.4):
    random = np.random.default_rng(5)
    x = random.standard_normal((rows, columns)) @ (np.eye(columns) + 0.5) + 3
    z = x @ random.standard_normal(columns) + random.logistic(size=rows)
    cuts = np.quantile(z, [1 - positives] if classes == 2 else np.arange(1, classes) / classes)
    return x, z if loss in REGRESSORS else np.searchsorted(cuts, z)


def excess(x, y, loss, gamma=1e-4, l1_ratio=0.0, partitions=1, **keys):
    """The cost over the least, as a share. Dense columns are standardised here, not by bigs."""
    fitted = fit(x, y, partitions=partitions, **cost_function(loss, gamma, l1_ratio), **keys)
    assert fitted.setting["converged"]
    weights = fitted.parameters.reshape(x.shape[1] + 1, -1)
    if isinstance(x, np.ndarray):
        weights = np.vstack(
            [weights[:-1] * x.std(axis=0)[:, None], weights[-1] + x.mean(axis=0) @ weights[:-1]]
        )
        x = (x - x.mean(axis=0)) / x.std(axis=0)
    objective = Objective(loss, x, y, gamma, l1_ratio)
    return objective(weights) / objective(objective.optimum(iterations=300)) - 1


def allowed(loss):
    return 0.01 if loss in KINKED else 0.001


def test_the_independent_solver_agrees_with_scikit_learn():
    x, y = problem("LogRegression", rows=200)
    strength = 1 / (1e-2 * len(y))
    peers = {
        "LogRegression": LogisticRegression(C=strength, tol=1e-9),
        "Hinge": SVC(C=strength, kernel="linear"),
    }
    for loss, peer in peers.items():
        objective = Objective(loss, x, y, 1e-2)
        assert objective(objective.optimum()) == pytest.approx(
            objective(weights_of(peer.fit(x, y))), rel=1e-3
        )


@pytest.mark.parametrize("partitions", [1, 8])
@pytest.mark.parametrize("loss", [*SMOOTH, *KINKED])
def test_every_loss(loss, partitions):
    assert excess(*problem(loss), loss, partitions=partitions) < allowed(loss)


@pytest.mark.parametrize("gamma", [1e-2, 1e-6])
@pytest.mark.parametrize("loss", SMOOTH)
def test_strong_and_weak_penalties(loss, gamma):
    assert excess(*problem(loss), loss, gamma, partitions=2) < 0.001


@pytest.mark.parametrize("loss", ["LogRegression", "SquaredHinge", "Hinge"])
def test_several_classes(loss):
    assert excess(*problem(loss, classes=4), loss, partitions=2) < allowed(loss)


def _huge_column(x, y):
    return x * [1e6, 1, 1, 1, 1, 1], y


def _duplicated_columns(x, y):
    return np.c_[x, x[:, :3], x[:, :1]], y


def _outlying_rows(x, y):
    return np.r_[x[:3] * [[1000], [-300], [50]], x[3:]], y


def _sorted_by_label(x, y):
    return x[np.argsort(y)], np.sort(y)


@pytest.mark.parametrize("spoil", [_huge_column, _duplicated_columns, _outlying_rows, _sorted_by_label])
@pytest.mark.parametrize("loss", [*SMOOTH, *KINKED])
def test_awkward_tables(loss, spoil):
    assert excess(*spoil(*problem(loss)), loss, partitions=8) < allowed(loss)


@pytest.mark.parametrize("loss", REGRESSORS)
def test_a_label_in_the_millions(loss):
    x, y = problem(loss)
    assert excess(x, 1e6 * y + 5e7, loss, partitions=2) < allowed(loss)


@pytest.mark.parametrize("loss", ["LogRegression", "SquaredHinge", "ModifiedHuber", "Hinge"])
def test_one_positive_in_a_hundred(loss):
    assert excess(*problem(loss, rows=3000, positives=0.01), loss, partitions=8) < allowed(loss)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
@pytest.mark.parametrize("loss", ["LogRegression", "Squared", "Hinge"])
def test_l1(loss, l1_ratio):
    assert excess(*_duplicated_columns(*problem(loss)), loss, 1e-2, l1_ratio, partitions=2) < 0.01


def test_l1_leaves_true_zeros():
    x, y = problem("LogRegression")
    noise = np.random.default_rng(0).standard_normal((len(x), 10))
    weights = fit(np.c_[x, noise], y, partitions=8, **cost_function("LogRegression", 0.05, 1.0)).parameters
    assert not weights[6:-1].any()
    assert weights[:6].any()


@pytest.mark.parametrize(
    ("loss", "l1_ratio"), [("LogRegression", 0), ("SquaredHinge", 0), ("LogRegression", 1)]
)
def test_more_sparse_features_than_a_matrix_is_kept_for(loss, l1_ratio):
    random = np.random.default_rng(1)
    x = scipy.sparse.random_array((1500, 2500), density=0.01, format="csr", rng=random)
    y = 1 * (x @ random.standard_normal(2500) + random.logistic(size=1500) > 0)
    assert excess(x, y, loss, 1e-3, l1_ratio, partitions=8) < (0.01 if l1_ratio else 0.001)


def test_a_table_whose_curvature_is_sampled():
    assert excess(*problem("LogRegression", rows=300_000), "LogRegression", partitions=2) < 0.001


@pytest.mark.parametrize("loss", ["LogRegression", "SquaredHinge", "Hinge"])
def test_separable_rows_with_no_penalty_end_with_finite_weights(loss):
    x, _ = problem(loss)
    y = 1 * (x[:, 0] > x[:, 1])
    fitted = fit(x, y, partitions=2, **cost_function(loss, 0))
    assert np.isfinite(fitted.parameters).all()
    assert (fitted.public.predict(x) == y).all()
    assert fitted.setting["converged"]


def test_the_merge_does_not_average_local_optima():
    keys = cost_function("Squared", 0) | {"fitBias": False}
    fitted = fit(np.array([[1.0], [2.0]]), np.array([0.0, 2.0]), partitions=2, **keys)
    assert fitted.parameters == pytest.approx([0.8, 0])


def test_a_column_in_the_millions_needs_no_step_size():
    x, y = np.array([[1e6], [2e6], [3e6]]), np.array([1.0, 2.0, 3.0])
    assert fit(x, y, **cost_function("Squared")).public.predict(x) == pytest.approx(y, abs=1e-3)


def test_a_constant_column_has_no_weight():
    x, y = problem("LogRegression")
    weights = fit(np.c_[np.full(len(x), 7.0), x], y, **cost_function("LogRegression")).parameters
    assert weights[0] == 0
    assert np.isfinite(weights).all()


def test_balanced_classes_are_weighted_as_in_scikit_learn():
    x, y = problem("LogRegression", positives=0.1)
    ours = fit(x, y, classWeight="balanced", standardize=False, **cost_function("LogRegression", 1e-2))
    peer = LogisticRegression(C=100 / len(y), class_weight="balanced", tol=1e-9, max_iter=1000).fit(x, y)
    assert ours.parameters == pytest.approx(weights_of(peer).ravel(), rel=5e-3, abs=5e-3)


@pytest.mark.parametrize("iterations", [1, 2])
def test_a_job_that_stops_short_says_so(iterations):
    fitted = fit(*problem("Hinge"), iterations=iterations, **cost_function("Hinge"))
    assert fitted.setting["costs"][-1] < [iterations, 0.5]
    assert fitted.setting["costs"][-1][0] == iterations
    assert fitted.setting["converged"] is False
    assert "short of convergence" in " ".join(fitted.notes)


def test_what_was_chosen_is_reported():
    in_force = fit(*problem("Hinge"), **cost_function("Hinge")).setting["in_force"]
    assert in_force["stepSize"] > 0
    assert in_force["standardize"] is True
    assert in_force["tolerance"] == 2e-3


def test_an_initial_model_is_a_warm_start_toward_this_table():
    x, y = problem("LogRegression")
    keys = cost_function("LogRegression") | {"standardize": False}
    first = fit(table(x[:100], y[:100]), **keys)
    assert fit(x, y, initialModel=first, **keys).parameters == pytest.approx(
        fit(x, y, **keys).parameters, abs=1e-2
    )
