import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.model.explanation import explanation_of
from bigs.model.explanation.sentences import spell_effect
from tests.fit.additive_tables import auto, columns, labels

X = columns(1500)
NO_VALIDATION = {"validation": "none"}


def terms(model):
    explanation = explanation_of(model._trained)
    json.dumps(explanation, allow_nan=False)
    return {term["name"]: term for term in explanation["terms"]}


def test_a_plain_models_importances_are_mean_absolute_centred_contributions():
    x = X.assign(w=np.arange(len(X)) % 3, wave=X.wave * 100 + 5000)
    model = bigs.train(x, labels(X), keys=NO_VALIDATION | {"weight": "w"}, auto=False)
    weights = dict(zip(model.features, model.parameters, strict=False))
    effects = {name: x[name] * weights[name] for name in ("wave", "u", "v", "idle")}
    effects["colour"] = x.colour.map(lambda level: weights[f"colour={level}"])
    explained = terms(model)
    for name, own in effects.items():
        expected = np.average(np.abs(own - np.average(own, weights=x.w)), weights=x.w)
        assert explained[name]["importance"] == pytest.approx(expected, rel=1e-4)
    sizes = [term["importance"] for term in explained.values()]
    assert sizes == sorted(sizes, reverse=True)
    assert explained["wave"]["parts"][0]["slopes"] == pytest.approx([weights["wave"]], rel=1e-5)


def test_a_pairs_main_effects_are_moved_to_its_columns():
    x = X[["u", "v"]] + 2
    explained = terms(auto(x, x.u * x.v, pairs="u*v", curves="none", costFunction="SquaredCostFunction"))
    u, v = x.u - x.u.mean(), x.v - x.v.mean()
    expected = {"u": u * x.v.mean(), "v": v * x.u.mean(), "u*v": u * v}
    for name, own in expected.items():
        assert explained[name]["importance"] == pytest.approx(np.abs(own).mean(), rel=0.05)


def test_a_curve_is_put_in_words_and_its_band_covers_the_truth():
    x = X[["wave"]]
    truth = -np.square(x.wave - 0.5)
    term = terms(auto(x, truth + np.random.default_rng(0).normal(0, 0.5, len(x))))["wave"]
    assert term["effect"].startswith("rises between -1.") and ", then falls until 1." in term["effect"]
    (part,) = term["parts"]
    errors = np.abs(part["effects"][0] + np.square(np.array(part["x"]) - 0.5) + truth.mean()) / part["errors"]
    assert np.mean(errors < 2) > 0.85 and np.median(errors) > 0.2


@pytest.mark.parametrize(
    ("loss", "y", "said"),
    [
        ("Squared", lambda x: 3 * x / 1000, "+3 for each 1000 more"),
        ("Gamma", lambda x: 2 ** (x / 1000), "×2.00 for each 1000 more"),
    ],
)
def test_a_line_is_given_for_a_round_step(loss, y, said):
    x = X[["u"]] * 1000
    keys = NO_VALIDATION | {"costFunction": f"{loss}CostFunction"}
    assert terms(bigs.train(x, y(x.u), keys=keys, auto=False))["u"]["effect"] == said


def test_a_date_is_one_term():
    x = pd.DataFrame({"time": pd.date_range("2024", periods=2000, freq="h")})
    y = (
        5.0 * (x.time.dt.hour == 8)
        + 2 * (x.time.dt.weekday == 6)
        + np.random.default_rng(0).normal(size=2000)
    )
    ((name, term),) = terms(auto(x, y)).items()
    assert name == "time"
    assert "hour: highest for 8 (+" in term["effect"] and "weekday: highest for Sun (+" in term["effect"]


def test_a_cluster_is_told_by_what_sets_it_apart():
    x = X[["u", "v"]].assign(u=X.u + 40 * (np.arange(len(X)) < 300))
    keys = NO_VALIDATION | {"label": "none", "proc": "OnlineKmeans", "numberOfCentroids": 2}
    explanation = explanation_of(bigs.train(x, keys=keys, auto=False)._trained)
    small = min(explanation["clusters"], key=lambda cluster: cluster["size"])
    assert (small["size"], small["share"]) == (300, 0.2) and small["effect"].startswith("high u (")
    distance = (x.u[:300].mean() - x.u.mean()) / x.u.std(ddof=0)
    assert small["traits"][0]["deviations"] == pytest.approx(distance, rel=1e-4)
    assert [term["name"] for term in explanation["terms"]] == ["u", "v"]


@pytest.mark.parametrize("name", ["linear.model", "kmeans.model"])
def test_format_1_says_what_it_lacks(name):
    model = bigs.Model.load(Path(__file__).parents[1] / "run/store/formats/1" / name)
    assert {term["importance"] for term in terms(model).values()} == {None}
    assert "format 1" in explanation_of(model._trained)["lacks"][0]


def test_the_file_gives_the_same_explanation(tmp_path):
    model = auto(X, labels(X, "three"))
    model.save(tmp_path / "m")
    assert explanation_of(bigs.Model.load(tmp_path / "m")._trained) == explanation_of(model._trained)


def test_a_words_effect_under_tfidf_is_that_in_a_typical_text():
    random = np.random.default_rng(0)
    words = random.choice([f"w{n}" for n in range(200)], (3000, 20))
    x, y = pd.DataFrame({"note": list(map(" ".join, words))}), 3.0 * (words == "w7").any(axis=1)
    (part,) = terms(auto(x, y + random.normal(0, 0.1, len(y)), text="note", ngrams=1))["note"]["parts"]
    assert (part["labels"][0], part["effects"][0][0]) == ("w7", pytest.approx(3, rel=0.1))


def test_a_step_is_called_a_jump():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"votes": rng.integers(0, 30, 1500)})
    effect = terms(auto(x, 3 * (x.votes > 3) + rng.normal(0, 0.02, len(x))))["votes"]["effect"]
    assert effect == "jumps by +3 between 3 and 4"


def test_factors_that_round_to_one_are_no_effect():
    keys = NO_VALIDATION | {"costFunction": "GammaCostFunction", "regularization": 0}
    y = np.exp(X.u + 0.001 * (X.colour == X.colour[0]))
    explained = terms(bigs.train(X[["u", "colour"]], y, keys=keys, auto=False))
    assert explained["colour"]["importance"] > 0 and explained["colour"]["effect"] == "no effect"
    assert explained["u"]["effect"] != "no effect"


@pytest.mark.parametrize(("factor", "said"), [(3321, "×3,320"), (999.9, "×1,000"), (332.1, "×332")])
def test_a_large_factor_has_no_exponent(factor, said):
    assert spell_effect(np.log(factor), is_ratio=True) == said
