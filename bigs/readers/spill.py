"""A nameless file that holds rows during a shuffle. The system frees it however the process ends."""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from bigs.errors import BigsError
from bigs.table.codec import bytes_of
from bigs.table.records import Records, read_rows


class SpillFile:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def write(self, records: Records) -> "Spilled":
        arrays = {}
        with self._opened() as file:
            file.seek(0, 2)
            for name, array in records.arrays().items():
                arrays[name] = _Array(file.tell(), array.dtype, array.shape[1:])
                file.write(bytes_of(array).data)
            file.flush()
        return Spilled(self, arrays, 0, len(records))

    def read(self, array: "_Array", start: int, stop: int) -> NDArray[Any]:
        result = np.empty((stop - start, *array.row_shape), array.dtype)
        if result.size:
            with self._opened() as file:
                file.seek(array.position + start * result[:1].nbytes)
                file.readinto(bytes_of(result))  # type: ignore[attr-defined]
        return result

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # On a full disk, closing tries the failed write again.
                self._file.close()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                yield self._file
        except OSError as error:
            raise BigsError(
                f"Cannot set rows aside in {self._folder} while shuffling: {error.strerror}. Shuffling needs "
                "as much free space again as the table. Free some, or set shuffle: false."
            ) from error


@dataclass(frozen=True)
class _Array:
    position: int
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]


@dataclass(frozen=True)
class Spilled:
    """The rows `start` to `stop` of some `Records` in the file."""

    file: SpillFile
    arrays: dict[str, _Array]
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def slice(self, start: int, stop: int) -> "Spilled":
        return replace(self, start=self.start + start, stop=self.start + stop)

    def read(self) -> Records:
        def read_array(name: str, first: int, last: int) -> NDArray[Any]:
            return self.file.read(self.arrays[name], first, last)

        return read_rows(list(self.arrays), read_array, self.start, self.stop)
