"""A block of rows as bytes: a checksum of the rest, a header, and then the arrays, little-endian.

The header is `MARK`, a length, and that much JSON, which lists each array's name, dtype and shape.
In store format 1 the header was four counts, of which the first, the rows, is never as large as `MARK`.
"""

import json
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from bigs.data.records import ARRAYS, Records, no_entries

CHECKSUM_BYTES = 8
MARK = b"bigs\0\0\0\2"
_JSON_LENGTH = struct.Struct("<H")
_FORMAT_1_COUNTS = struct.Struct("<4Q")

Contents = list[tuple[str, str, tuple[int, ...]]]
"""The name, dtype and shape of each array, in the order in which they are stored."""


class DamagedBlockError(Exception):
    """The bytes are not what `encode` wrote."""


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A view of a C-contiguous array."""
    return array.reshape(-1).view(np.uint8)


def encode(records: Records) -> list[bytes | memoryview]:
    """The bytes in pieces, so that no array is copied."""
    if sum(array.nbytes for array in records.arrays().values()) > records.nbytes:
        records = records.without_dictionary()  # It takes more room than it saves.
    arrays = {
        name: np.ascontiguousarray(array, ARRAYS[name].dtype) for name, array in records.arrays().items()
    }
    if not len(records.indices):
        del arrays["starts"]  # It is all zeros.
    contents = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()]).encode()
    pieces: list[bytes | memoryview] = [MARK + _JSON_LENGTH.pack(len(contents)) + contents]
    pieces += [bytes_of(array).data for array in arrays.values()]
    checksum = xxhash.xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return [checksum.digest(), *pieces]


def decode(read: Callable[[int], bytes], size: int) -> Records:
    """Read a block of `size` bytes. Each array has memory of its own, so keeping one keeps no other."""
    expected = read(CHECKSUM_BYTES)
    try:
        header, contents = _read_header(read)
        array_bytes = sum(np.dtype(dtype).itemsize * math.prod(shape) for _, dtype, shape in contents)
        if CHECKSUM_BYTES + len(header) + array_bytes != size:
            raise DamagedBlockError
        checksum, arrays = xxhash.xxh3_64(header), {}
        for name, dtype, shape in contents:
            checksum.update(data := read(np.dtype(dtype).itemsize * math.prod(shape)))
            arrays[name] = np.frombuffer(data, dtype).reshape(shape).copy()
    except (struct.error, ValueError, TypeError) as error:
        raise DamagedBlockError from error
    if checksum.digest() != expected:
        raise DamagedBlockError
    if "starts" not in arrays:
        arrays["starts"] = no_entries(len(arrays["labels"])).starts
    return Records(**arrays)


def _read_header(read: Callable[[int], bytes]) -> tuple[bytes, Contents]:
    start = read(len(MARK))
    if start != MARK:
        header = start + read(_FORMAT_1_COUNTS.size - len(start))
        return header, _format_1_contents(*_FORMAT_1_COUNTS.unpack(header))
    length = read(_JSON_LENGTH.size)
    text = read(_JSON_LENGTH.unpack(length)[0])
    contents = [(name, dtype, tuple(shape)) for name, dtype, shape in json.loads(text)]
    if any(name not in ARRAYS or dtype != ARRAYS[name].dtype for name, dtype, _ in contents):
        raise DamagedBlockError
    return start + length + text, contents


def _format_1_contents(rows: int, numbers: int, categories: int, entries: int) -> Contents:
    starts: Contents = [("starts", "<i8", (rows + 1,))] if entries else []
    return [
        *starts,
        ("numbers", "<f4", (rows, numbers)),
        ("categories", "<u8", (rows, categories)),
        ("indices", "<u4", (entries,)),
        ("values", "<f4", (entries,)),
        ("labels", "<f8", (rows,)),
        ("row_numbers", "<i8", (rows,)),
        ("label_ranks", "<u4", (rows,)),
    ]
