"""Stochastic gradient descent on any cost function, and the stages that use its models."""

from bigs.modules.learning.sgd.bases import LinearCostFunction, SgdAlgorithm
from bigs.modules.learning.sgd.processes import Sgd, SgdCostEvaluator, SgdPredict

__all__ = ["LinearCostFunction", "Sgd", "SgdAlgorithm", "SgdCostEvaluator", "SgdPredict"]
