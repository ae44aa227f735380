"""A learned regressor stays in its label's domain, and its mean adds up. A plain one is left alone."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import bigs
from bigs.errors import BigsError
from tests.fit.additive_tables import auto, setting_of

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.integers(-512, 513, (400, 3)) / 256, columns=["a", "b", "c"])
Z = X.sum(axis=1).to_numpy()
FAR = pd.DataFrame({name: [-50.0, 50.0] for name in X})
LABELS = {
    "number": Z + RANDOM.normal(0, 0.3, 400),
    "never negative": np.maximum(Z + 1 + RANDOM.normal(0, 0.3, 400), 0),
    "amount": RANDOM.gamma(2, np.exp(Z) / 2),
    "claims": RANDOM.gamma(RANDOM.poisson(np.exp(Z / 2 - 1)), 900),
    "count": RANDOM.poisson(np.exp(Z / 2 + 1)),
    "share": RANDOM.binomial(300, expit(2 * Z)) / 300,
}
YEARS = RANDOM.uniform(0.1, 3, 400)
SHARES = {"costFunction": "FractionalLogisticCostFunction"}
LINES = {"curves": "none", "pairs": "none", "labelType": "number"}
"""Lines, unlike curves, go on beyond the rows."""


def plain(x, y=None, **keys):
    return bigs.train(x, y, keys={"validation": "none"} | keys, auto=False)


@pytest.mark.parametrize("kind", LABELS)
def test_predictions_stay_near_the_labels_and_add_up_to_them(kind):
    y = LABELS[kind]
    model = auto(X, y, labelType="number", curves="a", pairs="none")
    low, high = model.predict(FAR)
    assert [low, high] == pytest.approx(model.explain()["bounds"])
    assert y.min() - np.ptp(y) / 3 < low < np.quantile(y, 0.1) + np.ptp(y) / 100
    assert np.quantile(y, 0.9) < high < y.max() + np.ptp(y) / 3
    assert (low >= 0) == (kind != "number") and (high <= 1) == (kind == "share")
    assert model.predict(X).sum() == pytest.approx(y.sum(), abs=1e-4 * np.abs(y).sum())


@pytest.mark.parametrize(
    ("kind", "tried", "chosen"),
    [
        ("never negative", "Squared Poisson Tweedie", "Squared"),
        ("count", "Squared Poisson", "Poisson"),
        ("share", "Squared FractionalLogistic Tweedie", "FractionalLogistic"),
    ],
)
def test_the_losses_that_are_tried_suit_the_label(kind, tried, chosen):
    setting = setting_of(auto(X, LABELS[kind], **LINES))
    assert list(setting["losses_tried"]) == [f"{name}CostFunction" for name in tried.split()]
    assert setting["in_force"]["costFunction"] == f"{chosen}CostFunction"


@pytest.mark.parametrize("role", ["weight", "exposure"])
@pytest.mark.parametrize(("loss", "kind"), [("Tweedie", "claims"), ("Gamma", "amount")])
def test_only_a_learned_model_is_balanced(loss, kind, role):
    frame, keys = (
        X.assign(years=YEARS, y=LABELS[kind]),
        {"costFunction": f"{loss}CostFunction", role: "years"},
    )
    weights = YEARS if role == "weight" else np.ones(len(X))
    learned, exact = auto(frame, label="y", pairs="none", **keys), plain(frame, label="y", **keys)
    assert weights @ learned.predict(frame) == pytest.approx(weights @ frame.y, rel=1e-4)
    assert weights @ exact.predict(frame) != pytest.approx(weights @ frame.y, rel=2e-3)
    assert exact.explain()["bounds"] is None


def test_a_quantile_has_bounds_and_is_not_balanced():
    y = LABELS["number"]
    model = auto(X, y, costFunction="QuantileCostFunction", quantile=0.9, curves="a", pairs="none")
    assert 0.8 < np.mean(y <= model.predict(X)) < 0.95
    assert model.predict(FAR).max() < y.max() + np.ptp(y) / 3


def test_an_offset_is_added_after_the_bounds_and_frees_them_from_the_labels():
    frame = X.assign(base=100.0, y=100 + LABELS["number"])
    model = auto(frame, label="y", offset="base", curves="a", pairs="none")
    np.testing.assert_allclose(model.predict(frame.assign(base=-7.0)), Z - 7, atol=0.3)
    assert model.predict(FAR.assign(base=1000.0)) - 1000 == pytest.approx(model.explain()["bounds"])


def test_bounds_hold_in_the_file_for_a_few_rows_and_in_each_rows_contributions(tmp_path):
    auto(X, LABELS["never negative"], **LINES).save(tmp_path / "m")
    model, rows = bigs.Model.load(tmp_path / "m"), pd.concat([FAR, X[:1] * 0])
    assert model.predict(FAR.to_dict("records")).tolist() == model.explain()["bounds"]
    parts = model.explain(rows)
    assert np.sign(parts["(bounds)"].to_numpy()).tolist() == [1, -1, 0]
    np.testing.assert_allclose(parts.to_numpy()[:, :-1].sum(axis=1), model.predict(rows), atol=1e-4)


def test_a_held_out_row_is_scored_within_the_bounds_of_the_other_rows():
    x, y = X.copy(), LABELS["never negative"]
    x.loc[0, "a"] = 1e4
    scores = setting_of(auto(x, y, validation="CrossValidation", **LINES))["metrics"]
    assert scores["rmse"]["mean"] < y.std()


def test_going_on_from_a_model_widens_its_bounds(tmp_path):
    y = LABELS["never negative"]
    first = auto(X[Z < 1], y[Z < 1], **LINES)
    first.save(tmp_path / "m")
    keys = {"costFunction": setting_of(first)["in_force"]["costFunction"], "initialModel": tmp_path / "m"}
    (least, most), (low, high) = first.explain()["bounds"], plain(X[Z > 2], y[Z > 2], **keys).predict(FAR)
    assert low == pytest.approx(least) and most < 0.9 * y.max() < high < 2 * y.max()


def test_fractional_logistic_is_the_quasi_binomial_model_of_statsmodels():
    y = LABELS["share"]
    model = plain(X, y, standardErrors="classic", **SHARES)
    expected = sm.GLM(y, X.assign(bias=1.0), sm.families.Binomial()).fit(scale="X2")
    rows = pd.DataFrame(model.explain()["coefficients"]).set_index("feature").loc[[*X, "(bias)"]]
    np.testing.assert_allclose(rows["estimate"], expected.params, atol=1e-5)
    np.testing.assert_allclose(rows["standard_error"], expected.bse, rtol=1e-4)
    np.testing.assert_allclose(model.predict(X), expected.predict(), atol=1e-5)


def test_a_label_that_is_no_share_is_named(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n1,0.5\n2,0.25\n3,45\n4,0.1\n")
    with pytest.raises(BigsError, match=r"line 4.*above 1"):
        plain(tmp_path / "rows.csv", **SHARES)
