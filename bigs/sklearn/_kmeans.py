"""The estimator that runs `OnlineKmeans`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from bigs.kernels.layout import Doubles, Integers
from bigs.sklearn._estimator import Estimator, learns_in_batches
from bigs.sklearn._matrices import Matrix
from bigs.sklearn._weights import sample_weights


class BigsKMeans(ClusterMixin, Estimator):  # type: ignore[misc]
    """k-means, by Lloyd's passes or online. In dense X, NaN is the column's mean.

    Parameters
    ----------
    n_clusters : int
    keys : dict or None
        Any other keys of `OnlineKmeans` or of the parser, such as {"restarts": 3}.
    random_state : int, RandomState or None
    n_threads : int or None
        None or -1 uses every core, and -2 all but one. It does not change the result.
    auto : bool
        As `bigs.train` has it: standardise the numbers, leave out row ids, and read codes as categories.

    Attributes
    ----------
    cluster_centers_ : (clusters, features), in the units of X
    feature_names_ : (features,), of which a column of categories or text has many
    labels_ : (rows,), the cluster of each row last trained on
    inertia_ : those rows' weighted sum of squared distances to their centroids
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
        auto: bool = False,
    ) -> None:
        self.n_clusters, self.auto = n_clusters, auto
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Train until the cost stops falling."""
        return self._learn(self._checked(X, reset=True), sample_weight, "auto")

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> Self:
        """Make one pass over these rows."""
        return self._learn(self._checked(X, reset=not self.__sklearn_is_fitted__()), sample_weight, 1)

    def predict(self, X: Any) -> Integers:
        return self._assign(self._fitted_input(X))[0]

    def score(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> float:
        """Minus the weighted sum of squared distances to the nearest centroids."""
        X = self._fitted_input(X)
        return -self._assign(X, sample_weights(sample_weight, X.shape[0]))[1]

    @property
    def cluster_centers_(self) -> Doubles:
        check_is_fitted(self)
        return self._model.parameters().T

    def _learn(self, X: Matrix, sample_weight: Any, iterations: int | str) -> Self:
        weights = sample_weights(sample_weight, X.shape[0])
        keys = {"proc": "OnlineKmeans", "iterations": iterations}
        self._train(X, np.zeros(X.shape[0]), weights, None, {"n_clusters": "numberOfCentroids"}, keys)
        self.labels_, self.inertia_ = self._assign(X, weights)
        return self

    def _assign(self, X: Matrix, weights: Doubles | None = None) -> tuple[Integers, float]:
        parts: list[Any] = self._predictions(X)
        costs = [part.costs for part in parts]
        total = sum(map(np.sum, costs)) if weights is None else (np.concatenate(costs) * weights).sum()
        return np.concatenate([part.values for part in parts]), 2 * float(total)
