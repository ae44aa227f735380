"""The classes that a job names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from bigs.errors import BigsError, did_you_mean
from bigs.jobfile.user_modules import UserModules
from bigs.modules import validation
from bigs.modules.learning import online
from bigs.modules.learning.sgd import Sgd, SgdAlgorithm, SgdCostEvaluator, SgdPredict, functions
from bigs.modules.learning.sgd.users.requirements import check_class
from bigs.modules.stages import Process
from bigs.modules.validation.methods import Validation
from bigs.parameters import Configurable, Entry

C = TypeVar("C", bound=Configurable)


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


def _import_path(cls: type) -> str:
    return f"{cls.__module__.rpartition('.')[0]}.{cls.__name__}"


@dataclass(frozen=True)
class Family(Generic[C]):
    """The classes that one key can name."""

    noun: str
    base: type[C]
    built_in: Mapping[str, type[C]]

    def short(self, name: str) -> str:
        """A built-in class's simple name, however it is written. Any other name stays as it is."""
        cls = self.built_in.get(simple_name(name))
        return (
            cls.__name__ if cls and name in (_import_path(cls), f"{cls.__module__}.{cls.__name__}") else name
        )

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
            raise BigsError(f"{name} is no {self.noun}: it must extend {_import_path(self.base)}.")
        if issubclass(cls, SgdAlgorithm):
            check_class(cls)
        return cls

    def _hint(self, name: str) -> str:
        last = simple_name(name).lower()
        begun = [known for known in self.built_in if last and known.lower().startswith(last)]
        nearest = did_you_mean(begun[0] if begun else last, self.built_in)
        return nearest or f" Built in are {', '.join(self.built_in)}. Name your own as module.Class."


PROCESS = Family("process", Process, PROCESSES)
COST_FUNCTION = Family("cost function", SgdAlgorithm, COST_FUNCTIONS)
VALIDATION = Family("validation", Validation, VALIDATIONS)
