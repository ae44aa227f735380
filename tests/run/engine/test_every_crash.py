"""Stopping the writer at each transaction in turn leaves a whole store, from which the same bits come."""

import shutil
from contextlib import contextmanager

import pytest

import bigs
from bigs.run.store import StoreFile, processes
from bigs.run.store.database import Database
from tests.run.engine.real_jobs import CURVES, TEXTBOOK, finished, outputs, submitted, write_rows
from tests.run.store.inspection import assert_whole, count


@contextmanager
def crashes(path):
    """Collects the files that a kill would leave just before each commit, and just after the last."""
    copies, commit = [], Database._commit

    def copy():
        folder = path.parent / f"crash-{len(copies)}"
        folder.mkdir()
        for file in path.parent.glob(path.name + "*"):
            shutil.copy(file, folder)
        copies.append(folder / path.name)

    def copy_and_commit(database, driver):
        copy()
        commit(database, driver)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Database, "_commit", copy_and_commit)
        patch.setattr(processes, "_start", lambda process: -100.0)  # Afterwards, this process looks dead.
        yield copies
    copy()


def contents(path):
    """The table, and its rows as a job would read them."""
    with StoreFile(path, create=False) as store:
        job = store.jobs.add("reader", "{}")
        store.jobs.submit(job, ["rows"], lambda tables: [])
        stored = store.submission(job)
        blocks = [stored.read_block("rows", block) for block in stored.blocks["rows"]]
        store.jobs.delete(job)
    assert count(path, "blocks") == len(blocks), "the killed import's blocks are not reclaimed"
    return stored.tables["rows"], [array.tobytes() for block in blocks for array in block.arrays().values()]


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_stopped_import_leaves_the_old_table_or_the_new(tmp_path, monkeypatch, mode):
    monkeypatch.setattr("bigs.data.readers.shuffle.BLOCK_ROWS", 100)
    path, more = submitted(tmp_path / "bigs.db"), write_rows(tmp_path / "more.csv", 400)

    def import_more(path):
        with bigs.Store(path) as store:
            store.import_file(more, "rows", **{mode: True})

    old = contents(path)
    with crashes(path) as copies:
        import_more(path)
    new, were_old = contents(path), []
    for copy in copies:
        were_old.append(contents(copy) == old)
        if were_old[-1]:
            import_more(copy)
        assert contents(copy) == new
        assert_whole(copy)
    assert were_old == sorted(were_old, reverse=True)
    assert 6 <= sum(were_old) < len(copies)


@pytest.mark.parametrize("job", [TEXTBOOK, CURVES], ids=["textbook", "curves"])
def test_a_stopped_job_with_validation_and_two_stages_ends_with_the_same_bits(tmp_path, job):
    path = submitted(tmp_path / "bigs.db", job, partitions=2)
    with crashes(path) as copies, bigs.Store(path) as store:
        store.work(threads=1)
    assert len(copies) > 15
    expected = outputs(path)
    for copy in copies:
        assert finished(copy, threads=2) == expected
        assert_whole(copy)
