from functools import reduce

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from bigs.data.roles import RoleValues
from bigs.fit.validation.diagnostics import PERCENTILES
from bigs.fit.validation.metrics import Tally, over_splits, summarise, tally
from bigs.report.summary import summary_of
from tests.fit.fitting import fit
from tests.fit.samples import features, labels

X, ROWS = features(200, 4), 20_000
RANDOM = np.random.default_rng(0)
WEIGHTS, UNIFORM, NORMAL = RANDOM.integers(0, 4, ROWS) / 2, RANDOM.random(ROWS), RANDOM.normal(size=(ROWS, 3))


def trained(kind, cost_function):
    return fit(X, labels(X, kind), costFunction=cost_function).model


def diagnosed(model, y, margins, rounded=False, **roles):
    """As three splits of twenty blocks each."""

    def tallied(rows):
        chosen = RoleValues(**roles).take(rows)
        return tally(model, y[rows], model.from_margins(margins[rows], chosen), chosen, 10**7 * rounded)

    splits = [map(tallied, np.array_split(rows, 20)) for rows in np.array_split(np.arange(len(y)), 3)]
    return over_splits([summarise(model, reduce(Tally.merged, parts)) for parts in splits])["diagnostics"]


def assert_lift(found, scores, amounts, weights):
    order = np.argsort(-scores)
    shares, caught = (np.cumsum(own[order]) / own.sum() for own in (weights, amounts))
    x, y = np.transpose(found["lift"])
    assert len(x) >= 20
    np.testing.assert_allclose(y, np.interp(x, shares, caught), atol=0.004)


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("kind", ["two", "three"])
def test_a_classs_diagnostics_are_scikit_learns(kind, rounded):
    model = trained(kind, "LogRegressionCostFunction")
    margins = 2 * NORMAL[:, : len(model.weights)] - 1
    every = model.from_margins(margins).probabilities
    drawn = (UNIFORM[:, None] > every.cumsum(axis=1)).sum(axis=1)
    y = 2.0 * drawn - 1 if kind == "two" else drawn.astype(float)
    truth, p, name = drawn == 1, every[:, 1], model.target.classes[1]
    found = diagnosed(model, y, margins, rounded, weights=WEIGHTS)[name]

    assert len(found["thresholds"]) > 14
    for threshold, *row in found["thresholds"]:
        scores = (metrics.precision_score, metrics.recall_score)
        expected = [np.average(p >= threshold, weights=WEIGHTS)]
        expected += [score(truth, p >= threshold, sample_weight=WEIGHTS) for score in scores]
        assert row == pytest.approx(expected, abs=0.004 if rounded else 1e-6)
    precisions, recalls, _ = metrics.precision_recall_curve(truth, p, sample_weight=WEIGHTS)
    distances = np.abs(np.array(found["precision_recall"])[:, None] - np.c_[recalls, precisions]).max(axis=2)
    assert distances.min(axis=1).max() < 0.004
    assert_lift(found, p, truth * WEIGHTS, WEIGHTS)
    repeated = (np.repeat(own, (2 * WEIGHTS).astype(int)) for own in (truth, p))
    observed, predicted = calibration_curve(*repeated, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(found["calibration"], np.c_[np.full(10, 0.1), predicted, observed], atol=0.006)


def test_without_probabilities_there_is_no_calibration_and_no_threshold():
    found = diagnosed(trained("two", "HingeCostFunction"), np.sign(NORMAL.sum(axis=1)), NORMAL[:, :1])
    assert [set(own) for own in found.values()] == [{"lift", "precision_recall"}]


@pytest.mark.parametrize("level", [10, 1e9])
def test_residuals_are_numpys(level):
    predicted, errors = level + NORMAL[:, 0], NORMAL[:, 0] ** 2 / 4 + NORMAL[:, 1]
    found = diagnosed(trained("number", "SquaredCostFunction"), predicted + errors, predicted[:, None])[""]
    groups = np.array_split(np.argsort(predicted), 20)
    expected = [[predicted[rows].mean(), errors[rows].mean(), errors[rows].std()] for rows in groups]
    np.testing.assert_allclose(found["residuals"], expected, rtol=0, atol=0.04)
    np.testing.assert_allclose(found["percentiles"], np.percentile(errors, PERCENTILES), atol=0.01)


def test_counts_are_ranked_by_their_rate_and_weighted_by_their_exposure():
    model = fit(X, np.arange(200.0) % 5, costFunction="PoissonCostFunction").model
    rates, exposures = np.exp(NORMAL[:, 0]), 0.1 + UNIFORM
    y = np.random.default_rng(1).poisson(rates * exposures).astype(float)
    found = diagnosed(model, y, NORMAL[:, :1], weights=WEIGHTS, exposures=exposures)[""]
    assert_lift(found, rates, y * WEIGHTS, exposures * WEIGHTS)
    shares, _, observed = np.transpose(found["calibration"])
    assert shares @ observed == pytest.approx(y @ WEIGHTS / (exposures @ WEIGHTS))


def test_labels_of_both_signs_have_no_lift():
    assert "lift" not in diagnosed(trained("number", "SquaredCostFunction"), NORMAL[:, 0], NORMAL[:, :1])[""]


def test_the_model_keeps_its_diagnostics_and_a_summary_does_not():
    fitted = fit(X, labels(X, "number"), costFunction="SquaredCostFunction", validation="CrossValidation")
    assert fitted.model.report["settings"][0]["diagnostics"] == fitted.setting["diagnostics"]
    assert "diagnostics" not in summary_of(None, "", [fitted.report])["stages"][0]["settings"][0]
