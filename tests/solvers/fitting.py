"""Run jobs on arrays, with no store: a job's keys in, its models and reports out.

fitted = fit(x, y, partitions=3, costFunction="HingeCostFunction", stepSize=0.1)
fitted.parameters, fitted.report, fitted.setting["costs"]
"""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bigs import Model
from bigs.api.arguments import entries_of, overrides_of
from bigs.engine.in_memory import run_in_memory
from bigs.jobfile import load_job, open_program, single_stage_job
from bigs.model.file import from_bytes
from bigs.readers import InMemory, TableReader
from bigs.table.table import Table
from bigs.training.results import PREDICTIONS, REPORT, model_name, unpack_predictions, unpack_report


@dataclass(frozen=True)
class Data:
    table: Table
    blocks: list


def table(x, y=None, partitions=1, *, block_rows=None, **parser_keys):
    """From an array, a sparse matrix, a frame or a file's Path. Rows keep their order unless `shuffle=True`."""
    in_memory = not isinstance(x, Path)
    defaults = {"shuffle": False} | ({"label": "none"} if in_memory and y is None else {})
    reader = TableReader(InMemory(x, y) if in_memory else x, entries_of(defaults | parser_keys))
    blocks = list(reader.blocks())
    if block_rows:
        blocks = [
            b.slice(at, min(at + block_rows, len(b))) for b in blocks for at in range(0, len(b), block_rows)
        ]
    sizes, nbytes = tuple(map(len, blocks)), sum(block.nbytes for block in blocks)
    return Data(Table("rows", reader.schema, partitions, (sizes,), nbytes, reader.shuffled), blocks)


@dataclass(frozen=True)
class Result:
    """What one stage left. `notes` and `rounds` are those of its whole job."""

    outputs: dict
    notes: list[str]
    rounds: int

    @property
    def report(self):
        return unpack_report(self.outputs[REPORT])

    @property
    def setting(self):
        """The best setting's part of the report."""
        return self.report["settings"][self.report["best"] - 1]

    def model_of(self, setting):
        return from_bytes(b"".join(self.outputs[model_name(setting)]), "the model")

    @property
    def model(self):
        return self.model_of(self.report["best"])

    @property
    def parameters(self):
        return self.model.parameters()

    @property
    def public(self):
        """As a `bigs.Model`, which predicts from arrays."""
        return Model(self.model)

    @property
    def predictions(self):
        """Of an SgdPredict stage, in the order of import."""
        parts = [
            unpack_predictions(part) for name, part in self.outputs.items() if name.startswith(PREDICTIONS)
        ]
        numbers, values = map(np.concatenate, zip(*parts, strict=True))
        return values[np.argsort(numbers)]

    def mean(self, metric):
        return self.setting["metrics"][metric]["mean"]


def fit(x, y=None, *, partitions=1, block_rows=None, threads=1, **keys):
    """One stage, Sgd unless `proc` is given, with keys as `bigs train` takes them. A list is a sweep.

    `x` may be a `table`. `initialModel` and `model` may be a `Result`, whose model is then used.
    """
    data = x if isinstance(x, Data) else table(x, y, partitions, block_rows=block_rows)
    with TemporaryDirectory() as folder:
        for key, value in keys.items():
            if isinstance(value, Result):
                keys[key] = str(Path(folder, key))
                value.public.save(keys[key])
        job = single_stage_job("test", entries_of(keys), {"proc": "Sgd", "input.table": "rows"})
        return _run(job, {"rows": data}, threads)[1]


def run(job, **tables):
    """The results by stage of a job file's Path, or of a dict of whole keys, on the named `table`s."""
    loaded = load_job(None, overrides_of(job)) if isinstance(job, dict) else load_job(job)
    return _run(loaded, tables, 1)


def _run(job, named, threads):
    tables = {name: replace(data.table, name=name) for name, data in named.items()}
    program, notes, rounds = open_program(job.pin(tables), tables), list(job.warnings), []

    def listen(step):
        notes.extend(step.notes)
        rounds.append(step.progress)

    outputs = run_in_memory(
        program, {name: (tables[name], named[name].blocks) for name in tables}, threads, listen
    )
    return {
        stage: Result(
            {name: part for (at, name), part in outputs.items() if at == stage}, notes, len(rounds) - 1
        )
        for stage in job.stage_numbers
    }
