"""Intervals of 80% on held-out rows, beside LightGBM's quantile models with a conformal correction.

python -m benchmarks.intervals [TABLE]...
"""

import logging
import sys
from statistics import geometric_mean

import lightgbm
import numpy as np

import bigs
from benchmarks.harness import Row
from benchmarks.r_tables import TABLES
from benchmarks.trust import has_number

COVERAGE = 0.8
TAIL = (1 - COVERAGE) / 2


def interval_score(y, lower, upper):
    """The width, and a charge for each miss (Gneiting and Raftery, 2007)."""
    return float(np.mean(upper - lower + (np.maximum(lower - y, 0) + np.maximum(y - upper, 0)) / TAIL))


def conformal_quantiles(rows, label, is_held_out):
    """A fifth of the training rows widen the quantiles (Romano, Patterson and Candès, 2019)."""
    y, x = rows[label].to_numpy(), rows.drop(columns=label)
    x = x.astype(dict.fromkeys(x.select_dtypes(exclude="number"), "category"))
    x.columns = range(x.shape[1])
    calibrates = ~is_held_out & (np.arange(len(y)) % 5 == 0)
    fits = ~is_held_out & ~calibrates
    lower, upper = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=level, verbose=-1, n_jobs=1)
        .fit(x[fits], y[fits])
        .predict(x)
        for level in (TAIL, 1 - TAIL)
    )
    widening = np.quantile(np.maximum(lower - y, y - upper)[calibrates], COVERAGE, method="higher")
    return lower[is_held_out] - widening, upper[is_held_out] + widening


def measured(name, **keys):
    rows, label = TABLES[name].read(), TABLES[name].label
    if not has_number(rows, label):
        return
    is_held_out = np.arange(len(rows)) % 3 == 0
    model = bigs.train(rows[~is_held_out], label=label, keys={"time": "none", **keys})
    predicted, lower, upper = model.predict(rows[is_held_out], interval=COVERAGE).to_numpy().T
    y = rows[label].to_numpy()[is_held_out]
    is_covered = ((lower <= y) & (y <= upper))[np.argsort(predicted)]
    yield Row(f"{name}: coverage", is_covered.mean(), 0.77, 0.86, unit="")
    yield Row(f"{name}: in its worst third", min(map(np.mean, np.array_split(is_covered, 3))), 0.72, unit="")
    peer = interval_score(y, *conformal_quantiles(rows, label, is_held_out))
    yield Row(f"{name}: interval score over LightGBM's", interval_score(y, lower, upper) / peer)


def main():
    logging.getLogger("bigs").setLevel(logging.ERROR)
    ratios = []
    for name in sys.argv[1:] or TABLES:
        for row in measured(name):
            print(row, flush=True)
            ratios += [row.value] * ("score" in row.name)
    print(Row("interval score, geometric mean", geometric_mean(ratios), at_most=1))


if __name__ == "__main__":
    main()
