"""A real scheduler and real workers on loopback. Also their preload script, which hides a folder."""

import json
import os
import subprocess
import sys

from tests.run.engine.toy_programs import wait_until


def dask_setup(server):
    forbidden = os.environ["FORBIDDEN_FOLDER"]

    def refuse(event, arguments):
        if event == "sqlite3.connect" or (event == "open" and str(arguments[0]).startswith(forbidden)):
            raise PermissionError(f"{arguments[0]} is on another machine")

    sys.addaudithook(refuse)
    if version := os.environ.get("PRETENDED_VERSION"):
        sys.modules["bigs._version"].__version__ = version


class Cluster:
    def __init__(self, spawn, folder, forbidden):
        self._spawn, self._folder = spawn, folder
        self._environment = os.environ | {"FORBIDDEN_FOLDER": str(forbidden)}
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def _start(self, *arguments, **environment):
        loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return self._spawn(
            *("-m", "dask", *arguments, *loopback, "--preload", __name__),
            env=self._environment | environment,
            stdout=subprocess.DEVNULL,
        )

    def add_worker(self, name="only", **environment):
        options = "--name", name, "--no-nanny", "--nthreads", 1, "--local-directory", self._folder
        return self._start("worker", self.address, *options, **environment)
