import numpy as np
import pytest
import statsmodels.api as sm
from sklearn import metrics

from bigs.errors import BigsError
from tests.fit.claims import claims_table, design, fitted, policies
from tests.fit.fitting import fit, table

FRAME = policies().assign(times=lambda frame: frame.times * (frame.fleet > 3))
FRAME.loc[::9, "power"] = np.nan
REPEATED = FRAME.loc[FRAME.index.repeat(FRAME.times)]
PLAIN = policies()

LEARNERS = {
    "logistic": ("lapsed", {"costFunction": "LogRegressionCostFunction", "regularization": 0.1}),
    "balanced": ("lapsed", {"costFunction": "LogRegressionCostFunction", "classWeight": "balanced"}),
    "lasso": ("score", {"costFunction": "SquaredCostFunction", "regularization": 0.1, "l1Ratio": 1}),
    "Poisson": ("claims", {"costFunction": "PoissonCostFunction", "regularization": 0.1}),
    "batch descent": (
        "score",
        {
            "costFunction": "SquaredCostFunction",
            "stepSize": 0.1,
            "batchSize": "all",
            "iterations": 5,
            "standardize": True,
        },
    ),
    "multinomial Bayes": ("lapsed", {"proc": "MultinomialNaiveBayes"}),
    "Bernoulli Bayes": ("lapsed", {"proc": "BernoulliNaiveBayes", "threshold": 0.5}),
}


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_weight_is_so_many_copies_of_the_row(learner):
    label, keys = LEARNERS[learner]
    weighted = fit(claims_table(FRAME, label, weight="times"), **keys)
    repeated = fit(claims_table(REPEATED, label), **keys)
    np.testing.assert_allclose(weighted.parameters, repeated.parameters, atol=2e-3)
    ours = weighted.public.evaluate(FRAME)["stages"][0]["settings"][0]
    theirs = weighted.public.evaluate(REPEATED, keys={"weight": "none"})["stages"][0]["settings"][0]
    for part in ("metrics", "baseline"):
        assert ours[part].keys() == theirs[part].keys()
        for name, score in theirs[part].items():
            assert ours[part][name]["mean"] == pytest.approx(score["mean"], abs=1e-9), name
    assert ours.get("confusion") == theirs.get("confusion")


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_scale_of_the_weights_changes_nothing(scale):
    label, keys = LEARNERS["logistic"]
    first, second = (
        fit(
            claims_table(FRAME.assign(times=FRAME.times * by), label, weight="times"),
            validation="Holdout",
            **keys,
        )
        for by in (1, scale)
    )
    np.testing.assert_allclose(first.parameters, second.parameters, atol=1e-6)
    for name in first.setting["metrics"]:
        assert first.mean(name) == pytest.approx(second.mean(name), rel=1e-5)


def test_average_precision_is_scikit_learns():
    model = fitted(FRAME, "lapsed", "LogRegression", {"weight": "times"}).public
    scores = model.evaluate(FRAME)["stages"][0]["settings"][0]
    wanted = metrics.average_precision_score(
        FRAME.lapsed, model.predict_proba(FRAME)[:, 1], sample_weight=FRAME.times
    )
    assert scores["metrics"]["average_precision"]["mean"] == pytest.approx(wanted)
    assert scores["baseline"]["average_precision"]["mean"] == pytest.approx(REPEATED.lapsed.mean())


@pytest.mark.parametrize("keys", [{}, {"iterations": 20}])
def test_a_centroid_is_the_weighted_mean_of_its_rows(keys):
    frame = PLAIN.assign(x=PLAIN.power + 100 * PLAIN.lapsed, w=np.where(PLAIN.power > 4, 9, 1))
    rows = table(frame[["x", "w"]], weight="w", shuffle=True)
    result = fit(rows, proc="OnlineKmeans", numberOfCentroids=2, **keys)
    parts = [part for _, part in frame.groupby("lapsed")]
    np.testing.assert_allclose(
        sorted(result.parameters[0]), [np.average(p.x, weights=p.w) for p in parts], rtol=1e-4
    )
    assert sorted(result.setting["cluster_sizes"]) == sorted(part.w.sum() for part in parts)


def test_a_textbook_step_is_weighted_and_offset():
    keys = {"stepSize": 1e-4, "sampling": "sequential", "regularization": 0}
    rows = claims_table(PLAIN, "claims", 1, ["power"], weight="times", offset="shift", exposure="years")
    w = np.zeros(2)
    for row in PLAIN.itertuples():
        x = np.array([row.power, 1])
        w -= 1e-4 * row.times / PLAIN.times.mean() * (row.years * np.exp(w @ x + row.shift) - row.claims) * x
    np.testing.assert_allclose(fit(rows, costFunction="PoissonCostFunction", **keys).parameters, w, rtol=1e-4)


@pytest.mark.parametrize(
    ("label", "loss", "family"),
    [
        ("claims", "Poisson", sm.families.Poisson()),
        ("score", "Squared", sm.families.Gaussian()),
        ("lapsed", "LogRegression", sm.families.Binomial()),
    ],
)
def test_an_offset_is_added_to_the_margin(label, loss, family):
    model = fitted(PLAIN, label, loss, {"offset": "shift"}, regularization=0).public
    means = sm.GLM(PLAIN[label], design(PLAIN), family, offset=PLAIN["shift"]).fit().fittedvalues
    predicted = model.predict_proba(PLAIN)[:, 1] if label == "lapsed" else model.predict(PLAIN)
    np.testing.assert_allclose(predicted, means, atol=5e-3)
    with pytest.raises(BigsError, match='lacks the column "shift", which is the model'):
        model.predict(PLAIN.drop(columns="shift"))


def test_an_offset_reaches_the_solver_of_wide_tables():
    random = np.random.default_rng(0)
    frame = PLAIN.assign(**{name: random.integers(0, 900, len(PLAIN)).astype(str) for name in "abcdef"})
    frame[list("abcdef")] = "x" + frame[list("abcdef")]
    rows = claims_table(frame, "score", features=list("abcdef"), offset="shift")
    moved = claims_table(frame.assign(score=frame.score - frame["shift"]), "score", features=list("abcdef"))
    first, second = (
        fit(own, costFunction="SquaredCostFunction", regularization=0.01) for own in (rows, moved)
    )
    assert len(first.parameters) > 2_048
    np.testing.assert_allclose(first.parameters, second.parameters, atol=0.01)


def test_an_exposure_is_an_offset_for_counts_and_a_weight_for_amounts():
    counts = fitted(PLAIN, "claims", "Poisson", {"exposure": "years"})
    offset = fitted(PLAIN.assign(log=np.log(PLAIN.years)), "claims", "Poisson", {"offset": "log"})
    np.testing.assert_allclose(counts.parameters, offset.parameters, atol=1e-9)
    guess = PLAIN.years * PLAIN.claims.sum() / PLAIN.years.sum()
    baseline = counts.public.evaluate(PLAIN)["stages"][0]["settings"][0]["baseline"]
    assert baseline["deviance"]["mean"] == pytest.approx(metrics.mean_poisson_deviance(PLAIN.claims, guess))

    per_year = PLAIN.assign(cost=PLAIN.cost / PLAIN.years)
    amounts = fitted(PLAIN, "cost", "Tweedie", {"exposure": "years"}).public
    rates = fitted(per_year, "cost", "Tweedie", {"weight": "years"}).public
    np.testing.assert_allclose(amounts.predict(PLAIN), rates.predict(PLAIN) * PLAIN.years, rtol=1e-9)
    deviance = metrics.mean_tweedie_deviance(
        per_year.cost, rates.predict(PLAIN), sample_weight=PLAIN.years, power=1.5
    )
    assert amounts.evaluate(PLAIN)["stages"][0]["settings"][0]["metrics"]["deviance"][
        "mean"
    ] == pytest.approx(deviance)


@pytest.mark.parametrize(
    ("label", "roles", "keys", "said"),
    [
        ("score", {"exposure": "years"}, {"costFunction": "SquaredCostFunction"}, "needs a log link"),
        ("lapsed", {"offset": "shift"}, {"proc": "MultinomialNaiveBayes"}, "needs a linear model"),
        (
            "score",
            {"offset": "shift"},
            {"proc": "OnlineKmeans", "numberOfCentroids": 2},
            "needs a linear model",
        ),
        (
            "score",
            {"weight": "none_at_all"},
            {"costFunction": "SquaredCostFunction"},
            "no row whose weight is above 0",
        ),
    ],
)
def test_a_role_that_cannot_be_used_is_refused(label, roles, keys, said):
    with pytest.raises(BigsError, match=said):
        fit(claims_table(PLAIN.assign(none_at_all=0), label, **roles), **keys)
