"""Tallies merge in any order and grouping, and stay small."""

from functools import reduce

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

from bigs.data.roles import RoleValues
from bigs.fit.scoring import Scorer, Truth
from bigs.fit.validation import metrics
from bigs.fit.validation.bins import Bins
from bigs.fit.validation.metrics import Tally, summarise
from tests.fit.fitting import fit
from tests.fit.samples import features, labels

X, ROWS = features(200, 4), features(12_000, 4, seed=5).astype(np.float32)
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(ROWS)) / 2


def scored(model, y, chosen, table_rows):
    scorer = Scorer(model, None, table_rows)
    rows = model.features.apply(ROWS[chosen], False)
    scorer.add(rows, Truth(y[chosen], RoleValues(WEIGHTS[chosen]), chosen))
    return scorer.total


def as_a_tree(tallies):
    half = len(tallies) // 2
    return as_a_tree(tallies[:half]).merged(as_a_tree(tallies[half:])) if half else tallies[0]


@pytest.mark.parametrize("exact_scores", [10**6, 9_000])
@pytest.mark.parametrize("kind", ["two", "three", "number", "clusters"])
def test_sorted_parts_in_any_grouping_give_the_tally_of_the_whole(kind, exact_scores, monkeypatch):
    monkeypatch.setattr(metrics, "EXACT_SCORES", exact_scores)
    if kind == "clusters":
        model, y = fit(X, proc="OnlineKmeans", numberOfCentroids=3).model, np.zeros(len(ROWS))
    else:
        loss = "SquaredCostFunction" if kind == "number" else "LogRegressionCostFunction"
        model, y = fit(X, labels(X, kind), costFunction=loss).model, labels(ROWS, kind).astype(float)
    whole = scored(model, y, np.arange(len(ROWS)), len(ROWS))
    by_label = np.array_split(np.lexsort([ROWS[:, 0], y]), 13)
    parts = [scored(model, y, chosen, 0) for chosen in by_label]
    for total in (reduce(Tally.merged, parts[::-1]), as_a_tree([Tally(), *parts])):
        assert summarise(model, total)["metrics"] == pytest.approx(summarise(model, whole)["metrics"])
        for found, expected in zip(
            total.by_score + total.by_number, whole.by_score + whole.by_number, strict=True
        ):
            np.testing.assert_allclose(found.sums, expected.sums, atol=1e-9)
            assert len(found.sums) <= metrics.MAX_BINS or exact_scores > len(ROWS)


def test_bins_are_the_finest_that_keep_to_their_bound():
    values = np.array([1.0, 1.25, 1.5, 1.75, -0.0, 0.0, -3.0, np.inf])
    counts = {most: Bins.of(values, None, [], most).sums[:, 0].tolist() for most in (7, 6, 4, 1)}
    assert counts == {7: [1, 2, 1, 1, 1, 1, 1], 6: [1, 2, 2, 2, 1], 4: [1, 2, 4, 1], 1: [8]}


def test_the_silhouette_of_a_table_that_is_sorted_by_cluster_is_scikit_learns():
    x = np.repeat(5 * np.eye(3), 1500, axis=0) + np.random.default_rng(0).normal(size=(4500, 3))
    trained = fit(x[::9], proc="OnlineKmeans", numberOfCentroids=3)
    found = fit(x, partitions=3, block_rows=500, proc="SgdPredict", model=trained).mean("silhouette")
    assert found == pytest.approx(silhouette_score(x, trained.public.predict(x)), abs=0.015)
