import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import bigs
from tests.fit.fitting import fit, table

LINE = {"costFunction": "SquaredCostFunction", "regularization": 0}


def days(count=120, each=2):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"day": np.repeat(np.arange(count), each) + 1_000.0})
    frame["x"] = random.standard_normal(len(frame))
    return frame.assign(y=frame.x + np.sin(frame.day / 30)).sample(frac=1, random_state=0)


def errors(frame, origin, end, columns=("day", "x")):
    past, later = frame[~(frame.day >= origin)], frame[(frame.day >= origin) & (frame.day < end)]
    predicted = LinearRegression().fit(past[[*columns]], past.y).predict(later[[*columns]])
    return later.assign(predicted=predicted, squared=(later.y - predicted) ** 2, ahead=later.day - origin + 1)


def test_three_origins_are_scored_by_time_and_by_distance():
    frame = days()
    result = fit(table(frame, None, 3, label="y", time="day", shuffle=True), validation="Forward", **LINE)
    folds = [errors(frame, origin, origin + 30) for origin in (1_080, 1_090, 1_100)]
    wanted, rows = [fold.squared.mean() ** 0.5 for fold in folds], pd.concat(folds)
    np.testing.assert_allclose(result.setting["metrics"]["rmse"]["splits"], wanted, rtol=1e-3)
    assert result.report["validation"] == 'Forward, 3 folds by "day", up to 30 days ahead'
    by_day = rows.groupby("day", as_index=False)[["y", "predicted"]].mean()
    np.testing.assert_allclose(result.setting["by_time"], by_day, atol=1e-3)
    bands = rows.groupby(np.ceil(rows.ahead / 7.5))[["ahead", "squared"]].mean() ** [1, 0.5]
    np.testing.assert_allclose(result.setting["by_distance"]["bands"], bands, rtol=1e-3)


def test_a_time_that_is_no_feature_and_rows_without_one():
    frame = days()
    frame = pd.concat([frame, frame[:40].assign(day=np.nan, y=3.0)])
    rows = table(frame, label="y", time="day", ignore="day")
    result = fit(rows, validation="Forward", numberOfFolds=1, **LINE)
    assert result.setting["scored_rows"] == 60
    assert result.mean("rmse") == pytest.approx(
        errors(frame, 1_090, 1_120, ["x"]).squared.mean() ** 0.5, 1e-3
    )


def test_few_times_give_fewer_folds():
    rows = table(days(3, 40), label="y", time="day")
    result = fit(rows, validation="Forward", costFunction="SquaredCostFunction", regularization="auto")
    assert result.report["validation"] == 'Forward, 1 fold by "day", up to 1 day ahead'
    assert result.setting["scored_rows"] == 40


@pytest.mark.parametrize("people", [30, 1_200])
@pytest.mark.parametrize(
    "keys",
    [{"validation": "Forward"}, {"validation": "TimeSeries"}, {"validation": "Holdout", "ordered": True}],
)
def test_later_rows_are_scored_only_for_new_groups(keys, people):
    random = np.random.default_rng(0)
    person = np.tile(np.arange(people), 6)
    frame = pd.DataFrame({"name": [f"p{n}" for n in person], "person": person, "day": np.arange(len(person))})
    parser = {"time": "day", "ignore": "day", "group": "person", "maxCategories": 2_000}
    rows = table(frame, random.standard_normal(people)[person], **parser)
    result = fit(rows, costFunction="SquaredCostFunction", **keys)
    assert result.mean("r2") < 0.05
    assert 0 < result.setting["scored_rows"] < len(frame) / 4


def test_a_fold_of_counts_that_are_all_zero_is_left_out():
    frame = days().assign(y=lambda rows: (rows.day >= 1_085) * (1 + (rows.x > 0)))
    rows = table(frame, label="y", time="day", ignore="day", labelType="number")
    result = fit(rows, validation="Forward", costFunction="PoissonCostFunction")
    assert len(result.setting["metrics"]["rmse"]["splits"]) == 2
    assert any("leaves out a fold" in note for note in result.notes)


def test_a_class_that_comes_late_is_named():
    frame = days().assign(y=lambda rows: np.where((rows.day >= 1_085) & (rows.x > 0), "new", "old"))
    rows = table(frame, label="y", time="day")
    result = fit(rows, validation="Forward", costFunction="LogRegressionCostFunction")
    assert any('early rows lack class "new"' in note for note in result.notes)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"time": "day"}, 'Forward, 3 folds by "day"'),
        ({"time": "day", "validation": "CrossValidation"}, "CrossValidation"),
        ({"validation": "TimeSeries", "column": "day", "ignore": "day"}, 'TimeSeries, 5 folds by "day"'),
    ],
)
def test_train_goes_forward_unless_told_otherwise(keys, said):
    model = bigs.train(days(), label="y", auto=False, keys=keys)
    assert model.summary["stages"][0]["validation"].startswith(said)
