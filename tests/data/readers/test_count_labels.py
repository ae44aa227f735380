"""A label of few whole numbers is a count if it starts at 0 and thins out."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import bigs

RNG = np.random.default_rng(0)


def table(rows_by_value, first=0):
    labels = np.repeat(np.arange(len(rows_by_value)) + first, rows_by_value)
    return pl.DataFrame({"x": RNG.normal(size=len(labels)), "y": labels}).write_csv()


@pytest.mark.parametrize(
    "rows",
    [
        [170, 350, 370, 240, 170, 90, 45, 25, 15, 8, 2, 3, 0, 1],
        [950, 47, 3],
        [900, 20, 45, 60, 40, 20, 6, 1],
        [570, 320, 240, 160, 25, 18],
    ],
)
def test_a_count_is_a_number_unless_it_is_said_to_be_a_class(read, rows):
    result = read(table(rows), labelType="auto")
    assert result.schema.label.is_count and not result.schema.label.is_class
    assert "so it is a count. For classes, set labelType: class" in result.said
    for keys in ({}, {"labelType": "class"}):
        assert read(table(rows), **keys).schema.label.is_class


@pytest.mark.parametrize(
    ("rows", "first"),
    [
        ([2100, 2800, 350, 27, 95, 170, 200], 1),
        ([10, 53, 680, 640, 200, 18], 3),
        ([178, 182, 177, 183, 181, 182, 181, 179, 174, 180], 0),
        ([990, 10], 0),
        ([900, 50, 50], 0),
        ([2000, 700, 30, 600, 20], 0),
        ([5000, 3000, 1500, 500], 0),
    ],
)
def test_classes_stay_classes(read, rows, first):
    assert read(table(rows, first), labelType="auto").schema.label.is_class


def test_with_an_exposure_the_plain_model_is_poisson_regression():
    x, years = RNG.normal(size=500), RNG.uniform(0.2, 2, 500)
    frame = pl.DataFrame({"x": x, "years": years, "y": RNG.poisson(years * np.exp(x / 3))})
    model = bigs.train(frame, keys={"exposure": "years"}, auto=False)
    peer = sm.GLM(frame["y"].to_numpy(), np.c_[x, np.ones(500)], sm.families.Poisson(), exposure=years).fit()
    np.testing.assert_allclose(model.parameters, peer.params, atol=0.01)


def test_a_key_for_classes_keeps_the_label_a_class(as_source):
    source, keys = as_source(table([150, 40, 3])), {"validation": "none"}
    assert not bigs.train(source, keys=keys)._trained.target.classes
    assert bigs.train(source, keys=keys | {"positiveClass": 0})._trained.target.classes == ("not 0", "0")
