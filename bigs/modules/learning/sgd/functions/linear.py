"""The linear cost functions. Their formulas are in `bigs.kernels.losses`."""

from collections.abc import Mapping
from typing import Any, Literal

from bigs.custom.base import LinearCostFunction
from bigs.kernels.layout import Loss
from bigs.parameters import Parameter, parameter


class LogRegressionCostFunction(LinearCostFunction):
    """Logistic regression: log(1 + exp(−yz))."""

    multiclass: Literal["multinomial", "ova"] = parameter(
        "multinomial", "With more than two classes: one softmax, or one-versus-all."
    )
    purpose, _loss, _link = "classifier", Loss.LOGISTIC, "logistic"

    def _rule_fields(self, outputs: int) -> dict[str, Any]:
        return {"loss": Loss.SOFTMAX if outputs > 1 and self.multiclass == "multinomial" else Loss.LOGISTIC}


class SquaredHingeCostFunction(LinearCostFunction):
    """The linear SVM of BIGS: ½ max(0, 1 − yz)²."""

    purpose, _loss, _link = "classifier", Loss.SQUARED_HINGE, "clipped"


class AdalineCostFunction(LinearCostFunction):
    """Adaline: (y − z)². It predicts the sign of z."""

    purpose, _loss, _link = "classifier", Loss.ADALINE, "clipped"


class HingeCostFunction(LinearCostFunction):
    """The usual linear SVM: max(0, 1 − yz)."""

    purpose, _loss = "classifier", Loss.HINGE


class ModifiedHuberCostFunction(LinearCostFunction):
    """max(0, 1 − yz)² down to yz = −1, and −4yz below."""

    purpose, _loss, _link = "classifier", Loss.MODIFIED_HUBER, "clipped"


class PerceptronCostFunction(LinearCostFunction):
    """The perceptron: max(0, −yz)."""

    purpose, _loss = "classifier", Loss.PERCEPTRON


class SquaredCostFunction(LinearCostFunction):
    """Least squares: ½ (y − z)²."""

    purpose, _loss = "regressor", Loss.SQUARED


class HuberCostFunction(LinearCostFunction):
    """Robust regression: ½ (y − z)² up to |y − z| = ε, and ε |y − z| − ½ ε² beyond."""

    epsilon: float = parameter(0.1, "ε, in the label's units.", above=0)
    purpose, _loss = "regressor", Loss.HUBER

    def _rule_fields(self, outputs: int) -> dict[str, Any]:
        return {"loss": self._loss, "epsilon": self.epsilon}


class EpsilonInsensitiveCostFunction(LinearCostFunction):
    """Support vector regression: max(0, |y − z| − ε)."""

    epsilon: float = parameter(0.1, "ε, in the label's units.", at_least=0)
    purpose, _loss = "regressor", Loss.EPSILON_INSENSITIVE

    def _rule_fields(self, outputs: int) -> dict[str, Any]:
        return {"loss": self._loss, "epsilon": self.epsilon}


class example(AdalineCostFunction):
    """The example class of BIGS: Adaline, with `parameter1` as γ."""

    parameter1: float = parameter(0.0001, "γ, the weight of the penalty.", at_least=0)

    @classmethod
    def parameters(cls) -> Mapping[str, Parameter]:
        return {key: field for key, field in super().parameters().items() if key != "regularization"}

    def _penalties(self) -> tuple[float, float]:
        return self.parameter1 * (1 - self.l1_ratio), self.parameter1 * self.l1_ratio
