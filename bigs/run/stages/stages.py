"""A checked stage, and what the pipeline asks of it: a round of scans at a time, and a report at the end."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from bigs.data.table import Table
from bigs.fit.scans import Scan, View
from bigs.model.stage_report import StageReport
from bigs.model.trained import TrainedModel
from bigs.modules.learning.learner import Process
from bigs.modules.validation import Validation
from bigs.protocol import Output, Payload
from bigs.run.stages.results import REPORT, pack_report

if TYPE_CHECKING:
    from bigs.fit.cost_function import SgdAlgorithm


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

    @cached_property
    def in_force(self) -> dict[str, Any]:
        return self.process.in_force(self.algorithm)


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


@dataclass
class Round:
    state: Any
    """None once the stage has ended."""
    model: TrainedModel | None = None
    """At the end, the model for later stages."""
    outputs: list[Output] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Each goes on from "Stage 1 "."""
    remarks: list[str] = field(default_factory=list)
    """Whole sentences."""
    progress: dict[str, Any] = field(default_factory=dict)
    works: list[tuple[int, list[Scan]]] = field(default_factory=list)
    """A number of partitions, and the scans that each of their tasks runs."""
    places: list[list[tuple[int, int]]] = field(default_factory=list)
    """For each call of `ask`, where its scans are in `works`."""
    _works: dict[Hashable, int] = field(default_factory=dict)
    _scans: dict[tuple[int, type[Scan], Hashable], int] = field(default_factory=dict)

    def ask(self, scans: Sequence[Scan], partitions: int, group: Hashable = None) -> None:
        """The next step gets `results[call][scan][partition]`. A group's scans share their tasks."""
        work = self._works.setdefault((group, partitions), len(self.works))
        if work == len(self.works):
            self.works.append((partitions, []))
        own = self.works[work][1]
        self.places.append([])
        for scan in scans:
            place = self._scans.setdefault((work, type(scan), scan.identity()), len(own))
            if place == len(own):
                own.append(scan)
            self.places[-1].append((work, place))


class StageRunner:
    view: View
    """The columns and target of the stage's model."""
    shared: list[object]
    """What every worker builds for itself, and so need not travel."""

    def __init__(self, stage: Stage, table: Table) -> None:
        self.stage, self.table = stage, table

    def step(self, state: Any, results: list[list[list[Any]]], earlier: TrainedModel | None) -> Round:
        """The first call has no state. `earlier` is the model of the stage before."""
        raise NotImplementedError

    def output(self, name: str, content: Payload) -> Output:
        return Output(self.stage.number, name, self.stage.output_table, content)

    def ended(self, round_: Round, model: TrainedModel, **fields: Any) -> Round:
        report = {
            "stage": self.stage.number,
            "process": type(self.stage.process).__name__,
            "table": self.table.name,
            "rows": self.table.rows,
            "purpose": model.target.purpose,
            "classes": list(model.target.classes) or None,
        }
        round_.outputs.append(self.output(REPORT, pack_report(cast(StageReport, report | fields))))
        round_.state, round_.model = None, model
        return round_
