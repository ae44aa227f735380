"""The keys that shape a model's terms."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.errors import BigsError
from bigs.model.file import to_bytes

RANDOM = np.random.default_rng(0)
AGE, A, B, C = RANDOM.integers(18, 90, 4_000), *RANDOM.uniform(-2, 2, (3, 4_000))
Z = 1.0 * (AGE < 25) - 0.7 * (AGE >= 65) + A + np.sin(6 * A) / 2 + B * C / 2 + A * B / 4
ROWS = pl.DataFrame({"age": AGE, "a": A, "b": B, "c": C, "y": Z + RANDOM.normal(size=4_000) / 3})
ALONG = {"age": np.arange(18, 90), "a": np.linspace(-1.9, 1.9, 200)}


def trained(rows=ROWS, **keys):
    return bigs.train(rows, keys={"validation": "none", **keys})


def effect(model, column):
    rows = pl.DataFrame({"age": 40, "a": 0.0, "b": 0.5, "c": 0.5} | {column: ALONG[column]})
    return model.predict(rows) if model.classes is None else model.predict_proba(rows)[:, -1]


def edges(model, column):
    return ALONG[column][1:][np.abs(np.diff(effect(model, column))) > 1e-7].tolist()


def pairs(model):
    return model.summary["unscored"][0]["settings"][0]["terms"].get("pairs", [])


def test_bands_find_their_edges():
    model = trained(bands="age")
    assert edges(model, "age") == [25, 65]
    assert np.diff(effect(model, "age")[[0, 20, 60]]) == pytest.approx([-1, -0.7], abs=0.06)


def test_given_edges_are_kept_also_in_a_pair_and_a_file(tmp_path):
    trained(bands="age:20:30:50", pairs="age*b").save(tmp_path / "m")
    assert edges(bigs.Model.load(tmp_path / "m"), "age") == [20, 30, 50]


def test_a_line_is_straight():
    slopes = np.diff(effect(trained(lines="a"), "a"))
    assert slopes == pytest.approx(slopes[0], rel=1e-3)


def test_a_smooth_curve_turns_twice_at_most():
    def turns(model):
        return np.count_nonzero(np.diff(np.sign(np.diff(effect(model, "a")))))

    assert turns(trained(smooth="a")) <= 2 < turns(trained())


def test_pairs_can_be_limited():
    assert [sorted(pair.split("*")) for pair in pairs(trained(maxPairs=1))] == [["b", "c"]]
    assert not pairs(trained(maxPairs=0))
    assert [sorted(pair.split("*")) for pair in pairs(trained(unpaired="c"))] == [["a", "b"]]


@pytest.mark.parametrize("shape", ["bands", "smooth", "lines"])
@pytest.mark.parametrize("loss", ["LogRegression", "Poisson", "Quantile"])
def test_a_shape_can_be_monotone_under_any_loss(shape, loss):
    labels = {"LogRegression": pl.col("y") > 0, "Poisson": (pl.col("y") / 3).exp(), "Quantile": pl.col("y")}
    rows = ROWS[:1_000].with_columns(labels[loss])
    rises = np.diff(
        effect(trained(rows, costFunction=f"{loss}CostFunction", increasing="a", **{shape: "a"}), "a")
    )
    assert rises.min() >= -1e-6  # float32's rounding
    assert rises.sum() > 0.3
    assert shape != "bands" or np.count_nonzero(rises > 1e-6) < 8


def test_every_number_can_be_banded_for_several_classes():
    rows = ROWS[:1_500].with_columns(
        y="class " + pl.col("y").round().clip(-1, 1).cast(int).cast(str), noise=RANDOM.normal(size=1_500)
    )
    model = bigs.train(rows, label="y", keys={"bands": "auto", "validation": "none"})
    others = rows.with_columns(pl.col("a") + 1e-4)
    assert np.mean(np.abs(model.predict_proba(others) - model.predict_proba(rows)).max(axis=1) > 1e-9) < 0.01


def test_training_says_what_the_restrictions_cost():
    def setting(**keys):
        return bigs.train(ROWS, keys={"validation": "Holdout", **keys}).summary["stages"][0]["settings"][0]

    (said,) = setting(lines="a", maxPairs=0)["found"]
    without = float(said.removesuffix(" without them.").rpartition(" ")[2])
    assert without == pytest.approx(setting()["metrics"]["rmse"]["mean"], rel=0.01)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"bands": "age:40:25"}, "must rise, as in age:18:25:40"),
        ({"bands": "age:young"}, "must rise"),
        ({"bands": "agee"}, 'Did you mean "age"'),
        ({"bands": "a", "lines": "a"}, "in both lines and bands"),
        ({"unpaired": "a", "pairs": "a*b"}, '"a" is unpaired'),
        ({"maxPairs": 0, "pairs": "a*b"}, "maxPairs is 0"),
    ],
)
def test_keys_that_cannot_hold_are_refused(keys, message):
    with pytest.raises(BigsError, match=message):
        trained(**keys)


def next_year():
    return ROWS.with_columns(pl.col("y") + 0.5 * (pl.col("age") >= 65) + pl.col("b") * pl.col("c") / 2)


def test_an_initial_model_keeps_its_terms_and_fits_the_new_rows(tmp_path):
    first = trained(bands="age", increasing="a")
    first.save(tmp_path / "m")
    second = bigs.train(next_year(), keys={"initialModel": str(tmp_path / "m"), "validation": "Holdout"})
    assert second.features == first.features
    assert np.diff(effect(second, "age")[[0, 20, 60]]) == pytest.approx([-1, -0.2], abs=0.08)
    assert np.diff(effect(second, "a")).min() > -1e-6
    corners = pl.DataFrame({"age": 40, "a": 0.0, "b": [1.0, 1, -1, -1], "c": [1.0, -1, 1, -1]})
    assert second.predict(corners) @ [1, -1, -1, 1] / 4 == pytest.approx(1, abs=0.08)


def test_a_refit_holds_the_edited_weights(tmp_path):
    model = trained(bands="age")
    young, old = (model.features.index(name) for name in ("age@18 to 25", "age@65 and over"))
    weights, edited = model._trained.weights.copy(), np.zeros(len(model.features) + 1, bool)
    weights[0, young], edited[young] = 3.0, True
    (tmp_path / "m").write_bytes(to_bytes(replace(model._trained, weights=weights, edited=edited)))
    second = trained(next_year(), initialModel=str(tmp_path / "m"))
    assert second.parameters[young] == 3
    assert second._trained.constant == pytest.approx(next_year()["y"].mean())
    # The middle band is the commonest, and holds the level.
    assert second.parameters[young + 1] == weights[0, young + 1]
    assert abs(second.parameters[old] - weights[0, old]) > 0.3
    assert np.mean(second.predict(ROWS) - next_year()["y"].to_numpy()) == pytest.approx(0, abs=1e-3)
