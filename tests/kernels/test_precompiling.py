import subprocess
import sys

import pytest

from bigs.kernels.precompiling import precompiling


@pytest.fixture(autouse=True)
def started(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    processes, start = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: processes.append(start(*a, **k)) or processes[-1]
    )
    return processes


def test_the_first_run_fills_the_cache_and_imports_none_of_the_users_files(tmp_path, monkeypatch, started):
    (tmp_path / "numpy.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    with precompiling():
        assert started[0].wait() == 0
    assert list(tmp_path.glob("cache/bigs/*/products.substitute-dense-*"))
    with precompiling():
        assert len(started) == 1


def test_the_process_ends_with_a_command_that_fails(started):
    with pytest.raises(KeyboardInterrupt), precompiling():
        raise KeyboardInterrupt
    assert started[0].returncode < 0


def test_a_cache_that_cannot_be_written_starts_no_process(tmp_path, started):
    (tmp_path / "cache").touch()
    with precompiling():
        assert not started


def test_a_process_that_cannot_start_is_no_error(tmp_path, monkeypatch, started):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with precompiling():
        assert not started
