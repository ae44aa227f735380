import numpy as np
import pytest
from scipy import stats

from tests.fit.claims import COEFFICIENTS, FEATURES, design, policies


def train(bigs, frame, label, keys):
    frame.to_csv("t.csv", index=False)
    return bigs(
        f"train t.csv --no-auto --label {label} -o m " + " ".join(f"--set {key}" for key in keys.split())
    )


def test_least_squares_gives_the_textbook_table(bigs):
    frame = policies().assign(twice=lambda rows: 2 * rows.age)
    trained = train(bigs, frame[[*FEATURES, "twice", "score"]], "score", "standardErrors=classic")
    assert "bigs explain m" in trained.stderr
    x = design(frame)
    estimates, (squares,), *_ = np.linalg.lstsq(x, frame.score)
    errors = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * squares / 595)
    reach = stats.t.ppf(0.975, 595) * errors
    rows = {row.pop("feature"): row for row in bigs.json("explain m")["coefficients"]}
    keys = ("estimate", "standard_error", "lower", "upper")
    expected = np.c_[estimates, errors, estimates - reach, estimates + reach]
    np.testing.assert_allclose([[rows[name][key] for key in keys] for name in COEFFICIENTS], expected, 1e-3)
    text = bigs("explain m").stdout
    cells = next(line.split() for line in reversed(text.splitlines()) if line.startswith("power"))
    np.testing.assert_allclose([float(cells[at]) for at in (1, 2, 5, 6)], expected[1], 1e-3)
    assert "compared with: area=south" in text and "no coefficient: twice" in text
    assert "ratio" not in text and "ratio" not in rows["age"]


def test_a_rate_ratio_is_one_of_claims_over_years(bigs):
    frame = policies()
    keys = "costFunction=PoissonCostFunction exposure=years group=fleet standardErrors=robust"
    train(bigs, frame[["area", "years", "fleet", "claims"]], "claims", keys)
    totals = frame.groupby("area")[["claims", "years"]].sum()
    rates = totals.claims / totals.years
    ratios = {row["feature"]: row["ratio"] for row in bigs.json("explain m")["coefficients"]}
    expected = {f"area={area}": rates[area] / rates.south for area in ("north", "west")}
    assert ratios == pytest.approx(expected | {"(bias)": rates.south}, rel=1e-4)
    assert "clustered in 40 groups" in bigs("explain m").stdout


def test_an_odds_ratio_names_its_class_and_caveats_are_shown(bigs):
    train(bigs, policies()[["area", "lapsed"]], "lapsed", "standardErrors=robust regularization=0.1")
    text = bigs("explain m").stdout
    assert "odds ratio" in text and 'the odds of "1"' in text and "The penalty pulls" in text


def test_a_ratio_that_overflows_is_null(bigs):
    frame = policies().assign(power=lambda rows: rows.power / 1e6)
    train(
        bigs, frame[["power", "claims"]], "claims", "costFunction=PoissonCostFunction standardErrors=robust"
    )
    assert bigs.json("explain m")["coefficients"][0]["ratio"] is None
    assert [line for line in bigs("explain m").stdout.splitlines() if line.startswith("power")][-1].endswith(
        " -"
    )


def test_a_model_without_errors_says_how_to_get_them(bigs):
    assert "What matters most:\nterm" in bigs("train datasets/iris0.csv --no-auto -o m").stdout
    assert bigs.json("explain m")["coefficients"] is None
    assert "--set standardErrors=" in bigs("explain m").stdout
