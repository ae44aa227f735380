"""A term is described once, for `explain`, the report and a notebook, and only where it has rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.model.explanation.sentences import NO_EFFECT, Sentences
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Number
from bigs.model.terms.term import Axis, WeightedTerm
from tests.report.made_up import Parsed

ODD = "<script>"


@pytest.fixture(scope="module")
def model():
    random, days = np.random.default_rng(0), pd.date_range("2020-01-01", "2023-12-31", freq="2D")
    rows = pd.DataFrame({"date": days, "store": np.resize([ODD, "b", "c"], len(days))})
    z = np.arange(len(days)) / 700 + (days.month == 7) + (rows.store == "b")
    rows["y"] = np.exp(z + random.normal(0, 0.05, len(days)))
    keys = {"validation": "none", "costFunction": "GammaCostFunction", "pairs": "date*store"}
    return bigs.train(rows, keys=keys)


def test_the_report_and_a_plot_have_the_words_of_explain(model):
    page, terms = Parsed(model.report()), {term["name"]: term for term in model.explain()["terms"]}
    for name in "date", "store":
        plot, said = Parsed(model.plot(name)._repr_html_()), f"{name} {terms[name]['effect']}"
        assert said in page.text and said in plot.text
        assert "script" not in plot.tags
        assert plot.charts.items() <= page.charts.items()
    assert {"The effect of date", "The effect of date:month"} <= set(Parsed(model.plot("date").html).charts)
    assert model.plot("date*store") == model.plot("store*date")


def test_an_unknown_term_is_refused(model):
    with pytest.raises(bigs.BigsError, match=r'no term "stor".*"store"'):
        model.plot("stor")


def test_a_pair_with_no_effect_has_no_future_and_no_panel(model):
    trained, weights = model._trained, model._trained.weights.copy()
    for term, at in trained.features.placed:
        if len(term.sources) > 1:
            weights[:, at] = np.linspace(0, 1e-4, term.width) ** 1.1
    faint = bigs.Model(replace(trained, weights=weights))
    (pair,) = (term for term in faint.explain()["terms"] if "*" in term["name"])
    assert pair["effect"] == NO_EFFECT and pair["importance"] > 0
    assert "store" not in " ".join(faint.explain()["future"]["assumptions"])
    assert f"No effect: {pair['name']}" in Parsed(faint.report()).text


def test_a_pair_names_only_cells_with_rows(model):
    axes = [{"name": name, "labels": ["1", "2"]} for name in "ab"]
    pair = {"name": "a*b", "kind": "pair", "axes": axes, "shares": [0.5, 0, 1e-5, 0.5]}
    sentences = Sentences(model._trained, ["y"])
    said = sentences.of([pair | {"effects": [[0.2, 3, -3, 0.1]]}])
    assert "a 1 with b 1" in said and "a 1 with b 2" not in said and "a 2 with b 1" not in said
    assert sentences.of([pair | {"effects": [[0, 3, 0, 0]]}]) == NO_EFFECT


def test_a_curve_does_not_jump_where_the_rows_end():
    grid = Grid.of(Axis(Number("time", 0.0), (0, 1, 2)), Axis(Number("x", 0.0), (0, 1)))
    shares = np.array([[0.4, 0.1, 0], [0.1, 0.4, 0], [0, 0, 0], [0, 0, 0]])
    weights = np.array([[0.0, 0, 0], [1, 5, 0], [1, 5, 0], [0, 0, 0]])
    parts = grid.separated(WeightedTerm(grid, weights.reshape(-1, 1), shares.ravel(), None, None, 0))
    (curve,) = (part for part in parts if part.term.title == "time")
    assert curve.weights[2] == pytest.approx(curve.weights[1])
    assert curve.weights[1] > 1 and curve.means[2] == 0
