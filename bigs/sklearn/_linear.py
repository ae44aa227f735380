"""The classifier and the regressor, which run `Sgd`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bigs.custom.base import has_probabilities
from bigs.kernels.layout import Doubles
from bigs.modules.learning.sgd import LinearCostFunction, functions
from bigs.sklearn._estimator import Estimator
from bigs.sklearn._matrices import Matrix, class_label, scaled_rows
from bigs.table.products import margins
from bigs.table.schema import MAX_CLASSES, Label

_NAMED = {
    "alpha": "regularization",
    "l1_ratio": "l1Ratio",
    "fit_intercept": "fitBias",
    "standardize": "standardize",
}
_ONE_PASS = {
    "method": "textbook",
    "sampling": "shuffle",
    "schedule": "invscaling",
    "powerT": "0.25",
    "penalizeBias": "false",
}


class LinearEstimator(Estimator):
    _LOSSES: ClassVar[Mapping[str, type[LinearCostFunction]]]
    loss: str

    def _descend(self, X: Matrix, y: Doubles, label: Label, is_partial: bool, **keys: str) -> None:
        if self.loss not in self._LOSSES:
            raise ValueError(f"loss must be one of {', '.join(self._LOSSES)}, not {self.loss!r}.")
        cost_function = self._LOSSES[self.loss]
        named = _NAMED | ({"epsilon": "epsilon"} if "epsilon" in cost_function.parameters() else {})
        keys |= {"proc": "Sgd", "costFunction": cost_function.__name__, **(_ONE_PASS if is_partial else {})}
        self._train(X, y, label, named, keys)

    def _weights(self) -> Doubles:
        check_is_fitted(self)
        return self._model.features.spread(self._model.features.in_file_units(self._model.weights))

    @property
    def intercept_(self) -> Doubles:
        return self._weights()[:, -1]


class BigsClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """A linear classifier that minimises the mean loss + alpha × penalty. In dense X, NaN is the column's mean.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge", "modified_huber", "perceptron" or "adaline"
        With more than two classes, "log_loss" is multinomial and the others are one-versus-all.
    alpha, l1_ratio : float
        The penalty is l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ½‖w‖².
    fit_intercept : bool
    standardize : bool
        Scale the columns to unit variance first. `coef_` is still in the units of X.
    class_weight : None or "balanced"
    keys : dict or None
        Any other keys of `Sgd` or of the cost function, such as {"iterations": 5}.
    random_state : int, RandomState or None
    n_threads : int or None
        None uses every core. It does not change the result.

    Attributes
    ----------
    classes_ : (classes,)
    coef_ : (1, features) for two classes, else (classes, features)
    intercept_ : (1,) or (classes,)
    """

    _LOSSES: ClassVar = {
        "log_loss": functions.LogRegressionCostFunction,
        "hinge": functions.HingeCostFunction,
        "squared_hinge": functions.SquaredHingeCostFunction,
        "modified_huber": functions.ModifiedHuberCostFunction,
        "perceptron": functions.PerceptronCostFunction,
        "adaline": functions.AdalineCostFunction,
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        alpha: float = 0.0001,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: str | None = None,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio = loss, alpha, l1_ratio
        self.fit_intercept, self.standardize, self.class_weight = fit_intercept, standardize, class_weight
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def fit(self, X: Any, y: Any) -> Self:
        """Train until the objective stops falling."""
        X, y = self._checked(X, y, reset=True)
        check_classification_targets(y)
        return self._learn(X, y, np.unique(y), is_partial=False)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Make one pass, with schedule invscaling and powerT 0.25. The first call needs all the `classes`."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight is not None:
            raise ValueError(
                "partial_fit takes no class_weight: one batch does not show the classes' shares."
            )
        known = np.unique(classes) if is_first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes must stay as on the first call: {known}.")
        X, y = self._checked(X, y, reset=is_first)
        check_classification_targets(y)
        if len(unknown := np.setdiff1d(y, known)):
            raise ValueError(f"y has {unknown}, which are not among the classes {known}.")
        return self._learn(X, y, known, is_partial=True)

    def predict(self, X: Any) -> NDArray[Any]:
        indices = np.concatenate([part.values for part in self._predictions(self._fitted_input(X))])
        return self.classes_.take(indices.astype(np.int64))

    def decision_function(self, X: Any) -> Doubles:
        """(rows,) for two classes, where positive is the second, and else (rows, classes)."""
        X = self._fitted_input(X)
        z = np.concatenate([margins(rows, self._model.weights) for rows in scaled_rows(X, self._model)])
        return z[:, 0] if len(self.classes_) == 2 else z

    @available_if(lambda self: has_probabilities(self._LOSSES[self.loss]))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Doubles:
        """(rows, classes). The losses "hinge" and "perceptron" have none."""
        parts: list[Any] = [part.probabilities for part in self._predictions(self._fitted_input(X))]
        return np.concatenate(parts)

    @property
    def coef_(self) -> Doubles:
        return self._weights()[:, :-1]

    def _learn(self, X: Matrix, y: NDArray[Any], classes: NDArray[Any], is_partial: bool) -> Self:
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} class(es), and from 2 to {MAX_CLASSES:,} are needed.")
        if self.class_weight not in (None, "balanced"):
            raise ValueError(f'class_weight must be None or "balanced", not {self.class_weight!r}.')
        indices = np.searchsorted(classes, y)
        keys = {
            "classes": ",".join(map(str, range(len(classes)))),
            "classWeight": self.class_weight or "none",
        }
        self._descend(X, indices.astype(np.float64), class_label(indices), is_partial, **keys)
        self.classes_ = classes
        return self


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
