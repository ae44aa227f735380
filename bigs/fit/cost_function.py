"""The classes that cost functions extend, the built-in ones and users' alike."""

import copy
import functools
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from bigs.fit.penalty import Penalty
from bigs.kernels.layout import USERS, Doubles
from bigs.model.loss import PROBABILITY_LINKS, Link, Loss, evaluate
from bigs.model.target import Purpose
from bigs.model.trained import Form
from bigs.parameters import REQUIRED, Configurable, Entry, Parameter, camel_case, parameter

FIVE_METHODS = (
    "get_cost_gradient",
    "predict_annotation",
    "get_initial_parameters",
    "get_number_of_data_items_to_use_during_parameters_initialization",
    "get_cost",
)
LINKS: dict[str, Link] = {"identity": "none", "log": "log", "logit": "logistic"}
"""By what `get_link` returns."""


class SgdAlgorithm(Configurable):
    """A cost Q(x, y, w) of one row, whose mean training minimises. Attributes are set from the job.

    `x` is the row, with a 1 appended when a bias is fitted. `y` is ±1 for two classes, the class's
    index for more, and the number itself for a numeric label.
    """

    purpose: ClassVar[Purpose | None] = None
    """"classifier", "regressor" or "unsupervised". Left out, it follows the label."""
    _form: ClassVar[Form] = "custom"

    def __init_subclass__(cls) -> None:
        gives_a_loss = hasattr(cls, "loss") or hasattr(cls, "derivative")
        _mirror_spellings(cls)
        if not cls.__module__.startswith("bigs."):
            if gives_a_loss and cls.get_cost_gradient is SgdAlgorithm.get_cost_gradient:
                cls.__bases__ = tuple(LinearCostFunction if b is SgdAlgorithm else b for b in cls.__bases__)
            # A `parameter(...)` without an annotation is typed by its default.
            bare = {name: "None" for name, value in vars(cls).items() if isinstance(value, Parameter)}
            cls.__annotations__ = bare | inspect.get_annotations(cls)
        super().__init_subclass__()

    @classmethod
    def parameters(cls) -> Mapping[str, Parameter]:
        if cls.__module__.startswith("bigs."):
            return super().parameters()
        from bigs.classic.custom.inspection import parameters_of

        return parameters_of(cls)  # type: ignore[arg-type]  # mypy takes a class to be unhashable

    @classmethod
    def parameter_for(cls, key: str, entry: Entry) -> Parameter:
        if key not in cls.parameters() and not cls.__module__.startswith("bigs."):
            for field in cls.parameters().values():
                if key in (field.attribute, camel_case(field.attribute)):
                    return field
        return super().parameter_for(key, entry)

    @classmethod
    def with_values(cls, values: Mapping[str, Any]) -> Self:
        # An attribute that is only annotated has no value that could show it to be missing.
        required = {key: REQUIRED for key, field in cls.parameters().items() if field.default is REQUIRED}
        return super().with_values(required | dict(values))

    def get_cost_gradient(self, x: Doubles, y: float, w: Doubles) -> Doubles:
        """∂Q/∂w, shaped like `w`."""
        raise NotImplementedError

    def predict_annotation(self, x: Doubles, w: Doubles) -> float:
        """The prediction, on the scale of `y`."""
        raise NotImplementedError

    def get_initial_parameters(self, samples: Doubles) -> Doubles:
        """The first `w`, from rows of shape (k, len(x))."""
        return np.zeros(samples.shape[1])

    def get_number_of_data_items_to_use_during_parameters_initialization(self) -> int:
        """k."""
        return 0

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        """Q. Optional, but cost stages and a chosen step need it."""
        raise NotImplementedError


def _mirror_spellings(cls: type[SgdAlgorithm]) -> None:
    """Make `getCost` and `get_cost` one method, whichever the class defines and whichever it calls."""
    for name in FIVE_METHODS:
        spellings = (name, camel_case(name))
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & spellings)
        for given, other in (spellings, spellings[::-1]):
            if other not in nearest:
                setattr(cls, other, nearest[given])


_mirror_spellings(SgdAlgorithm)


class LinearCostFunction(SgdAlgorithm):
    """Q = loss(z, y) + γ × penalty(w), where z = wᵀx. A subclass gives `loss` and `derivative`."""

    regularization: float | Literal["auto"] = parameter(
        0.0001,
        "γ, the weight of the penalty. auto chooses it by the loss on held-out training rows.",
        at_least=0,
    )
    l1_ratio: float = parameter(
        0.0, "r in the penalty r‖w‖₁ + ½(1 − r)‖w‖²: 0 is L2 and 1 is L1.", at_least=0, at_most=1
    )

    def loss(self, z: float, y: float) -> float:
        return self._formula(z, y)[0]

    def derivative(self, z: float, y: float) -> float:
        """∂loss/∂z."""
        return self._formula(z, y)[1]

    def get_link(self) -> str:
        """What z is of the prediction: "identity", "log" of a number's mean, or "logit" of a class's chance."""
        return next((name for name, link in LINKS.items() if link == self._loss(1).link), "identity")

    def get_cost_gradient(self, x: Doubles, y: float, w: Doubles) -> Doubles:
        l2, l1 = self._l2_and_l1()
        return self.derivative(float(w @ x), y) * x + l2 * w + l1 * np.sign(w)

    def predict_annotation(self, x: Doubles, w: Doubles) -> float:
        z = float(w @ x)
        if self._loss(1).link == "log":
            return float(np.exp(z))
        return z if self.purpose == "regressor" else 1.0 if z > 0 else -1.0

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        l2, l1 = self._l2_and_l1()
        return self.loss(float(w @ x), y) + float(l2 * (w @ w) / 2 + l1 * np.abs(w).sum())

    # A user's class may have any public attribute, so other files reach these through the functions below.
    _form = "linear"
    _epsilon_in_deviations: ClassVar[float | None] = None
    """What `epsilon: auto` is, in standard deviations of the residuals."""

    def _loss(self, outputs: int) -> Loss:
        return Loss(USERS)

    def _l2_and_l1(self) -> tuple[float, float]:
        """The weights of ½‖w‖² and of ‖w‖₁."""
        strength = until_chosen(self.regularization)
        return strength * (1 - self.l1_ratio), strength * self.l1_ratio

    def _formula(self, z: float, y: float) -> tuple[float, float]:
        if self._loss(1).is_users:
            raise NotImplementedError
        value, slope, _ = evaluate(np.full((1, 1), z, float), np.full(1, y, float), self._loss(1).rule())
        return value.item(), slope.item()


def until_chosen(value: float | Literal["auto"]) -> float:
    """Training replaces auto. Before that, only the kind of loss or penalty is asked about."""
    return 1.0 if value == "auto" else value


def automatic_keys(algorithm: SgdAlgorithm) -> list[str]:
    """The keys whose values are left for training to choose."""
    if not isinstance(algorithm, LinearCostFunction):
        return []
    keys = ["regularization", "epsilon"] if epsilon_in_deviations(algorithm) else ["regularization"]
    return [key for key in keys if getattr(algorithm, key) == "auto"]


def epsilon_in_deviations(algorithm: SgdAlgorithm) -> float | None:
    return algorithm._epsilon_in_deviations if isinstance(algorithm, LinearCostFunction) else None


def with_choices(algorithm: SgdAlgorithm, choices: Mapping[str, float]) -> SgdAlgorithm:
    if not choices:
        return algorithm
    chosen = copy.copy(algorithm)
    vars(chosen).update(choices)
    return chosen


def form_of(algorithm: SgdAlgorithm | None) -> Form:
    return "custom" if algorithm is None or is_custom(algorithm) else algorithm._form


def built_in_loss(algorithm: LinearCostFunction, outputs: int = 1) -> Loss:
    """That of the built-in class which it is or extends."""
    return algorithm._loss(outputs)


def loss_of(algorithm: SgdAlgorithm, outputs: int) -> Loss:
    if not isinstance(algorithm, LinearCostFunction) or is_custom(algorithm):
        return Loss(USERS)
    loss = built_in_loss(algorithm, outputs)
    if has_own_loss(algorithm):
        unknown: dict[str, Any] = {"kink": None, "is_quadratic": False, "metric": None, "dispersion": None}
        loss = replace(built_in_loss(algorithm), formula=USERS, **unknown)
    return replace(loss, link=LINKS[algorithm.get_link()]) if overrides(algorithm, "get_link") else loss


def penalty_of(algorithm: SgdAlgorithm | None, on_bias: bool = False) -> Penalty:
    l2, l1 = algorithm._l2_and_l1() if isinstance(algorithm, LinearCostFunction) else (0.0, 0.0)
    return Penalty(l2, l1, on_bias)


def has_probabilities(cls: type[SgdAlgorithm]) -> bool:
    return issubclass(cls, LinearCostFunction) and built_in_loss(cls()).link in PROBABILITY_LINKS


def overrides(algorithm: SgdAlgorithm, *methods: str) -> bool:
    """Whether a class outside bigs defines any of these methods."""
    cls: type = type(algorithm)
    return _overrides(cls, methods)


@functools.lru_cache
def _overrides(cls: type, methods: tuple[str, ...]) -> bool:
    return not all(getattr(cls, name).__module__.startswith("bigs.") for name in methods)


def is_custom(algorithm: SgdAlgorithm) -> bool:
    """Whether it is run through its five methods, and not by the built-in kernels."""
    return overrides(algorithm, *FIVE_METHODS)


def has_own_loss(algorithm: SgdAlgorithm) -> bool:
    return isinstance(algorithm, LinearCostFunction) and overrides(algorithm, "loss", "derivative")


def lacks(algorithm: SgdAlgorithm, method: str) -> bool:
    """Whether calling it would only find that it is not implemented."""
    function = getattr(type(algorithm), method)
    if function in (LinearCostFunction.loss, LinearCostFunction.derivative):
        return isinstance(algorithm, LinearCostFunction) and built_in_loss(algorithm).is_users
    if function is LinearCostFunction.get_cost:
        return lacks(algorithm, "loss")
    return function in (
        SgdAlgorithm.get_cost_gradient,
        SgdAlgorithm.predict_annotation,
        SgdAlgorithm.get_cost,
    )
