import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import bigs
from bigs.errors import BigsError
from bigs.fit.convex import standard_errors
from tests.fit.claims import COEFFICIENTS, FEATURES, claims_table, design, fitted, policies
from tests.fit.fitting import fit, table

FRAME = policies()
LOG = sm.families.links.Log()
FAMILIES = {
    "Squared": ("score", sm.families.Gaussian()),
    "LogRegression": ("lapsed", sm.families.Binomial()),
    "Poisson": ("claims", sm.families.Poisson()),
    "Gamma": ("size", sm.families.Gamma(LOG)),
    "Tweedie": ("cost", sm.families.Tweedie(LOG, var_power=1.5)),
}


def assert_agrees(result, peer, factor=1.0):
    inference, errors = result.model.inference, np.asarray(peer.bse) * factor
    assert (list(inference.features), inference.references) == (COEFFICIENTS, ("area=south",))
    np.testing.assert_allclose(inference.errors, errors, rtol=1e-4)
    np.testing.assert_allclose((inference.estimates - np.asarray(peer.params)) / errors, 0, atol=1e-4)
    assert result.setting["converged"]
    assert not result.notes


@pytest.mark.parametrize("loss", FAMILIES)
def test_they_are_those_of_statsmodels(loss):
    label, family = FAMILIES[loss]

    def peer(weights=None, **keys):
        return sm.GLM(FRAME[label], design(FRAME), family, **weights or {}).fit(tol=1e-13, **keys)

    assert_agrees(fitted(FRAME, label, loss, standardErrors="classic"), peer())
    assert_agrees(fitted(FRAME, label, loss, standardErrors="robust"), peer(cov_type="HC0"))
    weighted = fitted(FRAME, label, loss, {"weight": "times"}, standardErrors="classic")
    assert_agrees(weighted, peer({"freq_weights": FRAME.times}))
    sampled = fitted(FRAME.assign(w=FRAME.times / 1e4), label, loss, {"weight": "w"}, standardErrors="robust")
    assert_agrees(sampled, peer({"var_weights": FRAME.times}, cov_type="HC0"))
    clustered = fitted(FRAME, label, loss, {"group": "fleet"}, standardErrors="robust")
    by_fleet = {"groups": FRAME.fleet, "use_correction": False}
    assert_agrees(clustered, peer(cov_type="cluster", cov_kwds=by_fleet), np.sqrt(40 / 39))
    assert clustered.model.inference.degrees_of_freedom == 39


@pytest.mark.parametrize("scale", [1e-3, 1e3])
@pytest.mark.parametrize("loss", FAMILIES)
def test_the_scale_of_fractional_weights_has_no_effect(loss, scale):
    (label, family), frame = FAMILIES[loss], FRAME.assign(w=FRAME.years * scale)
    peer = sm.GLM(FRAME[label], design(FRAME), family, var_weights=FRAME.years)
    if loss in ("LogRegression", "Poisson"):
        with pytest.raises(BigsError, match=r'"w" that are no whole numbers.*Set standardErrors: robust'):
            fitted(frame, label, loss, {"weight": "w"}, standardErrors="classic")
    else:
        classic = fitted(frame, label, loss, {"weight": "w"}, standardErrors="classic")
        assert_agrees(classic, peer.fit(tol=1e-13))
        assert classic.model.inference.degrees_of_freedom == len(FRAME) - len(COEFFICIENTS)
    robust = fitted(frame, label, loss, {"weight": "w"}, standardErrors="robust")
    assert_agrees(robust, peer.fit(tol=1e-13, cov_type="HC0"))
    clustered = fitted(frame, label, loss, {"weight": "w", "group": "fleet"}, standardErrors="robust")
    by_fleet = {"groups": FRAME.fleet, "use_correction": False}
    assert_agrees(clustered, peer.fit(tol=1e-13, cov_type="cluster", cov_kwds=by_fleet), np.sqrt(40 / 39))


@pytest.mark.parametrize("loss", ["Squared", "Poisson", "Gamma"])
def test_an_unseen_category_is_predicted_as_without_them(loss):
    label, family = FAMILIES[loss]
    model = fitted(FRAME, label, loss, standardErrors="robust").public
    peer = sm.GLM(FRAME[label], design(FRAME), family).fit(tol=1e-13)
    np.testing.assert_allclose(model.predict(FRAME), peer.fittedvalues, rtol=1e-4, atol=1e-5)
    unseen, averaged = FRAME.assign(area="east"), design(FRAME)
    averaged[:, 2:4] = 1 / 3
    np.testing.assert_allclose(model.predict(unseen), peer.predict(averaged), rtol=1e-4, atol=1e-4)
    plain = fitted(FRAME, label, loss).public
    np.testing.assert_allclose(model.predict(unseen), plain.predict(unseen), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("claimless", ["west", "south"])
def test_a_category_with_no_claim_does_not_make_unseen_ones_free(claimless):
    frame = FRAME.assign(claims=FRAME.claims * (FRAME.area != claimless))
    model = fitted(frame, "claims", "Poisson", standardErrors="robust").public
    others = [model.predict(frame.assign(area=area)) for area in {"north", "south", "west"} - {claimless}]
    between = np.sqrt(np.prod(others, axis=0))
    np.testing.assert_allclose(model.predict(frame.assign(area="east")), between, rtol=1e-2)


def test_with_an_exposure():
    counts = sm.GLM(FRAME.claims, design(FRAME), sm.families.Poisson(), exposure=FRAME.years)
    assert_agrees(
        fitted(FRAME, "claims", "Poisson", {"exposure": "years"}, standardErrors="classic"), counts.fit()
    )
    rates = sm.GLM(FRAME.cost / FRAME.years, design(FRAME), FAMILIES["Tweedie"][1], var_weights=FRAME.years)
    ours = fitted(FRAME, "cost", "Tweedie", {"exposure": "years"}, standardErrors="classic")
    assert_agrees(ours, rates.fit(tol=1e-13))


@pytest.mark.parametrize("loss", ["Squared", "LogRegression"])
def test_intervals_and_p_values(loss):
    frame, (label, family) = FRAME[:40], FAMILIES[loss]
    peer = sm.GLM(frame[label], design(frame), family).fit(use_t=loss == "Squared")
    rows = pd.DataFrame(fitted(frame, label, loss, standardErrors="classic").model.inference.coefficients())
    np.testing.assert_allclose(rows.p_value, peer.pvalues, rtol=1e-3)
    np.testing.assert_allclose(rows[["lower", "upper"]], peer.conf_int(), rtol=1e-3)


def test_many_groups_are_summed_a_share_at_a_time(monkeypatch):
    whole = fitted(FRAME, "score", "Squared", {"group": "fleet"}, standardErrors="robust")
    monkeypatch.setattr(standard_errors, "_GROUP_BYTES", 1_000)
    shared = fitted(FRAME, "score", "Squared", {"group": "fleet"}, standardErrors="robust")
    assert shared.rounds > whole.rounds + 2
    np.testing.assert_allclose(shared.model.inference.errors, whole.model.inference.errors, rtol=1e-10)


def test_aliased_columns_are_named_and_change_no_other_coefficient():
    frame = FRAME.assign(both=FRAME.age + 8 * FRAME.power, one=1.0, is_west=1.0 * (FRAME.area == "west"))
    rows = claims_table(frame, "claims", features=[*FEATURES, "both", "one", "is_west"])
    result = fit(rows, costFunction="PoissonCostFunction", standardErrors="classic")
    plain = fitted(FRAME, "claims", "Poisson", standardErrors="classic")
    assert set(result.model.inference.aliased) == {"both", "one", "is_west"}
    assert "both" in result.notes[0]
    np.testing.assert_allclose(result.model.inference.errors, plain.model.inference.errors, rtol=1e-4)
    np.testing.assert_allclose(result.public.predict(frame), plain.public.predict(frame), rtol=1e-4)


def test_without_a_bias_the_first_categories_have_no_reference():
    inference = fitted(FRAME, "score", "Squared", standardErrors="classic", fitBias=False).model.inference
    peer = sm.OLS(FRAME.score, np.c_[FRAME.age, FRAME.power, FRAME.area.str.get_dummies()]).fit()
    np.testing.assert_allclose([inference.estimates, inference.errors], [peer.params, peer.bse], rtol=1e-6)


def test_a_penalty_is_mentioned_only_if_it_matters():
    slight, strong = (
        fitted(FRAME, "claims", "Poisson", standardErrors="classic", regularization=gamma)
        for gamma in (1e-7, 0.1)
    )
    assert_agrees(slight, sm.GLM(FRAME.claims, design(FRAME), sm.families.Poisson()).fit())
    assert "The penalty pulls" in strong.model.inference.caveats[0]
    assert "The penalty pulls" in strong.notes[0]


@pytest.mark.parametrize(("label", "loss"), [("claims", "Poisson"), ("lapsed", "LogRegression")])
def test_a_category_with_no_finite_estimate_is_named(label, loss):
    frame = FRAME.assign(**{label: FRAME[label] * (FRAME.area != "west")})
    (note,) = fitted(frame, label, loss, standardErrors="classic").notes
    assert "no finite estimate for area=west," in note


def polynomial(degree, x, noise):
    """The residuals are orthogonal to the columns, so every coefficient is exactly 1."""
    powers = np.vander(x, degree + 1, increasing=True)
    residuals = np.zeros(len(x))
    residuals[: degree + 2] = np.poly(np.ones(degree + 1))  # a difference of a higher order than any power
    return powers[:, 1:], powers.sum(axis=1) + noise * residuals


@pytest.mark.parametrize("keys", [{"regularization": 0}, {"standardErrors": "classic"}])
def test_coefficients_are_right_where_the_cost_cannot_tell(keys):
    result = fit(*polynomial(5, np.arange(21.0), 1e6), costFunction="SquaredCostFunction", **keys)
    np.testing.assert_allclose(result.parameters, 1, rtol=1e-4)
    assert not result.notes


@pytest.mark.parametrize("keys", [{"regularization": 0}, {"standardErrors": "classic"}])
def test_a_table_too_ill_conditioned_is_said_to_be(keys):
    result = fit(*polynomial(10, np.linspace(-9, -3, 80), 1e-3), costFunction="SquaredCostFunction", **keys)
    assert "too ill-conditioned" in " ".join(result.notes)


@pytest.mark.parametrize(
    ("label", "loss", "keys", "said"),
    [
        ("score", "Squared", {"regularization": 0.1, "l1Ratio": 0.5}, "L1 penalty"),
        ("lapsed", "Hinge", {}, "corner"),
        ("score", "Quantile", {}, "corner"),
        ("score", "Huber", {}, "Set standardErrors: robust"),
        ("lapsed", "LogRegression", {"classWeight": "balanced"}, "Set standardErrors: robust"),
        ("times", "LogRegression", {}, "more than two classes"),
        ("score", "Squared", {"stepSize": 0.01}, "textbook method"),
        ("lapsed", "Perceptron", {}, "has an optimum"),
    ],
)
def test_where_they_would_mislead_they_are_refused(label, loss, keys, said):
    with pytest.raises(BigsError, match=said):
        fitted(FRAME, label, loss, standardErrors="classic", **keys)


def test_hashed_and_very_wide_tables_are_refused():
    keys = {"costFunction": "SquaredCostFunction", "standardErrors": "robust"}
    with pytest.raises(BigsError, match='"area", a column that is hashed'):
        fit(table(FRAME[["area"]], FRAME.score, maxCategories=2), **keys)
    with pytest.raises(BigsError, match="up to 2,000 features"):
        fit(np.eye(30, 2_001), FRAME.score[:30], **keys)


def test_classic_errors_say_when_their_assumptions_fail():
    clumped = fitted(FRAME.assign(claims=5 * FRAME.claims), "claims", "Poisson", standardErrors="classic")
    peer = sm.GLM(5 * FRAME.claims, design(FRAME), sm.families.Poisson()).fit()
    assert f"vary {peer.pearson_chi2 / peer.df_resid:.1f} times as much" in clumped.model.inference.caveats[0]
    survey = fitted(FRAME.assign(w=1000), "score", "Squared", {"weight": "w"}, standardErrors="classic")
    assert "600 rows stand for 600,000" in survey.model.inference.caveats[0]


def test_an_exposure_of_an_amount_asks_for_a_cost_function():
    amounts = FRAME[["age", "years"]].assign(paid=FRAME.claims * FRAME.years * 100)
    with pytest.raises(BigsError, match="Set costFunction to"):
        bigs.train(amounts, keys={"exposure": "years"}, auto=False)


@pytest.mark.parametrize("loss", FAMILIES)
def test_importance_weights_are_brought_to_a_mean_of_one(loss):
    label, family = FAMILIES[loss]
    peer = sm.GLM(FRAME[label], design(FRAME), family, var_weights=FRAME.times / FRAME.times.mean())
    roles = {"weight": "w", "weightType": "importance"}
    for scale in (1, 1_000, 0.001):
        frame = FRAME[[*FEATURES, label]].assign(w=FRAME.times * scale)
        keys = roles | {
            "costFunction": f"{loss}CostFunction",
            "standardErrors": "classic",
            "validation": "none",
        }
        model = bigs.train(frame, label=label, keys=keys)
        np.testing.assert_allclose(model._trained.inference.errors, peer.fit(tol=1e-13).bse, rtol=1e-4)
