import zipfile
from pathlib import Path

from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]


def files_in(folder):
    paths = (
        path for path in (ROOT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    return {path.relative_to(ROOT).as_posix() for path in paths}


def test_the_wheel_holds_the_package_the_examples_and_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build_wheel(str(tmp_path))) as wheel:
        names = set(wheel.namelist())
        (entry_points,) = (wheel.read(name).decode() for name in names if name.endswith("/entry_points.txt"))
    examples = {f"bigs/_examples/{name}" for name in files_in("jobs") | files_in("datasets")}
    assert {name for name in names if ".dist-info/" not in name} == files_in("bigs") | examples
    assert "bigs = bigs.cli:main" in entry_points
