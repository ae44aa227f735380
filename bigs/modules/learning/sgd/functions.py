"""The built-in cost functions. Their formulas are in `bigs.kernels.losses`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from bigs.fit.cost_function import until_chosen
from bigs.kernels.layout import SOFTMAX, Doubles
from bigs.model.loss import Loss
from bigs.modules.learning.learner import CentroidKeys
from bigs.modules.learning.sgd.bases import LinearCostFunction, SgdAlgorithm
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
        return Loss("logistic", link="logistic", max_slope=1, dispersion="one")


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
        return Loss("squared", 1.0, is_quadratic=True, dispersion="pearson")


EPSILON_HELP = "ε, in the label's units. auto takes it from the spread of the residuals."


class HuberCostFunction(LinearCostFunction):
    """Robust regression: ½ (y − z)² up to |y − z| = ε, and ε |y − z| − ½ ε² beyond."""

    epsilon: float | Literal["auto"] = parameter(0.1, EPSILON_HELP, above=0)
    purpose = "regressor"
    _epsilon_in_deviations = 1.345  # 95% as efficient as least squares on normal errors (Huber, 1964)

    def _loss(self, outputs: int) -> Loss:
        epsilon = until_chosen(self.epsilon)
        return Loss("huber", epsilon, max_slope=epsilon, kink=epsilon)


class EpsilonInsensitiveCostFunction(LinearCostFunction):
    """Support vector regression: max(0, |y − z| − ε)."""

    epsilon: float | Literal["auto"] = parameter(0.1, EPSILON_HELP, at_least=0)
    purpose = "regressor"
    _epsilon_in_deviations = 0.612  # the most efficient on normal errors (Smola et al., 1998)

    def _loss(self, outputs: int) -> Loss:
        epsilon = until_chosen(self.epsilon)
        return Loss("epsilon_insensitive", epsilon, max_slope=1, kink=0, kink_at=epsilon)


class QuantileCostFunction(LinearCostFunction):
    """The pinball loss, whose predictions are a quantile: τ (y − z) above z, and (1 − τ) (z − y) below."""

    quantile: float = parameter(0.5, "τ. 0.5 is the median.", above=0, below=1)
    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        steepest = max(self.quantile, 1 - self.quantile)
        return Loss("pinball", self.quantile, max_slope=steepest, kink=0, metric="pinball", tolerance=8e-4)


_POISSON = Loss(
    "poisson", link="log", domain="non-negative", metric="deviance", dispersion="one", tolerance=5e-5
)
_GAMMA = replace(_POISSON, formula="gamma", domain="positive", fits_rates=True, dispersion="pearson")
_FRACTIONAL_LOGISTIC = replace(
    _POISSON, formula="fractional_logistic", link="logit", max_slope=1, domain="share", dispersion="pearson"
)


class PoissonCostFunction(LinearCostFunction):
    """For counts: y log(y / μ) − y + μ, which is half the deviance. It predicts the mean μ = exp z."""

    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return _POISSON


class GammaCostFunction(LinearCostFunction):
    """For positive amounts: y / μ − log(y / μ) − 1, which is half the deviance. It predicts μ = exp z."""

    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return _GAMMA


class TweedieCostFunction(LinearCostFunction):
    """For amounts that are often 0: half the Tweedie deviance. It predicts the mean μ = exp z."""

    power: float = parameter(
        1.5,
        "The variance grows as the mean to this power: 1 is Poisson and 2 is gamma.",
        at_least=1,
        at_most=2,
    )
    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        if self.power == 2:
            return _GAMMA
        formula = "poisson" if self.power == 1 else "tweedie"
        return replace(_GAMMA, formula=formula, parameter=self.power, domain="non-negative")


class FractionalLogisticCostFunction(LinearCostFunction):
    """For shares from 0 to 1: half the binomial deviance. It predicts the mean μ = 1 / (1 + exp(−z))."""

    purpose = "regressor"

    def _loss(self, outputs: int) -> Loss:
        return _FRACTIONAL_LOGISTIC


class AutoCostFunction(LinearCostFunction):
    """Written as auto: logistic for classes; for a number, the best by RMSE on left-out rows, of those that suit it."""

    _choices: ClassVar = {
        "logistic": LogRegressionCostFunction,
        "squared": SquaredCostFunction,
        "fractional_logistic": FractionalLogisticCostFunction,
        "poisson": PoissonCostFunction,
        "gamma": GammaCostFunction,
        "tweedie": TweedieCostFunction,
    }

    def _loss(self, outputs: int) -> Loss:
        return Loss("squared", 1.0, is_quadratic=True, dispersion="pearson")  # until it is chosen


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
        return int(self.number_of_centroids)

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        return float(np.square(w.T - x).sum(axis=1).min() / 2)


__all__ = sorted(
    cls.__name__ for cls in list(globals().values()) if isinstance(cls, type) and cls.__module__ == __name__
)
"""Every class that is defined here can be named in a job."""
