"""Where the score rests on knowing each store, a second one is for new stores."""

import numpy as np
import polars as pl
import pytest

import bigs

STORES = 300


def sales(first, spread, as_store="s{}".format):
    rng, stores = np.random.default_rng(first), np.arange(4 * STORES) % STORES
    x, noise = rng.normal(size=(2, len(stores)))
    y = spread * rng.normal(size=STORES)[stores] + x + noise
    return pl.DataFrame({"store": [as_store(first + store) for store in stores], "x": x, "y": y})


@pytest.mark.parametrize("as_store", ["s{}".format, int])
def test_the_second_score_is_that_of_new_stores(as_store):
    model, new = bigs.train(sales(1, 3, as_store), auto=True), sales(1_000, 3, as_store)
    (stage,) = model.summary["stages"]
    (setting,) = stage["settings"]
    error = np.sqrt(np.mean(np.square(model.predict(new) - new["y"].to_numpy())))
    assert setting["for_new_ones"]["store"]["rmse"]["mean"] == pytest.approx(error, rel=0.15)
    assert setting["metrics"]["rmse"]["mean"] < error / 2
    assert stage["remarks"][-1].endswith("set group: store")


@pytest.mark.parametrize(("spread", "auto"), [(0, True), (3, False)])
def test_there_is_none_if_the_stores_are_alike_or_the_model_is_plain(spread, auto):
    assert "for_new_ones" not in bigs.train(sales(1, spread), auto=auto).summary["stages"][0]["settings"][0]
