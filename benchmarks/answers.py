"""Right answers, and not speed: weighted and quantile optima, NIST's certified digits, and coverage."""

import re

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.metrics import log_loss, mean_pinball_loss

import bigs
from benchmarks.harness import Row
from benchmarks.peers import GAMMA, weights_of
from benchmarks.real_tables import RealTable

SIMULATIONS, GROUPS = 2_000, 50
NIST_EASY = ("Norris", "Pontius", "Longley")


def weighted_adult(data, folder):
    frame = pd.read_csv(data / "adult.data", header=None, skipinitialspace=True).add_prefix("c")
    categorical = tuple(frame.drop(columns="c14").select_dtypes(exclude="number"))
    frame, table = frame.astype(dict.fromkeys(categorical, "category")), RealTable("", "c14", (), categorical)
    y, weights = frame.c14 == ">50K", frame.c2.to_numpy() / frame.c2.mean()
    features = table.encode(frame.drop(columns="c2"), "dense", weights=weights)
    peer = LogisticRegression(C=1 / (GAMMA * len(y)), solver="newton-cholesky", tol=1e-10)
    model = bigs.train(frame, keys={"weight": "c2", "validation": "none"}, auto=False)
    ours, least = (
        log_loss(y, 1 / (1 + np.exp(-features.x @ w[:-1] - w[-1])), sample_weight=weights)
        + GAMMA * (w[:-1] ** 2).sum() / 2
        for w in (features.weights_of(model), weights_of(peer.fit(features.x, y, weights)))
    )
    yield Row(
        "adult, weighted: above scikit-learn's objective", 100 * (ours / least - 1), at_most=0.01, unit="%"
    )


def bike_quantiles(data, folder):
    frame = pd.read_csv(data / "hour.csv").drop(columns=["instant", "dteday", "casual", "registered"])
    x, y = frame.drop(columns="cnt"), frame.cnt
    for quantile in (0.1, 0.5, 0.9):
        keys = {"costFunction": "QuantileCostFunction", "quantile": quantile, "regularization": 0}
        model = bigs.train(frame, keys=keys | {"validation": "none"}, auto=False)
        peer = QuantileRegressor(quantile=quantile, alpha=0, solver="highs-ipm").fit(x, y)
        ours, least = (mean_pinball_loss(y, own.predict(x), alpha=quantile) for own in (model, peer))
        yield Row(
            f"bike, quantile {quantile}: above the least loss",
            100 * (ours / least - 1),
            at_most=0.1,
            unit="%",
        )


def nist(data, folder):
    """Digits are minus the logarithm of the relative error, or of the error where the value is 0."""
    for path in sorted((data / "nist").glob("*.dat")):
        head, _, body = path.read_text().rpartition("Data:")
        certified = {
            int(n): pair for n, *pair in re.findall(r"^\s+B(\d+)\s+(\S+)\s+(\S+)", head, re.MULTILINE)
        }
        y, *x = np.loadtxt(body.splitlines()[1:]).T
        x = np.transpose(x if len(x) > 1 else [x[0] ** power for power in certified if power])
        keys = {
            "standardErrors": "classic",
            "fitBias": 0 in certified,
            "labelType": "number",
            "validation": "none",
        }
        inference = bigs.train(x, y, keys=keys, auto=False)._trained.inference
        wanted = np.roll(np.array(list(certified.values()), float), -(0 in certified), axis=0)
        digits = 0.0
        if not inference.aliased:
            errors = np.abs(np.c_[inference.estimates, inference.errors] - wanted) / np.where(
                wanted, np.abs(wanted), 1
            )
            digits = -np.log10(max(errors.max(), 1e-16))
        is_warned = any("ill-conditioned" in caveat for caveat in inference.caveats)
        target = None if is_warned and path.stem not in NIST_EASY else 4
        yield Row(f"NIST {path.stem}", digits, at_least=target, unit=" digits", detail="warned" * is_warned)


def _simulated(case, random):
    """A table in which the coefficient of x is 0.5, and its keys."""
    groups = np.repeat(np.arange(GROUPS), 8)
    shared = random.standard_normal((2, GROUPS))[:, groups] * (case == "clustered")
    x, noise = random.standard_normal((2, len(groups))) + shared
    z = 0.5 * x + 0.3
    loss, y = {
        "least squares": ("Squared", z + noise),
        "logistic": ("LogRegression", 1 * (random.logistic(size=len(z)) < z)),
        "Poisson": ("Poisson", random.poisson(np.exp(z))),
        "gamma": ("Gamma", random.gamma(2, np.exp(z))),
        "robust": ("Squared", z + noise * np.abs(x)),
        "clustered": ("Squared", z + noise),
    }[case]
    keys = {"costFunction": f"{loss}CostFunction", "group" if case == "clustered" else "ignore": "g"}
    keys["standardErrors"] = "robust" if case in ("robust", "clustered") else "classic"
    return pd.DataFrame({"x": x, "g": groups, "y": y}), keys | {"validation": "none"}


def coverage(data, folder):
    for case in ("least squares", "logistic", "Poisson", "gamma", "robust", "clustered"):
        random, covered = np.random.default_rng(0), 0
        for _ in range(SIMULATIONS):
            frame, keys = _simulated(case, random)
            row = bigs.train(frame, keys=keys, threads=1, auto=False)._trained.inference.coefficients()[0]
            covered += row["lower"] <= 0.5 <= row["upper"]
        yield Row(
            f"95% intervals cover, {case}", 100 * covered / SIMULATIONS, at_least=93, at_most=97, unit="%"
        )


PARTS = {"adult": weighted_adult, "bike": bike_quantiles, "nist": nist, "coverage": coverage}


def rows(folder, data):
    for part in PARTS.values():
        yield from part(data, folder)
