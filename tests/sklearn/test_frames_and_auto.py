import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bigs
from bigs.sklearn import BigsClassifier, BigsKMeans, BigsRegressor

ROWS = 400
_rng = np.random.default_rng(0)
_x, _city, _mood = _rng.uniform(-2, 2, ROWS), _rng.integers(3, size=ROWS), _rng.integers(2, size=ROWS)
_days = _rng.integers(700, size=ROWS)
X = pd.DataFrame(
    {
        "x": np.where(np.arange(ROWS) % 37 == 0, np.nan, _x),
        "city": [None if row % 41 == 0 else ["Oslo", "Lima", "Pune"][at] for row, at in enumerate(_city)],
        "size": pd.Categorical(_rng.choice(["S", "M", "L"], ROWS)),
        "member": _rng.random(ROWS) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_days, "D"),
        "review": [
            f"it was {['bad', 'good'][mood]} for item{_rng.integers(30)} and part{_rng.integers(30)}"
            for mood in _mood
        ],
    }
)
Y = _x**2 + _city + 2 * _mood + _days / 700 + _rng.normal(0, 0.3, ROWS)
TWO, THREE = np.where(Y > 4, "yes", "no"), np.array(["m", "z", "a"])[np.digitize(Y, [3, 5])]
FEW = X[["x", "city"]]
UNVALIDATED = {"validation": "none"}
FORMS = pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas], ids=["pandas", "polars"])


@FORMS
@pytest.mark.parametrize("y", [TWO, THREE], ids=["two", "three"])
def test_the_automatic_classifier_is_trains(form, y):
    ours = BigsClassifier(auto=True).fit(form(X), y)
    model = bigs.train(X, y, auto=True, keys=UNVALIDATED)
    np.testing.assert_array_equal(ours.predict(form(X)), model.predict(X))
    np.testing.assert_array_equal(ours.predict_proba(form(X)), model.predict_proba(X))
    z, chances = ours.decision_function(form(X)), ours.predict_proba(form(X))
    odds = np.log(chances[:, 1] / chances[:, 0])
    np.testing.assert_allclose(z if z.ndim == 1 else z[:, 1] - z[:, 0], odds, atol=1e-4)


@pytest.mark.parametrize(
    ("parameters", "keys"),
    [
        ({}, {}),
        ({"alpha": 0.1, "random_state": 3}, {"regularization": 0.1, "seed": 3}),
        ({"loss": "huber", "epsilon": 1.0}, {"costFunction": "HuberCostFunction", "epsilon": 1.0}),
        ({"l1_ratio": 0.5}, {"l1Ratio": 0.5}),
        ({"keys": {"regularization": 1e-4, "curves": "none"}}, {"regularization": 1e-4, "curves": "none"}),
    ],
)
def test_the_automatic_regressor_is_trains_and_parameters_override_it(parameters, keys):
    ours = BigsRegressor(auto=True, **parameters).fit(X, Y)
    np.testing.assert_array_equal(
        ours.predict(X), bigs.train(X, Y, auto=True, keys=UNVALIDATED | keys).predict(X)
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_auto_takes_matrices(form):
    matrix = form(np.column_stack([_x, _mood]))
    model = bigs.train(matrix, Y, auto=True, keys=UNVALIDATED)
    np.testing.assert_array_equal(
        BigsRegressor(auto=True).fit(matrix, Y).predict(matrix), model.predict(matrix)
    )


def test_automatic_k_means_is_trains():
    frame = X.drop(columns="review")
    keys = UNVALIDATED | {"proc": "OnlineKmeans", "numberOfCentroids": 3}
    ours, model = BigsKMeans(3, auto=True).fit(frame), bigs.train(frame, label="none", auto=True, keys=keys)
    np.testing.assert_array_equal(ours.labels_, model.predict(frame))
    np.testing.assert_array_equal(ours.cluster_centers_, model.parameters.T)
    assert ours.score(frame) == -ours.inertia_


def test_the_regressor_chooses_its_loss_unless_a_key_insists():
    frame = pd.DataFrame({"a": np.array(list("abc"))[_city], "b": _mood, "x": _x})
    counts = np.random.default_rng(0).poisson(np.exp(_city + _mood + _x))
    assert BigsRegressor(auto=True).fit(frame, counts).loss_ in ("poisson", "gamma")
    insisting = BigsRegressor(auto=True, keys={"costFunction": "SquaredCostFunction"})
    assert insisting.fit(frame, counts).loss_ == "squared_error"


@FORMS
def test_a_weighted_frame_gives_ridges_coefficients_on_its_dummies(form):
    frame, weights = X[["x", "city", "size"]].fillna({"x": 0, "city": "Rome"}), 1.0 + 9 * _mood
    ours = BigsRegressor(alpha=0.01).fit(form(frame), Y, sample_weight=weights)
    dummies = pd.get_dummies(frame, prefix_sep="=")[ours.feature_names_]
    theirs = Ridge(alpha=0.01 * weights.sum()).fit(dummies, Y, sample_weight=weights)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-3)
    np.testing.assert_allclose(ours.predict(form(frame)), theirs.predict(dummies), atol=1e-3)
    assert (ours.n_features_in_, list(ours.feature_names_in_)) == (3, ["x", "city", "size"])


def test_dates_and_words_count_without_auto():
    frame = X.assign(x=_x**2)
    assert cross_val_score(BigsRegressor(alpha=0.003), frame, Y, cv=3).min() > 0.92


def test_a_grid_search_over_a_pipeline_and_its_pickle():
    pipeline = make_pipeline(FunctionTransformer(), BigsRegressor())
    search = GridSearchCV(pipeline, {"bigsregressor__auto": [False, True]}, cv=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"bigsregressor__auto": True}
    assert search.best_score_ > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@FORMS
def test_unseen_categories_and_empty_rows_get_predictions(form):
    ours = BigsRegressor().fit(FEW, Y)
    weights = dict(zip(ours.feature_names_, ours.coef_, strict=True))
    predicted = ours.predict(form(pd.DataFrame({"x": [1.0, None], "city": ["Rome", None]})))
    expected = ours.intercept_ + np.array([weights["x"], weights["x"] * X.x.mean() + weights["city="]])
    np.testing.assert_allclose(predicted, expected, atol=1e-4)


def test_columns_are_checked_as_scikit_learn_does():
    ours = BigsRegressor().fit(FEW, Y)
    with pytest.raises(ValueError, match="same order"):
        ours.predict(FEW[["city", "x"]])
    with pytest.warns(UserWarning, match="valid feature names"):
        np.testing.assert_array_equal(ours.predict(FEW.to_numpy()), ours.predict(FEW))
    with pytest.raises(ValueError, match='"many" is not a number'):
        ours.predict(FEW.assign(x="many"))


def test_parser_keys_hold_for_predicting_too():
    frame = pd.DataFrame({"code": _city, "x": np.where(_mood, _x, -999)})
    ours = BigsRegressor(keys={"categorical": "code", "missing": "-999"}).fit(frame, Y)
    assert list(ours.feature_names_) == ["code=0", "code=1", "code=2", "x"]
    np.testing.assert_array_equal(ours.predict(frame), ours.predict(frame.replace(-999, np.nan)))


def test_an_offset_is_in_the_decision_function():
    ours = BigsClassifier(keys={"offset": "prior"}).fit(FEW.assign(prior=_mood), TWO)
    low, high = (ours.decision_function(FEW.assign(prior=prior)) for prior in (0, 2))
    np.testing.assert_allclose(high - low, 2, atol=1e-5)


@pytest.mark.parametrize(("key", "least", "most"), [("bands", 2, 12), ("smooth", 13, np.inf)])
def test_a_shape_by_a_key_predicts_on_a_matrix(key, least, most):
    matrix = _x[:, None]
    ours = BigsRegressor(keys={key: "auto", "maxPairs": 0}).fit(matrix, _x**2)
    assert least <= len(np.unique(ours.predict(matrix))) <= most
    assert ours.score(matrix, _x**2) > 0.8


def test_curves_by_a_key_predict_on_a_matrix():
    matrix = _x[:, None]
    assert BigsRegressor(keys={"curves": "auto"}).fit(matrix, _x**2).score(matrix, _x**2) > 0.99


@pytest.mark.parametrize("estimator", [BigsClassifier(), BigsRegressor(), BigsKMeans(2)], ids=repr)
def test_partial_fit_learns_new_categories(estimator):
    is_classifier = isinstance(estimator, BigsClassifier)
    online, classes = clone(estimator), {"classes": [0, 1]} if is_classifier else {}
    frame, y = pd.DataFrame({"city": np.array(list("abc"))[_city]}), (_city > 0).astype(int)
    online.partial_fit(frame[_city < 2], y[_city < 2], **classes)
    for _ in range(3):
        online.partial_fit(frame, y, sample_weight=1.0 + _mood)
    online.partial_fit(frame[:1], y[:1])
    assert list(online.feature_names_) == ["city=a", "city=b", "city=c"]
    if not isinstance(online, BigsKMeans):
        assert online.score(frame, y) > 0.95


def test_partial_fit_is_refused_where_features_are_chosen():
    assert not any(
        hasattr(cls(auto=True), "partial_fit") for cls in (BigsClassifier, BigsRegressor, BigsKMeans)
    )
    with pytest.raises(ValueError, match="cannot go on from curves"):
        BigsRegressor(auto=True).fit(FEW, Y).set_params(auto=False).partial_fit(FEW, Y)


STRINGS = pytest.mark.parametrize(
    "form",
    [
        lambda zips: pd.DataFrame({"x": _x, "zip": pd.Series(zips, dtype=object)}),
        lambda zips: pd.DataFrame({"x": _x, "zip": pd.Series(zips, dtype="string")}),
        lambda zips: pd.DataFrame({"x": _x, "zip": pd.Series(zips, dtype=pd.ArrowDtype(pa.string()))}),
        lambda zips: pl.DataFrame({"x": _x, "zip": pl.Series(zips, dtype=pl.String)}),
    ],
    ids=["object", "string", "arrow", "polars"],
)
ZIPS = [["02134", "10001", "94110"][at] for at in _city]


@STRINGS
@pytest.mark.parametrize("last", ["10001", "K1A 0B1", None])
def test_strings_of_digits_are_categories(form, last):
    frame, y = form([*ZIPS[:-1], last]), _x + 5.0 * (_city == 1)
    model = BigsRegressor().fit(frame, y)
    assert "zip=02134" in model.feature_names_
    np.testing.assert_allclose(model.predict(frame)[:-1], y[:-1], atol=0.1)


@STRINGS
@pytest.mark.parametrize("auto", [False, True])
def test_a_column_of_strings_may_be_empty_in_a_fold(form, auto):
    empty, filled = form([None] * ROWS), form(["Oslo"] * ROWS)
    for train, test in [(empty, filled), (filled, empty)]:
        np.testing.assert_allclose(BigsRegressor(auto=auto).fit(train, _x).predict(test), _x, atol=0.1)


def test_numbers_in_any_frame_give_the_bits_of_an_array():
    frame = pd.DataFrame({"x": _x, "member": X.member, "boxed": pd.Series(_city, dtype=object)})
    expected = BigsClassifier().fit(frame.to_numpy(float), TWO).coef_
    for each in (frame, pl.from_pandas(frame.astype({"boxed": int}))):
        np.testing.assert_array_equal(BigsClassifier().fit(each, TWO).coef_, expected)


@pytest.mark.parametrize(
    ("parameters", "frame", "y", "message"),
    [
        ({"auto": "no"}, FEW, Y, "auto must be"),
        ({"keys": {"label": "x"}}, FEW, Y, "cannot have label"),
        ({"keys": {"ignore": "town"}}, FEW, Y, "no such column"),
        ({"auto": True, "keys": {"costFunction": "HingeCostFunction"}}, FEW, Y, "cannot have costFunction"),
        ({"auto": True, "alpha": 1, "keys": {"regularization": 2}}, FEW, Y, "cannot have regularization"),
        ({}, FEW, Y[1:], "inconsistent numbers"),
        ({}, FEW, None, "requires y"),
        ({}, FEW, Y * np.nan, "NaN"),
        ({"auto": True}, FEW[:0], Y[:0], "at least one row"),
        ({}, FEW.assign(x=np.inf), Y, "not within"),
    ],
)
def test_bad_input_is_a_value_error(parameters, frame, y, message):
    with pytest.raises(ValueError, match=message):
        BigsRegressor(**parameters).fit(frame, y)
