"""Jobs that between them take every path through training. `python -m tests.release.recorded_jobs NAME...` records.

Record a job again only in a commit that means to change its model.
"""

import contextlib
import json
import platform
import re
import sys
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

import bigs

RECORDED = Path(__file__).parent / "recorded"
EXAMPLES = Path(__file__).parents[2] / "jobs"


def _numbers(rows=900, seed=0):
    random = np.random.RandomState(seed)  # the one generator whose stream NumPy has frozen
    x = random.standard_normal((rows, 5)) @ (np.eye(5) + 0.3) + [0, 1, 0, 4, 0]
    return x, x @ [1, -2, 0.5, 0, 1] + random.logistic(size=rows)


def number():
    return _numbers()


def two_classes():
    x, z = _numbers()
    return x, 1 * (z > -1)


def three_classes():
    x, z = _numbers()
    return x, np.searchsorted([-3, 0], z)


def amount():
    x, z = _numbers()
    return x, np.exp(z / 8)


def count():
    x, amounts = amount()
    return x, np.random.RandomState(3).poisson(amounts) * 1.0


def tall():
    x, z = _numbers(rows=150_000)
    return x, 1 * (z > -1)


def unlabelled():
    return _numbers()[0], None


def sparse():
    random = np.random.RandomState(1)
    x = scipy.sparse.csr_array(1.0 * (random.random_sample((600, 2_200)) < 0.01))
    return x, 1 * (x @ random.standard_normal(2_200) > 0)


def mixed():
    """Numbers with missing cells, a category and words."""
    (x, z), random = _numbers(rows=400), np.random.RandomState(2)
    words = random.choice([f"w{n}" for n in range(40)], (400, 6))
    columns = {
        "size": np.where(random.random_sample(400) < 0.1, np.nan, np.abs(x[:, 0])),
        "colour": np.array(["red", "green", "blue"])[np.searchsorted([0, 2], x[:, 1])],
        "note": [" ".join(row) + " good" * int(margin > 0) for row, margin in zip(words, z, strict=True)],
        "age": np.abs(x[:, 3]),
    }
    return pl.DataFrame(columns), 1 * (z > -1)


STEP = {"stepSize": 0.01, "iterations": 3, "numberOfPartitions": 3}
JOBS = {
    "textbook-logistic": (two_classes, STEP),
    "textbook-softmax-averaged": (three_classes, STEP | {"average": True, "schedule": "optimal"}),
    "textbook-hinge-l1-sparse": (sparse, STEP | {"costFunction": "HingeCostFunction", "l1Ratio": 0.5}),
    "textbook-mixed-sweep": (mixed, STEP | {"standardize": True, "regularization": [1e-3, 1e-1]}),
    "textbook-dense-sweep": (two_classes, STEP | {"regularization": [1e-4, 1e-3, 1e-2, 1e-1, 1]}),
    "textbook-huber-chosen-step": (number, {"costFunction": "HuberCostFunction", "method": "textbook"}),
    "textbook-batch": (number, STEP | {"batchSize": "all", "l1Ratio": 1, "regularization": 0.1}),
    "textbook-kmeans": (unlabelled, STEP | {"costFunction": "KmeansCostFunction", "numberOfCentroids": 3}),
    "textbook-own-loss": (two_classes, STEP | {"costFunction": "my_costs.SmoothHinge"}),
    "perceptron": (three_classes, {"costFunction": "PerceptronCostFunction"}),
    "passive-aggressive": (number, {"proc": "PassiveAggressiveRegressor", "numberOfPartitions": 2}),
    "multinomial-bayes": (mixed, {"proc": "MultinomialNaiveBayes"}),
    "bernoulli-bayes": (three_classes, {"proc": "BernoulliNaiveBayes", "threshold": 0.5}),
    "online-kmeans": (unlabelled, {"proc": "OnlineKmeans", "numberOfCentroids": 4, "numberOfPartitions": 3}),
    "five-methods": (two_classes, {"costFunction": "my_costs.Logistic", "iterations": 4}),
    "tuned-logistic-mixed": (mixed, {"classWeight": "balanced", "regularization": 1e-2}),
    "tuned-logistic-tall": (tall, {}),
    "tuned-softmax": (three_classes, {"numberOfPartitions": 2, "validation": "Bootstrapping"}),
    "tuned-hinge": (two_classes, {"costFunction": "HingeCostFunction"}),
    "tuned-lasso": (number, {"l1Ratio": 1, "regularization": 0.1}),
    "tuned-huber": (number, {"costFunction": "HuberCostFunction"}),
    "tuned-squared-hinge-sparse": (sparse, {"costFunction": "SquaredHingeCostFunction"}),
    "tuned-own-loss": (two_classes, {"costFunction": "my_costs.SmoothHinge"}),
    "tuned-poisson": (count, {"costFunction": "PoissonCostFunction"}),
    "tuned-gamma": (amount, {"costFunction": "GammaCostFunction"}),
    "tuned-tweedie": (count, {"costFunction": "TweedieCostFunction"}),
}


def outcome(name):
    """The weights that are not zero, with their places, the last cost, and every split's scores."""
    make, keys = JOBS[name]
    x, y = make()
    with contextlib.chdir(EXAMPLES):
        model = bigs.train(x, y, label="none" if y is None else None, keys=keys, auto=False)
    (stage,) = model.summary["stages"]
    weights = model.parameters.ravel()
    return {
        "shape": list(model.parameters.shape),
        "places": np.flatnonzero(weights).tolist(),
        "weights": weights[weights != 0].tolist(),
        "last cost": [cost for _, cost in stage["settings"][stage["best"] - 1]["costs"][-1:]],
        "scores": [
            score for setting in stage["settings"] for score in setting["metrics"][stage["metric"]]["splits"]
        ],
    }


def toolchain():
    """What the last bits depend on."""
    import numba

    info = Path("/proc/cpuinfo")
    cpu = (
        re.findall(r"(?m)^(?:vendor_id|cpu family|model)\s*: (.*)", info.read_text()) if info.exists() else []
    )
    versions = (f"{library.__name__} {library.__version__}" for library in (np, scipy, numba))
    return ", ".join([" ".join([platform.machine(), *cpu[:3]]), *versions])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        (RECORDED / f"{name}.json").write_text(json.dumps({"toolchain": toolchain()} | outcome(name)) + "\n")
