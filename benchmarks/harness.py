"""What every benchmark shares: a row of results, timing, and running the commands."""

import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CORES = 2
BIGS = [sys.executable, "-m", "bigs"]


@dataclass(frozen=True)
class Row:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    unit: str = "×"

    @property
    def is_met(self):
        is_low = self.at_least is not None and not self.value >= self.at_least
        return not is_low and not (self.at_most is not None and not self.value <= self.at_most)

    def __str__(self):
        bounds = [(sign, b) for sign, b in (("≥", self.at_least), ("≤", self.at_most)) if b is not None]
        target = " ".join(f"{sign} {bound:g}{self.unit}" for sign, bound in bounds)
        measured = f"{self.value:.3g}{self.unit}" + ("" if self.is_met else " MISSED")
        return f"| {self.name} | {measured} | {target} | {self.detail} |"


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def fastest(*actions, repeats=3):
    """Each action's least time. They take turns, so that a noisy spell falls on all alike."""
    times = [[seconds(action) for action in actions] for _ in range(repeats)]
    return [min(own) for own in zip(*times, strict=True)]


def command(*arguments):
    """The standard output of a program that must succeed."""
    done = subprocess.run([str(argument) for argument in arguments], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed:\n{done.stderr}")
    return done.stdout


def watched(*arguments):
    return watched_program(*BIGS, *arguments)


def watched_program(*arguments, env=None):
    """A command's seconds, and its peak anonymous memory in MiB. The page cache is the system's to take back."""
    start, peak = time.perf_counter(), 0
    words = list(map(str, arguments))
    with subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=env
    ) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status.read_text()))])
            time.sleep(0.01)
        if process.returncode:
            raise RuntimeError(f"{words} failed:\n{process.stderr.read()}")
    return time.perf_counter() - start, peak / 1024
