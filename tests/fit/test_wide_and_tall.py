"""The paths that only wide or tall tables take, against the independent solver."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse

from benchmarks.jobs import cost_function
from benchmarks.optimum import Objective
from bigs.fit.convex import hessian, solving, wide
from tests.fit.fitting import fit, table
from tests.fit.test_honest_convergence import made
from tests.fit.test_solver_parts import calls_of


def counts(random):
    """Like words: some are in most rows, and some rows are far longer than others."""
    rates = random.lognormal(0, 1, (300, 1)) / (1 + np.arange(400)) * 4
    x = random.poisson(rates).astype(np.float64)
    return scipy.sparse.csr_array(x), x / 4


@pytest.fixture
def no_matrices(monkeypatch):
    monkeypatch.setattr(hessian, "MAX_DENSE_FEATURES", 0)


@pytest.mark.parametrize(
    ("loss", "classes"),
    [("LogRegression", 2), ("LogRegression", 3), ("LogRegression", 10), ("SquaredHinge", 3), ("Squared", 0)],
)
def test_every_gap_of_a_wide_table_is_a_true_bound_and_the_last_is_small(
    monkeypatch, no_matrices, loss, classes
):
    gaps, handed_on = (
        calls_of(monkeypatch, wide.WideCost, "gap"),
        calls_of(monkeypatch, solving, "TableCost"),
    )
    x, y = made(counts, loss, 0, classes)
    fitted = fit(x, y, partitions=3, **cost_function(loss, 1e-2))
    objective = Objective(loss, x, y, 1e-2)
    least = objective(objective.optimum())
    assert fitted.setting["converged"] and not handed_on
    assert fitted.rounds <= 120
    assert objective(fitted.parameters) == pytest.approx(least, rel=2e-4)
    assert all(gap >= point.cost - least - 1e-6 * least for (_, _, point), gap in gaps)


def test_a_wide_table_with_numbers_and_no_bias(no_matrices):
    random = np.random.default_rng(0)
    size, kind = random.normal(3, 1, 500), random.integers(0, 40, 500)
    y = size * 2 + random.normal(size=40)[kind] + random.normal(size=500)
    frame = pl.DataFrame({"size": size, "kind": [f"k{k:02}" for k in kind]})
    fitted = fit(frame, y, fitBias=False, standardize=False, **cost_function("Squared", 1e-2))
    x = np.c_[size, np.eye(40)[kind]]
    ridge = np.linalg.solve(x.T @ x / 500 + 1e-2 * np.eye(41), x.T @ y / 500)
    assert fitted.parameters == pytest.approx([*ridge, 0], abs=0.02)


@pytest.mark.parametrize(("classes", "passes"), [(2, 4), (4, 7)])
def test_steps_on_a_sample_leave_few_passes_over_a_tall_table(monkeypatch, classes, passes):
    monkeypatch.setattr(solving, "_SAMPLE_ROWS", 2_000)
    x, y = made(lambda random: [random.standard_normal((20_000, 5)) * 3] * 2, "LogRegression", 0, classes)
    rows = table(x, y, 2, block_rows=1_000)
    fitted = fit(rows, standardize=False, tolerance=1e-6, **cost_function("LogRegression"))
    objective = Objective("LogRegression", x, y)
    assert objective(fitted.parameters) == pytest.approx(objective(objective.optimum()), rel=1e-6)
    first, last = fitted.setting["costs"][0][1], fitted.setting["costs"][-1][1]
    assert first - last < 0.1 * (np.log(classes) - last)
    assert len(fitted.setting["costs"]) <= passes
