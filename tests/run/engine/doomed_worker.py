"""The bigs command, killed when a task of round 4 has run and before its result is recorded."""

import signal

from bigs.cli import main
from bigs.run.engine.tasks import TaskThreads

collect = TaskThreads.collect


def collect_or_die(threads, timeout):
    ended = collect(threads, timeout)
    if any(attempt.task.round == 4 and not attempt.task.is_merge for attempt in ended):
        signal.raise_signal(signal.SIGKILL)
    return ended


if __name__ == "__main__":
    TaskThreads.collect = collect_or_die
    main()
