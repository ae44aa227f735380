"""The process `Sgd`."""

from typing import Literal

from bigs.custom.base import LinearCostFunction, SgdAlgorithm, is_custom
from bigs.errors import SettingError
from bigs.model.trained import Form
from bigs.modules.learning.learner import ClassKeys, Learner, PassKeys, StepKeys
from bigs.modules.learning.sgd.functions import KmeansCostFunction, PerceptronCostFunction
from bigs.parameters import REQUIRED, parameter
from bigs.solvers.options import Recipe

KMEANS_RESTARTS = 10


def form_of(algorithm: SgdAlgorithm | None) -> Form:
    if algorithm is None or is_custom(algorithm):
        return "custom"
    return "centroids" if isinstance(algorithm, KmeansCostFunction) else "linear"


class Sgd(ClassKeys, Learner, PassKeys, StepKeys):
    """In each iteration, every partition descends from the same weights, and the results are averaged."""

    cost_function: str = parameter(REQUIRED, "A built-in cost function, or the import path of your own.")
    method: Literal["textbook", "tuned"] | None = parameter(
        None, "Default: textbook if a numeric stepSize or a schedule is given, else tuned."
    )
    fit_bias: bool = parameter(True, "Append a 1 to each row.")
    penalize_bias: bool | None = parameter(None, "Default: true for textbook, false for tuned.")

    def recipe(self, algorithm: SgdAlgorithm | None) -> Recipe:
        form = form_of(algorithm)
        is_textbook = self.step_size != "auto" or self.schedule is not None
        if (self.method or ("textbook" if is_textbook else "tuned")) == "textbook":
            return Recipe.of(
                self,
                algorithm=algorithm,
                form=form,
                sampling="replacement",
                schedule="constant",
                average=False,
                standardize=False,
                penalize_bias=True,
            )
        return Recipe.of(
            self,
            algorithm=algorithm,
            form=form,
            has_optimum=form == "linear" and not isinstance(algorithm, PerceptronCostFunction),
            method="tuned",
            iterations="auto",
            standardize=False if form == "centroids" else None,
            hessian=form == "centroids" and self.step_size == "auto" and self.schedule is None,
            aggregation="hungarian",
            restarts=KMEANS_RESTARTS,
        )

    def check(self, algorithm: SgdAlgorithm | None) -> None:
        l2, l1 = algorithm._penalties() if isinstance(algorithm, LinearCostFunction) else (0, 0)
        if form_of(algorithm) == "linear" and self.step_size != "auto" and self.step_size * l2 > 1:
            raise SettingError(
                f"stepSize {self.step_size:g} with regularization {l2:g} makes the shrink factor 1 − ηγ negative, "
                f"so each update would flip the weights. Use a stepSize below {1 / l2:g}, or remove it.",
                "stepSize",
            )
        if self.schedule == "optimal" and l2 + l1 == 0:
            raise SettingError(
                "schedule: optimal decays by the regularization, and there is none. Use schedule: invscaling.",
                "schedule",
            )
