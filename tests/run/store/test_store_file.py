import os
import shutil
import sqlite3
import threading

import pytest

from bigs.errors import BigsError
from bigs.run.store import StoreFile, lock
from bigs.run.store.layout import FORMAT
from tests.run.engine.toy_programs import import_blocks, wait_until
from tests.run.store.inspection import sql


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_an_absent_store_is_empty_and_stays_absent(tmp_path):
    with StoreFile(tmp_path / "none.db", create=False) as store:
        assert (store.tables.list(), store.jobs.list(), store.outputs.tables()) == ([], [], {})
        assert store.tables.drop("t") is False
        for action in (
            lambda: store.tables.get("t"),
            lambda: store.jobs.get(1),
            lambda: store.jobs.add("", ""),
        ):
            with pytest.raises(BigsError, match=r"no store at .*none\.db"):
                action()
    assert files_in(tmp_path) == {}


def a_text_file(path):
    path.write_text("a,b\n1,2\n" * 100)


def another_database(path):
    sql(path, "PRAGMA journal_mode = WAL")
    sql(path, "CREATE TABLE jobs (x)")


def a_newer_store(path):
    StoreFile(path, create=True).close()
    sql(path, f"PRAGMA user_version = {FORMAT + 1}")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (a_text_file, "not a bigs store"),
        (another_database, "not a bigs store"),
        (a_newer_store, "Upgrade bigs"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(tmp_path, make, message):
    make(tmp_path / "x.db")
    before = files_in(tmp_path)
    with pytest.raises(BigsError, match=message):
        StoreFile(tmp_path / "x.db", create=True)
    assert files_in(tmp_path) == before


def test_a_folder_and_a_missing_folder_are_named(tmp_path):
    with pytest.raises(BigsError, match="is not a file"):
        StoreFile(tmp_path, create=True)
    with pytest.raises(BigsError, match="there is no folder"):
        StoreFile(tmp_path / "absent" / "bigs.db", create=True)


def test_an_empty_file_with_an_odd_name_becomes_a_store(tmp_path):
    path = tmp_path / "a b?mode=ro#%41.db"
    path.touch()
    with StoreFile(path, create=True) as store:
        assert store.jobs.add("job", "{}") == 1
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]
    assert sql(path, "PRAGMA auto_vacuum") == [(2,)]
    assert sql(path, "PRAGMA page_size") == [(65536,)]


def test_a_read_only_store_can_be_read_and_is_left_as_it_is(store, tmp_path, monkeypatch):
    import_blocks(store)
    store.close()
    before = files_in(tmp_path)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Permissions do not bind root.
    with StoreFile(store.path, create=True) as read_only:
        assert read_only.tables.get("t").rows == 120
        with pytest.raises(BigsError, match="is read-only"):
            read_only.tables.drop("t")
    assert files_in(tmp_path) == before


def test_a_truncated_store_is_called_damaged(store):
    import_blocks(store)
    store.close()
    os.truncate(store.path, 3 * 65536)
    with pytest.raises(BigsError, match="is damaged"), StoreFile(store.path, create=False) as damaged:
        damaged.tables.list()


def test_a_backup_of_a_store_in_use_is_a_store(store, tmp_path):
    import_blocks(store)
    sql(store.path, "VACUUM INTO ?", str(tmp_path / "backup.db"))
    with StoreFile(tmp_path / "backup.db", create=False) as backup:
        assert backup.tables.list() == store.tables.list()
        backup.jobs.add("job", "{}")
    assert sql(tmp_path / "backup.db", "PRAGMA journal_mode") == [("wal",)]


def test_the_wal_of_a_deleted_store_does_not_haunt_a_new_one(store, tmp_path):
    import_blocks(store)
    store.jobs.add("job", "{}")
    shutil.copy(f"{store.path}-wal", tmp_path / "new.db-wal")
    with StoreFile(tmp_path / "new.db", create=True) as new:
        assert new.jobs.list() == []


@pytest.mark.parametrize("action", ["write", "checkpoint"])
def test_writers_and_checkpoints_wait_for_the_lock_and_name_its_holder(store, monkeypatch, action):
    monkeypatch.setattr(lock, "SILENT_WAIT", 0.01)
    said = []
    with StoreFile(store.path, create=False, on_wait=said.append) as other:
        actions = {"write": lambda: other.jobs.add("job", "{}"), "checkpoint": other._database.checkpoint}
        waiter = threading.Thread(target=actions[action])
        with store._database.writing():
            waiter.start()
            wait_until(lambda: said)
            assert waiter.is_alive()
            assert other.jobs.list() == []  # Readers do not wait.
        waiter.join()
    assert f"process {os.getpid()}," in said[0]
    assert len(store.jobs.list()) == (action == "write")


def test_a_writer_outwaits_another_program(store, monkeypatch):
    monkeypatch.setattr("bigs.run.store.database.SILENT_WAIT", 0.01)
    foreign = sqlite3.connect(store.path, isolation_level=None)
    foreign.execute("BEGIN IMMEDIATE")
    with StoreFile(store.path, create=False, on_wait=lambda text: foreign.close()) as waiting:
        assert waiting.jobs.add("job", "{}") == 1
