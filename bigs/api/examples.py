"""Writing out the example jobs and their data."""

from pathlib import Path

from bigs.api import files

_PACKAGE = Path(__file__).parents[1]


def write_examples(folder: Path) -> dict[Path, bool]:
    """Each example's path, and whether it was written: a file that is already there is left as it is."""
    # A wheel carries the examples inside the package, and a checkout beside it.
    root = _PACKAGE / "_examples" if (_PACKAGE / "_examples").is_dir() else _PACKAGE.parent
    written = {}
    for part in ("jobs", "datasets"):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for example in sorted(filter(Path.is_file, (root / part).iterdir())):
            copy = folder / part / example.name
            written[copy] = not copy.exists()
            if written[copy]:
                files.write(copy, [example.read_bytes()])
    return written
