"""The estimator that runs `OnlineKmeans`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from bigs.kernels.layout import Integers
from bigs.sklearn._estimator import Estimator
from bigs.sklearn._matrices import Matrix


class BigsKMeans(ClusterMixin, Estimator):  # type: ignore[misc]
    """k-means, by Lloyd's passes or online. In dense X, NaN is the column's mean.

    Parameters
    ----------
    n_clusters : int
    keys : dict or None
        Any other keys of `OnlineKmeans`, such as {"restarts": 3}.
    random_state : int, RandomState or None
    n_threads : int or None
        None uses every core. It does not change the result.

    Attributes
    ----------
    cluster_centers_ : (clusters, features)
    labels_ : (rows,), the cluster of each row last trained on
    inertia_ : those rows' sum of squared distances to their centroids
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train until the cost stops falling."""
        return self._learn(self._checked(X, reset=True), "auto")

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one pass over these rows."""
        return self._learn(self._checked(X, reset=not self.__sklearn_is_fitted__()), "1")

    def predict(self, X: Any) -> Integers:
        return self._assign(self._fitted_input(X))[0]

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the sum of squared distances to the nearest centroids."""
        return -self._assign(self._fitted_input(X))[1]

    def _learn(self, X: Matrix, iterations: str) -> Self:
        keys = {"proc": "OnlineKmeans", "iterations": iterations}
        self._train(X, np.zeros(X.shape[0]), None, {"n_clusters": "numberOfCentroids"}, keys)
        self.cluster_centers_ = self._model.parameters().T
        self.labels_, self.inertia_ = self._assign(X)
        return self

    def _assign(self, X: Matrix) -> tuple[Integers, float]:
        parts: list[Any] = self._predictions(X)
        return np.concatenate([part.values for part in parts]), 2 * float(sum(p.costs.sum() for p in parts))
