"""What the estimators that run `Sgd` share."""

from collections.abc import Mapping
from typing import ClassVar

from sklearn.utils.validation import check_is_fitted

from bigs.kernels.layout import Doubles
from bigs.modules.learning.sgd import LinearCostFunction
from bigs.sklearn._estimator import Estimator
from bigs.sklearn._matrices import Matrix
from bigs.table.schema import Label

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
        return self._model.in_file_units(self._model.weights)

    @property
    def intercept_(self) -> Doubles:
        return self._weights()[:, -1]
