"""From data to a model in one call: in memory, or through a store."""

import functools
import itertools
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bigs.api.arguments import FilePath, Keys, bytes_of, entries_of, source_of
from bigs.api.choices import Choices
from bigs.api.model import Model
from bigs.api.summary import summary_of
from bigs.engine.in_memory import run_in_memory
from bigs.engine.machine import default_memory, one_blas_thread
from bigs.engine.protocol import Step
from bigs.engine.start import WorkerOptions
from bigs.jobfile import open_program, single_stage_job
from bigs.model.file import from_bytes
from bigs.model.trained import margins
from bigs.progress import current_progress
from bigs.readers import InMemory, Source, TableReader
from bigs.readers.sources import InputFile, file_size, list_files, source_name
from bigs.table.table import Table, automatic_partitions
from bigs.training.results import REPORT, model_name, unpack_report

Defaults = Callable[[Table], Mapping[str, str]]

# Generous bounds on the memory that a byte of a file takes as rows.
_TEXT_GROWTH, _COMPRESSED_GROWTH = 4, 40


def train(
    data: Any,
    labels: Any = None,
    *,
    label: str | int | None = None,
    keys: Keys = (),
    store: FilePath | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Model:
    """Train and validate a model on a file, a folder, an array, a sparse matrix or a data frame.

    The label is the column `label`, else `labels`, else the last column. `keys` are parser keys, and job keys
    without their `stage.NN.` prefix. With `store`, the table and the job are left in that file.
    """
    source, options = source_of(data, labels), WorkerOptions(threads, bytes_of(memory))
    choices, progress = Choices(entries_of(keys, label)), current_progress.get()
    choices.check()

    def defaults(table: Table) -> Mapping[str, str]:
        chosen, sentence = choices.defaults(table)
        if sentence:
            progress.info(sentence)
        return chosen

    if store is not None:
        return _train_in_store(Path(store), source, choices, defaults, options, is_kept=True)
    if not _fits(source, default_memory() if options.memory is None else options.memory):
        with tempfile.TemporaryDirectory(prefix="bigs-") as folder:
            return _train_in_store(Path(folder, "bigs.db"), source, choices, defaults, options, is_kept=False)
    return _train_in_memory(source, choices, defaults, threads)


def _train_in_memory(source: Source, choices: Choices, defaults: Defaults, threads: int | None) -> Model:
    """With the bits that a store would give."""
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

    name = _table_name(source)
    reader = TableReader(source, choices.parser_entries, on_progress=progress.show_bytes)
    with _loading_kernels():
        blocks = list(reader.blocks())
    sizes, nbytes = tuple(map(len, blocks)), sum(block.nbytes for block in blocks)
    partitions = min(automatic_partitions(nbytes), sum(sizes))
    table = Table(name, reader.schema, partitions, (sizes,), nbytes, reader.shuffled)
    progress.end()
    progress.info("\n".join(reader.report))
    note(reader.warnings)

    job = single_stage_job(name, choices.job_entries, {**defaults(table), "input.table": name})
    note(job.warnings)
    (stage,) = job.stage_numbers
    plan = job.pin({name: table})
    outputs = run_in_memory(open_program(plan, {name: table}), {name: (table, blocks)}, threads, on_step)
    progress.end()
    report = unpack_report(outputs[stage, REPORT])
    trained = from_bytes(b"".join(outputs[stage, model_name(report["best"])]), name)
    return Model(trained, summary=summary_of(None, name, [report]))


def _train_in_store(
    path: Path, source: Source, choices: Choices, defaults: Defaults, options: WorkerOptions, *, is_kept: bool
) -> Model:
    from bigs.api.store import Store

    progress, stem = current_progress.get(), _table_name(source)
    with Store(path) as store:
        taken = {table["name"] for table in store.tables()}
        name = next(name for n in itertools.count(1) if (name := stem + f"-{n}" * (n > 1)) not in taken)
        with _loading_kernels():
            imported = store._import(source, name, choices.parser_entries, "auto", False, False)
        progress.info("\n".join(imported["reading"]))
        chosen = defaults(store._storage().tables.get(name))
        job = store._add(single_stage_job(stem, choices.job_entries, {**chosen, "input.table": name}))
        if is_kept:
            progress.info(f'This is job {job} on table "{name}" in {path}.')
        summary = store._run(job, options)
        model = store.model(job)
    model.summary = summary if is_kept else {**summary, "job": None}
    return model


def _table_name(source: Source) -> str:
    name = Path(source_name(source)).name.strip()
    return "".join(character if character.isprintable() else "?" for character in name) or "data"


def _fits(source: Source, budget: int) -> bool:
    if isinstance(source, InMemory):
        return True
    needed = 0
    for path in list_files(Path(source)):
        if (size := file_size(path)) is None:
            return False
        with ExitStack() as stack:
            file = InputFile(path, stack)
        needed += size * (_COMPRESSED_GROWTH if file.is_gzip or file.is_parquet else _TEXT_GROWTH)
    return needed <= budget


@contextmanager
def _loading_kernels() -> Iterator[None]:
    """numba takes a second to load, which reading the data can hide."""
    thread = threading.Thread(target=_load_kernels, name="bigs-kernels")
    thread.start()
    yield
    thread.join()


@functools.cache
def _load_kernels() -> None:
    with one_blas_thread():
        margins(np.zeros((1, 1), np.float32), np.zeros((1, 2)))
