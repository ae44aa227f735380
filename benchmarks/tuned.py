"""From an imported table to near the optimum of logistic regression. bigs stops by itself.

A peer is stopped as soon as it is there. bigs starts from its store, and a peer from a file of raw arrays.
Both are in the page cache.
"""

import math
import statistics
import warnings

import joblib
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from threadpoolctl import threadpool_limits

from benchmarks import data
from benchmarks.harness import CORES, Row, fastest, seconds
from benchmarks.jobs import Table, cost_function, weights_of
from benchmarks.optimum import Objective, least_cost

GAMMA = 1e-4
EFFORTS = sorted({round(1.15**power) for power in range(55)})
PROBLEMS = {
    "5M × 28": (lambda: data.dense(5_000_000, 28), 0.001),
    "1M × 100, correlated": (lambda: data.dense(1_000_000, 100, correlation=0.9), 0.001),
    "sparse 700k × 47,000": (data.words, 0.001),
    "Fashion-MNIST": (data.fashion, 0.01),
}


def standardized(x):
    """For both sides alike, so that they minimise one objective. The peers' time leaves it out."""
    if not isinstance(x, np.ndarray):
        return x
    return ((x - x.mean(axis=0, dtype=np.float64)) / x.std(axis=0, dtype=np.float64)).astype(np.float32)


def peers(x, y):
    """By name, an estimator for each effort, from the least."""

    def exact(solver, **more):
        return LogisticRegression(C=1 / (GAMMA * len(y)), solver=solver, random_state=0, **{"tol": 0} | more)

    def sgd(**more):
        return [
            SGDClassifier("log_loss", alpha=GAMMA, tol=None, max_iter=passes, shuffle=False, **more)
            for passes in (1, 2, 3, 5, 8, 12)
        ]

    solvers = ["lbfgs", "newton-cg", "saga"]
    if x.shape[1] <= 100:
        solvers.append("newton-cholesky")
    found = {solver: [exact(solver, max_iter=n) for n in EFFORTS] for solver in solvers}
    if len(np.unique(y)) == 2:  # the others have no multinomial loss
        unit = 1000 / float((x[:1000] ** 2).sum())
        found["SGD"] = sgd()
        for share in (0.3, 0.03):
            found[f"averaged SGD ({share})"] = sgd(average=True, learning_rate="constant", eta0=share * unit)
        for name, dual in (("LIBLINEAR", False), ("LIBLINEAR, dual", True)):
            found[name] = [exact("liblinear", dual=dual, tol=tol) for tol in (1, 0.3, 0.1, 0.03, 0.01, 0.001)]
    return found


def first_good(efforts, fit, is_good, patience=math.inf):
    """The time and the least effort whose weights are good, by doubling and bisection. It may give up."""
    bad, good, at = -1, None, 0
    while good is None or good - bad > 1:
        weights = []
        time = seconds(lambda: weights.append(fit(efforts[at])))  # noqa: B023
        if is_good(weights[0]):
            good, good_time = at, time
        elif good is None and (time > patience or at == len(efforts) - 1):
            return math.inf, None
        else:
            bad = at
        at = min(at + min(at, 5) + 1, len(efforts) - 1) if good is None else (bad + good) // 2
    return good_time, efforts[good]


def compare(folder, title, x, y, gap):
    objective = Objective("LogRegression", x.astype(np.float64), y, GAMMA)
    limit = (1 + gap) * least_cost(objective.x, y, "LogRegression", GAMMA)
    table, jobs = Table(folder, x, y), []

    def is_good(weights):
        return objective(weights) <= limit

    def ours():
        jobs.append(table.run(cost_function("LogRegression", GAMMA)))

    best_time, best_name, best, arrays = math.inf, None, None, folder / "arrays"
    for name, estimators in peers(x, y).items():
        time, peer = first_good(estimators, lambda peer: weights_of(peer.fit(x, y)), is_good, best_time)
        if time < best_time:
            best_time, best_name, best = time, name, peer
    ours()  # loads the kernels
    joblib.dump((x, y), arrays)
    our_time, loading, fitting = fastest(
        ours,
        lambda: joblib.load(arrays, mmap_mode="r")[0].copy(),
        lambda: best.fit(x, y),
        repeats=5 if best_time < 5 else 1,
    )
    assert is_good(table.parameters(jobs[-1])), "the default stopped short"
    their_time = loading + fitting
    detail = (
        f"{our_time:.2f} s against "
        f"{loading:.2f} s to load and {fitting:.2f} s for {best_name} at iteration {np.max(best.n_iter_)}"
    )
    return Row(f"To {gap:.1%} of the optimum, {title}", their_time / our_time, at_least=1, detail=detail)


def rows(folder):
    ratios = []
    with threadpool_limits(CORES), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for title, (make, gap) in PROBLEMS.items():
            x, y = make()
            ratios.append(compare(folder, title, standardized(x), y, gap))
            yield ratios[-1]
    yield Row("Their geometric mean", statistics.geometric_mean(row.value for row in ratios))
