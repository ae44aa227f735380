"""The fastest peer at logistic regression on a real table, and the optimum that it must come near.

The search is slow, so its findings are kept in build/peers. Delete a file there to search again.
"""

import itertools
import json
import math
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import bigs
from benchmarks.harness import fastest
from benchmarks.optimum import Objective
from benchmarks.real_tables import TABLES

GAMMA, GAP = 1e-4, 0.001
TOLERANCES = [1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7]
CLOSE = 1.3
"""The search uses one thread. Peers within this factor of the fastest are timed again on all the cores."""
PATIENCE = 300
"""The CPU seconds after which a peer is given up, even if none has come near."""
FINDINGS = Path("build/peers")


class Peer(NamedTuple):
    solver: str
    layout: str
    dtype: str
    tolerance: float = TOLERANCES[0]

    def __str__(self):
        return f"{self.solver} ({self.layout}, {self.dtype}, tolerance {self.tolerance:g})"

    def estimator(self, rows, gamma=GAMMA):
        if self.solver.startswith("glum"):
            solver = "lbfgs" if self.solver == "glum's lbfgs" else "irls-ls"
            return GeneralizedLinearRegressor(
                family="binomial", alpha=gamma, solver=solver, gradient_tol=self.tolerance, max_iter=10_000
            )
        options = {"solver": self.solver, "tol": self.tolerance}
        if self.solver.startswith("liblinear"):  # It penalises the bias, but less if its feature is large.
            options |= {"solver": "liblinear", "intercept_scaling": 10}
        if self.solver == "liblinear's dual":  # Its tolerance is of a single row's gradient.
            options |= {"dual": True, "tol": 100 * self.tolerance}
        return LogisticRegression(C=1 / (gamma * rows), max_iter=10_000, random_state=0, **options)

    def fit(self, table, frame):
        """From the data frame to a model."""
        x = table.encode(frame, self.layout, self.dtype).x
        return self.estimator(len(frame)).fit(x, labels(table, frame))


def labels(table, frame):
    return frame[table.label].factorize(sort=True)[0]


def weights_of(estimator):
    return np.vstack([np.atleast_2d(estimator.coef_).T, estimator.intercept_]).astype(float)


def least_logistic_cost(table, x, y, gamma=GAMMA):
    peer = Peer("newton-cg" if table.is_wide else "newton-cholesky", "sparse", "float64", TOLERANCES[-1])
    return Objective("LogRegression", x, y, gamma)(weights_of(peer.estimator(len(y), gamma).fit(x, y)))


def _bound_from_below(table, frame, features, y):
    """Where the peers would take many minutes: the cost less ‖∇‖² / 2γ, in NumPy, at a tight fit by bigs."""
    keys = table.keys | {"validation": "none", "tolerance": 2e-5}
    weights = features.weights_of(bigs.train(frame, label=table.label, keys=keys, auto=False))
    cost, gradient = Objective("LogRegression", features.x, y, GAMMA).smoothed(weights, 0.0)
    return cost - np.square(gradient).sum() / (2 * GAMMA)


class OutOfTime(BaseException):
    """No Exception, which a solver might catch."""


@contextmanager
def cpu_limit(seconds):
    """Leave the block once it has used this much CPU time."""

    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e6))
    with suppress(OutOfTime):
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


class Search:
    def __init__(self, table, frame, solvers=None):
        self.solvers = solvers
        self.table, self.frame, self.y = table, frame, labels(table, frame)
        features = table.encode(frame)
        if table.is_wide and self.y.max() > 1:
            self.optimum = _bound_from_below(table, frame, features, self.y)
        else:
            self.optimum = least_logistic_cost(table, features.x, self.y)
        self.times = {}
        """The CPU seconds of each peer that came near, with its encoding."""
        self.best_fit = math.inf
        """The least of them without the encoding."""

    def run(self):
        """Every solver in its likeliest form, and then the other forms of those that come close."""
        first_forms = [self._forms(solver)[0] for solver in self.solvers or self._solvers()]
        for form in first_forms:
            self._try(form)
        for peer in self.finalists():
            for form in self._forms(peer.solver)[1:]:
                self._try(form)
        near = {peer.solver for peer in self.times}
        return [form.solver for form in first_forms if form.solver not in near]

    def finalists(self):
        ranked = sorted(self.times, key=self.times.get)
        return [peer for peer in ranked if self.times[peer] <= CLOSE * self.times[ranked[0]]]

    def _solvers(self):
        """The likely winner is first, since its time limits the others'."""
        if self.y.max() > 1:  # glum and liblinear have no multinomial loss
            return ["newton-cg", "lbfgs"] if self.table.is_wide else ["lbfgs", "newton-cg", "newton-cholesky"]
        if self.table.is_wide:
            return ["glum's lbfgs", "newton-cg", "lbfgs", "liblinear", "liblinear's dual"]
        return ["glum", "newton-cholesky", "lbfgs", "newton-cg", "liblinear"]

    def _forms(self, solver):
        layouts = ["sparse"] if self.table.is_wide else ["dense", "sparse"]
        if solver.startswith("glum") and not self.table.text:
            layouts = ["frame"]
        if solver.startswith("liblinear"):  # It copies any input to this form.
            return [Peer(solver, "sparse", "float64")]
        return [Peer(solver, *form) for form in itertools.product(layouts, ("float32", "float64"))]

    def _try(self, form):
        began = time.process_time()
        x = self.table.encode(self.frame, form.layout, form.dtype).x
        encoding = time.process_time() - began
        exact = self.table.encode(self.frame, "sparse" if form.layout == "sparse" else "dense").x
        objective = Objective("LogRegression", exact, self.y, GAMMA)

        def fits_near(estimator, limit):
            """Whether it came near, and its CPU seconds. They are infinite if it reached the limit."""
            began, took = time.process_time(), math.inf
            with cpu_limit(limit):
                estimator.fit(x, self.y)
                took = time.process_time() - began
            if took > limit or took == math.inf:
                return False, math.inf
            return objective(weights_of(estimator)) <= (1 + GAP) * self.optimum, took

        limit = min(CLOSE * (self.best_fit + encoding), PATIENCE)
        for tolerance in self._tolerances(form, fits_near, limit):
            peer = form._replace(tolerance=tolerance)
            is_near, took = fits_near(peer.estimator(len(self.y)), limit)
            if is_near:
                self.times[peer], self.best_fit = encoding + took, min(took, self.best_fit)
                print(f"{peer}: {encoding + took:.2f} CPU s", file=sys.stderr)
            if is_near or took == math.inf:
                return

    def _tolerances(self, form, fits_near, limit):
        """Those worth a fit from the start. Where fits are slow, one warm-started run rules out the loose ones."""
        if limit < 5 or form.solver.startswith(("glum", "liblinear")):
            return TOLERANCES
        estimator = form.estimator(len(self.y)).set_params(warm_start=True)
        for at, tolerance in enumerate(TOLERANCES):
            is_near, took = fits_near(estimator.set_params(tol=tolerance), limit)
            limit -= took
            if is_near:
                return TOLERANCES[at:]
            if limit <= 0:
                break
        return []


def findings(name, frame, solvers=()):
    """The optimum, the peers that came near with the fastest first, and the solvers that were given up."""
    path = FINDINGS / f"{'-'.join([name, *solvers])}.json"
    if not path.exists():
        with threadpool_limits(1):
            search = Search(TABLES[name], frame, solvers)
            given_up = search.run()
        near = sorted(search.times, key=search.times.get)
        found = {"optimum": search.optimum, "finalists": search.finalists(), "near": near}
        FINDINGS.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(found | {"given_up": given_up}))
    return json.loads(path.read_text())


def winner(name, frame):
    """None if no peer comes near the optimum."""
    found = findings(name, frame)
    peers = [Peer(*peer) for peer in found["finalists"]]
    if len(peers) > 1:
        times = fastest(*(lambda peer=peer: peer.fit(TABLES[name], frame) for peer in peers), repeats=2)
        peers = [peers[np.argmin(times)]]
        (FINDINGS / f"{name}.json").write_text(json.dumps(found | {"finalists": peers}))
    return peers[0] if peers else None
