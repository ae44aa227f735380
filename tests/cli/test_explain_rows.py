from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bigs import BigsError, Model

ROWS = 900
POISSON = "--set costFunction=PoissonCostFunction"
CASES = {
    "plain": ("a b kind amount", ""),
    "numbers alone": ("a b amount", ""),
    "auto": ("a b kind amount", "--auto"),
    "two classes": ("a b kind sold", "--auto"),
    "text": ("a note sold", "--set text=note"),
    "tf-idf": ("a note sold", "--auto --set text=note"),
    "hashed": ("a kind amount", "--set maxCategories=2"),
    "date": ("a when amount", ""),
    "date's parts": ("a when kind amount", "--auto"),
    "many classes": ("a b kind note grade", "--set text=note"),
    "many classes, auto": ("a b kind grade", "--auto"),
    "naive Bayes": ("note grade", "--set text=note --set proc=BernoulliNaiveBayes"),
    "offset": ("a kind years amount", "--set offset=years"),
    "exposure": ("a kind years claims", f"{POISSON} --set exposure=years"),
    "Tweedie": ("a kind years claims", "--set costFunction=TweedieCostFunction --set exposure=years"),
    "LIBSVM": (20, ""),
    "wide LIBSVM": (5_000, ""),
}


def write_data(columns):
    random = np.random.default_rng(0)
    if isinstance(columns, int):
        indices = np.sort([random.choice(columns, 4, replace=False) + 1 for _ in range(ROWS)])
        lines = (f"{own[0] % 2} " + " ".join(f"{at}:{random.random():.2f}" for at in own) for own in indices)
        return Path("data").write_text("\n".join(lines))
    (a, b), kind, hours = (
        random.normal(size=(2, ROWS)),
        random.integers(3, size=ROWS),
        random.integers(9999, size=ROWS),
    )
    z = np.sin(2 * a) + a * b + kind + (hours % 24 > 12) + random.normal(size=ROWS) / 4
    years = random.uniform(0.5, 2, ROWS)
    frame = pl.DataFrame(
        {
            "a": pl.Series(a + 100).scatter([3, 30], None),
            "b": b,
            "kind": np.array(["x", "y", "z"])[kind],
            "note": [f"word{int(v)} and other{random.integers(9)} things" for v in abs(z)],
            "when": (np.datetime64("2024-01-01T00", "h") + hours).astype("datetime64[ms]"),
            "years": years,
            "amount": z,
            "sold": np.where(z > 1.5, "yes", "no"),
            "grade": np.array(["low", "mid", "top"])[np.digitize(z, [1, 2])],
            "claims": random.poisson(years * np.exp(kind / 2)),
        }
    )
    return frame.select(columns.split()).write_csv("data")


@pytest.mark.parametrize("case", CASES)
def test_contributions_add_up_to_z_and_their_sizes_are_the_importances(bigs, case):
    columns, flags = CASES[case]
    write_data(columns)
    bigs(f"train data -o m --set validation=none {flags}" + " --no-auto" * ("--auto" not in flags))
    model, explanation = Model.load("m"), bigs.json("explain m")
    found = pl.read_csv(bigs("explain m data").stdout.encode(), infer_schema_length=None)
    importances = {term["name"]: term["importance"] for term in explanation["terms"]}
    last = [
        "(bias)",
        *["(bounds)"] * bool(explanation["bounds"]),
        *["(offset)"] * ("years" in flags),
        "prediction",
    ]
    assert set(found.columns[: -len(last)]) == set(importances) and found.columns[-len(last) :] == last
    assert found["prediction"].to_list() == model.predict("data").tolist()

    z = found.drop("prediction").sum_horizontal().to_numpy()
    if model.classes is None:
        expected = np.log(model.predict("data")) if explanation["ratio"] else model.predict("data")
    elif len(model.classes) == 2:
        expected = np.diff(np.log(model.predict_proba("data")))[:, 0]
    else:
        scores = model._scoring("data", ()).batches()
        rows = [model._trained.features.apply(batch.block.rows) for batch in scores]
        expected = np.concatenate([model._trained.multiplier.margins(own).max(axis=1) for own in rows])
    assert z == pytest.approx(expected, rel=1e-4, abs=1e-4)
    # A loss that fits rates weighs each row by its exposure.
    weights = pl.read_csv("data")["years"] if case == "Tweedie" else None
    sizes = {name: np.average(found[name].abs().to_numpy(), weights=weights) for name in importances}
    assert sizes == pytest.approx(importances, 1e-3, 1e-6)
    assert model.explain() == explanation
    assert np.array_equal(model.explain("data")[:, :-1].to_numpy(), found[:, :-1].to_numpy())


def test_a_number_contributes_its_weight_times_its_distance_from_the_mean(bigs):
    bigs("train datasets/flats.csv --no-auto -o m --set validation=none")
    model, flats = Model.load("m"), pl.read_csv("datasets/flats.csv")
    flats.write_csv("flats.txt", separator="~")
    assert not bigs("explain m flats.txt --keep price --set separator=~ -o out.csv").stdout
    found, weight = pl.read_csv("out.csv"), model.parameters[model.features.index("area")]
    assert found.columns[:3] == ["price", "id", "area"] and found["price"].equals(flats["price"])
    assert np.allclose(found["area"], weight * (flats["area"] - flats["area"].mean()), atol=1)
    assert model.explain(flats[:2], keep="id")["id_"].to_list() == [1, 2]


def test_what_has_no_contributions_is_refused(bigs):
    bigs("train datasets/iris0.csv --no-auto -o linear --set validation=none")
    Model(replace(Model.load("linear")._trained, form="custom")).save("own")
    bigs("train datasets/iris.csv --no-auto -o clusters --set proc=OnlineKmeans --set numberOfCentroids=3")
    assert "its own methods" in bigs.error("explain own datasets/iris0.csv")
    assert "k-means model has no contributions" in bigs.error("explain clusters datasets/iris.csv")
    assert "PATH" in bigs.error("explain clusters --keep id", 2)
    assert "CSV" in bigs.error("explain clusters datasets/iris.csv --json", 2)
    with pytest.raises(BigsError, match="Give the data"):
        Model.load("clusters").explain(keep="id")
    assert "what sets it apart" in Model.load("clusters")._repr_html_()
    assert "Only " in Model.load("own")._repr_html_()
