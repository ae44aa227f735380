"""What a user's class must have, checked when its job is loaded."""

import dis
import inspect
import typing

from bigs.errors import BigsError, did_you_mean
from bigs.model.target import Purpose
from bigs.modules.learning.sgd.algorithm import FIVE_METHODS, LinearCostFunction, SgdAlgorithm, lacks
from bigs.modules.learning.sgd.users.faults import blaming


def check_class(cls: type[SgdAlgorithm]) -> None:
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
        methods += ("loss", "derivative")
        if cls.get_cost_gradient is LinearCostFunction.get_cost_gradient:
            needed = ["loss", "derivative"]
    for name in methods:
        arguments = list(inspect.signature(getattr(_base(name), name)).parameters)
        wanted = f"{name}({', '.join(arguments)})"
        if name in needed and lacks(algorithm, name):
            own = [key for key, value in vars(cls).items() if callable(value) and key not in methods]
            near = did_you_mean(name, own).replace("Did you mean", "Is it misspelt as")
            raise BigsError(f"{cls.__name__} needs the method {wanted}.{near}")
        try:
            inspect.signature(getattr(algorithm, name)).bind(*arguments[1:])
        except TypeError as error:
            raise BigsError(f"{cls.__name__}.{name} must be a method {wanted}: {error}.") from error


def _base(method: str) -> type[SgdAlgorithm]:
    return SgdAlgorithm if method in FIVE_METHODS else LinearCostFunction


def check_nothing_is_remembered(before: SgdAlgorithm, after: SgdAlgorithm) -> None:
    """What `get_initial_parameters` stores in `self` would reach neither other workers nor the model file."""
    cls = type(before)
    changed = {name for name, value in vars(after).items() if value is not getattr(before, name, before)}
    for name, function in inspect.getmembers(cls, inspect.isfunction):
        if function in (cls.get_initial_parameters, cls.__init__) or function.__module__.startswith("bigs."):
            continue
        loaded = {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_ATTR"}
        for attribute in sorted(changed & loaded):
            raise BigsError(
                f"{cls.__name__}.get_initial_parameters sets self.{attribute} and {name} reads it, but only w "
                "reaches the workers and the model. Work it out from x and w, or keep it in w."
            )
