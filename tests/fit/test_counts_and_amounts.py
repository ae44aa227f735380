import numpy as np
import pytest
from sklearn import linear_model, metrics

import bigs
from bigs.errors import BigsError
from tests.fit.claims import claims_table, fitted, policies
from tests.fit.fitting import fit, run

FRAME = policies()
NUMBERS = FRAME[["age", "power"]].to_numpy()
X = np.c_[(NUMBERS - NUMBERS.mean(axis=0)) / NUMBERS.std(axis=0), FRAME.area.str.get_dummies()]
POWERS = {"Poisson": ("claims", 1), "Tweedie": ("cost", 1.5), "Gamma": ("size", 2)}


@pytest.mark.parametrize("loss", POWERS)
def test_the_means_and_the_deviance_are_scikit_learns(loss):
    label, power = POWERS[loss]
    model = fitted(FRAME, label, loss, regularization=0.05).public
    peer = linear_model.TweedieRegressor(power=power, alpha=0.05, link="log", tol=1e-10, max_iter=1_000)
    means = peer.fit(X, FRAME[label]).predict(X)
    np.testing.assert_allclose(model.predict(FRAME), means, rtol=2e-3)
    (stage,) = model.evaluate(FRAME)["stages"]
    scores, guess = stage["settings"][0], np.full(len(X), FRAME[label].mean())
    assert stage["metric"] == "deviance"
    for part, predicted in (("metrics", model.predict(FRAME)), ("baseline", guess)):
        deviance = metrics.mean_tweedie_deviance(FRAME[label], predicted, power=power)
        assert scores[part]["deviance"]["mean"] == pytest.approx(deviance, rel=1e-9)


@pytest.mark.parametrize(("power", "loss"), [(1, "Poisson"), (2, "Gamma")])
def test_tweedie_ends_in_poisson_and_gamma(power, loss):
    own = fitted(FRAME, "size", loss).parameters
    np.testing.assert_array_equal(fitted(FRAME, "size", "Tweedie", power=power).parameters, own)


@pytest.mark.parametrize("quantile", [0.05, 0.5, 0.9])
def test_a_quantile_has_the_least_pinball_loss(quantile):
    model = fitted(FRAME, "score", "Quantile", quantile=quantile, regularization=0).public
    peer = linear_model.QuantileRegressor(quantile=quantile, alpha=0).fit(X, FRAME.score)
    guess = np.full(len(X), np.quantile(FRAME.score, quantile, method="inverted_cdf"))
    ours, least, guessed = (
        metrics.mean_pinball_loss(FRAME.score, predicted, alpha=quantile)
        for predicted in (model.predict(FRAME), peer.predict(X), guess)
    )
    assert least <= ours * (1 + 1e-9) <= least * 1.001
    scores = model.evaluate(FRAME)["stages"][0]["settings"][0]
    assert scores["metrics"]["pinball"]["mean"] == pytest.approx(ours)
    assert scores["baseline"]["pinball"]["mean"] == pytest.approx(guessed, rel=1e-3)


@pytest.mark.parametrize("loss", POWERS)
def test_the_textbook_method_chooses_a_step_that_gains(loss):
    label, _ = POWERS[loss]
    costs = fitted(FRAME, label, loss, method="textbook", standardize=True, iterations=30).setting["costs"]
    least = fitted(FRAME, label, loss).setting["costs"][-1][1]
    assert costs[-1][1] - least < (costs[0][1] - least) / 2


@pytest.mark.parametrize(
    ("loss", "label", "said"),
    [("Poisson", -1, "is negative"), ("Tweedie", -0.5, "is negative"), ("Gamma", 0, "is 0")],
)
def test_a_label_outside_the_domain_is_refused_with_its_line(tmp_path, loss, label, said):
    good, bad = tmp_path / "good.csv", tmp_path / "bad.csv"
    good.write_text("x,y\n" + "".join(f"{n},{n + 0.5}\n" for n in range(9)))
    bad.write_text(good.read_text() + f"3,{label}\n4,2\n")
    keys = {"costFunction": f"{loss}CostFunction"}
    with pytest.raises(BigsError, match=f"bad.csv, line 11: the label .y. {said}"):
        bigs.train(bad, keys=keys, auto=False)
    with pytest.raises(BigsError, match=f"bad.csv, line 11: the label .y. {said}"):
        bigs.train(good, keys=keys, auto=False).evaluate(bad)


def test_counts_that_are_all_zero_are_refused():
    with pytest.raises(BigsError, match="no label above 0"):
        fitted(FRAME.assign(claims=0), "claims", "Poisson")


def test_a_deviance_ranks_only_settings_of_one_loss():
    keys = {"power": [1.2, 1.8], "validation": "Holdout"}
    assert fitted(FRAME, "cost", "Tweedie", **keys).report["metric"] == "rmse"
    with pytest.raises(BigsError, match="deviance ranks only settings that share"):
        fitted(FRAME, "cost", "Tweedie", metric="deviance", **keys)


@pytest.mark.parametrize(
    ("keys", "deviations"),
    [
        ({"costFunction": "HuberCostFunction"}, 1.345),
        ({"costFunction": "HuberCostFunction", "method": "textbook"}, 1.345),
        ({"costFunction": "EpsilonInsensitiveCostFunction"}, 0.612),
        ({"proc": "PassiveAggressiveRegressor"}, 0.612),
    ],
)
def test_epsilon_follows_the_residuals_and_not_the_label_or_its_outliers(keys, deviations):
    random = np.random.default_rng(0)
    x = random.standard_normal((3_000, 4))
    y = x @ [9e3, -4e3, 0, 1e3] + random.normal(0, 50, len(x))
    y[::50] += 1e6
    result = fit(x, y, epsilon="auto", **keys)
    assert result.setting["chosen"]["epsilon"] == pytest.approx(50 * deviations, rel=0.1)
    assert result.model.cost_parameters["epsilon"] == result.setting["chosen"]["epsilon"]


USERS = """
import math
from bigs.modules.learning.sgd import LinearCostFunction

class PoissonCostFunction(LinearCostFunction):
    weight, link, standardErrors, column = 1.0, "log", 0, 0

    def loss(self, z, y):
        return self.weight * (math.exp(z) - y * z + 2)

    def derivative(self, z, y):
        return self.weight * (math.exp(z) - y)

    def get_link(self):
        return self.link

class Odds(LinearCostFunction):
    def loss(self, z, y):
        return math.log1p(math.exp(-y * z))

    def derivative(self, z, y):
        return -y / (1 + math.exp(y * z))

    def get_link(self):
        return "logit"
"""


@pytest.fixture
def users(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USERS)
    monkeypatch.chdir(tmp_path)


def test_a_users_link_gives_means_and_probabilities(users):
    counts = claims_table(FRAME, "claims", exposure="years")
    own, built_in = (
        fit(counts, costFunction=name).public for name in ("mine.PoissonCostFunction", "PoissonCostFunction")
    )
    np.testing.assert_allclose(own.predict(FRAME), built_in.predict(FRAME), rtol=2e-3)
    classes = claims_table(FRAME, "lapsed")
    own, built_in = (
        fit(classes, costFunction=name).public for name in ("mine.Odds", "LogRegressionCostFunction")
    )
    np.testing.assert_allclose(own.predict_proba(FRAME), built_in.predict_proba(FRAME), atol=1e-3)
    with pytest.raises(BigsError, match="logit link, which is for classes"):
        fit(claims_table(FRAME, "score"), costFunction="mine.Odds")


def test_a_users_class_keeps_the_keys_that_came_after_it(users):
    keys = {"costFunction": "mine.PoissonCostFunction", "labelType": "number", "validation": "TimeSeries"}
    keys |= {"weight": 2, "standardErrors": 3, "column": 4, "parser.weight": "times"}
    model = bigs.train(FRAME[["age", "times", "claims"]], keys=keys, auto=False)._trained
    assert [model.cost_parameters[key] for key in ("weight", "standardErrors", "column")] == [2, 3, 4]
    assert model.schema.roles.weight == "times"


def test_a_stage_that_sums_the_cost_weighs_the_rows():
    job = {
        "stage.1.proc": "Sgd",
        "stage.1.Sgd.costFunction": "PoissonCostFunction",
        "stage.1.input.table": "t",
    }
    job |= {"stage.2.proc": "SgdCostEvaluator", "stage.2.input.table": "t"}
    stages = run(job, t=claims_table(FRAME, "claims", weight="times", exposure="years"))
    means = stages[1].public.predict(FRAME)
    deviance = metrics.mean_poisson_deviance(FRAME.claims, means, sample_weight=FRAME.times)
    assert stages[2].report["cost"]["mean_loss"] == pytest.approx(deviance / 2)
    assert stages[2].report["cost"]["loss"] == pytest.approx(deviance / 2 * FRAME.times.sum())
    with pytest.raises(BigsError, match="the model needs its exposure"):
        run(
            job | {"stage.2.input.table": "u"},
            t=claims_table(FRAME, "claims", exposure="years"),
            u=claims_table(FRAME, "claims"),
        )
