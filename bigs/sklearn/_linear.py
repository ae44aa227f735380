"""The classifier and the regressor, which run `Sgd`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from bigs.data.products import margins
from bigs.data.schema import MAX_CLASSES, Label
from bigs.fit.cost_function import has_probabilities
from bigs.kernels.layout import Doubles
from bigs.modules.learning.sgd import LinearCostFunction, functions
from bigs.parameters import Entry, Value
from bigs.sklearn._estimator import Estimator, learns_in_batches
from bigs.sklearn._matrices import Matrix, class_label
from bigs.sklearn._weights import sample_weights, times_class_weights

_NAMED = {
    "alpha": "regularization",
    "l1_ratio": "l1Ratio",
    "fit_intercept": "fitBias",
    "standardize": "standardize",
}
_OF_SOME_LOSSES = ("epsilon", "power", "quantile")
_LOG_LINKED = ("poisson", "gamma", "tweedie")
_ONE_PASS: dict[str, Value] = {
    "method": "textbook",
    "sampling": "shuffle",
    "schedule": "invscaling",
    "powerT": 0.25,
    "penalizeBias": False,
}


class LinearEstimator(Estimator):
    _LOSSES: ClassVar[Mapping[str, type[LinearCostFunction]]]
    loss: str
    alpha: float | Literal["auto"]

    def _descend(
        self, X: Matrix, y: Doubles, weights: Doubles | None, label: Label, is_partial: bool, **keys: Value
    ) -> None:
        if self.loss not in self._LOSSES:
            raise ValueError(f"loss must be one of {', '.join(self._LOSSES)}, not {self.loss!r}.")
        if is_partial and self.alpha == "auto" and not self.__sklearn_is_fitted__():
            raise ValueError('partial_fit cannot choose alpha="auto". Give a number, or call fit first.')
        cost_function = self._LOSSES[self.loss]
        named = _NAMED | {key: key for key in _OF_SOME_LOSSES if key in cost_function.parameters()}
        keys |= {"proc": "Sgd", **(_ONE_PASS if is_partial else {})}
        if not self._is_left_to_auto("loss"):
            keys["costFunction"] = cost_function.__name__
        self._train(X, y, weights, label, named, keys)

    def _restates_loss(self, entry: Entry) -> bool:
        """The one way to keep the default loss from being chosen."""
        return self._is_left_to_auto("loss") and entry.text == self._LOSSES[self.loss].__name__

    def _weights(self) -> Doubles:
        check_is_fitted(self)
        return np.atleast_2d(self._model.parameters().T)

    def _in_force(self, key: str) -> float:
        check_is_fitted(self)
        if key not in self._model.cost_parameters:
            raise AttributeError(f"The fitted loss has no {key}.")
        return float(self._model.cost_parameters[key])

    @property
    def loss_(self) -> str:
        check_is_fitted(self)
        return next(name for name, cls in self._LOSSES.items() if cls.__name__ == self._model.cost_function)

    @property
    def alpha_(self) -> float:
        return self._in_force("regularization")

    @property
    def intercept_(self) -> Doubles:
        return self._weights()[:, -1]


class BigsClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """A linear classifier that minimises the mean loss + alpha × penalty. In dense X, NaN is the column's mean.

    Parameters
    ----------
    loss : "log_loss", "hinge", "squared_hinge", "modified_huber", "perceptron" or "adaline"
        With more than two classes, "log_loss" is multinomial and the others are one-versus-all.
    alpha : float or "auto"
        "auto" chooses it by the loss on held-out rows.
    l1_ratio : float
        The penalty is l1_ratio × ‖w‖₁ + (1 − l1_ratio) × ½‖w‖².
    fit_intercept : bool
    standardize : bool
        Scale the columns to unit variance first. `coef_` is still in the units of X.
    class_weight : None, "balanced" or dict
        A dict gives a weight for each class, by default 1. It multiplies `sample_weight`.
    keys : dict or None
        Any other keys of `Sgd`, of the cost function or of the parser, such as {"iterations": 5}.
    random_state : int, RandomState or None
    n_threads : int or None
        None or -1 uses every core, and -2 all but one. It does not change the result.
    auto : bool
        As `bigs.train` has it: choose curves, pairs, penalties and more. It overrides only the parameters
        that are at their defaults. There is then no `partial_fit`.

    Attributes
    ----------
    alpha_ : float, as given or chosen
    classes_ : (classes,)
    feature_names_ : (features,), of which a column of categories or text, or a curve, has many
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
        alpha: float | Literal["auto"] = 0.0001,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = False,
        class_weight: str | Mapping[Any, float] | None = None,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
        auto: bool = False,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio, self.auto = loss, alpha, l1_ratio, auto
        self.fit_intercept, self.standardize, self.class_weight = fit_intercept, standardize, class_weight
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Train until the objective stops falling."""
        X, y = self._checked(X, y, reset=True)
        check_classification_targets(y)
        return self._learn(X, y, sample_weight, np.unique(y), is_partial=False)

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None) -> Self:
        """Make one pass, with schedule invscaling and powerT 0.25. The first call needs all the `classes`."""
        is_first = not self.__sklearn_is_fitted__()
        if is_first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit takes no balanced class_weight: one batch does not show the classes' shares. "
                "Give a dict."
            )
        known = np.unique(classes) if is_first else self.classes_
        if classes is not None and not np.array_equal(np.unique(classes), known):
            raise ValueError(f"classes must stay as on the first call: {known}.")
        X, y = self._checked(X, y, reset=is_first)
        check_classification_targets(y)
        if len(unknown := np.setdiff1d(y, known)):
            raise ValueError(f"y has {unknown}, which are not among the classes {known}.")
        return self._learn(X, y, sample_weight, known, is_partial=True)

    def predict(self, X: Any) -> NDArray[Any]:
        indices = np.concatenate([part.values for part in self._predictions(self._fitted_input(X))])
        return self.classes_.take(indices.astype(np.int64))

    def decision_function(self, X: Any) -> Doubles:
        """(rows,) for two classes, where positive is the second, and else (rows, classes)."""
        parts = []
        for rows, roles in self._rows(self._fitted_input(X)):
            z, offsets = margins(rows, self._model.weights), roles.total_offsets
            parts.append(z if offsets is None else z + offsets[:, None])
        z = np.concatenate(parts)
        return z[:, 0] if len(self.classes_) == 2 else z

    @available_if(lambda self: has_probabilities(self._LOSSES[self.loss]))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Doubles:
        """(rows, classes). The losses "hinge" and "perceptron" have none."""
        parts: list[Any] = [part.probabilities for part in self._predictions(self._fitted_input(X))]
        return np.concatenate(parts)

    @property
    def coef_(self) -> Doubles:
        return self._weights()[:, :-1]

    def _learn(
        self, X: Matrix, y: NDArray[Any], sample_weight: Any, classes: NDArray[Any], is_partial: bool
    ) -> Self:
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise ValueError(f"y has {len(classes)} class(es), and from 2 to {MAX_CLASSES:,} are needed.")
        indices, weights = np.searchsorted(classes, y), sample_weights(sample_weight, len(y))
        if isinstance(self.class_weight, Mapping):
            weights = times_class_weights(weights, self.class_weight, classes, indices)
        elif self.class_weight not in (None, "balanced"):
            raise ValueError(f'class_weight must be None, "balanced" or a dict, not {self.class_weight!r}.')
        keys: dict[str, Value] = {
            "classes": tuple(range(len(classes))),
            "classWeight": "balanced" if self.class_weight == "balanced" else "none",
        }
        self._descend(X, indices.astype(np.float64), weights, class_label(indices), is_partial, **keys)
        self.classes_ = classes
        return self


class BigsRegressor(RegressorMixin, LinearEstimator):  # type: ignore[misc]
    """A linear regressor that minimises the mean loss + alpha × penalty. In dense X, NaN is the column's mean.

    Parameters
    ----------
    loss : "squared_error", "huber", "epsilon_insensitive", "quantile", "poisson", "gamma" or "tweedie"
        The last three are half the deviance, and predict the mean exp(X @ coef_ + intercept_).
        For shares from 0 to 1, "fractional_logistic" predicts the logistic function of that sum.
    epsilon : float or "auto"
        For "huber" and "epsilon_insensitive", in the units of y. "auto" goes by the residuals' spread.
    power : float
        For "tweedie": from 1, which is Poisson, to 2, which is gamma.
    quantile : float
        For "quantile": 0.5 is the median.
    alpha, l1_ratio, fit_intercept, standardize, keys, random_state, n_threads, auto
        As for `BigsClassifier`. With `auto`, the default loss is chosen too.

    Attributes
    ----------
    alpha_, epsilon_ : float, as given or chosen
    loss_ : str, as given or chosen
    feature_names_ : (features,)
    coef_ : (features,)
    intercept_ : (1,)
    """

    _LOSSES: ClassVar = {
        "squared_error": functions.SquaredCostFunction,
        "huber": functions.HuberCostFunction,
        "epsilon_insensitive": functions.EpsilonInsensitiveCostFunction,
        "quantile": functions.QuantileCostFunction,
        "poisson": functions.PoissonCostFunction,
        "gamma": functions.GammaCostFunction,
        "tweedie": functions.TweedieCostFunction,
        "fractional_logistic": functions.FractionalLogisticCostFunction,
    }

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        alpha: float | Literal["auto"] = 0.0001,
        l1_ratio: float = 0.0,
        epsilon: float | Literal["auto"] = 0.1,
        fit_intercept: bool = True,
        standardize: bool = False,
        keys: Mapping[str, Any] | None = None,
        random_state: Any = 0,
        n_threads: int | None = None,
        power: float = 1.5,
        quantile: float = 0.5,
        auto: bool = False,
    ) -> None:
        self.loss, self.alpha, self.l1_ratio, self.epsilon = loss, alpha, l1_ratio, epsilon
        self.power, self.quantile, self.auto = power, quantile, auto
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.keys, self.random_state, self.n_threads = keys, random_state, n_threads

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss in _LOG_LINKED
        return tags

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Train until the objective stops falling."""
        return self._learn(X, y, sample_weight, is_partial=False)

    @available_if(learns_in_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, *, sample_weight: Any = None) -> Self:
        """Make one pass, with schedule invscaling and powerT 0.25."""
        return self._learn(X, y, sample_weight, is_partial=True)

    def predict(self, X: Any) -> Doubles:
        return np.concatenate([part.values for part in self._predictions(self._fitted_input(X))], dtype=float)

    @property
    def coef_(self) -> Doubles:
        return self._weights()[0, :-1]

    @property
    def epsilon_(self) -> float:
        return self._in_force("epsilon")

    def _check_domain(self, y: Doubles) -> None:
        if self.loss not in _LOG_LINKED:
            return
        is_gamma = self.loss == "gamma" or (self.loss == "tweedie" and self.power == 2)
        if len(rows := np.flatnonzero(y <= 0 if is_gamma else y < 0)):
            raise ValueError(
                f"y[{rows[0]}] is {y[rows[0]]:g}, and loss={self.loss!r} needs y "
                f"{'above 0' if is_gamma else 'of 0 or more'}. Remove such rows, or use another loss."
            )

    def _learn(self, X: Any, y: Any, sample_weight: Any, is_partial: bool) -> Self:
        X, y = self._checked(X, y, reset=not (is_partial and self.__sklearn_is_fitted__()), y_numeric=True)
        y, weights = y.astype(np.float64), sample_weights(sample_weight, len(y))
        self._check_domain(y)
        self._descend(X, y, weights, Label("y", is_class=False, is_numeric=True), is_partial)
        return self
