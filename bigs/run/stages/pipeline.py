"""A job's stages, in order, as the `Program` that the engine runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bigs.data.table import Table
from bigs.errors import BigsError
from bigs.fit.packing import Handover, Serializer
from bigs.fit.scans import PartitionReader, TableAccess, run_together
from bigs.modules.learning.learner import Learner
from bigs.protocol import Output, Partition, Payload, Step, TaskResult, Work
from bigs.run.stages.evaluation import EvaluationStage
from bigs.run.stages.stages import Stage, StageRunner
from bigs.run.stages.trainer import TrainingStage


class Pipeline:
    """Building it checks the stages against their tables."""

    def __init__(self, stages: Sequence[Stage], tables: Mapping[str, Table], in_memory: bool = False) -> None:
        """`in_memory` is for an engine that keeps every payload in this process, and takes no step twice."""
        self._in_memory = in_memory
        self._runners: list[StageRunner] = []
        for stage in stages:
            table, earlier = tables[stage.table], self._runners[-1].view if self._runners else None
            try:
                is_learner = isinstance(stage.process, Learner)
                runner = TrainingStage(stage, table) if is_learner else EvaluationStage(stage, table, earlier)
            except BigsError as error:
                raise BigsError(f"stage {stage.number}: {error}") from error
            self._runners.append(runner)
        self._access = {name: TableAccess(table) for name, table in tables.items()}
        shared = [item for runner in self._runners for item in runner.shared if item is not None]
        packer = Handover if in_memory else Serializer
        schemas = [tables[name].schema for name in sorted(tables)]
        named = [column for schema in schemas for column in schema.columns if column.names]
        self._packer = packer([*schemas, *named, *shared])

    @np.errstate(all="ignore")  # overflow is looked for where it matters, and reported as divergence
    def step(self, state: Payload | None, results: Sequence[Sequence[Payload]]) -> Step:
        unpack, pack = self._packer.unpack, self._packer.pack
        at, model, own, places = (0, None, None, []) if state is None else unpack(state)
        by_work = [[unpack(part) for part in work] for work in results]
        answers = [[[part[scan] for part in by_work[work]] for work, scan in asked] for asked in places]
        outputs: list[Output] = []
        notes: list[str] = []
        while at < len(self._runners):
            runner = self._runners[at]
            round_, number = runner.step(own, answers, model), runner.stage.number
            # A store gets its bytes here, and not while it holds a transaction.
            outputs += [
                out if self._in_memory else replace(out, content=list(out.content)) for out in round_.outputs
            ]
            notes += [*round_.remarks, *(f"Stage {number} {note}" for note in round_.notes)]
            if round_.state is not None:
                table = runner.table.name
                works = [Work(table, partitions, pack((table, scans))) for partitions, scans in round_.works]
                label = f"stage {number}, {round_.progress['label']}"
                progress = round_.progress | {"stage": number, "label": label}
                state = pack((at, model, round_.state, round_.places))
                return Step(state, works, outputs, list(dict.fromkeys(notes)), progress)
            at, model, own, answers = at + 1, round_.model, None, []
        return Step(None, (), outputs, list(dict.fromkeys(notes)), {"fraction": 1.0, "label": "done"})

    @np.errstate(all="ignore")
    def run(self, request: Payload, partition: Partition) -> TaskResult:
        table, scans = self._packer.unpack(request)
        source = PartitionReader(self._access[table], partition)
        return TaskResult(self._packer.pack(run_together(scans, source)), source.outputs)
