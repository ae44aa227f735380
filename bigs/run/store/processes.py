"""Naming a process in the store, so that another can tell when it has died."""

import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil


def this_process() -> str:
    return json.dumps([_host(), os.getpid(), _start(psutil.Process())])


def is_dead(name: str) -> bool | None:
    """None when there is no telling, as for a process in another container."""
    host, pid, start = json.loads(name)
    if host != _host():
        return None
    try:
        process = psutil.Process(pid)
        # Another start time means that the pid has been given to a new process.
        return process.status() == psutil.STATUS_ZOMBIE or bool(abs(_start(process) - start) > 1.5)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return None


def _host() -> str:
    with suppress(OSError):  # Containers can share a host's name and not its pids.
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').readlink()}"
    return socket.gethostname()


def _start(process: psutil.Process) -> float:
    # On Linux, the start is counted from the boot time, which moves when the clock is set.
    return process.create_time() - (psutil.boot_time() if psutil.LINUX else 0)
