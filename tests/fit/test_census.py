import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.stats import binom

from bigs.data.csr import from_scipy
from bigs.errors import BigsError
from bigs.fit.census.distinct import Distinct
from bigs.fit.census.wild import wild_in_tail
from bigs.fit.scans import Batch
from bigs.fit.start import written_out
from bigs.fit.validation.evidence import row_hashes
from bigs.fit.validation.splits import Draw, Fold, StratifiedShare, Within
from bigs.fit.validation.thinning import Thinned, binomial_quantiles
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of
from tests.fit.fitting import fit, table

AUTO = {"costFunction": "auto", "curves": "auto", "regularization": "auto"}
FOLDS = {"validation": "CrossValidation", "numberOfFolds": 3}
LOGISTIC = {"costFunction": "LogRegressionCostFunction"}


def found(frame, partitions=1, keys=AUTO, **parser_keys):
    return " ".join(
        fit(table(frame, None, partitions, label="y", **parser_keys), **keys).setting.get("found", [])
    )


def noisy_line(rows=300):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.standard_normal(rows), "kind": random.choice(list("pqr"), rows)})
    return frame.assign(y=2 * frame.a + random.standard_normal(rows))


def cells():
    frame = pd.DataFrame(itertools.product("ABC", "uv", ["no", "yes"]), columns=["plan", "area", "y"])
    return frame.assign(n=[900, 100, 700, 200, 150, 800, 0, 600, 500, 500, 450, 300])


def test_the_sample_of_distinct_keys_is_the_same_however_it_is_merged():
    random = np.random.default_rng(0)
    keys, values = (
        random.integers(0, 2**64, 5_000, np.uint64)[random.integers(0, 5_000, 20_000)],
        random.random(20_000),
    )
    halves = [
        Distinct(500)
        .added(keys[at:][:5_000], values[at:][:5_000])
        .added(keys[at + 5_000 :][:5_000], values[at + 5_000 :][:5_000])
        for at in (0, 10_000)
    ]
    merged, expected = (
        halves[0].merged(halves[1]),
        pd.Series(values).groupby(keys).agg(["size", "min", "max"]),
    )
    np.testing.assert_array_equal(np.array([merged.rows, merged.least, merged.greatest]).T, expected[:500])
    assert merged.count == pytest.approx(len(expected), rel=0.15)


@pytest.mark.parametrize("stored", [np.asarray, lambda x: from_scipy(scipy.sparse.csr_array(x))])
def test_rows_have_one_hash_only_if_they_are_equal(stored):
    x = np.random.default_rng(0).integers(-1, 2, (3_000, 6)).astype(np.float32)
    hashes, kinds = row_hashes(stored(x)), np.unique(x, axis=0, return_inverse=True)[1]
    assert len(set(zip(hashes, kinds, strict=True))) == len(set(hashes)) == len(set(kinds))


def test_copies_stay_on_one_side_of_a_split():
    random = np.random.default_rng(0)
    once = pd.DataFrame({"name": [f"p{n}" for n in range(150)], "y": random.standard_normal(150)})
    data = table(pd.concat([once] * 4), None, 2, label="y", shuffle=True, categorical="name")
    assert fit(data, costFunction="SquaredCostFunction", **FOLDS).mean("r2") > 0.7
    fitted = fit(data, **AUTO, **FOLDS)
    assert fitted.setting["found"][0].startswith("75% of the rows are copies")
    assert fitted.mean("r2") < 0.05
    assert fitted.setting["scored_rows"] == 600


def test_a_rare_class_that_was_copied_is_found_unless_a_group_is_given():
    frame = noisy_line().assign(y=lambda rows: np.where(rows.y > 3, "rare", "usual"), g=np.arange(300) // 3)
    copied = pd.concat([frame, *[frame[frame.y == "rare"]] * 5])
    assert "copies" in found(copied, ignore="g")
    assert "copies" not in found(copied, group="g") + found(frame, ignore="g")


def test_equal_rows_of_few_possible_ones_are_no_copies():
    random = np.random.default_rng(0)
    few = pd.DataFrame(random.integers(0, 4, (600, 3)), columns=list("abc"))
    assert "copies" not in found(few.assign(y=np.where(few.a > 1, "p", "q")))
    # These columns go together, so they repeat far more often than independent ones would.
    alike = pd.DataFrame(random.standard_normal((40, 4))[random.integers(0, 40, 600)], columns=list("abcd"))
    assert "copies" not in found(alike.assign(y=random.choice(["p", "q"], 600)))


def test_binomial_quantiles_are_scipys():
    random = np.random.default_rng(0)
    chances, trials = random.random(500), np.floor(10 ** random.uniform(-1, 11, 500))
    np.testing.assert_allclose(
        binomial_quantiles(chances, trials, 0.3), binom.ppf(chances, trials, 0.3), 1e-9
    )


def test_a_split_shares_each_count_between_its_sides():
    outline, (records,) = table(np.ones((2_000, 1)))
    block, whole = Encoder(outline.schema, terms_of(outline.schema), "rows")(records), np.full(2_000, 20.0)

    def of(split):
        return split.frequencies(outline, block, 0, whole)

    folds = [Thinned(Fold(fold, 5, 0)) for fold in range(5)]
    np.testing.assert_array_equal(sum(of(fold.scored()) for fold in folds), whole)
    for split in [*folds, Thinned(StratifiedShare(0.8, 0)), Thinned(Draw(1, 0.8, False, 0))]:
        np.testing.assert_array_equal(of(split) + of(split.scored()), whole)
        assert (of(split).mean(), of(split).var()) == pytest.approx((16, 3.2), abs=0.3)
    inner = Within(folds[0], Thinned(Fold(0, 4, 1)))
    np.testing.assert_array_equal(of(inner) + of(inner.scored()), of(folds[0]))
    redrawn = Thinned(Draw(1, 1.0, True, 0))
    assert (of(redrawn).mean(), of(redrawn.scored()).mean()) == pytest.approx((20, 20 / np.e), abs=0.3)


@pytest.mark.parametrize(
    "keys", [LOGISTIC, LOGISTIC | {"regularization": "auto"}, AUTO], ids=["plain", "path", "auto"]
)
def test_counts_give_the_model_and_the_score_of_the_rows_written_out(keys):
    frame = cells()
    counted = fit(table(frame, None, 2, label="y", weight="n"), **keys, **FOLDS)
    long = fit(
        table(frame.loc[frame.index.repeat(frame.n)], label="y", ignore="n", shuffle=True), **keys, **FOLDS
    )
    for metric in ("auc", "log_loss"):
        assert counted.mean(metric) == pytest.approx(long.mean(metric), rel=0.01)
    np.testing.assert_allclose(
        counted.public.predict_proba(frame), long.public.predict_proba(frame), atol=0.01
    )
    assert counted.setting["scored_rows"] == 5_200
    assert "found" not in long.setting


def test_too_few_rows_are_judged_by_the_counts():
    frame, keys = cells()[:4], LOGISTIC | {"validation": "CrossValidation"}
    assert not fit(table(frame, label="y", weight="n"), **keys).notes
    with pytest.raises(BigsError, match="4 rows, too few for 5 folds"):
        fit(table(frame, label="y", weight="n", weightType="importance"), **keys)


def test_only_a_contingency_table_has_counts_unasked():
    random = np.random.default_rng(0)
    survey = cells().sample(200, replace=True, random_state=0).assign(n=random.integers(1, 900, 200))
    means = cells()[::2].assign(y=[1.5, 2.5, 1.5, 4.5, 3.5, 2.5])
    assert "counts" in found(cells(), keys=LOGISTIC, weight="n", ignore="area")
    assert not found(survey, keys=LOGISTIC, weight="n")
    assert not found(means, keys={"costFunction": "SquaredCostFunction"}, weight="n")
    assert not found(cells().assign(n=lambda rows: rows.n + 0.5), keys=LOGISTIC, weight="n")
    assert "counts" in found(survey, keys=LOGISTIC, weight="n", weightType="counts")
    with pytest.raises(BigsError, match="whole number"):
        found(cells().assign(n=0.5), keys=LOGISTIC, weight="n", weightType="counts")


def test_a_sample_is_written_out_in_proportion_and_keeps_its_exposures():
    counts, exposures = np.array([1e9, 3e9]), np.array([2.0, 1.0])
    sample = Batch(
        np.zeros((2, 1), np.float32), np.arange(2.0), weights=counts * exposures, frequencies=counts
    )
    rows = written_out(sample, 100)
    assert np.bincount(rows.y.astype(int)).tolist() == [25, 75]
    np.testing.assert_allclose(rows.weights, np.where(rows.y, 0.8, 1.6))


@pytest.mark.parametrize("typo", [4_500.0, -4_500.0])
def test_a_wild_label_is_named_and_decides_nothing(typo):
    frame = noisy_line()
    frame.loc[17, "y"] = typo
    fitted = fit(table(frame, None, 2, label="y", shuffle=True), **AUTO, **FOLDS)
    assert f"{typo:,.0f} in row 18 " in fitted.setting["found"][0]
    assert fitted.setting["scored_rows"] == 299
    assert fitted.mean("rmse") == pytest.approx(1, abs=0.15)
    assert np.abs(fitted.public.predict(frame) - 2 * frame.a).mean() < 0.25


def test_a_label_stays_if_that_is_asked_or_its_row_explains_it():
    frame = noisy_line()
    frame.loc[17, "y"] = 4_500
    assert "row 18" in found(pd.concat([frame] * 3))
    assert "row 18" not in found(frame, keys=AUTO | {"wildLabels": "keep"})
    frame.loc[17, "a"] = 2_250
    assert "row 18" not in found(frame)


def alarms(labels):
    return wild_in_tail(Distinct(512).added(-labels, labels), -labels, len(labels), 1)


@pytest.mark.parametrize("rows", [30, 1_000])
def test_heavy_tails_are_not_wild(rows):
    random = np.random.default_rng(0)
    shape = (300, rows)
    pareto = random.pareto(0.7, shape)
    tails = [random.lognormal(0, 2.5, shape), pareto, pareto.round(), pareto * (random.random(shape) < 0.05)]
    assert sum(alarms(labels) for draws in tails for labels in draws) <= 1


def test_several_labels_are_wild_together():
    labels = np.random.default_rng(0).lognormal(12, 0.5, 5_000)
    labels[:3] *= 1_000
    assert alarms(labels) == 3
