"""A refusal names its cause, and advice can be followed under the keys in force."""

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.errors import BigsError
from tests.fit.fitting import fit, table

ROWS = 400
X, NOISE = np.random.default_rng(0).normal(size=(2, ROWS))
ONE = 1.0 * (np.arange(ROWS) == 7)


def frame(**columns):
    return pl.DataFrame({"x": X, **columns})


@pytest.mark.parametrize("auto", [False, True])
def test_missing_weight_is_named(auto):
    with pytest.raises(BigsError, match='has no row whose weight is above 0 in "w"'):
        bigs.train(frame(w=0 * ONE, y=NOISE), keys={"weight": "w"}, auto=auto)
    with pytest.raises(
        BigsError, match=r'a split with no row whose weight is above 0 in "w".*validation: none'
    ):
        bigs.train(frame(w=ONE, y=NOISE), keys={"weight": "w"}, auto=auto)


@pytest.mark.parametrize("auto", [False, True])
@pytest.mark.parametrize("loss", ["Poisson", "Tweedie"])
def test_too_few_claims_are_named(loss, auto):
    keys = {"costFunction": f"{loss}CostFunction"}
    with pytest.raises(BigsError, match=r'^stage 1 has no label above 0 in "y"'):
        bigs.train(frame(y=0 * ONE), keys=keys, auto=auto)
    with pytest.raises(
        BigsError, match=r'^stage 1 has a split with no label above 0 in "y".*validation: none'
    ):
        bigs.train(frame(y=ONE), keys=keys, auto=auto)
    model = bigs.train(frame(y=ONE), keys=keys | {"validation": "none"}, auto=auto)
    assert (model.predict(frame()) > 0).all()


def test_a_class_without_weight_is_named():
    rows = table(frame(w=1.0 * (NOISE > 0), y=np.where(NOISE > 0, "yes", "no")), label="y", weight="w")
    notes = fit(rows, costFunction="LogRegressionCostFunction").notes
    assert 'no row of class "no" with a weight above 0 in "w"' in " ".join(notes)


def test_an_automatic_penalty_is_not_advised_again():
    days = np.random.default_rng(1).uniform(20, 365, ROWS)
    claims = frame(days=days, y=np.random.default_rng(2).poisson(days / 100))
    keys = {"costFunction": "PoissonCostFunction", "offset": "days"}
    (stage,) = bigs.train(claims, keys=keys, auto=True).summary["stages"]
    (setting,) = stage["settings"]
    assert setting["metrics"]["deviance"]["mean"] > 1.05 * setting["baseline"]["deviance"]["mean"]
    assert "regularization" not in " ".join(stage["remarks"])


def test_a_sweep_is_not_sent_past_the_range_of_its_key():
    keys = {"costFunction": "TweedieCostFunction", "power": "1:2", "metric": "rmse"}
    (stage,) = bigs.train(frame(y=np.exp(X + NOISE / 4)), keys=keys, auto=False).summary["stages"]
    assert len(stage["settings"]) == 2
    assert "edge" not in " ".join(stage["remarks"])


def offset_notes(name, low, high, as_offset=lambda exposures: exposures, loss="Poisson", role="offset"):
    random = np.random.default_rng(3)
    exposures = random.uniform(low, high, ROWS)
    counts = random.poisson(3 * exposures / high * np.exp(X / 3))
    data = frame(**{name: as_offset(exposures)}, y=counts)
    rows = table(data, label="y", labelType="number", **{role: name})
    return " ".join(fit(rows, costFunction=f"{loss}CostFunction").notes)


@pytest.mark.parametrize("loss", ["Poisson", "Tweedie"])
@pytest.mark.parametrize(("name", "low", "high"), [("years", 0.5, 1), ("t", 0.05, 1), ("t", 1, 10)])
def test_an_offset_of_years_suggests_exposure(name, low, high, loss):
    assert f"set exposure: {name}" in offset_notes(name, low, high, loss=loss)
    assert not offset_notes(name, low, high, loss=loss, role="exposure")


@pytest.mark.parametrize(
    ("name", "low", "high"), [("years", 0.05, 1), ("t", 1, 3), ("exposure", 2, 365), ("t", 1e3, 1e6)]
)
def test_a_true_logarithm_is_left_alone(name, low, high):
    assert not offset_notes(name, low, high, np.log)


def test_a_logarithm_of_days_is_left_alone_where_claims_grow_more_slowly_than_days():
    random = np.random.default_rng(4)
    days = random.uniform(2, 365, ROWS)
    data = frame(exposure=np.log(days), y=random.poisson((days / 365) ** 0.5))
    rows = table(data, label="y", labelType="number", offset="exposure")
    assert not fit(rows, costFunction="PoissonCostFunction").notes


def test_an_offset_is_left_alone_without_a_log_link():
    assert not offset_notes("years", 0.05, 1, loss="Squared")


def test_an_offset_that_overflows_is_named_as_the_cause():
    with pytest.raises(BigsError, match="set exposure: days") as refusal:
        offset_notes("days", 100, 3650)
    assert "standardize" not in str(refusal.value)
