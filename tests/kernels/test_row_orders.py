import numpy as np
from scipy.stats import chisquare

from bigs.randomness import drawn, shuffled, stream


def test_every_order_of_four_rows_is_as_likely():
    orders = [shuffled(4, stream("test", seed)) for seed in range(4800)]
    distinct, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(distinct) == np.arange(4)).all()
    assert len(distinct) == 24
    assert chisquare(counts).pvalue > 0.01


def test_a_long_shuffle_takes_each_item_once_and_forgets_its_place():
    items = np.arange(0, 300_000, 3, dtype=np.uint32)
    order = shuffled(items, stream("test"))
    np.testing.assert_array_equal(np.sort(order), items)
    assert abs(np.corrcoef(order, items)[0, 1]) < 0.02


def test_draws_are_uniform_and_do_not_depend_on_the_one_before():
    draws = drawn(7, 50_000, stream("test"))
    assert chisquare(np.bincount(draws[::2] * 7 + draws[1::2], minlength=49)).pvalue > 0.01
