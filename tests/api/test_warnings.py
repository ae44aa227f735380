"""Remarks and warnings name their remedy, the remedy silences them, and ordinary data gets none."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import silhouette_score

import bigs as api
from bigs.errors import BigsError
from bigs.sklearn import BigsRegressor

ROWS = 1_000
A, B, C, NOISE = np.random.default_rng(0).normal(size=(4, ROWS))
PLAIN = pl.DataFrame({"a": A, "b": B, "y": A + B + NOISE})
KMEANS = {"proc": "OnlineKmeans", "numberOfCentroids": 3, "label": "none"}


def remarks(data, **keys):
    return "\n".join(api.train(data, keys=keys, auto=False).summary["stages"][0]["remarks"])


@pytest.fixture
def warned(caplog):
    def warnings_of(call, *arguments, **named):
        caplog.clear()
        call(*arguments, **named)
        return "\n".join(record.message for record in caplog.records if record.levelname == "WARNING")

    return warnings_of


@pytest.mark.parametrize("label", [NOISE[:250] > 0, NOISE[:250]])
def test_overfitting_names_the_automatic_penalty(label):
    codes = np.random.default_rng(1).choice(list("abcdefghij"), (10, 250))
    frame = pl.DataFrame({f"c{at}": column for at, column in enumerate(codes)} | {"y": label})
    assert "set regularization: auto" in remarks(frame)
    assert "regularization" not in remarks(frame, regularization="auto")


def test_balanced_weights_are_judged_by_balanced_accuracy():
    frame = PLAIN.with_columns(pl.col("y") > 2.8)
    model = api.train(frame, keys={"classWeight": "balanced"}, auto=False)
    for summary in (model.summary, model.evaluate(frame)):
        ((remark,), (setting,)) = (summary["stages"][0][key] for key in ("remarks", "settings"))
        assert setting["metrics"]["accuracy"]["mean"] < setting["baseline"]["accuracy"]["mean"]
        assert "shifts the probabilities" in remark and "balanced_accuracy" in remark
    assert not remarks(PLAIN.with_columns(pl.col("y") > pl.col("y").median()), classWeight="balanced")


@pytest.mark.parametrize(("label", "names"), [(A + NOISE / 50 > 0.5, "a"), (3 * A + B, "a, b")])
def test_a_leak_is_named(label, names):
    frame = pl.DataFrame({"c": C, "b": B, "a": A, "y": label})
    assert remarks(frame).endswith(f"set ignore: {names}")
    assert "leak" not in remarks(frame, ignore=names)


@pytest.mark.parametrize("label", [A, np.exp(1.2 * A)])
def test_a_leak_is_named_though_it_is_the_only_term_or_has_a_long_tail(label):
    frame = pl.DataFrame({"c": C, "invoiced": label + NOISE / 100, "b": B, "y": label})
    (stage,) = api.train(frame, auto=True).summary["stages"]
    assert stage["settings"][0]["likely_leaks"] == ["invoiced"]


def test_a_column_that_dwarfs_the_rest_of_a_clustering_is_named(warned):
    frame = pl.DataFrame({"a": A, "income": 1e4 * B, "c": C})
    assert re.search('"income".*standardize: true', warned(api.train, frame, keys=KMEANS))
    for standardize in (True, False):
        assert not warned(api.train, frame, keys=KMEANS | {"standardize": standardize})
    assert not warned(api.train, frame.with_columns(income=3 * B), keys=KMEANS)


@pytest.mark.parametrize("as_label", [np.sign, np.positive])
def test_a_useful_feature_that_the_penalty_flattens_is_named(warned, tmp_path, as_label):
    def written(signal):
        rows = zip(as_label(signal + NOISE / 2), 1 + A / 100, B, strict=True)
        (path := tmp_path / "data.svm").write_text("".join(f"{y} 1:{a} 2:{b}\n" for y, a, b in rows))
        return path

    assert re.search('"1".*standardize: true', warned(api.train, written(A)))
    assert not warned(api.train, written(A), keys={"standardize": True})
    assert not warned(api.train, written(B))


def test_columns_that_are_scaled_but_not_centred_are_said(warned):
    keys, far = {"stepSize": 0.001, "iterations": 2, "standardize": True}, PLAIN.with_columns(a=A + 5)
    assert "penalizeBias: false" in warned(api.train, far, keys=keys)
    assert not warned(api.train, far, keys=keys | {"penalizeBias": False})
    assert not warned(api.train, PLAIN, keys=keys)


@pytest.mark.parametrize(("curves", "effect"), [("none", "straight lines go on"), ("day", "curves are flat")])
def test_next_years_dates_are_counted(warned, curves, effect):
    days = pl.Series([date(2020, 1, 1) + timedelta(day) for day in range(ROWS)])
    frame = pl.DataFrame({"day": days, "y": np.sin(np.arange(ROWS) / 200) + NOISE / 5})
    model = api.train(frame, keys={"curves": curves, "validation": "none"}, auto=False)
    said = warned(model.predict, pl.DataFrame({"day": [date(2021, 1, 1), *[date(2023, 6, 1)] * 7]}))
    assert '7 in "day" (about 2020-01-01 to 2022-09-26)' in said and effect in said
    assert not warned(model.predict, frame)


def test_far_and_missing_numbers_are_counted_in_frames_and_dictionaries(warned):
    model = api.train(PLAIN.with_columns(b=np.where(C > 2, np.nan, B)), auto=False)
    rows = [{"a": -50.0, "b": None}, {"a": None, "b": 0.0}, {"a": None, "b": 90.0}, {"a": 0.0, "b": 1.0}]
    for data, times in ((rows, 1), (pl.DataFrame(rows * 1_111), 1_111)):
        far, missing = warned(model.predict, data).split("\n")
        assert f'{times:,} in "a"' in far and f'{times:,} in "b"' in far
        assert f'training had none: {2 * times:,} in "a".' in missing
    assert '1 in "a"' in warned(model.predict, PLAIN.with_columns(a=np.append(A[1:], 1e9)))


def test_long_tails_are_not_out_of_range(warned):
    random = np.random.default_rng(2)
    first, second = (
        pl.DataFrame(
            {"a": random.pareto(1.5, rows), "b": random.lognormal(0, 2, rows), "y": random.random(rows)}
        )
        for rows in (30_000, 30_000)
    )
    model = api.train(first, keys={"validation": "none"}, auto=False)
    assert not warned(model.predict, first) and not warned(model.predict, second)


@pytest.mark.parametrize("validation", ["CrossValidation", "Holdout", "Bootstrapping", "TimeSeries"])
def test_one_row_is_too_few_to_validate(validation):
    with pytest.raises(BigsError, match=r"has 1 row, too few to validate.*validation: none"):
        api.train(PLAIN[:1], keys={"validation": validation}, auto=False)


def test_an_argument_among_the_keys_is_pointed_out():
    with pytest.raises(BigsError, match="auto=True"):
        api.train(PLAIN, keys={"auto": True}, auto=False)


def test_the_example_class_is_not_offered_for_probabilities():
    with pytest.raises(BigsError, match="LogRegressionCostFunction") as caught:
        api.train(A[:, None], B.mean() < B, keys={"costFunction": "HingeCostFunction"}).predict_proba(
            A[:, None]
        )
    assert "example" not in str(caught.value)


def test_a_model_of_a_number_offers_an_interval_for_probabilities():
    with pytest.raises(BigsError, match="ask for an interval"):
        api.train(PLAIN, auto=False).predict_proba(PLAIN)


@pytest.mark.parametrize("threads", [-1, -1_000])
def test_threads_can_be_counted_back_from_the_cores(threads):
    one, other = (BigsRegressor(n_threads=n).fit(A[:, None], B) for n in (1, threads))
    assert np.array_equal(one.coef_, other.coef_)


@pytest.mark.parametrize(("size", "tolerance"), [(200, 1e-5), (1_500, 0.02)])
def test_evaluate_gives_the_silhouette_of_a_sorted_file(monkeypatch, size, tolerance):
    monkeypatch.setattr("bigs.api.scoring._PIECE_SCORES", 1_200)
    points = np.random.default_rng(3).normal(size=(3 * size, 2)) + np.repeat([0, 5, 10], size)[:, None]
    frame = pl.DataFrame(points)
    model = api.train(frame, keys=KMEANS, auto=False)
    found = model.evaluate(frame)["stages"][0]["settings"][0]["metrics"]["silhouette"]["mean"]
    assert found == pytest.approx(silhouette_score(points, model.predict(frame)), abs=tolerance)


def test_auto_says_how_to_predict_a_number_and_names_numbered_columns(bigs):
    np.savetxt("grades.csv", np.c_[A, (A + NOISE).round().clip(-1, 1) + 5][:200], "%g", ",")
    result = bigs("train grades.csv --auto -o m --set validation=none")
    assert "--set labelType=number" in result.stderr
    assert re.search("^(Curves|Lines): column 1$", result.stdout, re.MULTILINE)


def test_a_kept_column_gives_way_to_the_term_of_its_name(bigs):
    PLAIN.write_csv("plain.csv")
    bigs("train plain.csv --no-auto -o m")
    assert bigs("explain m plain.csv --keep a").stdout.startswith("a_,a,b,(bias),prediction\n")
