"""The default model on rows that are not independent, not light-tailed or not smooth."""

import numpy as np
import polars as pl
import pytest

import bigs

UNSCORED = {"validation": "none"}


def rmse(model, rows):
    return float(np.sqrt(np.mean(np.square(model.predict(rows) - rows["y"].to_numpy()))))


def log_loss(model, rows):
    columns = np.searchsorted(model.classes, rows["y"].to_numpy())
    return float(-np.log(model.predict_proba(rows)[np.arange(len(rows)), columns]).mean())


def best_setting(model):
    return (model.summary["stages"] or model.summary["unscored"])[0]["settings"][0]


def trained(rows, **keys):
    return bigs.train(rows, label="y", keys=UNSCORED | keys)


def plain(rows, **keys):
    return bigs.train(rows, label="y", auto=False, keys=UNSCORED | {"regularization": "auto"} | keys)


def troubled(random, troubles, people):
    """Five visits of each person. Only `dose` differs between them."""
    who = np.repeat(np.arange(people), 5)
    own = who if "groups" in troubles else np.arange(len(who))
    age, height, luck = random.normal(size=(3, len(who)))[:, own]
    dose = np.exp(random.normal(size=len(who))) if "tail" in troubles else random.normal(size=len(who))
    y = 2 * age - height + np.minimum(dose, 3) + luck + 0.3 * random.normal(size=len(who))
    rows = pl.DataFrame({"age": age, "height": height, "dose": dose, "y": y})
    return rows.with_columns(person=pl.Series(who).cast(str) + "p") if "groups" in troubles else rows


@pytest.mark.parametrize(
    ("seed", "troubles"),
    list(
        enumerate(
            [
                "groups",
                "copies",
                "copies tail",
                "groups tail typo",
                "groups copies weights",
                "weights tail typo",
            ]
        )
    ),
)
def test_it_is_no_worse_than_linear_and_its_printed_score_is_true(seed, troubles):
    random = np.random.default_rng(seed)
    clean, new = troubled(random, troubles, 150), troubled(random, troubles, 2_000)
    keys = {"group": "person"} if "groups" in troubles else {}
    if "weights" in troubles:
        clean, keys["weight"] = clean.with_columns(w=np.exp(random.normal(size=len(clean)) / 2)), "w"
    rows = clean
    if "typo" in troubles:
        rows = rows.with_columns(y=pl.when(pl.int_range(pl.len()) == 7).then(4_000).otherwise("y"))
    if "copies" in troubles:
        rows = pl.concat([rows] * 3)
    model = bigs.train(rows, label="y", keys=keys)
    assert rmse(model, new) < 1.03 * rmse(plain(clean, **keys), new)
    assert best_setting(model)["metrics"]["rmse"]["mean"] == pytest.approx(rmse(model, new), rel=0.15)


def test_copies_give_the_model_of_each_row_once():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 300))
    rows = pl.DataFrame({"a": a, "b": b, "y": np.sin(2 * a) + b + random.normal(size=300) / 2})
    once, thrice = (trained(pl.concat([rows] * times)).predict(rows) for times in (1, 3))
    assert np.abs(once - thrice).max() < 0.05


def test_a_jump_among_many_values_is_sharp():
    random = np.random.default_rng(0)
    votes = np.floor(np.exp(random.normal(2.5, 2, 4_000)))
    model = trained(pl.DataFrame({"votes": votes, "y": 3.0 * (votes > 6) + random.normal(size=4_000) / 2}))
    assert model.predict(pl.DataFrame({"votes": [5, 6, 7, 8]})) == pytest.approx([0, 0, 3, 3], abs=0.1)


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_the_labels_unit_changes_nothing(unit):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 400))
    rows = pl.DataFrame({"a": a, "b": b, "y": np.sin(2 * a) + a * b + random.normal(size=400) / 3})
    scaled = trained(rows.with_columns(pl.col("y") * unit)).predict(rows) / unit
    assert scaled == pytest.approx(trained(rows).predict(rows), abs=1e-3)


def test_a_few_huge_weights_leave_the_signal():
    random = np.random.default_rng(0)
    x, w = random.normal(size=1_000), np.exp(3 * random.normal(size=1_000))
    y = np.where(2 * x + random.logistic(size=1_000) > 0, "yes", "no")
    model = trained(pl.DataFrame({"x": x, "w": w, "y": y}), weight="w")
    low, high = model.predict_proba(pl.DataFrame({"x": [-1.5, 1.5]}))[:, 1]
    assert low < 0.25 < 0.75 < high


def test_many_classes_that_separate_keep_their_numbers():
    random = np.random.default_rng(0)
    centres, y = random.normal(size=(12, 10)), random.integers(12, size=1_500)
    rows = pl.DataFrame(centres[y] + random.normal(size=(1_500, 10)) / 3).with_columns(y=y + 100)
    assert log_loss(trained(rows[:400]), rows[400:]) < log_loss(plain(rows[:400]), rows[400:]) + 0.02


def test_too_few_rows_get_the_plain_model():
    random = np.random.default_rng(0)
    x = random.normal(size=(30, 10))
    rows = pl.DataFrame(x).with_columns(y=x.sum(axis=1) + random.normal(size=30))
    model = trained(rows)
    assert "The model is linear." in best_setting(model)["found"][0]
    assert model.predict(rows) == pytest.approx(plain(rows).predict(rows), abs=1e-3)


def test_a_pairs_cell_far_from_all_rows_has_no_weight():
    random = np.random.default_rng(0)
    a = random.uniform(0, 1, 3_000)
    b = a + random.uniform(-0.2, 0.2, 3_000)
    y = 40 * (a - 0.5) * (b - a) + random.normal(size=3_000) / 5
    model = trained(pl.DataFrame({"a": a, "b": b, "y": y}), pairs="a*b")
    cells = [weight for name, weight in zip(model.features, model.parameters, strict=False) if "*" in name]
    side = round(len(cells) ** 0.5)
    table = np.reshape(cells, (side, side))
    assert table[0, -2] == table[-2, 0] == 0
    assert np.abs(table).max() > 0.5


def test_a_quantile_of_few_rows_covers_its_share_of_new_ones():
    covered = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        a, b, c, noise = random.normal(size=(4, 4_400))
        rows = pl.DataFrame({"a": a, "b": b, "c": c, "y": 2 * np.sin(2 * a) + b * c + noise / 2})
        model = trained(rows[:400], costFunction="QuantileCostFunction", quantile=0.9)
        covered.append(np.mean(rows["y"][400:].to_numpy() <= model.predict(rows[400:])))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.025)


def test_the_steps_are_held_out_errors():
    random = np.random.default_rng(0)
    a, b, c, d, noise = random.uniform(-1, 1, (5, 1_500)) * 3**0.5
    # Each part has a variance of 1, and none can stand in for another.
    y = a + (b * b - 1) / 0.8**0.5 + c * d + noise
    setting = best_setting(bigs.train(pl.DataFrame({"a": a, "b": b, "c": c, "d": d, "y": y})))
    expected = {"constant": 2, "linear": 3**0.5, "curves": 2**0.5, "pairs": 1}
    assert setting["steps"] == pytest.approx(expected, rel=0.06)
    assert setting["steps"]["pairs"] == setting["metrics"]["rmse"]["mean"]


def test_an_oversampled_class_is_no_new_evidence():
    random, agreements = np.random.default_rng(0), []
    for _ in range(4):
        x = random.normal(size=(1_000, 5))
        rows = pl.DataFrame(x).with_columns(y=(x[:, 0] + random.logistic(size=1_000) > 3.3).astype(int))
        common, rare = rows.filter(y=0), rows.filter(y=1)
        model = trained(pl.concat([common, rare.sample(len(common), with_replacement=True, seed=0)]))
        agreements.append(np.corrcoef(model.predict_proba(rows)[:, 1].argsort().argsort(), x[:, 0])[0, 1])
    assert np.mean(agreements) > 0.9
