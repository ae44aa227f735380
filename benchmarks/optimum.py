"""The objectives written out again in NumPy, and their optimum by SciPy: nothing here comes from bigs."""

from dataclasses import dataclass

import joblib
import numpy as np
import scipy.sparse
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

from tests.fit.named_cases import LOSSES

KINKED = ("Hinge", "EpsilonInsensitive", "Quantile")
_KINDS = {name.removesuffix("CostFunction"): kind for name, (kind, _) in LOSSES.items()}
REGRESSORS = tuple(name for name, kind in _KINDS.items() if kind in ("number", "amount"))
LOG_LINKED = tuple(name for name, kind in _KINDS.items() if kind == "amount")
_MOST_NEWTON_WEIGHTS, _MOST_NEWTON_ROWS = 128, 2_000


def _positive_part(u, softness):
    if softness:
        return softness * np.logaddexp(0, u / softness), expit(u / softness)
    return np.maximum(u, 0), 1.0 * (u > 0)


def loss_and_slope(name, z, y, epsilon=0.1, softness=0.0):
    """`y` is shaped as `z`, and is ±1 for classifiers. `softness` rounds a kink, for the solver."""
    margin, error = y * z, z - y
    if name == "Softmax":
        return logsumexp(z, axis=1) - z[y > 0], softmax(z, axis=1) - (y > 0)
    if name == "LogRegression":
        return np.logaddexp(0, -margin), -y * expit(-margin)
    if name in ("Hinge", "Perceptron"):
        value, slope = _positive_part((name == "Hinge") - margin, softness)
        return value, -y * slope
    if name == "SquaredHinge":
        return np.maximum(1 - margin, 0) ** 2 / 2, -y * np.maximum(1 - margin, 0)
    if name == "ModifiedHuber":
        short = np.clip(1 - margin, 0, 2)
        return np.where(margin < -1, -4 * margin, short**2), -2 * y * short
    if name in ("Squared", "Adaline"):
        times = 2 if name == "Adaline" else 1
        return times * error**2 / 2, times * error
    if name == "Huber":
        clipped = np.clip(error, -max(epsilon, softness), max(epsilon, softness))
        share = epsilon / max(epsilon, softness)
        return share * clipped * (error - clipped / 2), share * clipped
    if name == "Quantile":
        return tuple(part / 2 for part in loss_and_slope("EpsilonInsensitive", z, y, 0.0, softness))
    if name != "EpsilonInsensitive":  # by central differences of its definition
        definition, reach = LOSSES[f"{name}CostFunction"][1], 1e-5
        return definition(z, y), (definition(z + reach, y) - definition(z - reach, y)) / (2 * reach)
    (above, up), (below, down) = (_positive_part(side * error - epsilon, softness) for side in (1, -1))
    return above + below, up - down


def _barrier(u, mu):
    """max(u, 0) as the least of t − μ log t − μ log(t − u), up to a constant; its slope; its curvature."""
    root = np.hypot(u / 2, mu)
    value = u / 2 + root - mu * np.log1p(root / mu)
    return np.array([value, 0.5 + u / (4 * (mu + root)), mu / (4 * root * (mu + root))])


def _with_barriers(name, z, y, mu, epsilon=0.1):
    """The loss, its slope and its curvature."""
    if name == "Hinge":
        value, slope, curvature = _barrier(1 - y * z, mu)
        return value, -y * slope, curvature
    if name == "Quantile":
        return tuple(part / 2 for part in _with_barriers("EpsilonInsensitive", z, y, mu, 0.0))
    if name == "EpsilonInsensitive":
        above, below = _barrier(z - y - epsilon, mu), _barrier(y - z - epsilon, mu)
        return above[0] + below[0], above[1] - below[1], above[2] + below[2]
    value, slope = loss_and_slope(name, z, y)
    if name == "Softmax":
        return value, slope, softmax(z, axis=1)  # Objective._hessian subtracts the outer product
    reach = (1e-7 if name in ("Huber", "SquaredHinge", "ModifiedHuber") else 1e-3) * (1 + np.abs(z))
    rise = loss_and_slope(name, z + reach, y)[1] - loss_and_slope(name, z - reach, y)[1]
    return value, slope, rise / (2 * reach)


@dataclass
class Objective:
    """The mean loss and the penalty, of weights (features + 1, outputs) whose last row is a free bias."""

    name: str
    x: np.ndarray | scipy.sparse.csr_array
    y: np.ndarray
    gamma: float = 1e-4
    l1_ratio: float = 0.0
    one_versus_all: bool = False

    def __post_init__(self):
        classes = np.unique(self.y)
        if self.name in REGRESSORS:
            self.targets = self.y[:, None]
        else:
            self.targets = np.where(self.y[:, None] == classes[len(classes) == 2 :], 1.0, -1.0)
        if self.name == "LogRegression" and len(classes) > 2 and not self.one_versus_all:
            self.name = "Softmax"
        self.l2, self.l1 = self.gamma * (1 - self.l1_ratio), self.gamma * self.l1_ratio

    def __call__(self, weights):
        weights = np.reshape(weights, (len(weights), -1))
        return self.smoothed(weights, 0.0)[0] + self.l1 * np.abs(weights[:-1]).sum()

    def smoothed(self, weights, softness):
        w, rows = weights[:-1], len(self.y)
        values, slopes = loss_and_slope(self.name, self.x @ w + weights[-1], self.targets, softness=softness)
        gradient = np.vstack([self.x.T @ slopes / rows + self.l2 * w, slopes.mean(axis=0)])
        return values.sum() / rows + self.l2 * np.square(w).sum() / 2, gradient

    def optimum(self, iterations=5_000, start=None):
        weights = np.zeros((self.x.shape[1] + 1, self.targets.shape[1]))
        unit = 1.0
        if self.name in LOG_LINKED:
            weights[-1] = np.log(self.y.mean())
        elif self.name in REGRESSORS:
            unit, weights[-1] = self.y.std(), self.y.mean()
        is_small = weights.size <= _MOST_NEWTON_WEIGHTS and len(self.y) <= _MOST_NEWTON_ROWS
        if is_small and self.name != "Perceptron":
            return self._interior_point(weights)
        softnesses = (0.3, 3e-2, 3e-3, 3e-4, 3e-5)
        if start is not None:
            weights, softnesses = start, softnesses[2:4]
        for softness in softnesses if self.name in (*KINKED, "Huber") else (0.0,):
            solve = self._with_l1 if self.l1 else self._whitened
            weights = solve(weights, unit, softness * unit, iterations)
        return weights

    def _interior_point(self, weights):
        """Newton's method, with barriers that shrink in place of the kinks (Boyd and Vandenberghe, ch. 11)."""
        x = self.x.toarray() if scipy.sparse.issparse(self.x) else self.x
        design = np.c_[x, np.ones(len(x))]
        for share in 10.0 ** -np.arange(9):
            cost = self(weights)
            if cost > 0:
                weights = self._newton(design, weights, share * cost)
        return weights

    def _newton(self, design, weights, mu):
        value, gradient, curvatures, diagonal = self._barrier_objective(design, weights, mu)
        for _ in range(100):
            hessian = self._hessian(design, curvatures, mu) + np.diag(diagonal.ravel())
            step = -np.linalg.solve(hessian, gradient.ravel()).reshape(weights.shape)
            decrement = -np.vdot(gradient, step)
            if decrement < 1e-3 * mu / len(design):
                break
            for length in 0.5 ** np.arange(50):
                tried = self._barrier_objective(design, weights + length * step, mu)
                if tried[0] < value - 0.1 * length * decrement:
                    break
            else:  # rounding hides any further gain
                break
            weights, (value, gradient, curvatures, diagonal) = weights + length * step, tried
        return weights

    def _barrier_objective(self, design, weights, mu):
        """The value, the gradient, the rows' curvatures, and the penalty's."""
        values, slopes, curvatures = _with_barriers(self.name, design @ weights, self.targets, mu)
        w, rows = weights[:-1], len(design)
        size, sign, bend = 2 * _barrier(self.l1 * w, mu / rows)
        value = values.sum() / rows + (self.l2 * w**2 / 2 + size - self.l1 * w).sum()
        gradient, diagonal = design.T @ slopes / rows, np.zeros_like(weights)
        gradient[:-1] += self.l2 * w + self.l1 * (sign - 1)
        diagonal[:-1] = self.l2 + self.l1**2 * bend
        return value, gradient, curvatures, diagonal

    def _hessian(self, design, curvatures, mu):
        """Of the mean loss, with a little added so that it is never singular."""
        rows, outputs = curvatures.shape
        between = curvatures[:, :, None] * np.eye(outputs)
        if self.name == "Softmax":
            between -= curvatures[:, :, None] * curvatures[:, None, :]
        between += 1e-3 * mu / (self.targets.var() or 1.0) * np.eye(outputs)
        left = (design[:, :, None, None] * between[:, None]).reshape(rows, -1)
        blocks = (left.T @ design / rows).reshape(-1, outputs, outputs, design.shape[1])
        hessian = blocks.transpose(0, 1, 3, 2).reshape(design.shape[1] * outputs, -1)
        return hessian + 1e-13 * np.diag(np.diagonal(hessian))

    def _minimise(self, function, start, iterations, bounds=None):
        first = abs(function(start)[0]) or 1.0
        options = {"maxiter": iterations, "maxfun": 2 * iterations, "ftol": 1e-13, "gtol": 0, "maxcor": 30}

        def relative(flat):
            value, gradient = function(flat)
            return value / first, gradient / first

        return minimize(relative, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x

    def _whitened(self, start, unit, softness, iterations):
        rows, width = self.x.shape
        if width > 2_000:
            basis = scipy.sparse.eye_array(width + 1) * unit
        else:
            with_ones = scipy.sparse.hstack if scipy.sparse.issparse(self.x) else np.hstack
            x = with_ones([self.x, np.ones((rows, 1))])
            values, vectors = np.linalg.eigh(x.T @ x / rows + np.eye(width + 1) * (10 * self.l2 + 1e-7))
            basis = vectors / np.sqrt(values) * unit

        def function(flat):
            value, gradient = self.smoothed(start + basis @ flat.reshape(start.shape), softness)
            return value, (basis.T @ gradient).ravel()

        return start + basis @ self._minimise(function, np.zeros(start.size), iterations).reshape(start.shape)

    def _with_l1(self, start, unit, softness, iterations):
        """Each weight is the difference of two that are not negative, on centred and scaled columns."""
        mean = np.asarray(self.x.mean(axis=0))
        spread = np.sqrt(np.maximum((self.x * self.x).mean(axis=0) - mean**2, 0))
        scales = unit / np.append(spread + 1e-2, 1)[:, None]
        l1 = np.append(np.full(len(start) - 1, self.l1), 0)[:, None] * scales

        def weights_of(flat):
            up, down = flat.reshape(2, *start.shape)
            weights = scales * (up - down)
            return np.vstack([weights[:-1], weights[-1] - mean @ weights[:-1]])

        def function(flat):
            value, gradient = self.smoothed(weights_of(flat), softness)
            gradient = scales * (gradient - np.outer(np.append(mean, 0), gradient[-1]))
            return value + (l1 * flat.reshape(2, *start.shape)).sum(), np.ravel(
                [l1 + gradient, l1 - gradient]
            )

        centred = np.vstack([start[:-1], start[-1] + mean @ start[:-1]]) / scales
        parts = np.maximum([centred, -centred], 0).ravel()
        return weights_of(self._minimise(function, parts, iterations, [(0, None)] * len(parts)))


def least_cost(x, y, loss, gamma, l1_ratio=0.0):
    """Remembered under build/, since it can take minutes."""
    return joblib.Memory("build/optima", verbose=0).cache(_least_cost)(x, y, loss, gamma, l1_ratio)


def _least_cost(x, y, loss, gamma, l1_ratio):
    objective = Objective(loss, x, y, gamma, l1_ratio)
    return objective(objective.optimum(iterations=3_000 if x.size < 10**7 else 600))
