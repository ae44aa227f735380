"""The built-in cost functions."""

from bigs.modules.learning.sgd.functions.kmeans import KmeansCostFunction
from bigs.modules.learning.sgd.functions.linear import (
    AdalineCostFunction,
    EpsilonInsensitiveCostFunction,
    HingeCostFunction,
    HuberCostFunction,
    LogRegressionCostFunction,
    ModifiedHuberCostFunction,
    PerceptronCostFunction,
    SquaredCostFunction,
    SquaredHingeCostFunction,
    example,
)

__all__ = [
    "AdalineCostFunction",
    "EpsilonInsensitiveCostFunction",
    "HingeCostFunction",
    "HuberCostFunction",
    "KmeansCostFunction",
    "LogRegressionCostFunction",
    "ModifiedHuberCostFunction",
    "PerceptronCostFunction",
    "SquaredCostFunction",
    "SquaredHingeCostFunction",
    "example",
]
