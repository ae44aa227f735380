"""`bigs.sklearn` against scikit-learn, each stopping by its own rule."""

import numpy as np
from sklearn.linear_model import SGDClassifier

from benchmarks import data
from benchmarks.harness import CORES, Row, fastest
from benchmarks.optimum import Objective
from bigs.sklearn import BigsClassifier


def rows(folder):
    x, y = data.dense(2_000_000, 28)
    ours, theirs = BigsClassifier(n_threads=CORES), SGDClassifier("log_loss", random_state=0)
    ours.fit(x[:100_000], y[:100_000])  # loads the kernels
    our_time, their_time = fastest(lambda: ours.fit(x, y), lambda: theirs.fit(x, y), repeats=2)
    objective = Objective("LogRegression", x, y)
    our_cost, their_cost = (objective(np.append(each.coef_, each.intercept_)) for each in (ours, theirs))
    detail = f"{our_time:.2f} s; {their_time:.2f} s for {theirs.n_iter_} passes"
    yield Row("`fit` on 2M × 28, over SGDClassifier's", their_time / our_time, at_least=5, detail=detail)
    detail = f"{our_cost:.6f}; {their_cost:.6f}"
    yield Row("its objective, against SGDClassifier's", our_cost / their_cost, at_most=1, detail=detail)
