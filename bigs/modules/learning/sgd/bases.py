"""The classes that cost functions extend, the built-in ones and users' alike, and what a subclass must have.

`bigs.classic` runs users' code, and is imported only once there is some.
"""

import inspect
import typing
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np

from bigs.errors import BigsError, did_you_mean
from bigs.fit import cost_function
from bigs.fit.cost_function import FIVE_METHODS, FORMULAS, overrides
from bigs.kernels.layout import USERS, Doubles, Rows
from bigs.model.loss import MEAN_LINKS, Link, Loss, evaluate, mean_of
from bigs.model.target import Purpose
from bigs.model.trained import Form, Predictions, TrainedModel
from bigs.parameters import REQUIRED, Entry, Parameter, camel_case

LINKS: dict[str, Link] = {"identity": "none", "log": "log", "logit": "logistic"}
"""By what `get_link` returns."""


class SgdAlgorithm(cost_function.SgdAlgorithm):
    """A cost Q(x, y, w) of one row, whose mean training minimises. Attributes are set from the job.

    `x` is the row, with a 1 appended when a bias is fitted. `y` is ±1 for two classes, the class's
    index for more, and the number itself for a numeric label.
    """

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

    def _form_in_force(self) -> Form:
        return "custom" if overrides(self, *FIVE_METHODS) else self._form

    def _predict(self, model: TrainedModel, rows: Rows) -> Predictions:
        from bigs.classic.custom import running

        return running.predict(model, rows, self)


def _mirror_spellings(cls: type[SgdAlgorithm]) -> None:
    """Make `getCost` and `get_cost` one method, whichever the class defines and whichever it calls."""
    for name in FIVE_METHODS:
        spellings = (name, camel_case(name))
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & spellings)
        for given, other in (spellings, spellings[::-1]):
            if other not in nearest:
                setattr(cls, other, nearest[given])


_mirror_spellings(SgdAlgorithm)


class LinearCostFunction(SgdAlgorithm, cost_function.LinearCostFunction):
    """Q = loss(z, y) + γ × penalty(w), where z = wᵀx. A subclass gives `loss` and `derivative`."""

    def loss(self, z: float, y: float) -> float:
        return self._formula(z, y)[0]

    def derivative(self, z: float, y: float) -> float:
        """∂loss/∂z."""
        return self._formula(z, y)[1]

    def get_link(self) -> str:
        """What z is of the prediction: "identity", "log" of a mean, or "logit" of a chance or a share."""
        return {"log": "log", "logit": "logit", "logistic": "logit"}.get(self._loss(1).link, "identity")

    def get_cost_gradient(self, x: Doubles, y: float, w: Doubles) -> Doubles:
        l2, l1 = self._l2_and_l1()
        return self.derivative(float(w @ x), y) * x + l2 * w + l1 * np.sign(w)

    def predict_annotation(self, x: Doubles, w: Doubles) -> float:
        z = float(w @ x)
        if (link := self._loss(1).link) in MEAN_LINKS:
            return float(mean_of(np.array(z), link))
        return z if self.purpose == "regressor" else 1.0 if z > 0 else -1.0

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        l2, l1 = self._l2_and_l1()
        return self.loss(float(w @ x), y) + float(l2 * (w @ w) / 2 + l1 * np.abs(w).sum())

    def _loss_in_force(self, outputs: int) -> Loss:
        loss = self._loss(outputs)
        if overrides(self, *FORMULAS):
            loss = replace(
                self._loss(1), formula=USERS, kink=None, is_quadratic=False, metric=None, dispersion=None
            )
        if not overrides(self, "get_link"):
            return loss
        link = LINKS[self.get_link()]
        return replace(loss, link="logit" if link == "logistic" and self.purpose == "regressor" else link)

    def _user_formulas(self) -> AbstractContextManager[dict[str, int]]:
        if not cost_function.has_own_loss(self):
            return nullcontext({})
        from bigs.classic.custom import running

        return running.own_loss(self)

    def _formula(self, z: float, y: float) -> tuple[float, float]:
        if self._loss(1).is_users:
            raise NotImplementedError
        value, slope, _ = evaluate(np.full((1, 1), z, float), np.full(1, y, float), self._loss(1).rule())
        return value.item(), slope.item()


def check_class(cls: type[SgdAlgorithm]) -> None:
    from bigs.classic.custom.calls import blaming
    from bigs.classic.custom.inspection import lacks

    with blaming(f"{cls.__name__}()"):
        algorithm = cls.with_values({})
        cls.with_values(algorithm.values())
    if algorithm.purpose not in (None, *typing.get_args(Purpose)):
        raise BigsError(
            f'{cls.__name__}.purpose must be "classifier", "regressor" or "unsupervised", not {algorithm.purpose!r}.'
        )
    needed = ["get_cost_gradient", "predict_annotation"]
    methods: tuple[str, ...] = FIVE_METHODS
    if issubclass(cls, LinearCostFunction):
        methods += FORMULAS
        if cls.get_cost_gradient is LinearCostFunction.get_cost_gradient:
            needed = list(FORMULAS)
    for name in methods:
        arguments = list(inspect.signature(getattr(_base(name), name)).parameters)
        wanted = f"{name}({', '.join(arguments)})"
        if name in needed and lacks(algorithm, name):
            defined = [key for key, value in vars(cls).items() if callable(value) and key not in methods]
            near = did_you_mean(name, defined).replace("Did you mean", "Is it misspelt as")
            raise BigsError(f"{cls.__name__} needs the method {wanted}.{near}")
        try:
            inspect.signature(getattr(algorithm, name)).bind(*arguments[1:])
        except TypeError as error:
            raise BigsError(f"{cls.__name__}.{name} must be a method {wanted}: {error}.") from error
    if isinstance(algorithm, LinearCostFunction):
        with blaming(f"{cls.__name__}.get_link()"):
            link = algorithm.get_link()
        if not isinstance(link, str) or link not in LINKS:
            raise BigsError(
                f'{cls.__name__}.get_link must return "identity", "log" or "logit", not {link!r}.'
            )


def _base(method: str) -> type[SgdAlgorithm]:
    return SgdAlgorithm if method in FIVE_METHODS else LinearCostFunction
