"""The estimator that runs `Sgd` on a numeric label."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from bigs.kernels.layout import Doubles
from bigs.modules.learning.sgd import functions
from bigs.sklearn._linear import LinearEstimator
from bigs.table.schema import Label


class BigsRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear regressor that minimises the mean loss + alpha × penalty. In dense X, NaN is the column's mean.

    Parameters
    ----------
    loss : "squared_error", "huber" or "epsilon_insensitive"
    epsilon : float
        For the last two losses, in the units of y.
    alpha, l1_ratio, fit_intercept, standardize, keys, random_state, n_threads
        As for `BigsClassifier`.

    Attributes
    ----------
    coef_ : (features,)
    intercept_ : (1,)
    """

    _LOSSES: ClassVar = {
        "squared_error": functions.SquaredCostFunction,
        "huber": functions.HuberCostFunction,
        "epsilon_insensitive": functions.EpsilonInsensitiveCostFunction,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        alpha: float = 0.0001,
        l1_ratio: float = 0.0,
        epsilon: float = 0.1,
        fit_intercept: bool = True,
        standardize: bool = False,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio, self.epsilon = loss, alpha, l1_ratio, epsilon
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def fit(self, X: Any, y: Any) -> Self:
        """Train until the objective stops falling."""
        return self._learn(X, y, is_partial=False)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Make one pass, with schedule invscaling and powerT 0.25."""
        return self._learn(X, y, is_partial=True)

    def predict(self, X: Any) -> Doubles:
        return np.concatenate([part.values for part in self._predictions(self._fitted_input(X))], dtype=float)

    @property
    def coef_(self) -> Doubles:
        return self._weights()[0, :-1]

    def _learn(self, X: Any, y: Any, is_partial: bool) -> Self:
        X, y = self._checked(X, y, reset=not (is_partial and self.__sklearn_is_fitted__()), y_numeric=True)
        self._descend(X, y.astype(np.float64), Label("y", is_class=False, is_numeric=True), is_partial)
        return self
