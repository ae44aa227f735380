"""A user who may only read a store, while its owner writes."""

import multiprocessing
import os
import tempfile
from pathlib import Path

import pytest

from bigs.errors import BigsError
from bigs.run.store import StoreFile

NOBODY = 65534


def add_job(path):
    with StoreFile(path, create=True) as store:
        store.jobs.add("job", "{}")


def serve(path, pipe):
    os.setgid(NOBODY)
    os.setuid(NOBODY)
    store = StoreFile(path, create=False)
    while pipe.recv():
        try:
            pipe.send(len(store.jobs.list()))
        except BigsError as error:
            pipe.send(str(error))


@pytest.fixture(params=[0o755, 0o777], ids=["closed folder", "open folder"])
def path(request):
    with tempfile.TemporaryDirectory() as folder:  # Others cannot enter tmp_path.
        Path(folder).chmod(request.param)
        add_job(path := Path(folder, "bigs.db"))
        path.chmod(0o644)
        yield path


@pytest.fixture
def jobs_seen(path):
    """Asks another user, who keeps the store open, how many jobs it has."""
    if os.geteuid():
        pytest.skip("only root can become another user")
    ours, theirs = multiprocessing.Pipe()
    reader = multiprocessing.get_context("fork").Process(target=serve, args=(path, theirs))
    reader.start()
    theirs.close()
    yield lambda: ours.send(True) or ours.recv()
    reader.kill()
    reader.join()


def test_another_user_sees_every_commit_and_makes_no_file(path, jobs_seen):
    assert jobs_seen() == 1
    add_job(path)
    assert jobs_seen() == 2
    with StoreFile(path, create=False) as owner:
        for count in (3, 4):
            owner.jobs.add("job", "{}")
            assert jobs_seen() == count
    add_job(path)
    assert jobs_seen() == 5
    assert {file.stat().st_uid for file in path.parent.iterdir()} == {0}


def test_a_log_that_the_reader_cannot_read_is_refused(path, jobs_seen):
    with StoreFile(path, create=False) as owner:
        owner.jobs.add("job", "{}")
        Path(f"{path}-wal").chmod(0o600)
        assert "cannot be read without bigs.db-wal" in jobs_seen()


def test_a_read_that_a_writer_overtakes_is_refused(tmp_path, monkeypatch):
    add_job(path := tmp_path / "bigs.db")
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
        reader = StoreFile(path, create=False)
    with reader:
        with pytest.raises(BigsError, match="changed while it was being read"), reader._database.reading():
            add_job(path)
        assert len(reader.jobs.list()) == 2
