import numpy as np
import pytest

from bigs import BigsError
from bigs.modules.validation import Bootstrapping, CrossValidation, Holdout
from tests.fit.fitting import fit, table
from tests.fit.samples import features
from tests.fit.validation.counting import counts_of

ROWS = 203
X = features(ROWS, 2)
CLASSES = np.repeat(["b", "c", "a"], [150, 41, 12])


@pytest.fixture(params=[False, True], ids=["in order", "shuffled"])
def data(request):
    return table(X, CLASSES, block_rows=32, shuffle=request.param)


def test_folds_hold_each_row_out_once_and_share_each_class_evenly(data):
    held_out = 1 - counts_of(CrossValidation, {}, data)
    assert held_out.shape == (5, ROWS)
    assert (held_out.sum(axis=0) == 1).all()
    for rows in (slice(None), *(np.equal(CLASSES, name) for name in "abc")):
        assert np.ptp(held_out[:, rows].sum(axis=1)) <= 1


def test_a_holdout_takes_its_share_of_each_class(data):
    (trained,) = counts_of(Holdout, {"percentageForTraining": 0.7}, data)
    assert set(trained) == {0, 1}
    assert trained.sum() == round(0.7 * ROWS)
    for name in "abc":
        assert trained[np.equal(CLASSES, name)].sum() == pytest.approx(
            0.7 * np.sum(np.equal(CLASSES, name)), abs=1
        )


def test_an_ordered_holdout_takes_the_last_rows_of_the_file(data):
    (trained,) = counts_of(Holdout, {"percentageForTraining": 0.75, "ordered": True}, data)
    np.testing.assert_array_equal(trained, np.arange(ROWS) < 152)


@pytest.mark.parametrize(("replacing", "left_out"), [(False, 0.2), (True, np.exp(-0.8))])
def test_a_bootstrap_draws_its_share(data, replacing, left_out):
    keys = {"numberOfBootstraps": 40, "percentageForTraining": 0.8, "withReplacement": replacing}
    counts = counts_of(Bootstrapping, keys, data)
    assert (counts.sum(axis=1) == round(0.8 * ROWS)).all()
    assert (counts.max() > 1) == replacing
    assert np.mean(counts == 0) == pytest.approx(left_out, abs=0.015)
    assert len(np.unique(counts, axis=0)) == 40


@pytest.mark.parametrize("y", [CLASSES, X[:, 0], None], ids=["classes", "numbers", "no label"])
@pytest.mark.parametrize("validation", [CrossValidation, Holdout, Bootstrapping])
def test_splits_follow_the_seed_and_not_the_partitions(validation, y):
    data = table(X, y, block_rows=32, shuffle=True)
    np.testing.assert_array_equal(counts_of(validation, {}, data), counts_of(validation, {}, data, 7))
    assert len({counts_of(validation, {"seed": seed}, data).tobytes() for seed in range(10)}) == 10


@pytest.mark.parametrize("validation", [CrossValidation, Holdout])
def test_a_period_in_an_unshuffled_file_does_not_decide_the_split(validation):
    weekdays = np.arange(1000) % 5
    held_out = counts_of(validation, {}, table(features(1000, 1)))[0] == 0
    assert np.bincount(weekdays[held_out], minlength=5).min() > 20


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"validation": "CrossValidation"}, "too few for 5 folds"),
        ({"validation": "Holdout", "percentageForTraining": 0.1}, "none to train on"),
        ({"validation": "Bootstrapping", "percentageForTraining": 1}, "none to score"),
    ],
)
def test_a_table_too_small_to_split_is_refused(keys, message):
    with pytest.raises(BigsError, match=message):
        fit(X[:4], [0, 1, 0, 1], costFunction="HingeCostFunction", **keys)
