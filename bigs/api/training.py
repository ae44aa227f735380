"""From data to a model in one call: in memory, or through a store."""

import itertools
import re
import sys
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from bigs.api import drafts, files
from bigs.api.arguments import FilePath, Keys, bytes_of, is_matrix, overrides_of, source_of, value_of
from bigs.api.in_memory import fit_in_memory, loaded_table
from bigs.api.model import Model
from bigs.api.train_keys import TrainKeys
from bigs.data.readers import InMemory, Source, TableReader
from bigs.data.readers.report import for_a_regressor
from bigs.data.readers.sources import source_name
from bigs.data.records import Records
from bigs.parameters import Entry
from bigs.progress import current_progress
from bigs.protocol import Step
from bigs.report.summary import summary_of
from bigs.run.engine.machine import default_memory
from bigs.run.engine.options import WorkerOptions
from bigs.run.jobfile.user_modules import module_file


def train(
    data: Any,
    labels: Any = None,
    *,
    label: str | int | None = None,
    keys: Keys = (),
    auto: bool | None = None,
    store: FilePath | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> Model:
    """Train and validate a model on a file, a folder, an array, a sparse matrix or a data frame.

    The label is the column `label`, else `labels`, else the last column. `keys` are parser keys, and job keys
    without their `stage.NN.` prefix. With `store`, the table and the job are left in that file.

    The model is the best that bigs can make, with curves and pairs. `auto=False` gives the plain linear one. So
    do its keys, such as `standardErrors`, and data without named columns, unless `auto` is True.
    """
    source, options = source_of(data, labels), WorkerOptions(threads, bytes_of(memory))
    named = [] if label is None else [Entry("parser.label", value_of(label), "--label")]
    train_keys = TrainKeys([*overrides_of(keys), *named], auto, is_matrix(data))
    reads = [*([source] if isinstance(source, Path) else []), *files_named_in(keys)]
    files.check_outputs(reads=reads, store=store)
    drafts.remove_abandoned(Path(tempfile.gettempdir()))
    model = _trained(source, train_keys, store, options)
    initial = initial_model(keys)
    return model._made_from([*(path for path in reads if path != initial), *files.store_files(store)])


def initial_model(keys: Keys) -> Path | None:
    named = [entry.text for entry in overrides_of(keys) if entry.key.rpartition(".")[2] == "initialModel"]
    return Path(named[-1]) if named else None


def files_named_in(keys: Keys) -> list[Path]:
    """The model to go on from, and the modules of users' classes."""
    modules = [name for entry in overrides_of(keys) for name in re.findall(r"(\w[\w.]*)\.\w+", entry.text)]
    return list(filter(None, [initial_model(keys), *(module_file(Path(), name) for name in modules)]))


def _trained(source: Source, train_keys: TrainKeys, store: FilePath | None, options: WorkerOptions) -> Model:
    name, progress = _table_name(source), current_progress.get()
    budget = default_memory() if options.memory is None else options.memory
    if store is not None:
        scratch, budget = Path(store).resolve().parent, 0
    elif isinstance(source, InMemory):
        scratch, budget = None, sys.maxsize
    else:
        scratch = Path(tempfile.gettempdir())
    reader = TableReader(
        source,
        train_keys.parser_entries,
        if_indexed=train_keys.parser_entries_if_indexed,
        scratch=scratch,
        memory=budget,
        on_progress=progress.show_bytes,
    )
    with closing(_blocks(reader, train_keys)) as blocks:
        if store is not None:
            return _train_in_store(Path(store), name, reader, blocks, train_keys, options, is_kept=True)
        held: deque[Records] = deque()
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


def _blocks(reader: TableReader, train_keys: TrainKeys) -> Generator[Records, None, None]:
    """The reader takes a label of a few counts for classes, and only the job's keys say otherwise."""
    yield from reader.blocks()
    label = reader.schema.label
    if label and label.is_class and label.is_numeric and train_keys.names_only_regressors():
        reader.report, reader.warnings = for_a_regressor(label, reader.report, reader.warnings)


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
    # Imported here, so that training in memory never loads the store.
    from bigs.api import jobs, tables
    from bigs.api.results import Results
    from bigs.run.store import StoreFile

    progress = current_progress.get()
    with StoreFile(path, create=True, on_wait=progress.warn) as store:
        taken = {table.name for table in store.tables.list()} | store.outputs.tables().keys()
        name = next(name for n in itertools.count(1) if (name := stem + f"-{n}" * (n > 1)) not in taken)
        with store.tables.importing(name, "new") as writer:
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
