"""The process `Sgd`, and those that use its models."""

from dataclasses import replace
from typing import Any, Literal

from bigs.errors import SettingError
from bigs.fit.cost_function import (
    LinearCostFunction,
    SgdAlgorithm,
    automatic_keys,
    form_of,
    loss_of,
    penalty_of,
)
from bigs.fit.spec import FitSpec, Spec
from bigs.modules.learning.learner import RESTARTS, ClassKeys, Learner, PassKeys, Process, StepKeys
from bigs.modules.learning.sgd.functions import AutoCostFunction
from bigs.parameters import REQUIRED, parameter

_TEXTBOOK = {
    "sampling": "replacement",
    "schedule": "constant",
    "average": False,
    "standardize": False,
    "penalize_bias": True,
}


def _columns(help: str) -> Any:
    return parameter(("none",), help, sweeps=False)


class Sgd(ClassKeys, Learner, PassKeys, StepKeys):
    """In each iteration, every partition descends from the same weights, and the results are averaged."""

    cost_function: str = parameter(
        REQUIRED, "A built-in cost function, auto, or the import path of your own."
    )
    method: Literal["textbook", "tuned"] | None = parameter(
        None, "Default: textbook if a numeric stepSize or a schedule is given, else tuned."
    )
    fit_bias: bool = parameter(True, "Append a 1 to each row.")
    penalize_bias: bool | None = parameter(None, "Default: true for textbook, false for tuned.")
    standard_errors: Literal["none", "classic", "robust"] = parameter(
        "none",
        "Of the coefficients, which bigs explain prints. With a group, robust ones are clustered. "
        "They make regularization default to 0.",
    )
    curves: tuple[str, ...] = _columns(
        "none, auto, or the numbers and dates that get a smooth curve. A date also gets its month, weekday and hour."
    )
    pairs: tuple[str, ...] = _columns("none, auto, or columns that act together, such as lat*long or a*b*c.")
    increasing: tuple[str, ...] = _columns("Columns whose curve must never fall. They join no pair.")
    decreasing: tuple[str, ...] = _columns("Columns whose curve must never rise. They join no pair.")
    lines: tuple[str, ...] = _columns("Columns whose effect is one straight line. They join no pair.")
    smooth: tuple[str, ...] = _columns(
        "Columns whose curve has no steps or noise, and few turns. auto is every number."
    )
    bands: tuple[str, ...] = _columns(
        "Columns whose effect is a few flat bands with round edges. age:18:25:40:65 gives the edges, and auto is "
        "every number."
    )
    max_pairs: int | None = parameter(None, "The most pairs. 0 is none. Default: 60.", at_least=0)
    unpaired: tuple[str, ...] = _columns("Columns that join no pair.")
    word_weights: Literal["counts", "tfidf"] = parameter(
        "counts", "tfidf weighs a word by how rare it is, and scales each text to one length."
    )
    wild_labels: Literal["skip", "keep"] = parameter(
        "skip",
        "With curves, pairs or costFunction: auto, what becomes of a row whose label lies far beyond all others.",
        sweeps=False,
    )

    def cost_defaults(self, cls: type[SgdAlgorithm]) -> dict[str, Any]:
        has_penalty = issubclass(cls, LinearCostFunction) and "regularization" in cls.parameters()
        return {"regularization": 0.0} if self.standard_errors != "none" and has_penalty else {}

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        assert algorithm is not None
        form = form_of(algorithm)
        has_step = self.step_size != "auto" or self.schedule is not None
        is_textbook = (self.method or ("textbook" if has_step else "tuned")) == "textbook"
        tuned = {"algorithm": algorithm, "method": "tuned", "iterations": "auto"}
        if not is_textbook and form == "linear" and not loss_of(algorithm, 1).is_scale_free:
            return FitSpec.of(self, **tuned, warm_up=self._warm_up(algorithm))

        from bigs.classic.five_methods import FiveMethodsOptions
        from bigs.classic.kmeans import KmeansOptions
        from bigs.classic.linear import LinearOptions

        kinds: dict[str, type[Spec]]
        kinds = {"linear": LinearOptions, "centroids": KmeansOptions, "custom": FiveMethodsOptions}
        if is_textbook:
            return kinds[form].of(self, algorithm=algorithm, **_TEXTBOOK)
        if form == "centroids":
            tuned |= {
                "standardize": False,
                "hessian": not has_step,
                "aggregation": "hungarian",
                "restarts": RESTARTS,
            }
        return kinds[form].of(self, **tuned)

    def _warm_up(self, algorithm: SgdAlgorithm) -> Spec | None:
        """For the tuned method, if some key describes a pass, or allows too few for Newton's steps."""
        keys = (self.instances_per_data_partition, self.schedule, self.power_t, self.average, self.sampling)
        is_described = self.step_size != "auto" or self.batch_size != 1 or keys != (None,) * len(keys)
        has_corner = loss_of(algorithm, 1).kink is not None
        is_hurried = self.iterations == 1 or (has_corner and isinstance(self.iterations, int))
        if not is_described and not is_hurried:
            return None
        from bigs.classic.linear import LinearOptions

        return replace(LinearOptions.of(self, algorithm=algorithm, method="tuned"), iterations=1)

    def check(self, algorithm: SgdAlgorithm | None) -> None:
        assert algorithm is not None
        self._check_needs_of_the_optimum(algorithm)
        if "regularization" in automatic_keys(algorithm):
            return
        l2, strength = penalty_of(algorithm).l2, penalty_of(algorithm).strength
        if form_of(algorithm) == "linear" and self.step_size != "auto" and self.step_size * l2 > 1:
            raise SettingError(
                f"stepSize {self.step_size:g} with regularization {l2:g} makes the shrink factor 1 − ηγ negative, "
                f"so each update would flip the weights. Use a stepSize below {1 / l2:g}, or remove it.",
                "stepSize",
            )
        if self.schedule == "optimal" and strength == 0:
            raise SettingError(
                "schedule: optimal decays by the regularization, and there is none. Use schedule: invscaling.",
                "schedule",
            )

    def _check_needs_of_the_optimum(self, algorithm: SgdAlgorithm) -> None:
        options = self.options(algorithm)
        if options.has_grids and (penalty_of(algorithm).l1 or not options.fit_bias or self.penalize_bias):
            raise SettingError(
                "curves and pairs need an L2 penalty and a free bias. Remove l1Ratio, fitBias and penalizeBias."
            )
        if self.word_weights == "tfidf" and options.form == "custom":
            raise SettingError("wordWeights: tfidf is not for a class with the five methods. Remove it.")
        asked = {
            "a curve or pair": options.has_grids,
            "costFunction: auto": isinstance(algorithm, AutoCostFunction),
            "standardErrors": self.standard_errors != "none",
            "regularization: auto": "regularization" in automatic_keys(algorithm),
            "epsilon: auto": "epsilon" in automatic_keys(algorithm) and form_of(algorithm) != "linear",
        }
        key = next((key for key, is_asked in asked.items() if is_asked), None)
        if key is None or isinstance(options, FitSpec):
            return
        if options.method == "textbook" and options.form == "linear":
            remedy = "Remove stepSize and schedule, or set method: tuned."
            raise SettingError(f"{key} needs the optimum, which the textbook method stops short of. {remedy}")
        raise SettingError(
            f"{key} needs a linear model whose loss has an optimum, and {type(algorithm).__name__} is none. "
            "Use a cost function such as LogRegressionCostFunction or SquaredCostFunction."
        )


class Evaluator(Process):
    cost_function: str | None = parameter(None, "Default: the model's, with its parameters.", sweeps=False)
    model: str | None = parameter(None, "A model file. Default: the nearest earlier model.", sweeps=False)


class SgdPredict(Evaluator):
    """Stores a model's predictions for a table, with metrics if it has labels."""


class SgdCostEvaluator(Evaluator):
    """Sums the cost over a table, with the penalty as in training, and also without it."""

    other_prefixes = ("SgdEvaluator",)
