"""The queue, workers side by side, and Dask: what it costs to run a job through the store."""

import sqlite3
import statistics
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np
import psutil

import bigs
from benchmarks import data
from benchmarks.harness import BIGS, CORES, Row, fastest, seconds
from bigs.protocol import Step, TaskResult, Work
from bigs.run.engine.options import WorkerOptions
from bigs.run.engine.worker import work
from bigs.run.store import StoreFile
from bigs.run.store.queue import PackedResult, PackedStep

IDLE_TASKS = 5_000
IDLE_ROUNDS = 300
FLAT = 1.5
SHORT, LONG = 2, 12
"""The passes of the two jobs whose difference is timed."""
PARTITIONS = 8


class Idle:
    """Rounds of tasks that do nothing, so that all their time is overhead."""

    def __init__(self, rounds, tasks):
        self._rounds, self._tasks = rounds, tasks

    def step(self, state, results):
        done = 0 if state is None else int(state[0]) + 1
        return Step(None) if done == self._rounds else Step([b"%d" % done], [Work("few", self._tasks, [])])

    def run(self, request, partition):
        return TaskResult([])


def run_idle(path, rounds, tasks):
    with StoreFile(path, create=False) as store:
        store.jobs.submit(store.jobs.add("idle", "{}"), ["few"], lambda tables: [])
        work(store, lambda plan, tables: Idle(rounds, tasks), WorkerOptions(threads=1))


def run_bare(path, tasks):
    """The least that a queue in SQLite does: one commit to claim a task, and one to finish it."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; DROP TABLE IF EXISTS tasks;"
            "CREATE TABLE tasks (id INTEGER PRIMARY KEY, state TEXT, result BLOB);"
            "CREATE INDEX tasks_by_state ON tasks (state); BEGIN"
        )
        database.executemany("INSERT INTO tasks (state) VALUES (?)", [("ready",)] * tasks)
        database.commit()
        first = "SELECT id FROM tasks WHERE state = 'ready' LIMIT 1"
        claim = f"UPDATE tasks SET state = 'held' WHERE id = ({first}) RETURNING id"
        while claimed := database.execute(claim).fetchall():
            database.execute("UPDATE tasks SET state = 'done', result = x'00' WHERE id = ?", claimed[0])


def claim_seconds(folder, sizes=(1_000, 100_000)):
    """The median time to claim a task and record its result, in half-done rounds of each size."""
    result = PackedResult(TaskResult([]))

    def claim(transaction):
        task = transaction.ready(1)[0]
        transaction.claim(task)
        return task

    def claim_and_finish(queue):
        with queue.writing() as transaction:
            transaction.finish(claim(transaction), result, 0, 0)

    with ExitStack() as stack:
        queues = []
        for tasks in sizes:
            store = stack.enter_context(StoreFile(folder / f"claims-{tasks}.db", create=True))
            store.jobs.submit(store.jobs.add("claims", "{}"), [], lambda tables: [])
            queues.append(store.queue(WorkerOptions.lease))
            with queues[-1].writing() as transaction:
                transaction.advance(claim(transaction), PackedStep(Step([], [Work("rows", tasks, [])])), 0, 0)
                for _ in range(tasks // 2):
                    transaction.finish(claim(transaction), result, 0, 0)
        times = [[seconds(lambda q=queue: claim_and_finish(q)) for queue in queues] for _ in range(400)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def queue_rows(folder, path):
    bare, tasks, rounds = fastest(
        lambda: run_bare(folder / "bare.db", IDLE_TASKS),
        lambda: run_idle(path, 1, IDLE_TASKS),
        lambda: run_idle(path, IDLE_ROUNDS, PARTITIONS),
    )
    detail = f"{tasks / IDLE_TASKS * 1e6:.0f} µs and {bare / IDLE_TASKS * 1e6:.0f} µs"
    yield Row("a task's overhead, against a bare SQLite claim and finish", tasks / bare, None, 10, detail)
    yield Row(f"a round of {PARTITIONS} idle tasks and their merge", rounds / IDLE_ROUNDS * 1e3, unit=" ms")
    few, many = claim_seconds(folder)
    detail = f"{many * 1e6:.0f} µs and {few * 1e6:.0f} µs"
    yield Row("a claim among 100,000 tasks, against one among 1,000", many / few, None, FLAT, detail)


@contextmanager
def workers(path, count, *options):
    """Processes that outlast the jobs, so that their start and their first load are not timed."""
    command = [*BIGS, "--store", path, "worker", "--forever", *options]
    with ExitStack() as stack:
        started = [
            stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)) for _ in range(count)
        ]
        for process in started:
            stack.callback(process.terminate)
        yield started


def run_job(path, table, passes, partitions):
    """The seconds from submission to the end, by the store's own record, and the bytes sent on loopback."""
    keys = {
        "proc": "Sgd",
        "input.table": table,
        "Sgd.costFunction": "LogRegressionCostFunction",
        "Sgd.stepSize": 0.001,
        "Sgd.sampling": "shuffle",
        "Sgd.iterations": passes,
        "Sgd.numberOfPartitions": partitions,
    }
    before = loopback_bytes()
    with bigs.Store(path) as commands, StoreFile(path, create=False) as store:
        job = commands.load_job(keys={f"stage.01.{key}": value for key, value in keys.items()})
        commands.submit(job)
        while (record := store.jobs.get(job)).state == "running":
            time.sleep(0.1)
    if record.state != "done":
        raise RuntimeError(record.error)
    return record.ended - record.submitted, loopback_bytes() - before


def loopback_bytes():
    counters = psutil.net_io_counters(pernic=True)
    return sum(each.bytes_sent for name, each in counters.items() if name.startswith("lo"))


def per_pass(path, table, partitions=PARTITIONS):
    """The seconds and the bytes that one more pass adds to a job."""
    run_job(path, table, SHORT, partitions)
    runs = np.array([[run_job(path, table, n, partitions) for n in (SHORT, LONG)] for _ in range(3)])
    short, long = runs.min(axis=0)
    return (long - short) / (LONG - SHORT)


def cluster_rows(path, local):
    with workers(path, 1, "--dask", "local", "--threads", str(CORES)) as (driver,):
        remote, _ = per_pass(path, "large")
        detail = f"{remote * 1e3:.0f} ms and {local * 1e3:.0f} ms"
        yield Row(
            "a pass over 5M × 28, two Dask workers against two local", remote / local, None, 1.5, detail
        )
        held = psutil.Process(driver.pid).memory_info().rss
        yield Row("the memory of their driver and scheduler", held / 1e6, unit=" MB")
        # With so few rows, an iteration is all overhead.
        for table, weights in (("few", "29"), ("wide", "47,000")):
            (time_few, sent_few), (time_many, sent_many) = (per_pass(path, table, n) for n in (8, 32))
            name, more = f"an iteration on Dask with {weights} weights", 32 - 8
            detail = f"{time_few * 1e3:.1f} ms with 8 partitions, {time_many * 1e3:.1f} ms with 32"
            yield Row(
                f"{name}, time per task", (time_many - time_few) / more * 1e3, detail=detail, unit=" ms"
            )
            detail = f"{sent_few / 1e3:.0f} kB with 8 partitions, {sent_many / 1e3:.0f} kB with 32"
            yield Row(
                f"{name}, traffic per task", (sent_many - sent_few) / more / 1e3, detail=detail, unit=" kB"
            )


def rows(folder):
    path = folder / "bigs.db"
    with bigs.Store(path) as store:
        for table, (x, y) in {
            "large": data.dense(5_000_000, 28),
            "few": data.dense(4_000, 28),
            "wide": data.words(4_000),
        }.items():
            store.import_data(x, table, PARTITIONS, labels=y)
    yield from queue_rows(folder, path)
    passes = []
    for count in (1, CORES):
        with workers(path, count, "--threads", "1"):
            passes.append(per_pass(path, "large")[0])
    one, two = passes
    detail = f"{two * 1e3:.0f} ms and {one * 1e3:.0f} ms"
    yield Row("a logistic shuffled pass over 5M × 28, two workers over one", one / two, 1.6, detail=detail)
    yield from cluster_rows(path, two)
