import signal

import pytest

from bigs.store.leases import MAX_DEATHS
from tests.engine.toy_programs import answer, submit, undisturbed, wait_until
from tests.store.inspection import count, sql


@pytest.fixture
def start_worker(spawn, store):
    return lambda threads=1: spawn("-m", "tests.engine.toy_worker", store.path, threads)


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
