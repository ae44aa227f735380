import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bigs.errors import BigsError
from bigs.protocol import Step
from bigs.run.engine.in_memory import run_in_memory
from bigs.run.engine.machine import describe_platform
from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import CONFIRMATIONS, Rescuer, work
from bigs.run.store import StoreFile, blocks
from tests.run.engine.toy_programs import (
    Diary,
    Toy,
    answer,
    import_blocks,
    open_toy,
    submit,
    toy_blocks,
    undisturbed,
    wait_until,
)
from tests.run.store.inspection import count, flip_a_bit, sql

ONE_THREAD = WorkerOptions(threads=1)


@pytest.fixture
def gate(tmp_path):
    yield tmp_path / "gate"
    (tmp_path / "gate").touch()


@pytest.fixture
def background(store, gate):
    with ThreadPoolExecutor() as pool:
        yield pool.submit
        gate.touch()


def wait_at(gate):
    wait_until(lambda: list(gate.parent.glob("gate.*")))


@pytest.mark.parametrize("partitions", [1, 7, 150])
@pytest.mark.parametrize(("threads", "memory"), [(1, None), (3, None), (3, 0), (2, 600)])
def test_threads_and_memory_do_not_change_a_bit(store, partitions, threads, memory):
    job = submit(store, partitions=partitions, ballast=100_000, rounds=2)
    assert work(store, open_toy, WorkerOptions(threads, memory)) == []
    assert answer(store, job) == undisturbed(partitions=partitions, rounds=2)
    assert count(store.path, "workers") == 0


def test_a_program_is_opened_once_and_its_blocks_are_read_once(store, monkeypatch):
    opened, read, read_block = [], [], blocks.read
    monkeypatch.setattr(blocks, "read", lambda *arguments: read.append(1) or read_block(*arguments))
    for _ in range(2):
        submit(store, partitions=3, rounds=5)
    work(store, lambda *arguments: opened.append(1) or open_toy(*arguments), ONE_THREAD)
    assert (len(opened), len(read)) == (2, 3)


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        ("refuse", "The toy refuses."),
        ("divide", "ZeroDivisionError: division by zero (in make_trouble, "),
        ("exit", "SystemExit: 3"),
    ],
)
def test_a_failed_job_stops_no_other_and_can_be_resumed(store, gate, trouble, error):
    bad, good, diary = submit(store, trouble=trouble, gate=str(gate)), submit(store), Diary()
    assert work(store, open_toy, WorkerOptions(), diary) == [bad]
    assert store.jobs.get(bad).error.startswith(error)
    assert diary.messages == [f"Job {good} (toy) is done."]
    failure = f"Job {bad} (toy) failed: {store.jobs.get(bad).error}"
    assert sorted(diary.warnings) == [failure, f"Job {bad}: begun", f"Job {good}: begun"]
    gate.touch()
    submit(store, bad, trouble=trouble, gate=str(gate))
    assert store.jobs.get(bad).progress == {"fraction": 1 / 3}
    assert work(store, open_toy, WorkerOptions()) == []
    assert answer(store, bad) == answer(store, good) == undisturbed()


def refuse_to_open(plan, tables):
    raise BigsError("No such class.")


class Stalling:
    def __init__(self, plan, tables):
        pass

    def step(self, state, results):
        return Step([b""])


@pytest.mark.parametrize(
    ("opener", "error"), [(refuse_to_open, "No such class."), (Stalling, "give it tasks")]
)
def test_a_program_that_cannot_start_fails_its_job(store, opener, error):
    job = submit(store)
    assert work(store, opener, ONE_THREAD) == [job]
    assert error in store.jobs.get(job).error


def test_a_damaged_block_fails_the_job_and_gives_no_model(store):
    flip_a_bit(store.path, "blocks", "data", 99)
    job = submit(store)
    assert work(store, open_toy, ONE_THREAD) == [job]
    assert "is damaged" in store.jobs.get(job).error
    assert store.outputs.names(job, 1) == []


def test_a_full_disk_ends_the_worker_and_leaves_its_job_to_go_on(store):
    job = submit(store, ballast=10**6)
    store._database._writer.execute("PRAGMA max_page_count = 1")
    with pytest.raises(BigsError, match="is full"):
        work(store, open_toy, ONE_THREAD)
    assert (store.jobs.get(job).state, count(store.path, "tasks WHERE state = 'held'")) == ("running", 0)
    with StoreFile(store.path, create=False) as roomy:
        assert work(roomy, open_toy, ONE_THREAD) == []
    assert answer(store, job) == undisturbed()


def test_a_worker_refuses_a_read_only_store(store, monkeypatch):
    submit(store)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Permissions do not bind root.
    with StoreFile(store.path, create=False) as read_only, pytest.raises(BigsError, match="is read-only"):
        work(read_only, open_toy, ONE_THREAD)


def test_tables_can_be_appended_to_replaced_and_dropped_beside_a_worker(store, gate, background):
    job = submit(store, trouble="wait", gate=str(gate))
    worker = background(work, store, open_toy, WorkerOptions(threads=1, memory=0))
    wait_at(gate)
    with StoreFile(store.path, create=False) as other:
        for name, mode in (("t", "append"), ("t", "replace"), ("u", "new")):
            import_blocks(other, toy_blocks(1, seed=9), name, mode)
        other.tables.drop("u")
    gate.touch()
    assert worker.result(30) == []
    assert answer(store, job) == undisturbed()
    assert count(store.path, "blocks") == 1


def test_a_worker_reports_that_a_job_was_begun_elsewhere(store):
    job, diary = submit(store), Diary()
    store.submission(job).record_platform("bigs 0.1 on an abacus")
    work(store, open_toy, ONE_THREAD, diary)
    assert any(f"an abacus and is going on with {describe_platform()}" in text for text in diary.warnings)


def test_only_job_leaves_the_others(store):
    submit(store)
    work(store, open_toy, ONE_THREAD, only_job=submit(store))
    assert [job.state for job in store.jobs.list()] == ["running", "done"]


def test_a_small_job_is_not_starved_by_a_large_one(store):
    large, small = submit(store, partitions=600, rounds=1), submit(store, partitions=1, rounds=1)
    work(store, open_toy, ONE_THREAD)
    assert store.jobs.get(small).ended < store.jobs.get(large).ended


def test_blas_has_one_thread_in_tasks_and_gets_the_others_back(store):
    job = submit(store, trouble="count blas threads")
    wait_until(lambda: not any(thread.name == "bigs-task" for thread in threading.enumerate()))
    undisturbed()  # Loads SciPy's BLAS.
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        work(store, open_toy, WorkerOptions(threads=1))
        assert store.jobs.get(job).error == "BLAS threads: {1}"
        with pytest.raises(BigsError, match=r"threads: \{1\}"):
            run_in_memory(Toy(trouble="count blas threads"), {"t": (store.tables.get("t"), toy_blocks())})
        assert threadpool_info() == before


@pytest.mark.parametrize("command", ["cancel", "delete"])
def test_a_worker_does_not_wait_for_the_task_of_a_stopped_job(store, gate, background, command):
    job = submit(store, trouble="wait", gate=str(gate))
    worker = background(work, store, open_toy, ONE_THREAD)
    wait_at(gate)
    other = submit(store)
    getattr(store.jobs, command)(job)
    assert worker.result(30) == []
    assert answer(store, other) == undisturbed()
    assert store.outputs.names(job, 1) == []


def test_a_forever_worker_takes_jobs_as_they_come(store, background):
    class StopAfterTwo(Diary):
        def end(self, job=None):
            if job == 2:
                raise KeyboardInterrupt

    worker = background(work, store, open_toy, WorkerOptions(forever=True), StopAfterTwo())
    for _ in range(2):
        job = submit(store)
        wait_until(lambda job=job: store.jobs.get(job).state == "done")
    assert isinstance(worker.exception(30), KeyboardInterrupt)
    assert answer(store, 2) == undisturbed()


def test_a_long_task_keeps_its_lease(store, gate, background):
    submit(store, trouble="wait", gate=str(gate))
    background(work, store, open_toy, WorkerOptions(threads=1, lease=0.3))
    wait_at(gate)
    sql(store.path, "UPDATE workers SET heartbeat = 0")
    wait_until(lambda: sql(store.path, "SELECT heartbeat FROM workers") != [(0,)])
    assert sql(store.path, "SELECT partition FROM tasks WHERE state = 'held'") == [(3,)]


@pytest.mark.parametrize("beats", [True, False])
def test_an_overdue_worker_has_a_chance_to_beat_and_hanging_is_no_death(store, monkeypatch, beats):
    monkeypatch.setattr("bigs.run.engine.worker.RESCUE_INTERVAL", 0)
    job, slow, said = submit(store), store.queue(30), []
    with slow.writing() as transaction:
        transaction.claim(transaction.ready(job)[0])
    sql(store.path, "UPDATE workers SET heartbeat = ?", time.time() - 31)
    rescuer = Rescuer(store.queue(30), said.append)
    for _ in range(CONFIRMATIONS - 1):
        rescuer.look()
    if beats:
        with slow.writing() as transaction:
            transaction.beat()
    rescuer.look()
    assert sql(store.path, "SELECT state, deaths FROM tasks") == [("held" if beats else "ready", 0)]
    assert len(said) == (not beats)


@pytest.mark.parametrize("options", [{"threads": 0}, {"memory": -1}, {"lease": 0}, {"lease": float("nan")}])
def test_senseless_options_are_refused(options):
    with pytest.raises(BigsError, match=f"--{next(iter(options))}"):
        WorkerOptions(**options)


def test_running_in_memory_does_not_load_sqlite3(spawn):
    code = "from tests.run.engine.toy_programs import *; undisturbed(); print('sqlite3' in os.sys.modules)"
    assert spawn("-c", code).communicate()[0] == "False\n"


def test_ctrl_c_in_the_middle_of_a_statement_still_hands_the_tasks_back(store, monkeypatch):
    def interrupt(cursor, row):
        raise KeyboardInterrupt

    def interrupted(transaction, task):
        with monkeypatch.context() as patch:
            patch.setattr(transaction.connection, "row_factory", interrupt)
            transaction.connection.rows("SELECT name FROM sqlite_schema")

    submit(store)
    monkeypatch.setattr("bigs.run.store.queue.QueueTransaction.claim", interrupted)
    monkeypatch.setattr("bigs.run.store.lock.WriteLock.announce_wait", lambda *_, **__: pytest.fail("stuck"))
    with pytest.raises(KeyboardInterrupt):
        work(store, open_toy, WorkerOptions())
    assert store.queue(30).others() == []
