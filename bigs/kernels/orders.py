"""Random orders of rows. The generator is SplitMix64, written out so that no upgrade changes a model."""

from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.layout import IndicesIn, IndicesOut


@inline
def _below(limit: int, seed: int, draw: int) -> Any:
    x = np.uint64(seed) + np.uint64(draw + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((x >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32)


@kernel
def shuffle(items: IndicesIn, seed: int, out: IndicesOut) -> None:
    for i in range(len(items)):
        other = _below(i + 1, seed, i)
        out[i] = out[other]
        out[other] = items[i]


@kernel
def draw(items: IndicesIn, seed: int, out: IndicesOut) -> None:
    """Fill `out` with replacement."""
    for i in range(len(out)):
        out[i] = items[_below(len(items), seed, i)]
