"""Models that people shape and sign: a rating table, a scorecard, and the intervals in their tables."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mean_poisson_deviance, roc_auc_score

import bigs
from benchmarks.accuracy import TABLES, Table
from benchmarks.harness import Row

DRAWS, ROWS, LEVELS = 200, 5_000, 10
EDGES = [25, 40, 65]


def motor(data, folder):
    split = Table("freMTPL2freq.csv.gz", "ClaimNb", ignore=("IDpol",), is_number=True).split(data)
    keys, (x, y) = {"costFunction": "PoissonCostFunction", "exposure": "Exposure"}, split.test
    banded = split.train(auto=True, bands="auto", maxPairs=3, **keys)
    yield Row("motor, rows of the table of bands and 3 pairs", len(banded.table()), at_most=399, unit="")
    models = banded, split.train(auto=True, **keys), split.train(**keys)
    ours, free, plain = (mean_poisson_deviance(y, model.predict(x)) for model in models)
    detail = f"{ours:.5f}, between {plain:.5f} and {free:.5f}"
    kept = 100 * (plain - ours) / (plain - free)
    yield Row("its share of the free model's gain in deviance", kept, 75, detail=detail, unit="%")


def optbinning_chances(x, y, test, signs):
    """Its scorecard, with each column's trend given."""
    from optbinning import BinningProcess, Scorecard

    trends = {
        name: {"monotonic_trend": "ascending" if sign > 0 else "descending"} for name, sign in signs.items()
    }
    binning = BinningProcess(list(x), binning_fit_params=trends)
    return Scorecard(binning, LogisticRegression(max_iter=1_000)).fit(x, y).predict_proba(test)[:, 1]


def credit(data, folder):
    split = TABLES["credit"].split(data)
    (x, y), (test, truth) = split.training, split.test
    signs = x.corrwith(pd.Series(y, x.index))
    trends = {"increasing": ",".join(x.columns[signs > 0]), "decreasing": ",".join(x.columns[signs <= 0])}
    model = split.train(auto=True, bands="auto", maxPairs=0, categorical="none", **trends)
    ours = roc_auc_score(truth, model.predict_proba(test)[:, 1])
    theirs = roc_auc_score(truth, optbinning_chances(x, y, test, signs))
    detail = f"{ours:.4f} against {theirs:.4f}, in {len(model.table())} rows"
    yield Row("credit, a monotone scorecard's AUC over optbinning's", ours / theirs, 1, detail=detail)


def hits(random, loss, auto):
    """By term, whether each level's interval holds its true effect. Both are taken against the term's average."""
    age, region = random.uniform(18, 80, ROWS), random.choice(LEVELS, ROWS, p=random.dirichlet([3] * LEVELS))
    cells = {"age": np.searchsorted(EDGES, age, "right"), "region": region}
    truths = {"age": random.normal(0, 0.4, len(EDGES) + 1), "region": random.normal(0, 0.4, LEVELS)}
    z = sum(truths[term][cells[term]] for term in cells) - 1
    y = {
        "Poisson": random.poisson(np.exp(z)),
        "LogRegression": 1 * (z + random.logistic(size=ROWS) > 0),
        "Squared": z + random.normal(size=ROWS),
    }[loss]
    keys = {"costFunction": f"{loss}CostFunction", "validation": "none", "time": "none"}
    keys |= {"bands": ":".join(map(str, ["age", *EDGES])), "maxPairs": 0} if auto else {}
    ages = age if auto else np.char.add("band", cells["age"].astype(str))
    x = pd.DataFrame({"age": ages, "region": np.char.add("r", region.astype(str))})
    table = bigs.train(x, y, auto=auto, keys=keys).table().to_pandas()
    for term, truth in truths.items():
        rows = table[(table.term == term) & (table.rows > 0)]
        if len(rows) == len(truth):  # a term may have been dropped
            rows = rows if auto and term == "age" else rows.sort_values("level")
            ends = rows[["effect", "lower", "upper"]].to_numpy()
            ends = ends if loss == "Squared" else np.log(ends)
            truth = truth + np.average(ends[:, 0] - truth, weights=rows.rows)
            yield from ((term, hit) for hit in (ends[:, 1] <= truth) & (truth <= ends[:, 2]))


def coverage(data, folder):
    for auto in True, False:
        for loss in "Poisson", "LogRegression", "Squared":
            random = np.random.default_rng(0)
            every = pd.DataFrame([hit for _ in range(DRAWS) for hit in hits(random, loss, auto)])
            for term, found in every.groupby(0)[1]:
                name = f"{'learned' if auto else 'plain'}, {loss}, coverage of the 95% intervals of {term}"
                yield Row(name, 100 * found.mean(), 90, 99, f"{len(found)} intervals", "%")


PARTS = {"motor": motor, "credit": credit, "coverage": coverage}


def rows(folder, data):
    for part in PARTS.values():
        yield from part(data, folder)
