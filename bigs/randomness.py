"""Every random stream is named by the seed and by where it is used, and depends on nothing else."""

import numpy as np
import xxhash

from bigs import kernels
from bigs.kernels.layout import Indices


def stream(*names: int | str) -> int:
    return xxhash.xxh3_64_intdigest(" ".join(map(str, names)).encode()) >> 1


def generator(*names: int | str) -> "np.random.Generator":
    return np.random.default_rng(stream(*names))


def shuffled(items: Indices | int, seed: int) -> Indices:
    items = np.arange(items, dtype=np.uint32) if isinstance(items, int) else items
    order = np.zeros(len(items), np.uint32)
    kernels.orders.shuffle(items, seed, order)
    return order


def drawn(items: Indices | int, count: int, seed: int) -> Indices:
    """With replacement."""
    items = np.arange(items, dtype=np.uint32) if isinstance(items, int) else items
    order = np.empty(count, np.uint32)
    kernels.orders.draw(items, seed, order)
    return order
