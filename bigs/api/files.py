"""Writing files, each whole or not at all: a command's output, and the examples."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from bigs.api.arguments import FilePath
from bigs.errors import BigsError

Destination = FilePath | BinaryIO
_PACKAGE = Path(__file__).parents[1]


def check_writable(to: Destination, *inputs: FilePath) -> None:
    """Fail now, and not after the work, if `to` cannot be written or is one of the command's inputs."""
    if not isinstance(to, str | os.PathLike):
        return
    path = Path(to)
    with _explained(path):
        if path.is_dir():
            raise BigsError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        if _is_device(path):
            return
        for other in map(Path, inputs):
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise BigsError(
                    f"Writing {path} would overwrite what this command reads. Choose another name."
                )
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


def write(to: Destination, pieces: Iterable[bytes]) -> None:
    if not isinstance(to, str | os.PathLike):
        for piece in pieces:
            while piece:  # An unbuffered stream may take only a part.
                piece = piece[to.write(piece) :]
            to.flush()
        return
    path = Path(to)
    check_writable(path)
    with _explained(path), path.open("wb") if _is_device(path) else _replacing(path.resolve()) as file:
        file.writelines(pieces)


def _is_device(path: Path) -> bool:
    """Such as /dev/null or a named pipe, which must be written to and never replaced."""
    return path.exists() and not path.is_file()


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".bigs-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except FileNotFoundError as error:
        raise BigsError(f"Cannot write {path}: there is no folder {path.parent}.") from error
    except OSError as error:
        raise BigsError(f"Cannot write {path}: {error.strerror}.") from error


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
                write(copy, [example.read_bytes()])
    return written
