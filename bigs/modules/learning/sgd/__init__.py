"""Stochastic gradient descent on any cost function, and the stages that use its models."""

from bigs.custom.base import LinearCostFunction, SgdAlgorithm
from bigs.modules.learning.sgd.evaluators import SgdCostEvaluator, SgdPredict
from bigs.modules.learning.sgd.process import Sgd

__all__ = ["LinearCostFunction", "Sgd", "SgdAlgorithm", "SgdCostEvaluator", "SgdPredict"]
