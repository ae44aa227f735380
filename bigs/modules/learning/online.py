"""The keys of the online learners. Each names the cost function by which its models are evaluated.

Every job reads these keys, so `bigs.classic` is imported only once a learner is asked for.
"""

from typing import Any, Literal

from bigs.errors import SettingError
from bigs.fit.cost_function import SgdAlgorithm
from bigs.fit.spec import Spec
from bigs.kernels.layout import StepKind
from bigs.modules.learning.learner import RESTARTS, CentroidKeys, ClassKeys, Learner, PassKeys, StepKeys
from bigs.modules.learning.sgd import functions
from bigs.parameters import parameter

__all__ = [
    "BernoulliNaiveBayes",
    "MultinomialNaiveBayes",
    "OnlineKmeans",
    "PassiveAggressiveClassifier",
    "PassiveAggressiveRegressor",
]


def _costed_by(cost_function: type[SgdAlgorithm], **values: Any) -> dict[str, Any]:
    algorithm = cost_function.with_values(values)
    return {"algorithm": algorithm, "cost_function": cost_function.__name__}


class OnlineKmeans(Learner, StepKeys, PassKeys, CentroidKeys):
    """k-means, until the cost stops falling: by Lloyd's passes, or online if a key describes the pass."""

    hessian: bool = parameter(True, "A centroid's step is 1 / its count of rows, and not stepSize.")
    aggregation: Literal["hungarian", "average"] = parameter(
        "hungarian", "Match the partitions' centroids and weigh them by their counts, or simply average them."
    )
    restarts: int = parameter(
        RESTARTS,
        "Initialisations tried on a sample, of which the best is kept.",
        at_least=1,
        at_most=1000,
    )

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        from bigs.classic.kmeans import KmeansOptions

        keys = {key: self.values()[key] for key in CentroidKeys.parameters()}
        cost = _costed_by(functions.KmeansCostFunction, **keys)
        return KmeansOptions.of(
            self, **cost, iterations="auto", schedule="constant", average=False, standardize=False
        )

    def check(self, algorithm: SgdAlgorithm | None) -> None:
        if self.schedule == "optimal":
            raise SettingError(
                "schedule: optimal needs a regularization. Use schedule: invscaling.", "schedule"
            )


class _PassiveAggressive(Learner, PassKeys):
    method: Literal["textbook", "tuned"] | None = parameter(
        None, "Default: textbook if aggressiveness or sampling is given, else tuned."
    )
    aggressiveness: float | None = parameter(
        None, "C, which limits how far one row can move the weights. Default: 1, or chosen if tuned.", above=0
    )
    variant: Literal["PA-I", "PA-II"] = parameter("PA-I", "Cap each step at C, or damp it by 1 / 2C.")
    fit_bias: bool = parameter(True, "Fit a bias.")

    def _options(self, cost_function: type[SgdAlgorithm], **values: Any) -> Spec:
        from bigs.classic.linear import LinearOptions

        defaults = _costed_by(cost_function, regularization=0.0, **values)
        is_textbook = self.aggressiveness is not None or self.sampling is not None
        if (self.method or ("textbook" if is_textbook else "tuned")) == "textbook":
            defaults |= {"step_size": self.aggressiveness or 1.0, "average": False, "standardize": False}
        else:
            defaults |= {"step_size": self.aggressiveness or "auto", "method": "tuned", "iterations": "auto"}
        kind = StepKind.PASSIVE_AGGRESSIVE_1 if self.variant == "PA-I" else StepKind.PASSIVE_AGGRESSIVE_2
        return LinearOptions.of(self, **defaults, step_kind=kind, schedule="constant")


class PassiveAggressiveClassifier(ClassKeys, _PassiveAggressive):
    """Each row moves the weights just far enough to give it a margin of 1 (Crammer et al., 2006)."""

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        return self._options(functions.HingeCostFunction)


class PassiveAggressiveRegressor(_PassiveAggressive):
    """Each row moves the weights just far enough to be predicted within ε (Crammer et al., 2006)."""

    epsilon: float | Literal["auto"] = parameter(0.1, functions.EPSILON_HELP, at_least=0)

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        return self._options(functions.EpsilonInsensitiveCostFunction, epsilon=self.epsilon)


class _NaiveBayes(ClassKeys, Learner):
    smoothing: float = parameter(1.0, "α, which is added to every count.", above=0)

    def _options(self, counts: str) -> Spec:
        from bigs.classic.naive_bayes import NaiveBayesOptions

        cost = _costed_by(functions.LogRegressionCostFunction, regularization=0.0)
        return NaiveBayesOptions.of(self, **cost, counts=counts, standardize=False)


class MultinomialNaiveBayes(_NaiveBayes):
    """Naive Bayes on counts, such as those of words, in one pass."""

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        return self._options("multinomial")


class BernoulliNaiveBayes(_NaiveBayes):
    """Naive Bayes on whether each feature is present, in one pass."""

    threshold: float = parameter(0.0, "A feature is present when it is above this.", at_least=0)

    def options(self, algorithm: SgdAlgorithm | None) -> Spec:
        return self._options("bernoulli")
