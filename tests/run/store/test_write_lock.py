"""One writer at a time, whatever becomes of the lock's file or of the process."""

import multiprocessing
import os
import threading
from pathlib import Path

import pytest

from bigs.errors import BigsError
from bigs.run.store import StoreFile
from bigs.run.store.lock import deadline_in
from tests.run.store.inspection import count

FORK = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def can_lock(store):
    try:
        with store._database._locked(deadline_in(0.05)):
            return True
    except BigsError as error:
        assert "Another process is writing" in str(error)
        return False


@pytest.mark.parametrize("while_held", [False, True])
def test_a_deleted_lock_file_lets_no_second_writer_in(store, while_held):
    delete = Path(f"{store.path}-lock").unlink
    store.jobs.add("job", "{}")
    if not while_held:
        delete()
    with StoreFile(store.path, create=False) as other:
        with store._database.writing():
            if while_held:
                delete()
            assert not can_lock(other)
        assert can_lock(other)


def test_a_forked_child_takes_turns_and_outlives_its_parents_connections(store):
    store.jobs.add("parent's", "{}")
    here, there = FORK.Pipe()

    def child():
        there.recv()
        there.send((can_lock(store), len(store.jobs.list())))
        there.recv()
        there.send(store.jobs.add("child's", "{}"))

    process = FORK.Process(target=child, daemon=True)
    process.start()
    there.close()
    with store._database.writing():
        here.send("try")
        assert here.recv() == (False, 1)
    store.close()  # Were this taken for the last connection, it would delete the WAL that the child writes to.
    here.send("write")
    assert here.recv() == 2
    process.join()
    assert count(store.path, "jobs") == 2


def test_a_child_forked_in_mid_write_is_told_the_remedy_and_leaves_the_lock_alone(store):
    writing, done = threading.Event(), threading.Event()

    def write():
        with store._database.writing():
            writing.set()
            done.wait()

    def child():
        for use in (store.jobs.list, lambda: can_lock(StoreFile(store.path, create=False))):
            with pytest.raises(BigsError, match="spawn"):
                use()
        store.close()

    (writer := threading.Thread(target=write)).start()
    try:
        writing.wait()
        (process := FORK.Process(target=child, daemon=True)).start()
        process.join(30)
        with StoreFile(store.path, create=False) as other:
            assert (process.exitcode, can_lock(other)) == (0, False)
    finally:
        done.set()
        writer.join()


def test_the_lock_has_the_stores_mode(store):
    store.path.chmod(0o660)
    with StoreFile(store.path, create=False) as shared:
        shared.jobs.add("job", "{}")
    assert Path(f"{store.path}-lock").stat().st_mode & 0o777 == 0o660


def test_another_users_lock_file_need_only_be_readable(store, monkeypatch):
    def refuse(path, *_):  # Permissions do not bind root.
        raise PermissionError(13, "Permission denied", path)

    with monkeypatch.context() as patch, StoreFile(store.path, create=False) as other:
        patch.setattr(os, "open", refuse)
        assert other.jobs.add("job", "{}") == 1
        with other._database.writing():
            assert not can_lock(store)
