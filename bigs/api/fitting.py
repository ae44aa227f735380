"""Reading data and fitting a model to it: in memory, or through a store."""

import itertools
import sys
import tempfile
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

from bigs.api import drafts
from bigs.api.arguments import FilePath
from bigs.api.in_memory import fit_in_memory, loaded_table
from bigs.api.train_keys import TrainKeys
from bigs.data.readers import InMemory, Source, TableReader
from bigs.data.readers.report import for_a_regressor
from bigs.data.readers.sources import source_name
from bigs.data.records import Records
from bigs.model.trained import TrainedModel
from bigs.progress import current_progress
from bigs.protocol import Step
from bigs.report.summary import Summary, summary_of
from bigs.run.engine.machine import default_memory
from bigs.run.engine.options import WorkerOptions


def fitted(
    source: Source, train_keys: TrainKeys, store: FilePath | None, options: WorkerOptions
) -> tuple[TrainedModel, Summary]:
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
) -> tuple[TrainedModel, Summary]:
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
    return stage.model, summary_of(None, name, [stage.report])


def _train_in_store(
    path: Path,
    stem: str,
    reader: TableReader,
    blocks: Iterable[Records],
    train_keys: TrainKeys,
    options: WorkerOptions,
    *,
    is_kept: bool,
) -> tuple[TrainedModel, Summary]:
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
        return results.model(results.last_training_stage()), summary


def _table_name(source: Source) -> str:
    name = Path(source_name(source)).name.strip()
    return "".join(character if character.isprintable() else "?" for character in name) or "data"
