"""Vector loops have remainders, and exponentials have ends."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from scipy.special import expit

from bigs.modules.learning.sgd.functions import LogRegressionCostFunction
from tests.fit.fitting import fit
from tests.fit.samples import features, with_ones


@pytest.mark.parametrize("form", [np.asarray, csr_matrix])
@pytest.mark.parametrize("width", [1, 3, 7, 8, 9, 16, 31, 32, 33, 67, 300])
def test_rows_of_any_width_and_empty_ones_update_and_predict_as_in_numpy(width, form):
    x, y = features(30, width, density=0.7), features(30, 1, seed=1)[:, 0]
    x[[0, 12, 29]] = 0
    w, step = np.zeros(width + 1), 0.2 / width
    for row, label in zip(with_ones(x), y, strict=True):
        w -= step * ((row @ w - label) * row + 0.1 * w)
    fitted = fit(
        form(x),
        y,
        costFunction="SquaredCostFunction",
        stepSize=step,
        regularization=0.1,
        sampling="sequential",
    )
    np.testing.assert_allclose(fitted.parameters, w, atol=1e-6)
    np.testing.assert_allclose(fitted.public.predict(form(x)), with_ones(x) @ w, atol=1e-5)

    clusters = fit(form(x), proc="OnlineKmeans", numberOfCentroids=3, iterations=1)
    squared = np.square(x[:, :, None] - clusters.parameters).sum(axis=1)
    np.testing.assert_array_equal(clusters.public.predict(form(x)), squared.argmin(axis=1))
    assert clusters.setting["costs"][-1][1] == pytest.approx(squared.min(axis=1).mean() / 2, rel=1e-5)


def test_the_logistic_loss_keeps_its_digits_at_every_margin():
    logistic, sizes = LogRegressionCostFunction.with_values({}), np.geomspace(1e-9, 1e9, 100)
    margins = np.r_[-sizes, 0, sizes]
    found = np.array([(logistic.loss(z, 1), logistic.derivative(z, 1)) for z in margins])
    np.testing.assert_allclose(
        found, np.c_[np.logaddexp(0, -margins), -expit(-margins)], rtol=1e-6, atol=1e-30
    )
    assert np.isnan(logistic.derivative(np.nan, 1))
