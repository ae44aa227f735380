import json

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.errors import BigsError
from tests.model.databases import assert_as_predict, assert_selects_as_predict, database  # noqa: F401
from tests.model.runtimes import from_json, from_onnx

SIGNS = {"red": -1.0, "green": 0.0, "blue": 1.0}


def rows(seed, count):
    """No column and no pair says anything of the label, but for `d`, which is straight."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(-256, 257, (count, 3)) / 256, columns=["a", "b", "d"])
    frame["c"] = random.choice(list(SIGNS), count)
    truth = 3 * frame["a"] * frame["b"] * frame["c"].map(SIGNS) + 2 * frame["d"]
    return frame, truth


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    frame, truth = rows(0, 1500)
    labelled = frame.assign(y=truth + np.random.default_rng(1).normal(0, 0.1, len(frame)))
    keys = {"pairs": "a*b*c", "curves": "d", "validation": "none", "regularization": "auto"}
    path = tmp_path_factory.mktemp("three") / "model"
    bigs.train(labelled, keys=keys, auto=False).save(path)
    return bigs.Model.load(path)


@pytest.fixture
def new():
    frame = rows(2, 60)[0]
    frame.loc[0, "a"], frame.loc[1, "b"], frame.loc[2, "c"] = np.nan, 1.1, "pink"
    return frame


def test_it_learns_what_no_pair_can(model):
    frame, truth = rows(3, 500)
    assert np.sqrt(np.mean((model.predict(frame) - truth) ** 2)) < 0.08  # Without it, 0.8.


def test_its_contribution_is_what_needs_all_three(model):
    frame, truth = rows(3, 500)
    parts = model.explain(frame)
    assert parts.drop("prediction").sum_horizontal().to_numpy() == pytest.approx(
        model.predict(frame), abs=1e-5
    )
    assert np.std(parts["a*b*c"].to_numpy() - (truth - 2 * frame["d"])) < 0.15


def test_it_is_explained_and_drawn(model):
    terms = {term["name"]: term for term in model.explain()["terms"]}
    (part,) = terms["a*b*c"]["parts"]
    a, b, c = part["axes"]
    expected = 3 * np.einsum("i,j,k", a["x"], b["x"], [SIGNS[label] for label in c["labels"]])
    # Chance imbalance among the cells moves a little of it to the pairs.
    assert np.corrcoef(part["effects"][0], expected.ravel())[0, 1] > 0.95
    assert " with b " in terms["a*b*c"]["effect"]
    assert " and c " in terms["a*b*c"]["effect"]
    assert "Shown where c is " in model.report()


def test_a_straight_curve_is_a_line_in_the_summary_and_the_explanation(model):
    (part,) = next(term for term in model.explain()["terms"] if term["name"] == "d")["parts"]
    assert len(part["x"]) == 2
    assert (part["kind"], part["slopes"]) == ("line", [pytest.approx(2, abs=0.02)])
    assert "d" in model._trained.report["settings"][0]["terms"]["lines"]


@pytest.mark.parametrize("runtime", [from_onnx, from_json])
def test_onnx_and_json(model, new, runtime):
    assert max(len(table["axes"]) for table in json.loads(model.export("json"))["formula"]["tables"]) == 3
    assert_as_predict(model, new, *runtime(model._trained, new))


def test_sql(model, new, database):  # noqa: F811
    assert_selects_as_predict(database, model, new)


def test_too_many_columns_are_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 9)), columns=list("abcdefghy"))
    with pytest.raises(BigsError, match="Name fewer columns"):
        bigs.train(frame, keys={"pairs": "*".join("abcdefgh")}, auto=False)
