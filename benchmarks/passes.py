"""One shuffled pass of textbook SGD on one thread, through the worker, against scikit-learn's."""

import numpy as np
from sklearn.linear_model import SGDClassifier, SGDRegressor

from benchmarks import data
from benchmarks.harness import Row
from benchmarks.jobs import Table, cost_function, seconds_per_pass, weights_of
from benchmarks.optimum import REGRESSORS, Objective

PEERS = {
    "LogRegression": "log_loss",
    "Hinge": "hinge",
    "SquaredHinge": "squared_hinge",
    "ModifiedHuber": "modified_huber",
    "Perceptron": "perceptron",
    "Adaline": "squared_error",
    "Squared": "squared_error",
    "Huber": "huber",
    "EpsilonInsensitive": "epsilon_insensitive",
}
"""scikit-learn's name for each loss."""
_PEER_FACTORS = {"SquaredHinge": 2.0, "Adaline": 0.5}
"""Its loss over ours."""


def compare(title, table, x, y, target, loss="LogRegression", l1_ratio=0.0, average=False, cores=1):
    """Both sides take the same constant step, and the row shows that they reach the same objective."""
    step = 0.02 / (x[:1000] ** 2).sum() * 1000
    gamma, factor, ends = 1e-6 if l1_ratio else 1e-4, _PEER_FACTORS.get(loss, 1.0), {}
    # Averaging partitions divides the step by their number. On sparse rows, the peer's bias has another step.
    keys = cost_function(loss, gamma, l1_ratio) | {"stepSize": step * cores, "numberOfPartitions": cores}
    has_bias = isinstance(x, np.ndarray)
    keys |= {"sampling": "shuffle", "average": average, "fitBias": has_bias, "penalizeBias": False}
    if len(np.unique(y)) > 2:
        keys[f"{loss}CostFunction.multiclass"] = "ova"
    peer = (SGDRegressor if loss in REGRESSORS else SGDClassifier)(
        PEERS[loss],
        penalty="l1" if l1_ratio else "l2",
        alpha=gamma * factor,
        learning_rate="constant",
        eta0=step / factor,
        average=average,
        fit_intercept=has_bias,
        tol=None,
        random_state=0,
    )
    if cores > 1:
        peer.set_params(n_jobs=cores)

    def ours(passes):
        ends[passes] = table.run(keys | {"iterations": passes}, threads=cores)

    def theirs(passes):
        ends["peer", passes] = weights_of(peer.set_params(max_iter=passes).fit(x, y))

    our_time, their_time = seconds_per_pass(ours, theirs, their_passes=2)
    ours(3)
    objective = Objective(loss, x, y, gamma, l1_ratio, one_versus_all=True)
    costs = f"{objective(table.parameters(ends[3])):.4g} against {objective(ends['peer', 3]):.4g}"
    detail = f"{our_time * 1e3:.0f} ms against {their_time * 1e3:.0f} ms; objective {costs}"
    return Row(title, their_time / our_time, at_least=target, detail=detail)


def rows(folder):
    for title, make, target in [
        ("2M × 28", lambda: data.dense(2_000_000, 28), 5),
        ("1M × 100", lambda: data.dense(1_000_000, 100), 5),
        ("120k × 784", lambda: data.dense(120_000, 784), 4),
        ("sparse 700k × 47,000", data.words, 2.5),
    ]:
        x, y = make()
        yield compare(f"A logistic pass, {title}", Table(folder, x, y, partitions=1), x, y, target)
