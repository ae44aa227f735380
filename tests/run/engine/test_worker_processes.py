import os
import signal
import time

import pytest

from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import work
from bigs.run.store import StoreFile, lock
from bigs.run.store.queue import MAX_DEATHS
from tests.run.engine.toy_programs import Diary, answer, open_toy, submit, undisturbed, wait_until
from tests.run.store.inspection import assert_whole, count, sql


@pytest.fixture
def start_worker(spawn, store):
    return lambda threads=1, lease=600: spawn("-m", "tests.run.engine.toy_worker", store.path, threads, lease)


def test_eight_workers_can_start_at_one_instant_on_a_new_store(spawn, tmp_path):
    stampede = spawn("-m", "tests.run.engine.stampede", tmp_path / "new.db")
    assert (stampede.communicate(timeout=120)[0], stampede.returncode) == ("", 0)
    with StoreFile(tmp_path / "new.db", create=False) as store:
        assert [answer(store, job) for job in range(1, 9)] == [undisturbed()] * 8
    assert_whole(store.path)


def test_a_killed_workers_task_is_taken_over_long_before_its_lease_ends(store, start_worker, tmp_path):
    job, worker, diary = submit(store, trouble="wait", gate=str(tmp_path / "gate")), start_worker(), Diary()
    wait_until((tmp_path / f"gate.{worker.pid}").exists)
    worker.kill()
    (tmp_path / "gate").touch()
    assert work(store, open_toy, WorkerOptions(), diary) == []
    assert any(text.endswith(f":{worker.pid} has died. Taking over 1 task.") for text in diary.warnings)
    assert answer(store, job) == undisturbed()


def test_the_late_result_of_a_worker_stopped_past_its_lease_is_discarded(store, start_worker, tmp_path):
    job, worker = submit(store, trouble="wait", gate=str(tmp_path / "gate")), start_worker()
    wait_until((tmp_path / f"gate.{worker.pid}").exists)
    with store._database.writing() as connection:
        worker.send_signal(signal.SIGSTOP)
        connection.execute("UPDATE workers SET heartbeat = ?", (time.time() - 601,))
    (tmp_path / "gate").touch()

    def hold_the_task_until_the_other_has_reported(plan, tables):
        worker.send_signal(signal.SIGCONT)
        assert any("late result was discarded" in line for line in worker.stdout)
        assert sql(store.path, "SELECT state, result FROM tasks WHERE partition = 3") == [("held", None)]
        return open_toy(plan, tables)

    assert work(store, hold_the_task_until_the_other_has_reported, WorkerOptions()) == []
    assert worker.wait(30) == 0
    assert answer(store, job) == undisturbed()


@pytest.mark.parametrize(("remedy", "jobs"), [(signal.SIGCONT, ["toy", "slow"]), (signal.SIGKILL, ["toy"])])
def test_a_process_stopped_inside_a_write_is_named_and_outwaited(store, spawn, monkeypatch, remedy, jobs):
    monkeypatch.setattr(lock, "SILENT_WAIT", 0.05)
    job, said = submit(store), []
    program = (
        "import pathlib, signal, sys; from bigs.run.store import StoreFile\n"
        "store = StoreFile(pathlib.Path(sys.argv[1]), create=False)\n"
        "def commit(driver): signal.raise_signal(signal.SIGSTOP); driver.commit()\n"
        "store._database._commit = commit; store.jobs.add('slow', '{}')"
    )
    writer = spawn("-c", program, store.path)
    os.waitpid(writer.pid, os.WUNTRACED)
    with StoreFile(
        store.path, create=False, on_wait=lambda text: said.append(text) or writer.send_signal(remedy)
    ) as other:
        assert work(other, open_toy, WorkerOptions()) == []
    assert said[0].startswith(f"Waiting for process {writer.pid},")
    assert [record.name for record in store.jobs.list()] == jobs
    assert answer(store, job) == undisturbed()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_hands_the_tasks_back_without_waiting_for_them(store, start_worker, tmp_path, signal_number):
    submit(store, trouble="wait", gate=str(tmp_path / "gate"))
    worker = start_worker()
    wait_until((tmp_path / f"gate.{worker.pid}").exists)
    worker.send_signal(signal_number)
    assert worker.wait(30) == 130
    assert sql(store.path, "SELECT state, deaths FROM tasks WHERE partition = 3") == [("ready", 0)]
    assert count(store.path, "workers") == 0


def test_a_task_that_keeps_killing_its_worker_fails_its_job_and_no_other(store, start_worker, tmp_path):
    gate = tmp_path / "gate"
    # The innocent task is under way at the first death, and would be at every one if it were let.
    innocent = submit(store, trouble="wait", gate=str(gate))
    first = start_worker(threads=4)
    wait_until((tmp_path / f"gate.{first.pid}").exists)
    deadly = submit(store, trouble="die")
    assert first.wait(30) == -signal.SIGKILL
    gate.touch()
    statuses = [start_worker(threads=4).wait(30) for _ in range(MAX_DEATHS)]
    assert statuses == [-signal.SIGKILL] * (MAX_DEATHS - 1) + [1]
    assert f"{MAX_DEATHS} workers died while running partition 4" in store.jobs.get(deadly).error
    assert answer(store, innocent) == undisturbed()
