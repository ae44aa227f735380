import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from bigs.errors import BigsError
from bigs.fit.validation.dependence import Dependence, Groups
from bigs.fit.validation.splits import Draw, Fold, StratifiedShare
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of
from tests.fit.fitting import fit, table

LINE = {"costFunction": "SquaredCostFunction", "regularization": 0}


def counts_by_group(split, groups, rows=6_000):
    """The training counts of each group's rows, and the estimated number of groups."""
    frame = pd.DataFrame({"x": np.ones(rows), "g": np.random.default_rng(0).integers(0, groups, rows)})
    outline, (records,) = table(frame, group="g", shuffle=True)
    block, found = (
        Encoder(outline.schema, terms_of(outline.schema), "rows")(records),
        Groups.of(records.groups),
    )
    counts = Dependence(rows, found).respected_by(split).counts(outline, block, 0)
    assert found.count == pytest.approx(frame.g.nunique(), rel=0.1)
    return pd.Series(counts).groupby(frame.g.to_numpy()[records.row_numbers])


@pytest.mark.parametrize("groups", [25, 3_000])
@pytest.mark.parametrize(
    "split", [Fold(1, 5, 0), StratifiedShare(0.8, 0), Draw(3, 0.8, False, 0), Draw(3, 0.8, True, 0)], ids=str
)
def test_a_group_stays_on_one_side(split, groups):
    counts = counts_by_group(split, groups)
    assert (counts.nunique() == 1).all()
    assert counts.sum().sum() == pytest.approx(0.8 * 6_000, rel=0.05)


@pytest.mark.parametrize("groups", [5, 3_000])
def test_every_group_is_held_out_by_one_fold(groups):
    held_out = [counts_by_group(Fold(fold, 5, 0), groups).first() == 0 for fold in range(5)]
    assert (sum(held_out) == 1).all()
    assert all(own.any() for own in held_out)


def test_a_model_that_only_knows_the_groups_scores_no_better_than_chance():
    random = np.random.default_rng(0)
    person = random.integers(0, 60, 1_200)
    frame = pd.DataFrame({"name": [f"p{n}" for n in person], "person": person})
    y, keys = (
        random.standard_normal(60)[person],
        {"costFunction": "SquaredCostFunction", "validation": "CrossValidation"},
    )
    assert fit(table(frame, y, 2, shuffle=True, ignore="person"), **keys).mean("r2") > 0.99
    grouped = fit(table(frame, y, 2, shuffle=True, group="person"), **keys)
    assert grouped.mean("r2") < 0.05
    assert grouped.setting["scored_rows"] == 1_200
    assert grouped.report["validation"] == 'CrossValidation, 5 folds, by the groups of "person"'


def series():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=203), "x": random.standard_normal(203)})
    return frame.assign(y=frame.x + np.sin(np.arange(203) / 30))


@pytest.mark.parametrize("column", [None, "Day"])
def test_each_stretch_is_scored_by_a_model_of_the_rows_before_it(column):
    frame = series()
    x = np.c_[np.arange(203), frame.x]
    wanted = -cross_val_score(
        LinearRegression(), x, frame.y, cv=TimeSeriesSplit(4), scoring="neg_root_mean_squared_error"
    )
    frame, keys = (frame.sample(frac=1, random_state=0), {"column": column}) if column else (frame, {})
    result = fit(
        table(frame, None, 3, label="y", shuffle=True),
        validation="TimeSeries",
        numberOfFolds=4,
        **keys,
        **LINE,
    )
    np.testing.assert_allclose(result.setting["metrics"]["rmse"]["splits"], wanted, rtol=1e-3)
    assert not result.notes


def test_dates_out_of_order_give_a_warning():
    (note,) = fit(table(series()[::-1], label="y"), validation="TimeSeries", **LINE).notes
    assert "Set TimeSeries.column: day" in note


@pytest.mark.parametrize(
    ("parser", "keys", "said"),
    [
        ({}, {"validation": "TimeSeries", "column": "dai"}, 'Did you mean "day"'),
        ({"ignore": "day"}, {"validation": "TimeSeries", "column": "day"}, "Import it with time: day"),
        ({}, {"validation": "TimeSeries", "column": "same"}, "no later rows"),
        ({}, {"validation": "Forward"}, "with the key time"),
        ({"group": "three"}, {"validation": "CrossValidation"}, "3 groups, too few"),
    ],
)
def test_what_cannot_be_split_is_refused(parser, keys, said):
    frame = series().assign(three=np.arange(203) % 3, same=[np.nan] + [1] * 202)
    with pytest.raises(BigsError, match=said):
        fit(table(frame, label="y", **parser), **keys, **LINE)
