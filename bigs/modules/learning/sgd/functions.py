"""The built-in cost functions. Their formulas are in `bigs.kernels.losses`."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from bigs.custom.base import LinearCostFunction, SgdAlgorithm
from bigs.kernels.layout import SOFTMAX, Doubles
from bigs.losses.loss import Loss
from bigs.modules.learning.learner import CentroidKeys
from bigs.parameters import Parameter, parameter


class LogRegressionCostFunction(LinearCostFunction):
    """Logistic regression: log(1 + exp(−yz))."""

    multiclass: Literal["multinomial", "ova"] = parameter(
        "multinomial", "With more than two classes: one softmax, or one-versus-all."
    )
    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        if outputs > 1 and self.multiclass == "multinomial":
            return Loss(SOFTMAX, link="softmax", max_slope=1)
        return Loss("logistic", link="logistic", max_slope=1)


class SquaredHingeCostFunction(LinearCostFunction):
    """The linear SVM of BIGS: ½ max(0, 1 − yz)²."""

    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        return Loss("squared_hinge", link="clipped")


class AdalineCostFunction(LinearCostFunction):
    """Adaline: (y − z)². It predicts the sign of z."""

    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        return Loss("squared", 2.0, link="clipped", is_quadratic=True)


class HingeCostFunction(LinearCostFunction):
    """The usual linear SVM: max(0, 1 − yz)."""

    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        return Loss("hinge", 1.0, max_slope=1, kink=0)


class ModifiedHuberCostFunction(LinearCostFunction):
    """max(0, 1 − yz)² down to yz = −1, and −4yz below."""

    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        return Loss("modified_huber", link="clipped", max_slope=4)


class PerceptronCostFunction(LinearCostFunction):
    """The perceptron: max(0, −yz)."""

    purpose = "classifier"

    def _loss(self, outputs: int) -> Loss:
        return Loss("hinge", 0.0, max_slope=1, kink=0, is_scale_free=True)


class SquaredCostFunction(LinearCostFunction):
    """Least squares: ½ (y − z)²."""

    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return Loss("squared", 1.0, is_quadratic=True)


class HuberCostFunction(LinearCostFunction):
    """Robust regression: ½ (y − z)² up to |y − z| = ε, and ε |y − z| − ½ ε² beyond."""

    epsilon: float = parameter(0.1, "ε, in the label's units.", above=0)
    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return Loss("huber", self.epsilon, max_slope=self.epsilon, kink=self.epsilon)


class EpsilonInsensitiveCostFunction(LinearCostFunction):
    """Support vector regression: max(0, |y − z| − ε)."""

    epsilon: float = parameter(0.1, "ε, in the label's units.", at_least=0)
    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return Loss("epsilon_insensitive", self.epsilon, max_slope=1, kink=0, kink_at=self.epsilon)


class example(AdalineCostFunction):
    """The example class of BIGS: Adaline, with `parameter1` as γ."""

    parameter1: float = parameter(0.0001, "γ, the weight of the penalty.", at_least=0)

    @classmethod
    def parameters(cls) -> Mapping[str, Parameter]:
        return {key: field for key, field in super().parameters().items() if key != "regularization"}

    def _l2_and_l1(self) -> tuple[float, float]:
        return self.parameter1 * (1 - self.l1_ratio), self.parameter1 * self.l1_ratio


class KmeansCostFunction(CentroidKeys, SgdAlgorithm):
    """k-means: ½ minₖ ‖x − wₖ‖², where the centroids wₖ are the columns of w."""

    purpose = "unsupervised"
    _form = "centroids"

    def get_cost_gradient(self, x: Doubles, y: float, w: Doubles) -> Doubles:
        gradient, nearest = np.zeros_like(w), int(self.predict_annotation(x, w))
        gradient[:, nearest] = w[:, nearest] - x
        return gradient

    def predict_annotation(self, x: Doubles, w: Doubles) -> float:
        return float(np.square(w.T - x).sum(axis=1).argmin())

    def get_initial_parameters(self, samples: Doubles) -> Doubles:
        return samples.T.copy()

    def get_number_of_data_items_to_use_during_parameters_initialization(self) -> int:
        return self.number_of_centroids

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        return float(np.square(w.T - x).sum(axis=1).min() / 2)


__all__ = sorted(
    cls.__name__ for cls in list(globals().values()) if getattr(cls, "__module__", "") == __name__
)
"""Every class that is defined here can be named in a job."""
