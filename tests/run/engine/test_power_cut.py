"""Under `synchronous = FULL`, SQLite flushes the log in each commit, and with it all the earlier ones."""

import pytest

from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import work
from bigs.run.store.database import Database
from tests.run.engine.toy_programs import import_blocks, open_toy, submit

FULL = 2
REPORTED = "SELECT name FROM versions WHERE is_current UNION ALL SELECT number || state FROM jobs"


@pytest.fixture
def commits(store, monkeypatch):
    """For each commit, whether it is flushed, and the tables and the jobs' states that it leaves."""
    seen, commit = [], Database._commit

    def note_and_commit(database, driver):
        is_flushed = driver.value("PRAGMA synchronous") == FULL
        seen.append((is_flushed, {name for (name,) in driver.execute(REPORTED)}))
        commit(database, driver)

    monkeypatch.setattr(Database, "_commit", note_and_commit)
    return seen


def test_all_that_is_reported_is_flushed_and_tasks_are_not(store, commits):
    import_blocks(store, name="new")
    submit(store, rounds=20), submit(store, trouble="divide")
    store.jobs.cancel(cancelled := submit(store))
    work(store, open_toy, WorkerOptions(threads=1))
    store.jobs.delete(cancelled)
    store.tables.drop("t")
    before = {"t"}
    for is_flushed, after in commits:
        assert is_flushed or after == before
        before = after
    assert before == {"new", "1done", "2failed"}
    assert sum(is_flushed for is_flushed, _ in commits) < 20
