import errno
import shutil
from pathlib import Path

import llvmlite
import numpy as np
import pytest

from bigs.kernels import cache, machine_code
from bigs.kernels.compiling import kernel
from bigs.kernels.layout import DoublesIn, DoublesOut


def new_kernel(offset=0):
    """Not yet loaded, as in a new process."""

    @kernel
    def scale(values: DoublesIn, factor: float, out: DoublesOut) -> None:
        for i in range(len(out)):
            out[i] = values[i] * factor + offset

    return scale


def run(offset=0):
    new_kernel(offset)(np.arange(3.0), 2, out := np.empty(3))
    assert out.tolist() == [offset, offset + 2, offset + 4]


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture(autouse=True)
def compilations(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    calls, compile_objects = [], machine_code.compile_objects
    monkeypatch.setattr(machine_code, "compile_objects", lambda *a: calls.append(a) or compile_objects(*a))
    yield calls
    cache._toolchain.cache_clear()


def test_each_variant_is_compiled_once(compilations):
    for offset in (0, 1, 0, 1):
        run(offset)
    assert len(compilations) == 2


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:-100], lambda old: old[:200] + bytes([old[200] ^ 1]) + old[201:]],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_replaced(tmp_path, compilations, damage):
    run()
    (file,) = files_in(tmp_path)
    file.write_bytes(damage(file.read_bytes()))
    run()
    run()
    assert len(compilations) == 2


def test_a_full_disk_runs_uncached(tmp_path, monkeypatch):
    def write_bytes(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    run()
    assert not files_in(tmp_path)


def test_no_home_folder_runs_uncached(monkeypatch, compilations):
    def home():
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setattr(Path, "home", home)
    run()
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "change",
    [
        (cache.llvm, "get_host_cpu_name", lambda: "another"),
        (cache.llvm, "get_host_cpu_features", lambda: cache.llvm.FeatureMap(sse2=True)),
        (llvmlite, "__version__", "99.0.0"),
    ],
    ids=["model", "features", "compiler"],
)
def test_another_cpu_or_compiler_has_its_own_file(monkeypatch, change):
    cache._toolchain.cache_clear()
    before = cache.file_for(run, "dense")
    monkeypatch.setattr(*change)
    cache._toolchain.cache_clear()
    assert cache.file_for(run, "dense") != before


def test_an_edit_outdates_only_the_kernels_that_import_it(tmp_path, monkeypatch):
    edited = shutil.copytree(cache._PACKAGE, tmp_path / "kernels")
    with (edited / "intrinsics.py").open("a") as file:
        file.write("# edited\n")
    names = "products.py", "orders.py"
    before = [cache._source_digest(cache._PACKAGE / name) for name in names]
    monkeypatch.setattr(cache, "_PACKAGE", edited)
    after = [cache._source_digest(edited / name) for name in names]
    assert after[0] != before[0] and after[1] == before[1]


def test_wrong_arguments_are_refused():
    scale = new_kernel()
    read_only = np.frombuffer(bytes(24))
    for out in (np.empty(3, np.float32), np.empty((3, 1)), np.empty(6)[::2], read_only, [0.0] * 3):
        with pytest.raises(TypeError, match="argument 3 of scale"):
            scale(read_only, 2.0, out)
    with pytest.raises(TypeError, match="takes 3"):
        scale(read_only, 2.0)


def test_the_draft_of_a_killed_process_is_removed(tmp_path):
    run()
    (file,) = files_in(tmp_path)
    file.rename(f"{file}.0123.part")
    run()
    assert files_in(tmp_path) == [file]


def test_a_file_in_place_of_the_folder_runs_uncached(tmp_path, compilations):
    (tmp_path / "bigs").touch()
    run()
    assert len(compilations) == 1 and not cache.create_folder()
