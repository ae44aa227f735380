import subprocess
import sys
from pathlib import Path

import pytest

from bigs.run.store import StoreFile
from tests.run.engine.dask_cluster import Cluster
from tests.run.engine.toy_programs import import_blocks

ROOT = Path(__file__).parents[3]


@pytest.fixture
def store(tmp_path):
    with StoreFile(tmp_path / "bigs.db", create=True) as store:
        import_blocks(store)
        yield store


@pytest.fixture
def spawn():
    """Starts Python processes, and kills those that are left at the end."""
    started = []

    def spawn(*arguments, **options):
        options = {
            "cwd": ROOT,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
            "text": True,
        } | options
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return started[-1]

    yield spawn
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def cluster(spawn, tmp_path, tmp_path_factory):
    return Cluster(spawn, tmp_path_factory.mktemp("cluster"), forbidden=tmp_path)
