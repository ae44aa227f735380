"""What `auto` finds in tables whose truth is known, and what it then predicts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import Ridge

import bigs
from tests.fit.additive_tables import auto, columns, design, labels, setting_of, terms_of, truth
from tests.fit.fitting import fit

X, NEW = columns(1500, missing=0.05), columns(500, seed=5, missing=0.05)
SMALL = columns(200)
WORDS = [
    first + second for first in ("ba", "ko", "mi", "tu", "ze") for second in ("lan", "rok", "sim", "dur")
]


@pytest.fixture(scope="module")
def model():
    return auto(X, labels(X))


def texts(rows, seed=0):
    random, shares = np.random.default_rng(seed), 1 / np.arange(1, len(WORDS) + 1)
    return [
        " ".join(random.choice(WORDS, random.integers(3, 12), p=shares / shares.sum())) for _ in range(rows)
    ]


def mean(model, metric):
    return setting_of(model)["metrics"][metric]["mean"]


def test_the_curve_and_the_pair_are_found(model):
    terms = terms_of(model)
    assert "wave" in terms["curves"] and terms["categories"] == ["colour"]
    assert terms["pairs"] in (["u*v"], ["v*u"])
    assert np.sqrt(np.mean(np.square(model.predict(NEW) - truth(NEW)))) < 0.1
    along = NEW.iloc[[0] * 50].assign(wave=np.linspace(-1.9, 1.9, 50))
    # A dozen coefficients from 1,500 rows with a noise of 0.3 are each off by about 0.03.
    assert np.std(model.predict(along) - np.sin(2.5 * along.wave)) < 0.06


def test_a_column_of_no_use_gets_no_curve(model):
    assert "idle" not in terms_of(model)["curves"]


def test_predictions_are_the_design_times_the_weights(model):
    odd = NEW.assign(wave=NEW.wave * 3, v=NEW.v * 1e6, colour=NEW.colour.replace("red", "mauve"))
    for x in (X, NEW, odd):
        np.testing.assert_allclose(model.predict(x), design(model, x) @ model.parameters, atol=1e-4)
    assert len(model.features) == len(set(model.features)) == len(model.parameters) - 1


def test_beyond_its_range_a_number_counts_as_the_nearest_seen(model):
    far, edge = NEW.assign(wave=1e9, u=-1e9), NEW.assign(wave=X.wave.max(), u=X.u.min())
    np.testing.assert_allclose(model.predict(far), model.predict(edge), atol=1e-5)


def test_a_missing_number_has_its_own_effect_or_else_the_average_one(model):
    row = NEW.dropna().iloc[[0]]
    assert model.predict(row.assign(wave=np.nan)) - model.predict(row.assign(wave=0.0)) == pytest.approx(
        1.5, abs=0.2
    )
    complete = auto(SMALL, labels(SMALL))
    average = complete.predict(row.iloc[[0] * len(SMALL)].assign(wave=SMALL.wave.to_numpy())).mean()
    assert complete.predict(row.assign(wave=np.nan)) == pytest.approx(average, abs=0.02)


def test_an_unseen_category_falls_among_the_others(model):
    red, unseen, blue = (model.predict(NEW.assign(colour=name)) for name in ("red", "mauve", "blue"))
    assert (red < unseen).all() and (unseen < blue).all()


@pytest.mark.parametrize("slope", [0, 1])
def test_noise_and_straight_lines_seldom_get_a_pair_and_are_hardly_bent(slope):
    new, paired = columns(500, 99), 0
    for seed in range(10):
        x = columns(1000, seed)
        model = auto(x, slope * (x.u - x.v).to_numpy() + np.random.default_rng(seed + 10).normal(size=len(x)))
        paired += "pairs" in terms_of(model)
        assert np.std(model.predict(new) - slope * (new.u - new.v)) < 0.15
    assert paired <= 2


@pytest.mark.parametrize("kind", ["number", "two"])
def test_a_shuffled_label_scores_no_better_than_chance(kind):
    random, x = np.random.default_rng(4), columns(900)
    x = x.assign(shop=[f"s{n}" for n in random.integers(0, 400, len(x))], note=texts(len(x)))
    model = auto(
        x, random.permutation(labels(x, kind)), text="note", validation="CrossValidation", numberOfFolds=3
    )
    metric = "rmse" if kind == "number" else "log_loss"
    assert 0.995 < mean(model, metric) / setting_of(model)["baseline"][metric]["mean"] < 1.02
    assert kind == "number" or abs(mean(model, "auc") - 0.5) < 0.06


def test_text_beside_columns_of_no_use():
    x = pd.DataFrame({"same": 1.0, "note": [f"w{row} w{row % 7} x" for row in range(60)]})
    y = np.random.default_rng(0).normal(size=len(x))
    assert np.mean(np.square(auto(x, y, text="note", ngrams=1).predict(x) - y)) <= 1.001 * np.var(y)


def test_a_monotone_effect_beside_text_converges():
    x = columns(400, missing=0.05)
    model = auto(x.assign(note=texts(len(x))), labels(x), increasing="wave", text="note", ngrams=1)
    assert setting_of(model)["converged"]


def test_a_quantile_covers_its_share_of_new_rows():
    x, new = columns(4000), columns(4000, 7)
    model = auto(x, labels(x), costFunction="QuantileCostFunction", quantile=0.9)
    assert np.mean(model.predict(new) > labels(new, seed=9)) == pytest.approx(0.9, abs=0.03)


def test_a_column_may_be_named_as_a_part_of_a_date(tmp_path):
    x = pd.DataFrame({"day": pd.date_range("2020", periods=200), "day:month": SMALL.u})
    y = SMALL.u + np.random.default_rng(0).normal(0, 0.1, len(x))
    auto(x, y).save(tmp_path / "m")
    assert np.std(bigs.Model.load(tmp_path / "m").predict(x) - SMALL.u) < 0.05


def test_a_chosen_log_link_is_validated_in_the_labels_units():
    x = columns(600)
    y = np.random.default_rng(8).gamma(20, np.exp(x.u + x.v) / 20)
    model = auto(x, y, validation="Holdout")
    assert setting_of(model)["in_force"]["costFunction"] != "SquaredCostFunction"
    assert set(setting_of(model)["metrics"]) == {"rmse", "mae", "r2"} and mean(model, "r2") > 0.8


def test_a_large_categorys_effects_are_shrunk_as_theory_says():
    random = np.random.default_rng(5)
    effects, shops = random.normal(size=400), np.repeat(np.arange(400), 4)
    y = effects[shops] + 2 * random.normal(size=len(shops))
    x = pd.DataFrame({"shop": [f"s{n}" for n in shops]})
    slope = np.polyfit(y.reshape(-1, 4).mean(axis=1), auto(x, y).predict(x)[::4], 1)[0]
    assert slope == pytest.approx(1 / (1 + 2**2 / 4), abs=0.1)


def test_a_groups_own_level_does_not_reach_its_held_out_rows():
    random, people = np.random.default_rng(6), np.repeat(np.arange(60), 10)
    x = pd.DataFrame({"height": random.normal(size=60)[people], "person": [f"p{n}" for n in people]})
    y = random.normal(size=60)[people] + random.normal(0, 0.1, len(people))
    keys = {"validation": "CrossValidation", "numberOfFolds": 3}
    assert mean(auto(x, y, group="person", **keys), "r2") < 0.1 < 0.8 < mean(auto(x, y, **keys), "r2")


def test_time_series_validation_learns_from_the_past_alone():
    random = np.random.default_rng(7)
    x = columns(600).assign(day=pd.date_range("2020-01-01", periods=600))
    steady, wandering = labels(x), np.cumsum(random.normal(size=600))
    keys = {"validation": "TimeSeries", "column": "day"}
    assert mean(auto(x, steady, **keys), "r2") > 0.7
    assert mean(auto(x, wandering, **keys), "rmse") > 2 * np.std(auto(x, wandering).predict(x) - wandering)


def test_a_date_has_its_month_weekday_and_hour():
    def made(rows, seed):
        hours = np.random.default_rng(seed).integers(0, 3 * 365 * 24, rows)
        when = pd.Series(pd.Timestamp("1968-06-01") + pd.to_timedelta(hours, unit="h"))
        z = 1.0 * (when.dt.month == 12) - 2 * (when.dt.day_of_week == 6) + np.cos(when.dt.hour * np.pi / 12)
        return pd.DataFrame({"when": when.mask(np.arange(rows) % 50 == 0)}), z.to_numpy()

    (x, z), (new, expected) = made(1500, 0), made(300, 1)
    model = auto(x, z + np.random.default_rng(2).normal(0, 0.2, len(z)))
    assert terms_of(model)["calendar"] == ["when:month", "when:weekday", "when:hour"]
    np.testing.assert_allclose(model.predict(new), design(model, new) @ model.parameters, atol=1e-4)
    assert np.std((model.predict(new) - expected)[new.when.notna()]) < 0.1
    weights = dict(zip(model.features, model.parameters, strict=False))
    assert weights["when:weekday=Sun"] - weights["when:weekday=Mon"] == pytest.approx(-2, abs=0.1)
    assert "calendar" not in terms_of(auto(x, z, increasing="when"))


@pytest.mark.parametrize("ngrams", [1, 2])
def test_tf_idf_is_scikit_learns_with_sublinear_counts(ngrams):
    known = texts(100) * 2  # a run of words that only one row has is left out
    new = [*texts(50, 1), "unheard of", f"{WORDS[0]} unheard"]
    y = np.array([text.count(WORDS[1]) for text in known]) + np.random.default_rng(0).normal(size=len(known))
    keys = {
        "text": "note",
        "ngrams": ngrams,
        "wordWeights": "tfidf",
        "regularization": 0.01,
        "tolerance": 1e-10,
    }
    keys |= {"costFunction": "SquaredCostFunction", "validation": "none"}
    model = bigs.train(pd.DataFrame({"note": known}), y, keys=keys, auto=False)
    words = CountVectorizer(ngram_range=(1, ngrams)).fit(known)
    weigh = TfidfTransformer(sublinear_tf=True).fit(words.transform(known)).transform
    ridge = Ridge(0.01 * len(y)).fit(weigh(words.transform(known)).toarray(), y)
    expected = ridge.predict(weigh(words.transform(new)).toarray())
    np.testing.assert_allclose(model.predict(pd.DataFrame({"note": new})), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("noise", "chosen", "tried"),
    [("added", "Squared", []), ("multiplied", "Poisson Gamma", ["Squared", "Poisson", "Gamma"])],
)
def test_the_loss_is_chosen_among_those_that_admit_the_label(noise, chosen, tried):
    x, random = columns(800), np.random.default_rng(8)
    z = (x.u + x.v).to_numpy()
    y = z + random.normal(size=len(z)) if noise == "added" else random.gamma(20, np.exp(z) / 20)
    setting = setting_of(model := auto(x, y))
    assert setting["in_force"]["costFunction"].removesuffix("CostFunction") in chosen.split()
    assert list(setting.get("losses_tried", {})) == [f"{name}CostFunction" for name in tried]
    assert model.predict(x).mean() == pytest.approx(y.mean(), abs=0.1)


@pytest.mark.parametrize("kind", ["number", "amount", "two"])
@pytest.mark.parametrize(
    "x",
    [
        SMALL[:5],
        SMALL[["wave"]],
        SMALL[["colour"]],
        SMALL.assign(one=1.0, same="a", empty=np.nan),
        SMALL.assign(again=SMALL.wave, huge=SMALL.u * 1e30, tiny=SMALL.v * 1e-30),
        SMALL.assign(flag=np.where(SMALL.wave > 0, 1.0, np.nan)),
    ],
    ids=["five rows", "one number", "one category", "constants", "repeats", "one value or none"],
)
def test_odd_tables_fit_no_worse_than_a_constant(x, kind):
    y = labels(SMALL, kind)[: len(x)]
    if kind == "two":
        y[:2] = -1, 1
    model = auto(x, y)
    predicted = model.predict_proba(x) @ [-1, 1] if kind == "two" else model.predict(x)
    assert np.mean(np.square(predicted - y)) <= 1.001 * np.var(y)


@pytest.mark.parametrize("kind", ["number", "amount", "two"])
def test_with_no_column_of_use_the_model_is_a_constant(tmp_path, kind):
    x = pd.DataFrame({"a": np.tile([0.0, 0, 1, 1], 50), "b": np.tile(["x", "y"], 100)})
    y = np.repeat(labels(SMALL, kind)[:50], 4)
    model = auto(x, y)
    assert terms_of(model) == {"no effect": ["a", "b"]}
    model.save(tmp_path / "m")
    loaded = bigs.Model.load(tmp_path / "m")
    predicted = loaded.predict_proba(x) @ [-1, 1] if kind == "two" else loaded.predict(x)
    np.testing.assert_allclose(predicted, y.mean(), atol=1e-3)


@pytest.mark.parametrize(
    "y",
    [2 * SMALL.u - SMALL.v + 0.5, SMALL.u + 10.5, SMALL.u * 0 + 2.5],
    ids=["signed", "positive", "constant"],
)
def test_a_label_without_noise_is_fitted_exactly(y):
    np.testing.assert_allclose(auto(SMALL, y, labelType="number").predict(SMALL), y, atol=2e-3)


def test_classes_that_a_line_separates_are_all_told_apart():
    x = SMALL[SMALL.u.abs() > 0.1]
    assert (auto(x, y := (x.u > 0).to_numpy()).predict(x) == y).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"curves": "wav"}, 'curves names "wav", which is no feature. Did you mean "wave"'),
        ({"increasing": "zzz"}, "The features are: wave, u, v, idle, colour, note"),
        ({"curves": "colour"}, 'curves is for numbers and dates, and "colour" is categorical'),
        ({"decreasing": "note"}, 'decreasing is for numbers and dates, and "note" is text'),
        ({"increasing": "u", "decreasing": "U"}, '"u" is in both increasing and decreasing'),
        ({"increasing": "u", "pairs": "u*v"}, '"u" must be monotone, and so can join no pair'),
        ({"pairs": "u"}, "pairs takes two columns with a star between them"),
        ({"pairs": "u*w"}, 'pairs names "w", which is no feature'),
        ({"pairs": "u*u"}, "a pair is of two different columns"),
        ({"pairs": "u*note"}, "neither of them text"),
        ({"curves": "auto", "l1Ratio": 0.5}, "need an L2 penalty and a free bias"),
        ({"curves": "auto", "fitBias": False}, "need an L2 penalty and a free bias"),
        (
            {"curves": "auto", "standardErrors": "robust"},
            "standard errors would mislead for curves and pairs",
        ),
        ({"curves": "auto", "costFunction": "PerceptronCostFunction"}, "a curve or pair"),
    ],
)
def test_a_request_that_cannot_be_met_says_why(keys, message):
    with pytest.raises(bigs.BigsError, match=message):
        bigs.train(
            SMALL.assign(note=texts(200)), labels(SMALL, "two"), keys={"text": "note"} | keys, auto=False
        )


def test_a_monotone_effect_needs_one_output():
    with pytest.raises(bigs.BigsError, match="for a number or two classes"):
        auto(SMALL, labels(SMALL, "three"), increasing="u")


def test_a_pairs_columns_may_have_stars_and_its_order_does_not_matter():
    x = SMALL.rename(columns={"u": "a*b"})
    assert terms_of(auto(x, labels(SMALL), pairs="v*A*B, a*b*v"))["pairs"] == ["a*b*v"]


def test_a_term_that_is_asked_for_is_kept_though_it_is_of_no_use():
    terms = terms_of(auto(SMALL, labels(SMALL), curves="idle", pairs="idle*colour"))
    assert terms["pairs"] == ["idle*colour"] and "idle" in terms.get("curves", []) + terms.get("lines", [])


def test_an_initial_model_keeps_its_loss_and_a_plain_one_gains_no_curves():
    y, keys = labels(SMALL), {"costFunction": "SquaredCostFunction"}
    with pytest.raises(bigs.BigsError, match="initialModel has curves, pairs or tf-idf"):
        fit(SMALL, y, initialModel=fit(SMALL, y, curves="auto", **keys), costFunction="PoissonCostFunction")
    with pytest.raises(bigs.BigsError, match="initialModel has its features and its loss"):
        fit(SMALL, y, initialModel=fit(SMALL, y, **keys), curves="auto", **keys)
