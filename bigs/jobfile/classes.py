"""The classes that a job names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bigs.custom.inspection import check_class
from bigs.errors import BigsError, did_you_mean
from bigs.jobfile.user_modules import UserModules
from bigs.modules import validation
from bigs.modules.learning import online
from bigs.modules.learning.learner import Process
from bigs.modules.learning.sgd import Sgd, SgdAlgorithm, SgdCostEvaluator, SgdPredict, functions
from bigs.modules.validation import Validation
from bigs.parameters import Configurable, Entry

C = TypeVar("C", bound=Configurable)


_SGD = "bigs.modules.learning.sgd"
_PACKAGES = {
    _SGD: {"process": ["Sgd"], "evaluators": ["SgdPredict", "SgdCostEvaluator"]},
    f"{_SGD}.functions": {"linear": functions.__all__, "kmeans": ["KmeansCostFunction"]},
    "bigs.modules.learning.online": {"processes": online.__all__},
    "bigs.modules.validation": {"methods": validation.__all__},
}
_PATHS = {
    f"{prefix}.{name}"
    for package, modules in _PACKAGES.items()
    for module, names in modules.items()
    for prefix in (package, f"{package}.{module}")
    for name in names
}
"""The long names of the built-in classes. Job files rely on them, wherever the classes come to be defined."""


def _exported(package: Any) -> dict[str, Any]:
    return {name: getattr(package, name) for name in package.__all__}


PROCESSES: dict[str, type[Process]] = {
    "Sgd": Sgd,
    "SgdPredict": SgdPredict,
    "SgdCostEvaluator": SgdCostEvaluator,
    **_exported(online),
}
COST_FUNCTIONS: dict[str, type[SgdAlgorithm]] = _exported(functions)
VALIDATIONS: dict[str, type[Validation]] = _exported(validation)


def simple_name(name: str) -> str:
    return name.rpartition(".")[2]


@dataclass(frozen=True)
class Family(Generic[C]):
    """The classes that one key can name."""

    noun: str
    base: type[C]
    base_name: str
    """How users are told to import it."""
    built_in: Mapping[str, type[C]]

    def short(self, name: str) -> str:
        """A built-in class's simple name, however it is written. Any other name stays as it is."""
        return simple_name(name) if name in _PATHS and simple_name(name) in self.built_in else name

    def find(self, entry: Entry, modules: UserModules) -> type[C]:
        name = self.short(entry.text)
        if name in self.built_in:
            return self.built_in[name]
        parts = name.split(".")
        if len(parts) == 1 or parts[0] == "bigs" or not all(part.isidentifier() for part in parts):
            raise entry.error(f'there is no {self.noun} "{name}".{self._hint(name)}')
        try:
            return self.class_in(modules.load(".".join(parts[:-1])), name)
        except BigsError as error:
            raise entry.error(str(error)) from error

    def class_in(self, module: Any, name: str) -> type[C]:
        cls, place = getattr(module, simple_name(name), None), getattr(module, "__file__", None)
        if cls is None:
            hint = did_you_mean(
                simple_name(name), [k for k, v in vars(module).items() if isinstance(v, type)]
            )
            raise BigsError(f'{place or name.rpartition(".")[0]} has no class "{simple_name(name)}".{hint}')
        if not isinstance(cls, type) or not issubclass(cls, self.base):
            raise BigsError(f"{name} is no {self.noun}: it must extend {self.base_name}.")
        if issubclass(cls, SgdAlgorithm):
            check_class(cls)
        return cls

    def _hint(self, name: str) -> str:
        last = simple_name(name).lower()
        begun = [known for known in self.built_in if last and known.lower().startswith(last)]
        nearest = did_you_mean(begun[0] if begun else last, self.built_in)
        return nearest or f" Built in are {', '.join(self.built_in)}. Name your own as module.Class."


PROCESS = Family("process", Process, "one of the built-in processes", PROCESSES)
COST_FUNCTION = Family("cost function", SgdAlgorithm, f"{_SGD}.SgdAlgorithm", COST_FUNCTIONS)
VALIDATION = Family("validation", Validation, "bigs.modules.validation.Validation", VALIDATIONS)
