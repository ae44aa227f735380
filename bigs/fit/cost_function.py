"""What training knows of a cost function. Users extend the subclasses in `bigs.modules.learning.sgd.bases`.

A user's class may have any public attribute, so methods are private, and other files call the functions below.
"""

import copy
import functools
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, Literal

from bigs.data.roles import RoleValues
from bigs.fit.penalty import Penalty
from bigs.kernels.layout import USERS, Rows
from bigs.model.loss import PROBABILITY_LINKS, Loss
from bigs.model.target import Purpose
from bigs.model.trained import Form, Predictions, TrainedModel
from bigs.parameters import Configurable, parameter

FIVE_METHODS = (
    "get_cost_gradient",
    "predict_annotation",
    "get_initial_parameters",
    "get_number_of_data_items_to_use_during_parameters_initialization",
    "get_cost",
)
FORMULAS = ("loss", "derivative")
"""What a user gives of a linear model."""


class SgdAlgorithm(Configurable):
    """A cost of one row, whose mean training minimises."""

    purpose: ClassVar[Purpose | None] = None
    """"classifier", "regressor" or "unsupervised". Left out, it follows the label."""
    _form: ClassVar[Form] = "custom"

    def _form_in_force(self) -> Form:
        """`_form`, unless a user's methods replace the built-in ones."""
        return self._form

    def _predict(self, model: TrainedModel, rows: Rows) -> Predictions:
        """For a model of the custom form, which cannot predict by itself."""
        raise NotImplementedError


class LinearCostFunction(SgdAlgorithm):
    """loss(z, y) + γ × penalty(w), where z = wᵀx."""

    regularization: float | Literal["auto"] = parameter(
        0.0001,
        "γ, the weight of the penalty. auto chooses it by the loss on held-out training rows.",
        at_least=0,
    )
    l1_ratio: float = parameter(
        0.0, "r in the penalty r‖w‖₁ + ½(1 − r)‖w‖²: 0 is L2 and 1 is L1.", at_least=0, at_most=1
    )

    _form = "linear"
    _epsilon_in_deviations: ClassVar[float | None] = None
    """What `epsilon: auto` is, in standard deviations of the residuals."""
    _choices: ClassVar[Mapping[str, type["LinearCostFunction"]]] = {}
    """By their formulas, the cost functions that `costFunction: auto` stands for."""

    def _loss(self, outputs: int) -> Loss:
        return Loss(USERS)

    def _loss_in_force(self, outputs: int) -> Loss:
        """`_loss`, with what a user's methods change."""
        return self._loss(outputs)

    def _user_formulas(self) -> AbstractContextManager[dict[str, int]]:
        return nullcontext({})

    def _l2_and_l1(self) -> tuple[float, float]:
        """The weights of ½‖w‖² and of ‖w‖₁."""
        strength = until_chosen(self.regularization)
        return strength * (1 - self.l1_ratio), strength * self.l1_ratio


def until_chosen(value: float | Literal["auto"]) -> float:
    """Training replaces auto. Before that, only the kind of loss or penalty is asked about."""
    return 1.0 if value == "auto" else value


def automatic_keys(algorithm: SgdAlgorithm) -> list[str]:
    """The keys whose values are left for training to choose."""
    if not isinstance(algorithm, LinearCostFunction):
        return []
    keys = ["regularization", "epsilon"] if epsilon_in_deviations(algorithm) else ["regularization"]
    return [key for key in keys if getattr(algorithm, key) == "auto"]


def automatic_choices(algorithm: SgdAlgorithm) -> Mapping[str, type[LinearCostFunction]]:
    return algorithm._choices if isinstance(algorithm, LinearCostFunction) else {}


def epsilon_in_deviations(algorithm: SgdAlgorithm) -> float | None:
    return algorithm._epsilon_in_deviations if isinstance(algorithm, LinearCostFunction) else None


def with_choices(algorithm: SgdAlgorithm, choices: Mapping[str, float]) -> SgdAlgorithm:
    if not choices:
        return algorithm
    chosen = copy.copy(algorithm)
    vars(chosen).update(choices)
    return chosen


def form_of(algorithm: SgdAlgorithm | None) -> Form:
    return "custom" if algorithm is None else algorithm._form_in_force()


def built_in_loss(algorithm: LinearCostFunction, outputs: int = 1) -> Loss:
    """That of the built-in class which it is or extends."""
    return algorithm._loss(outputs)


def loss_of(algorithm: SgdAlgorithm, outputs: int) -> Loss:
    if isinstance(algorithm, LinearCostFunction) and form_of(algorithm) == "linear":
        return algorithm._loss_in_force(outputs)
    return Loss(USERS)


def overrides(algorithm: SgdAlgorithm, *methods: str) -> bool:
    """Whether a class outside bigs defines any of these methods."""
    cls: type = type(algorithm)
    return _overrides(cls, methods)


@functools.lru_cache
def _overrides(cls: type, methods: tuple[str, ...]) -> bool:
    return not all(getattr(cls, name).__module__.startswith("bigs.") for name in methods)


def has_own_loss(algorithm: SgdAlgorithm) -> bool:
    """Whether it is a linear model with a user's loss."""
    return form_of(algorithm) == "linear" and loss_of(algorithm, 1).is_users


def user_formulas(algorithm: SgdAlgorithm) -> AbstractContextManager[dict[str, int]]:
    """The fields of a rule by which kernels call a user's loss. They are valid inside the block."""
    return algorithm._user_formulas() if isinstance(algorithm, LinearCostFunction) else nullcontext({})


def penalty_of(algorithm: SgdAlgorithm | None, on_bias: bool = False) -> Penalty:
    l2, l1 = algorithm._l2_and_l1() if isinstance(algorithm, LinearCostFunction) else (0.0, 0.0)
    return Penalty(l2, l1, on_bias)


def has_probabilities(cls: type[SgdAlgorithm]) -> bool:
    return issubclass(cls, LinearCostFunction) and built_in_loss(cls()).link in PROBABILITY_LINKS


def predict(
    model: TrainedModel, rows: Rows, algorithm: SgdAlgorithm | None, roles: RoleValues
) -> Predictions:
    """From scaled rows. Only a custom model needs its `algorithm`."""
    if model.form != "custom":
        return model.predict(rows, roles)
    assert algorithm is not None
    return algorithm._predict(model, rows)
