import multiprocessing
import os
import threading
import time

import numpy as np
import pytest
import scipy

from bigs.kernels import compiling
from bigs.run.engine import machine

GIB = 2**30


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "5:cpu,cpuacct:/slurm/job:1/step\n4:memory:/slurm/job:1/step\n0::/",
            {
                "memory/memory.limit_in_bytes": 2**63 - 4096,
                "memory/slurm/job:1/memory.limit_in_bytes": GIB,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100,
                "cpu/slurm/job:1/cpu.cfs_quota_us": 250,
                "cpu/slurm/job:1/cpu.cfs_period_us": 100,
            },
        ),
        (
            "5:cpu:/docker/abc\n4:memory:/docker/abc",
            {"memory/memory.limit_in_bytes": GIB, "cpu/cpu.cfs_quota_us": 300, "cpu/cpu.cfs_period_us": 100},
        ),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.high": GIB, "a/b/cpu.max": "300 100"}),
        ("0::/", {"memory.max": GIB, "memory.high": "max", "cpu.max": "300 100"}),
    ],
    ids=["nested v1", "container v1", "v2 high", "container v2"],
)
def test_control_groups_set_the_defaults(tmp_path, monkeypatch, own, files):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.default_memory(), machine.usable_cores()) == (GIB // 2, 3)


def test_the_platform_names_the_libraries_and_is_the_same_in_every_process(spawn):
    with machine.one_blas_thread():
        here = machine.describe_platform.__wrapped__()
    assert f"NumPy {np.__version__}, SciPy {scipy.__version__}, numba " in here
    bare = spawn("-c", "from bigs.run.engine.machine import describe_platform; print(describe_platform())")
    assert bare.communicate()[0].strip() == here


def test_another_blas_is_another_platform(monkeypatch):
    blas = {"filepath": "/lib/libmkl_rt.so", "internal_api": "mkl", "version": "2025.1"}
    monkeypatch.setattr(machine.ThreadpoolController, "info", lambda _: [blas])
    assert machine.describe_platform.__wrapped__().endswith(", mkl 2025.1)")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("lock", [compiling._loading, machine.one_blas_thread._lock], ids=["kernels", "BLAS"])
def test_a_forked_child_inherits_no_lock_of_another_thread(lock):
    held = threading.Event()

    def hold():
        with lock:
            held.set()
            time.sleep(0.1)

    threading.Thread(target=hold).start()
    held.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(lock.locked()))
    child.start()
    child.join()
    assert child.exitcode == 0
