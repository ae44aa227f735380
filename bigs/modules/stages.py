"""A checked job, as the pipeline takes it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from bigs.model.trained import TrainedModel
from bigs.modules.validation.methods import Validation
from bigs.parameters import Configurable

if TYPE_CHECKING:
    from bigs.modules.learning.sgd.algorithm import SgdAlgorithm


class Process(Configurable):
    """What `stage.NN.proc` names."""

    other_prefixes: ClassVar[tuple[str, ...]] = ()
    """Beside its simple name, what may stand before its keys."""

    def check(self, algorithm: "SgdAlgorithm | None") -> None:
        """Raise a `SettingError` if the values, each valid by itself, cannot go together."""

    def in_force(self, algorithm: "SgdAlgorithm | None") -> dict[str, Any]:
        """Every key's value, with the defaults that depend on other keys filled in."""
        return self.values()


@dataclass(frozen=True, eq=False)
class Setting:
    number: int
    values: dict[str, Any]
    """The swept keys, such as `Sgd.stepSize`."""
    process: Process
    algorithm: "SgdAlgorithm | None" = None
    """What a learner's `costFunction` names, with its parameters set."""
    error: str | None = None
    """Why the setting is invalid."""


@dataclass(frozen=True, eq=False)
class Stage:
    number: int
    settings: tuple[Setting, ...]
    """Only a learner has more than one."""
    table: str
    output_table: str | None = None
    validation: Validation | None = None
    metric: str | None = None
    model: TrainedModel | None = None
    """From the file that `initialModel` or `model` names."""
    algorithm_for: "Callable[[TrainedModel], SgdAlgorithm] | None" = None
    """For a stage that uses a model: the model's cost function, with the stage's own keys over it."""

    @property
    def process(self) -> Process:
        return self.settings[0].process
