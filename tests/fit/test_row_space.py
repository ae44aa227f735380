"""Tables with more columns than rows, against scikit-learn."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from tests.fit.fitting import fit, table

ROWS, GAMMA = 40, 0.05


def made(width=90):
    random = np.random.default_rng(0)
    x = random.normal(0.5, 1, (ROWS, width)).astype(np.float32).astype(float)
    return x, x[:, :30].sum(axis=1) / 5 - 3 + random.normal(0, 0.3, ROWS), random.uniform(0.5, 2, ROWS)


@pytest.mark.parametrize("fit_bias", [True, False])
@pytest.mark.parametrize(
    ("loss", "label", "peer"),
    [
        ("Squared", lambda z: z, Ridge(GAMMA * ROWS)),
        ("LogRegression", lambda z: 1 * (z > 0), LogisticRegression(C=1 / GAMMA / ROWS)),
        ("LogRegression", lambda z: np.digitize(z, [-0.5, 0.5]), LogisticRegression(C=1 / GAMMA / ROWS)),
        ("Poisson", np.exp, PoissonRegressor(alpha=GAMMA)),
    ],
)
def test_the_weights_are_scikit_learns_after_few_rounds(loss, label, peer, fit_bias):
    x, z, weights = made()
    rows = table(np.c_[x, weights], label(z), 3, block_rows=7, weight="91")
    keys = {"costFunction": f"{loss}CostFunction", "standardize": False, "fitBias": fit_bias}
    fitted = fit(rows, regularization=GAMMA, **keys)
    peer.set_params(fit_intercept=fit_bias, tol=1e-10, max_iter=1_000)
    peer.fit(x, label(z), sample_weight=weights / weights.mean())
    assert fitted.setting["converged"] and fitted.rounds <= 5
    found = np.reshape(fitted.parameters, (91, -1)).T
    np.testing.assert_allclose(found[:, :-1], np.atleast_2d(peer.coef_), atol=1e-3)
    np.testing.assert_allclose(found[:, -1], peer.intercept_, atol=1e-2)


def test_categories_beside_the_numbers():
    x, y, _ = made()
    kind = np.arange(ROWS) % 3
    frame = pl.DataFrame({"kind": [f"k{k}" for k in kind]}).hstack(pl.DataFrame(x))
    fitted = fit(frame, y + kind, costFunction="SquaredCostFunction", regularization=GAMMA, standardize=False)
    design = np.c_[np.eye(3)[kind], x]
    expected = Ridge(GAMMA * ROWS).fit(design, y + kind).predict(design)
    np.testing.assert_allclose(fitted.public.predict(frame), expected, atol=1e-4)


def test_the_path_takes_one_round_and_no_curves_are_learned():
    x, y, _ = made()
    keys = {"costFunction": "auto", "regularization": "auto", "curves": "auto", "pairs": "auto"}
    fitted, threaded = (
        fit(x, y, partitions=2, threads=threads, standardize=False, **keys) for threads in (1, 2)
    )
    assert fitted.rounds <= 7 and fitted.parameters.tolist() == threaded.parameters.tolist()
    gamma = fitted.setting["chosen"]["regularization"]
    np.testing.assert_allclose(fitted.parameters[:-1], Ridge(gamma * ROWS).fit(x, y).coef_, atol=1e-4)


def test_the_held_out_losses_are_those_of_ridge():
    x, y, _ = made()
    keys = {"costFunction": "SquaredCostFunction", "regularization": "auto", "standardize": False}
    fitted = fit(x, y, validation="TimeSeries", numberOfFolds=1, **keys)
    for gamma, loss in fitted.setting["path"]:
        errors = [
            Ridge(gamma * cut).fit(x[:cut], y[:cut]).predict(x[cut : cut + 4]) - y[cut : cut + 4]
            for cut in range(20, ROWS, 4)
        ]
        assert loss == pytest.approx(np.square(errors).mean() / 2, rel=1e-3)
