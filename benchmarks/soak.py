"""Kill and pause workers at random, and check that no output changes: python -m benchmarks.soak"""

import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import click
import numpy as np

import bigs
from benchmarks.engine import FLAT, claim_seconds
from bigs.store import StoreFile

LEASE = 3
ROUNDS_PER_DISTURBANCE = 8
STALLED_SECONDS = 300
KINDS = [
    {"Sgd.costFunction": "LogRegressionCostFunction", "Sgd.stepSize": "0.01", "validation": "Holdout"},
    {"Sgd.costFunction": "HingeCostFunction", "Sgd.stepSize": "0.01:0.001", "Sgd.average": "true"},
    {"Sgd.costFunction": "LogRegressionCostFunction", "validation": "CrossValidation"},
    {
        "Sgd.costFunction": "KmeansCostFunction",
        "Sgd.stepSize": "0.01",
        "KmeansCostFunction.numberOfCentroids": "4",
    },
]


def write_rows(path):
    numbers = np.random.default_rng(0).normal(size=(20_000, 11))
    numbers[:, -1] = numbers.sum(axis=1) > 0
    np.savetxt(path, numbers, "%.5g", ",")


def submit_jobs(path, data, jobs, iterations):
    with bigs.Store(path) as store:
        store.import_file(data, "rows", 4)
        for job in range(jobs):
            first = KINDS[job % len(KINDS)] | {"proc": "Sgd", "input.table": "rows", "Sgd.seed": job}
            keys = {f"stage.01.{key}": value for key, value in first.items()} | {
                "stage.01.Sgd.iterations": iterations,
                "stage.02.proc": "SgdPredict" if job % 3 else "SgdCostEvaluator",
                "stage.02.input.table": "rows",
            }
            store.submit(store.load_job(keys=keys))


def outputs(store, job):
    names = [(stage, name) for stage in (1, 2) for name in store.outputs.names(job, stage)]
    return {(stage, name): store.outputs.read(job, stage, name) for stage, name in names}


def ask(store, query):
    with store.queue(LEASE).reading() as snapshot:
        return snapshot.connection.exec_driver_sql(query).scalars().all()


def rounds(store):
    return sum(ask(store, "SELECT round FROM jobs"))


class Crowd:
    """The workers and one import, each started again when it ends."""

    def __init__(self, path, data, workers, log):
        worker = ["worker", "--forever", "--threads", "1", "--lease", str(LEASE)]
        self._commands = [["import.file", data, "other", "--replace"], *[worker] * workers]
        self._path, self._log = path, log
        self._processes = [self._start(command) for command in self._commands]
        self._killed, self._pauses = set(), {}
        self.counts = Counter()

    def _start(self, command):
        arguments = [sys.executable, "-m", "bigs", "--store", self._path, *command]
        return subprocess.Popen(arguments, stdout=self._log, stderr=self._log)

    def replenish(self):
        for place, process in enumerate(self._processes):
            if process.poll() is None:
                continue
            if process not in self._killed:
                is_import = place == 0 and process.returncode == 0
                self.counts["imports finished" if is_import else "unexpected exits"] += 1
            self._processes[place] = self._start(self._commands[place])

    def disturb(self, store, chance):
        """Pick on a worker that holds a task, or now and then on an import that is writing."""
        importer, *workers = self._processes
        names = ask(store, "SELECT name FROM workers WHERE id IN (SELECT holder FROM tasks)")
        victims = [worker for worker in workers if any(name.endswith(f":{worker.pid}") for name in names)]
        writers = ask(store, "SELECT json_extract(writer, '$[1]') FROM imports")
        if importer.pid in writers and importer not in self._killed and chance.random() < 0.1:
            self._kill(importer, "imports killed")
        paused = {process for process, timer in self._pauses.items() if timer.is_alive()}
        if not (victims := [worker for worker in victims if worker not in self._killed | paused]):
            return
        victim = chance.choice(victims)
        if chance.random() < 1 / 3:
            self._kill(victim, "kills")
            return
        victim.send_signal(signal.SIGSTOP)
        # On a timer, since this thread may itself come to wait for the stopped process.
        seconds = 2 * LEASE if chance.random() < 0.1 else chance.random() / 2
        self._pauses[victim] = threading.Timer(seconds, victim.send_signal, [signal.SIGCONT])
        self._pauses[victim].start()
        self.counts["pauses"] += 1

    def _kill(self, process, counted_as):
        process.kill()
        self._killed.add(process)
        self.counts[counted_as] += 1

    @property
    def disturbances(self):
        return self.counts["kills"] + self.counts["pauses"]

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()


def disturb_until_done(store, crowd, disturbances, total_rounds, chance):
    """Disturbances keep pace with the jobs, so that they are spread alike on any machine."""
    seen, moved = 0, time.monotonic()
    with bigs.Store(store.path) as commands:
        while unfinished := [job for job in store.jobs.list() if job.state != "done"]:
            for job in unfinished:
                if job.state == "failed":
                    if "workers died" not in job.error:
                        raise click.ClickException(f"Job {job.number} failed: {job.error}")
                    commands.submit(job.number)
                    crowd.counts["jobs resubmitted"] += 1
            if (done := rounds(store)) != seen:
                seen, moved = done, time.monotonic()
            elif time.monotonic() - moved > STALLED_SECONDS:
                raise click.ClickException(f"No job has moved for {STALLED_SECONDS} s.")
            crowd.replenish()
            if crowd.disturbances < disturbances * min(done / (0.8 * total_rounds), 1):
                before = crowd.disturbances
                crowd.disturb(store, chance)
                if crowd.disturbances > before and crowd.disturbances % 50 == 0:
                    click.echo(
                        f"{crowd.disturbances} disturbances, {done} of {total_rounds} rounds", err=True
                    )
            time.sleep(chance.random() / 25)


def soak(folder, workers, jobs, disturbances, seed):
    """Each check, and whether it holds."""
    data, calm_path, path = folder / "rows.csv", folder / "calm.db", folder / "soak.db"
    write_rows(data)
    for each in (calm_path, path):
        submit_jobs(each, data, jobs, max(ROUNDS_PER_DISTURBANCE * disturbances // jobs, 1))
    subprocess.run([sys.executable, "-m", "bigs", "--store", calm_path, "worker"], check=True)
    with StoreFile(calm_path, create=False) as calm, StoreFile(path, create=False) as store:
        with (folder / "log").open("ab") as log, closing(Crowd(path, data, workers, log)) as crowd:
            disturb_until_done(store, crowd, disturbances, rounds(calm), random.Random(seed))
        same = sum({} != outputs(calm, job) == outputs(store, job) for job in range(1, jobs + 1))
        store.tables.drop("other")
        reclaimed = ask(store, "SELECT id FROM blocks") == ask(calm, "SELECT id FROM blocks")
    with closing(sqlite3.connect(path)) as database:
        faults = [*database.execute("PRAGMA integrity_check"), *database.execute("PRAGMA foreign_key_check")]
    said = (folder / "log").read_text()
    events = {
        "takeovers": "Taking over",
        "late results": "late result",
        "long waits for a writer": "Waiting for",
    }
    counts = {
        "jobs resubmitted": 0,
        **crowd.counts,
        **{name: said.count(text) for name, text in events.items()},
    }
    click.echo(", ".join(f"{name}: {count}" for name, count in sorted(counts.items())))
    few, many = claim_seconds(folder)
    return {
        f"{crowd.disturbances} of {disturbances} kills and pauses hit a worker that held a task": (
            crowd.disturbances == disturbances
        ),
        f"{same} of {jobs} jobs have the undisturbed run's outputs": same == jobs,
        "the integrity check passes": faults == [("ok",)],
        "no block of an import is left over": reclaimed,
        'no one saw "database is locked"': "database is locked" not in said,
        "no process failed by itself": "Traceback" not in said and not crowd.counts["unexpected exits"],
        f"a claim takes {few * 1e6:.0f} µs among 1,000 tasks and {many * 1e6:.0f} µs among 100,000": many
        < FLAT * few,
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--workers", type=click.IntRange(1), default=16)
@click.option("--jobs", type=click.IntRange(1), default=50)
@click.option("--disturbances", type=click.IntRange(1), default=1000, help="Kills and pauses.")
@click.option("--seed", default=0)
def main(**sizes):
    folder = Path(tempfile.mkdtemp(prefix="bigs-soak-"))
    click.echo(f"The stores and the log are in {folder}, and stay there if a check fails.", err=True)
    checks = soak(folder, **sizes)
    for check, holds in checks.items():
        click.echo(f"{'ok    ' if holds else 'FAILED'} {check}")
    if not all(checks.values()):
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
