"""The linear cost functions as their definitions give them, and the updates that scikit-learn shares."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import xlogy

EPSILON = 0.1
"""The default ε."""


def _huber(z, y):
    error = np.abs(y - z)
    return np.where(error <= EPSILON, error**2 / 2, EPSILON * error - EPSILON**2 / 2)


# The kind of label, and Q without the penalty.
LOSSES = {
    "LogRegressionCostFunction": ("two", lambda z, y: np.logaddexp(0, -y * z)),
    "SquaredHingeCostFunction": ("two", lambda z, y: np.maximum(0, 1 - y * z) ** 2 / 2),
    "AdalineCostFunction": ("two", lambda z, y: (y - z) ** 2),
    "example": ("two", lambda z, y: (y - z) ** 2),
    "HingeCostFunction": ("two", lambda z, y: np.maximum(0, 1 - y * z)),
    "ModifiedHuberCostFunction": (
        "two",
        lambda z, y: np.where(y * z < -1, -4 * y * z, np.maximum(0, 1 - y * z) ** 2),
    ),
    "PerceptronCostFunction": ("two", lambda z, y: np.maximum(0, -y * z)),
    "SquaredCostFunction": ("number", lambda z, y: (y - z) ** 2 / 2),
    "HuberCostFunction": ("number", _huber),
    "EpsilonInsensitiveCostFunction": ("number", lambda z, y: np.maximum(0, np.abs(y - z) - EPSILON)),
    "QuantileCostFunction": ("number", lambda z, y: np.abs(y - z) / 2),
    "PoissonCostFunction": ("amount", lambda z, y: y * (np.log(y) - z) - y + np.exp(z)),
    "GammaCostFunction": ("amount", lambda z, y: y / np.exp(z) - np.log(y) + z - 1),
    "TweedieCostFunction": ("amount", lambda z, y: 2 * (np.sqrt(y) - np.exp(z / 2)) ** 2 / np.exp(z / 2)),
    "FractionalLogisticCostFunction": (
        "share",
        lambda z, y: np.logaddexp(0, z) - y * z + xlogy(y, y) + xlogy(1 - y, 1 - y),
    ),
}

STEP, GAMMA = 0.02, 0.05


@dataclass(frozen=True)
class Case:
    """One update, in the keys of bigs and in the parameters of SGDClassifier or SGDRegressor."""

    cost_function: str
    loss: str
    keys: dict = field(default_factory=dict)
    parameters: dict = field(default_factory=dict)
    label: str | None = None

    @property
    def kind(self):
        return self.label or LOSSES[self.cost_function][0]


def _logistic(keys, parameters, label=None):
    return Case("LogRegressionCostFunction", "log_loss", keys, parameters, label)


def _scaled_by(factor):
    """For a loss that is this many times scikit-learn's."""
    return {"eta0": STEP * factor, "alpha": GAMMA / factor}


CASES = {
    "logistic": _logistic({}, {}),
    "squared hinge": Case("SquaredHingeCostFunction", "squared_hinge", {}, _scaled_by(0.5)),
    "Adaline": Case("AdalineCostFunction", "squared_error", {}, _scaled_by(2)),
    "hinge": Case("HingeCostFunction", "hinge"),
    "modified Huber": Case("ModifiedHuberCostFunction", "modified_huber", {"stepSize": 0.06}, {"eta0": 0.06}),
    "perceptron": Case("PerceptronCostFunction", "perceptron"),
    "least squares": Case("SquaredCostFunction", "squared_error"),
    "Huber": Case("HuberCostFunction", "huber", {"epsilon": 0.8}, {"epsilon": 0.8}),
    "epsilon-insensitive": Case(
        "EpsilonInsensitiveCostFunction", "epsilon_insensitive", {"epsilon": 0.4}, {"epsilon": 0.4}
    ),
    "no penalty": _logistic({"regularization": 0}, {"penalty": None}),
    "a penalty that underflows the scale": _logistic({"regularization": 20}, {"alpha": 20}),
    "no bias": _logistic({"fitBias": False}, {"fit_intercept": False}),
    "L1": _logistic({"l1Ratio": 1}, {"penalty": "l1"}),
    "L1 least squares": Case("SquaredCostFunction", "squared_error", {"l1Ratio": 1}, {"penalty": "l1"}),
    "elastic net": _logistic({"l1Ratio": 0.6}, {"penalty": "elasticnet", "l1_ratio": 0.6}),
    "averaged": _logistic({"average": True}, {"average": True}),
    "averaged from update 150": _logistic({"average": 150}, {"average": 150}),
    "averaged hinge": Case("HingeCostFunction", "hinge", {"average": True}, {"average": True}),
    "invscaling": _logistic({"schedule": "invscaling"}, {"learning_rate": "invscaling", "power_t": 0.5}),
    "invscaling to a quarter": _logistic(
        {"schedule": "invscaling", "powerT": 0.25}, {"learning_rate": "invscaling", "power_t": 0.25}
    ),
    # scikit-learn's first step is α^−¼.
    "optimal": _logistic({"schedule": "optimal", "stepSize": GAMMA**-0.25}, {"learning_rate": "optimal"}),
    "balanced classes": _logistic({"classWeight": "balanced"}, {"class_weight": "balanced"}),
    "one-versus-all logistic": _logistic({"multiclass": "ova"}, {}, "three"),
    "one-versus-all hinge": Case("HingeCostFunction", "hinge", label="three"),
    "one-versus-all, averaged": Case(
        "HingeCostFunction", "hinge", {"average": True}, {"average": True}, "three"
    ),
    "one-versus-all, L1": _logistic({"multiclass": "ova", "l1Ratio": 1}, {"penalty": "l1"}, "three"),
}
