"""The cost function by which a trained model is used. A model's own text never causes an import."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bigs.errors import BigsError
from bigs.jobfile.classes import COST_FUNCTION, COST_FUNCTIONS, simple_name
from bigs.jobfile.sources import gather, is_package
from bigs.jobfile.user_modules import import_sources
from bigs.model.trained import TrainedModel
from bigs.modules.learning.sgd import SgdAlgorithm
from bigs.parameters import REQUIRED


def same_class(name: str, other: str) -> bool:
    """A user's class stays the same when its file is moved or renamed."""
    return simple_name(name) == simple_name(other) and ("." in name) == ("." in other)


@dataclass(frozen=True)
class Inheritance:
    classes: Mapping[str, type[SgdAlgorithm]]
    """Those that the model may have, or the one that the stage names."""
    named: str | None = None
    own_values: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    """By cost function, the keys that the stage gives itself."""

    def __call__(self, model: TrainedModel) -> SgdAlgorithm:
        name = self.named or model.cost_function
        cls = self.classes[name]
        inherited = model.cost_parameters if same_class(name, model.cost_function) else {}
        for key in inherited.keys() - cls.parameters().keys():
            raise BigsError(
                f'the model was trained with the parameter "{key}", which {name} does not have. '
                "Use the class as it was then."
            )
        values = {key: tuple(value) if isinstance(value, list) else value for key, value in inherited.items()}
        algorithm = cls.with_values(values | self.own_values.get(name, {}))
        for key, value in algorithm.values().items():
            if value is REQUIRED:
                raise BigsError(f"the model has no value for {simple_name(name)}.{key}. Give that key.")
        return algorithm


def algorithm_of(model: TrainedModel, code: Path | None) -> SgdAlgorithm:
    """The model's cost function. A user's class is taken from the file `code`, and from nowhere else."""
    name = model.cost_function
    if name in COST_FUNCTIONS:
        return Inheritance(COST_FUNCTIONS)(model)
    if "." not in name:
        raise BigsError(
            f'The model\'s cost function, "{name}", is not in this version of bigs. Upgrade bigs.'
        )
    if code is None:
        raise BigsError(
            f"The model was trained with the class {name}, and a model file holds no code. "
            "Pass the Python file of that class with --code FILE."
        )
    path = code.absolute()
    stem = path.parent if is_package(path) else path.with_suffix("")
    parts = tuple(name.split(".")[:-1])
    if stem.parts[-len(parts) :] != parts:
        parts = (stem.name.replace(".", "_"),)
    module_name = ".".join(parts)
    module = import_sources(gather(stem.parents[len(parts) - 1], module_name, path), module_name)
    return Inheritance({name: COST_FUNCTION.class_in(module, name)})(model)
