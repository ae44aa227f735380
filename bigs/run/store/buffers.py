"""Memory for blocks. Faulting in fresh 4 KiB pages takes longer than reading a block into them."""

import math
import mmap
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

HUGE_PAGE = 2**21

_spare: deque[mmap.mmap] = deque(maxlen=8)


def allocate(shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """Like `np.empty`, but a large array gets huge pages, or the memory of one that is no longer used."""
    items = math.prod(shape)
    size = items * np.dtype(dtype).itemsize
    rounded = math.ceil(size / HUGE_PAGE) * HUGE_PAGE
    if size == 0 or rounded > 1.25 * size or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.empty(shape, dtype)
    memory = _take(rounded)
    flat = np.frombuffer(memory, dtype, items)
    weakref.finalize(flat, _spare.append, memory).atexit = False  # Every view keeps `flat` alive.
    return flat.reshape(shape)


def _take(size: int) -> mmap.mmap:
    with suppress(IndexError):
        if len(memory := _spare.pop()) == size:
            return memory
    try:
        memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(error.strerror) from error
    with suppress(OSError):  # A kernel without huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory
