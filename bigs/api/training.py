"""From data to a model in one call: in memory, or through a store."""

import functools
import itertools
import re
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bigs.api import drafts, files
from bigs.api.arguments import FilePath, Keys, bytes_of, entries_of, source_of
from bigs.api.automatic import automatic_job_keys, automatic_parser_entries, said_in_keys
from bigs.api.in_memory import fit_in_memory, loaded_table
from bigs.api.model import Model
from bigs.data.products import margins
from bigs.data.readers import InMemory, ParserOptions, Source, TableReader
from bigs.data.readers.report import for_a_regressor
from bigs.data.readers.sources import source_name
from bigs.data.records import Records
from bigs.data.schema import Label
from bigs.data.table import Table
from bigs.errors import BigsError, did_you_mean
from bigs.modules.learning.learner import Learner
from bigs.parameters import Configurable, Entry, spell_value
from bigs.progress import current_progress
from bigs.protocol import Step
from bigs.report.summary import summary_of
from bigs.run.engine.machine import default_memory, one_blas_thread
from bigs.run.engine.options import WorkerOptions
from bigs.run.jobfile import COST_FUNCTIONS, PROCESSES, VALIDATIONS, Job, is_declared, single_stage_job
from bigs.run.jobfile.keys import STAGE_KEYS
from bigs.run.jobfile.user_modules import module_file

HOLDOUT_ROWS = 100_000
_CLASSIFIER, _REGRESSOR = "LogRegressionCostFunction", "SquaredCostFunction"
_AS_A_NUMBER = "To predict a number, add: --set labelType=number"
_ARGUMENTS = {"auto": "True", "threads": "N", "memory": "SIZE", "store": "FILE"}
# Any other parser key gives way to a class that declares it, so that adding one breaks nobody's class.
_RESERVED_PARSER_KEYS = (
    "parser", "label", "labelType", "renameLabels", "columns", "ignore", "categorical", "text", "separator",
    "decimal", "quote", "header", "skipRows", "missing", "dateFormat", "encoding", "shuffle", "seed",
)  # fmt: skip


def train(
    data: Any,
    labels: Any = None,
    *,
    label: str | int | None = None,
    keys: Keys = (),
    auto: bool = False,
    store: FilePath | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Model:
    """Train and validate a model on a file, a folder, an array, a sparse matrix or a data frame.

    The label is the column `label`, else `labels`, else the last column. `keys` are parser keys, and job keys
    without their `stage.NN.` prefix. With `store`, the table and the job are left in that file. `auto`
    adds the keys that make the best model with no help, which `keys` override.
    """
    source, options = source_of(data, labels), WorkerOptions(threads, bytes_of(memory))
    train_keys = TrainKeys(entries_of(keys, label), auto)
    train_keys.check()
    reads = [*([source] if isinstance(source, Path) else []), *files_named_in(keys)]
    files.check_outputs(reads=reads, store=store)
    drafts.remove_abandoned(Path(tempfile.gettempdir()))
    model = _trained(source, train_keys, store, options)
    initial = initial_model(keys)
    return model._made_from([*(path for path in reads if path != initial), *files.store_files(store)])


def initial_model(keys: Keys) -> Path | None:
    named = [entry.text for entry in entries_of(keys) if entry.key.rpartition(".")[2] == "initialModel"]
    return Path(named[-1]) if named else None


def files_named_in(keys: Keys) -> list[Path]:
    """The model to go on from, and the modules of users' classes."""
    modules = [name for entry in entries_of(keys) for name in re.findall(r"(\w[\w.]*)\.\w+", entry.text)]
    return list(filter(None, [initial_model(keys), *(module_file(Path(), name) for name in modules)]))


def _trained(
    source: Source, train_keys: "TrainKeys", store: FilePath | None, options: WorkerOptions
) -> Model:
    name, progress = _table_name(source), current_progress.get()
    budget = default_memory() if options.memory is None else options.memory
    if store is not None:
        scratch, budget = Path(store).resolve().parent, 0
    elif isinstance(source, InMemory):
        scratch, budget = None, sys.maxsize
    else:
        scratch = Path(tempfile.gettempdir())
    reader = TableReader(
        source, train_keys.parser_entries, scratch=scratch, memory=budget, on_progress=progress.show_bytes
    )
    with closing(_blocks(reader, train_keys)) as blocks:
        if store is not None:
            return _train_in_store(Path(store), name, reader, blocks, train_keys, options, is_kept=True)
        held: deque[Records] = deque()
        with _loading_kernels():
            for block in blocks:
                held.append(block)
                if reader.nbytes > budget:
                    break
        if reader.nbytes <= budget:
            limit = budget if options.memory is None else options.memory
            return _train_in_memory(name, reader, list(held), train_keys, options.threads, limit)
        progress.info(
            f"The rows outgrow --memory, which is {budget:,} bytes, and go through a temporary store."
        )
        # The blocks that are held are let go as they are stored.
        every_block = itertools.chain((held.popleft() for _ in range(len(held))), blocks)
        with drafts.scratch_folder(Path(tempfile.gettempdir()), hidden=False) as folder:
            path = folder / "bigs.db"
            return _train_in_store(path, name, reader, every_block, train_keys, options, is_kept=False)


class TrainKeys:
    """Divides `train`'s keys into parser keys and job keys, and fills in the job keys that are left out."""

    def __init__(self, entries: Sequence[Entry], auto: bool = False) -> None:
        self._is_automatic = auto
        self.parser_entries: list[Entry] = []
        self.job_entries: list[Entry] = []
        for entry in entries:
            is_parsers = _is_parser_key(entry, entries)
            if is_parsers:
                self.parser_entries.append(replace(entry, key=entry.key.removeprefix("parser.")))
            if not is_parsers or entry.key == "seed":
                self.job_entries.append(entry)
        self._given = {entry.key.rpartition(".")[2]: entry for entry in self.job_entries}
        if auto:
            self.parser_entries = automatic_parser_entries(self.parser_entries)
        self._process = self._given["proc"].text.rpartition(".")[2] if "proc" in self._given else "Sgd"

    def check(self) -> None:
        """Refuse, before the data is read, keys that would be wrong whatever its label."""
        ParserOptions.configured(self.parser_entries)
        for entry in self.job_entries:
            if entry.key in ("input.table", "output.table"):
                raise entry.error(f"train names its own table, so leave {entry.key} out.")
        if self._process in PROCESSES and not issubclass(PROCESSES[self._process], Learner):
            raise self._given["proc"].error(f"{self._process} does not train. Use predict or evaluate.")
        errors = []
        for cost_function in ["auto"] if self._is_automatic else [_CLASSIFIER, _REGRESSOR]:
            try:
                self._job("train", "t", 0, cost_function)
                return
            except BigsError as error:
                errors.append(error)
        for entry in self.job_entries:
            if f'unknown key "{entry.key}"' in str(errors[0]) and (hint := _hint(entry.key)):
                raise entry.error(f'unknown key "{entry.key}".{hint}')
        # Which of the two it will be depends on the label, which is not read yet.
        is_chosen = "costFunction" in self._given or any(
            _CLASSIFIER in entry.key for entry in self.job_entries
        )
        raise errors[0] if is_chosen else BigsError(str(errors[0]).replace(f"{_CLASSIFIER}.", ""))

    def job(self, name: str, table: Table) -> Job:
        if not self._is_automatic:
            return self._job(name, table.name, table.rows, self._cost_function(table))
        label = table.schema.label
        job = self._job(name, table.name, table.rows, "auto" if label else self._cost_function(table))
        keys = automatic_job_keys(job.stages()[0], table, self._given)
        said = said_in_keys(self.parser_entries, keys, table.schema)
        if label and _may_be_a_number(label) and self._process == "Sgd" and "costFunction" not in self._given:
            is_class = not table.schema.roles.exposure
            said += f'\nThe label "{label.name}" is taken as classes. {_AS_A_NUMBER}' * is_class
        current_progress.get().info(said)
        return self._job(name, table.name, table.rows, "auto", keys)

    def names_only_regressors(self) -> bool:
        """A user's class is not loaded yet, so its purpose is unknown."""
        if self._process != "Sgd" or "costFunction" not in self._given:
            return self._is_automatic and any(entry.key == "exposure" for entry in self.parser_entries)
        (keys,) = self._job("train", "t", 0, _REGRESSOR).keys_in_force().values()
        names = spell_value(keys["Sgd.costFunction"]).split(", ")
        return all(name in COST_FUNCTIONS and COST_FUNCTIONS[name].purpose == "regressor" for name in names)

    def _cost_function(self, table: Table) -> str:
        """The default for this table's label. The user is told of it, if it is used."""
        label = table.schema.label
        if self._process != "Sgd" or "costFunction" in self._given:
            return _CLASSIFIER
        if label is None:
            raise BigsError(
                f"{table.name} was read with no label, so it can only be clustered. Name the label with --label, "
                "or add: --set proc=OnlineKmeans --set numberOfCentroids=auto"
            )
        cost_function, name = (
            (_CLASSIFIER, "logistic regression") if label.is_class else (_REGRESSOR, "least squares")
        )
        kind = "a class" if label.is_class else "a number"
        sentence = f'The label "{label.name}" is {kind}, so this is {name} ({cost_function}).'
        if _may_be_a_number(label):
            sentence += f" {_AS_A_NUMBER}"
        if table.schema.indices is None:
            sentence += "\nFor a more accurate model, with curves and pairs, add: --auto"
        current_progress.get().info(sentence)
        return cost_function

    def _job(self, name: str, table: str, rows: int, cost_function: str, more: Mapping[str, str] = {}) -> Job:
        defaults = {"proc": "Sgd", "Sgd.costFunction": cost_function, "validation": self._validation(rows)}
        return single_stage_job(name, self.job_entries, {**defaults, **more, "input.table": table})

    def _validation(self, rows: int) -> str:
        """By the size of the table, unless the keys given belong to another validation."""
        fields = (item for cls in VALIDATIONS.values() for item in cls.parameters().items())
        keys = {key for key, field in fields if key in self._given and not field.gives_way}
        named = [name for entry in self.job_entries if (name := entry.key.partition(".")[0]) in VALIDATIONS]
        by_size = "Holdout" if rows >= HOLDOUT_ROWS else "CrossValidation"
        candidates = (*named, by_size, "CrossValidation", "Holdout", "Bootstrapping")
        return next((name for name in candidates if keys <= VALIDATIONS[name].parameters().keys()), by_size)


def _may_be_a_number(label: Label) -> bool:
    return label.is_class and label.is_numeric and len(label.values) > 2


def _blocks(reader: TableReader, train_keys: TrainKeys) -> Generator[Records, None, None]:
    """The reader takes a label of a few counts for classes, and only the job's keys say otherwise."""
    yield from reader.blocks()
    label = reader.schema.label
    if label and label.is_class and label.is_numeric and train_keys.names_only_regressors():
        reader.report, reader.warnings = for_a_regressor(label, reader.report, reader.warnings)


def _is_parser_key(entry: Entry, entries: Sequence[Entry]) -> bool:
    if entry.key.startswith("parser.") or entry.key in _RESERVED_PARSER_KEYS:
        return True
    if entry.key not in ParserOptions.parameters():
        return False
    return not is_declared(entry, "train", [Entry("proc", "Sgd", "train"), *entries])


def _hint(key: str) -> str:
    """For a key without its class: what it belongs to, or how it is spelled."""
    if key in _ARGUMENTS:
        return f" It is the option --{key}, or in Python the argument {key}={_ARGUMENTS[key]}."
    families: dict[str, Mapping[str, type[Configurable]]]
    families = {"proc": PROCESSES, "costFunction": COST_FUNCTIONS, "validation": VALIDATIONS}
    classes = {f"{kind}={name}": cls for kind, family in families.items() for name, cls in family.items()}
    if owners := [choice for choice, cls in classes.items() if key in cls.parameters()]:
        return f" It goes with --set {' or '.join(owners[:3])}."
    known = [*STAGE_KEYS, *ParserOptions.parameters()]
    known += [name for cls in classes.values() for name in cls.parameters()]
    return "" if "." in key else did_you_mean(key, known)


def _train_in_memory(
    name: str,
    reader: TableReader,
    blocks: list[Records],
    train_keys: TrainKeys,
    threads: int | None,
    memory: int,
) -> Model:
    progress = current_progress.get()
    notes: list[str] = []

    def note(texts: Sequence[str]) -> None:
        for text in texts:
            if text not in notes:
                notes.append(text)
                progress.warn(text)

    def on_step(step: Step) -> None:
        note(step.notes)
        progress.show_job(None, step.progress.get("label", ""), step.progress.get("fraction"))

    loaded = loaded_table(name, reader.schema, blocks, shuffled=reader.shuffled)
    progress.end()
    progress.info("\n".join(reader.report))
    note(reader.warnings)

    job = train_keys.job(name, loaded.table)
    note(job.warnings)
    (stage,) = fit_in_memory(job, [loaded], threads, on_step, memory=memory).values()
    progress.end()
    return Model(stage.model, summary=summary_of(None, name, [stage.report]))


def _train_in_store(
    path: Path,
    stem: str,
    reader: TableReader,
    blocks: Iterable[Records],
    train_keys: TrainKeys,
    options: WorkerOptions,
    *,
    is_kept: bool,
) -> Model:
    # Imported here, so that training in memory never loads SQLAlchemy.
    from bigs.api import jobs, tables
    from bigs.api.results import Results
    from bigs.run.store import StoreFile

    progress = current_progress.get()
    with StoreFile(path, create=True, on_wait=progress.warn) as store:
        taken = {table.name for table in store.tables.list()} | store.outputs.tables().keys()
        name = next(name for n in itertools.count(1) if (name := stem + f"-{n}" * (n > 1)) not in taken)
        with _loading_kernels(), store.tables.importing(name, "new") as writer:
            imported = tables.write_table(writer, reader, blocks, "auto")
        progress.info("\n".join(imported["reading"]))
        job = jobs.add(store, train_keys.job(stem, store.tables.get(name)))
        if is_kept:
            progress.info(f'This is job {job} on table "{name}" in {path}.')
        jobs.run(store, job, options)
        results = Results(store, job)
        summary = summary_of(job if is_kept else None, results.record.name, results.reports())
        return Model(results.model(results.last_training_stage()), summary=summary)


def _table_name(source: Source) -> str:
    name = Path(source_name(source)).name.strip()
    return "".join(character if character.isprintable() else "?" for character in name) or "data"


@contextmanager
def _loading_kernels() -> Iterator[None]:
    """Load LLVM and the first kernel while the data is being read. With an empty cache, that compiles it."""
    thread = threading.Thread(target=_load_kernels, name="bigs-kernels")
    thread.start()
    yield
    thread.join()


@functools.cache
def _load_kernels() -> None:
    with one_blas_thread():
        margins(np.zeros((1, 1), np.float32), np.zeros((1, 2)))
