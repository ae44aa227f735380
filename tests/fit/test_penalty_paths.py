"""A sweep over the penalty is solved as a path, and each setting still ends at its own optimum."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from benchmarks.jobs import cost_function
from benchmarks.optimum import Objective
from bigs.fit.convex import hessian
from tests.fit.fitting import fit
from tests.fit.samples import features, labels

GAMMAS = [1e-3, 0.3, 0.0, 1e-2, 0.1]


def assert_each_is_least(fitted, x, y, loss, l1_ratio, gammas=GAMMAS):
    assert not fitted.notes
    for setting, gamma in zip(fitted.report["settings"], gammas, strict=True):
        objective = Objective(loss, x, y, gamma, l1_ratio)
        ours, least = (
            objective(fitted.model_of(setting["setting"]).parameters()),
            objective(objective.optimum()),
        )
        assert setting["converged"]
        assert ours == pytest.approx(least, rel=max(setting["in_force"]["tolerance"], 1e-6))
        assert setting["costs"][-1][1] == pytest.approx(ours, rel=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("loss", "kind"), [("Squared", "number"), ("Adaline", "three"), ("LogRegression", "two")]
)
def test_each_setting_of_a_path_reaches_its_optimum(loss, kind, layout, l1_ratio):
    x = features(300, 8, density=0.6)
    y = labels(x + features(300, 8, seed=3) / 2, kind)
    fitted = fit(layout(x), y, partitions=2, standardize=False, **cost_function(loss, GAMMAS, l1_ratio))
    assert_each_is_least(fitted, x, y, loss, l1_ratio)


def test_a_path_over_a_wide_table_reaches_each_optimum(monkeypatch):
    monkeypatch.setattr(hessian, "MAX_DENSE_FEATURES", 4)
    x = features(300, 30, density=0.3)
    y = labels(x + features(300, 30, seed=3), "two")
    fitted = fit(scipy.sparse.csr_array(x), y, **cost_function("LogRegression", GAMMAS, 0.0))
    assert_each_is_least(fitted, x, y, "LogRegression", 0.0)


def mixed_frame():
    x, random = features(400, 3) * [1, 30, 0.1] + [0, 1000, 0], np.random.default_rng(0)
    frame = pd.DataFrame(x, columns=list("abc")).mask(random.random(x.shape) < 0.05)
    frame.insert(1, "kind", random.choice(list("pqr"), 400))
    frame.insert(0, "same", 2.0)
    frame["place"] = random.choice(list("uvwx"), 400)
    return frame, x[:, 0] + (frame["kind"] == "q") - (frame["place"] == "u") + random.normal(size=400)


def test_least_squares_takes_one_pass_for_all_its_penalties_and_scores_as_each_does_alone():
    frame, y = mixed_frame()
    gammas = np.geomspace(1, 1e-3, 12).tolist()
    keys = {"costFunction": "SquaredCostFunction", "l1Ratio": 0.7, "validation": "CrossValidation"}
    swept = fit(frame, y, partitions=2, regularization=gammas, **keys)
    assert swept.rounds == 3  # the survey, the Gram matrix and the scores
    for at in (0, 5, 11):
        alone = fit(frame, y, regularization=gammas[at], tolerance=1e-9, **keys)
        np.testing.assert_allclose(swept.model_of(at + 1).weights, alone.model.weights, atol=1e-4)
        rmse = swept.report["settings"][at]["metrics"]["rmse"]["splits"]
        np.testing.assert_allclose(rmse, alone.setting["metrics"]["rmse"]["splits"], rtol=1e-4)


def test_a_warm_start_saves_passes():
    x = features(500, 6)
    y, gammas = labels(x, "two"), np.geomspace(1e-1, 1e-3, 10).tolist()
    keys = {"costFunction": "LogRegressionCostFunction", "tolerance": 1e-4}
    alone = sum(len(fit(x, y, regularization=gamma, **keys).setting["costs"]) for gamma in gammas)
    assert fit(x, y, regularization=gammas, **keys).rounds < alone / 2


def test_of_equal_settings_the_first_is_the_best():
    y = np.tile([-1, 1], 20)
    keys = {"costFunction": "LogRegressionCostFunction", "regularization": [0.9, 0.001], "l1Ratio": [1, 0]}
    fitted = fit(y[:, None] + features(40, 1) / 10, y, **keys)
    assert [setting["metrics"]["accuracy"]["mean"] for setting in fitted.report["settings"]] == [0.5, 1, 1, 1]
    assert fitted.report["best"] == 2
