import errno
import shutil
from pathlib import Path

import llvmlite
import numba
import numpy as np
import pytest

from bigs import kernels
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
    return calls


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
    before = cache.file_for(run, "dense")
    monkeypatch.setattr(*change)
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


@pytest.fixture
def settings(monkeypatch):
    """Changes the environment or the folder, and has numba forget that afterwards."""
    with monkeypatch.context() as patch:
        yield patch
    numba.config.reload_config()


def test_kernels_compile_with_the_jit_disabled_and_leave_it_so(settings, compilations):
    settings.setenv("NUMBA_DISABLE_JIT", "1")
    run()
    run()
    assert len(compilations) == 1
    assert numba.njit(run) is run


def test_code_compiled_under_a_settings_file_is_kept_apart(settings, tmp_path, compilations):
    run()
    (tmp_path / ".numba_config.yaml").write_text("loop_vectorize: 0\n")
    settings.chdir(tmp_path)
    run()
    run()
    assert len(compilations) == 2


@pytest.mark.parametrize("change", [(numba.config, "BOUNDSCHECK", 1), (numba, "__version__", "0.1.0")])
def test_a_compiler_that_a_new_process_would_not_have_caches_nothing(tmp_path, monkeypatch, change):
    monkeypatch.setattr(*change)
    run()
    assert not files_in(tmp_path)


@pytest.mark.parametrize("when", ["before", "while compiling"])
def test_a_process_that_outlives_an_upgrade_caches_nothing(tmp_path, monkeypatch, when):
    installed = shutil.copytree(cache._PACKAGE, tmp_path / "kernels")
    monkeypatch.setattr(kernels, "__path__", [str(installed)])
    monkeypatch.setattr(kernels, "IMPORTED_STAMPS", kernels.source_stamps())
    compile_objects = machine_code.compile_objects

    def upgrade():
        (installed / "rows.py").write_text("")

    if when == "before":
        upgrade()
    else:
        monkeypatch.setattr(machine_code, "compile_objects", lambda *a: upgrade() or compile_objects(*a))
    run()
    assert not files_in(tmp_path / "bigs")
