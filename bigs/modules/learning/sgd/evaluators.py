"""The processes that use a model."""

from bigs.modules.learning.learner import Process
from bigs.parameters import parameter


class Evaluator(Process):
    cost_function: str | None = parameter(None, "Default: the model's, with its parameters.", sweeps=False)
    model: str | None = parameter(None, "A model file. Default: the nearest earlier model.", sweeps=False)


class SgdPredict(Evaluator):
    """Stores a model's predictions for a table, with metrics if it has labels."""


class SgdCostEvaluator(Evaluator):
    """Sums the cost over a table, with the penalty as in training, and also without it."""

    other_prefixes = ("SgdEvaluator",)
