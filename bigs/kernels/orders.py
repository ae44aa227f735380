"""Random orders of rows. The generator is SplitMix64, written out so that no upgrade changes a model."""

from typing import Any

import numpy as np

from bigs.kernels.compiling import inline, kernel
from bigs.kernels.layout import DoublesIn, DoublesOut, IndicesIn, IndicesOut, IntegersIn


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


@kernel
def repeat(counts: DoublesIn, out: IndicesOut) -> None:
    """Each row's number, as often as its count. `out` has a spare place at its end, which saves a branch."""
    at = 0
    for i in range(len(counts)):
        out[at] = i
        for again in range(1, int(counts[i])):
            out[at + again] = i
        at += int(counts[i])


@inline
def _multiple(number: int, of: int) -> Any:
    """number // of × of, without the integer division, which does not vectorise."""
    return np.int64((number + 0.5) * (1 / of)) * of


@kernel
def deal(
    ranks: IntegersIn,
    sizes: IntegersIn,
    starts: IntegersIn,
    fold: int,
    folds: int,
    seed: int,
    out: DoublesOut,
) -> None:
    """0 for the rows that are dealt to `fold`, else 1. A row has a rank in a class of a size and a start."""
    for i in range(len(out)):
        first = _multiple(ranks[i], folds)
        # Each whole deal starts at a random fold, or a table in its file's order could repeat with the folds.
        turn = np.int64(_below(folds, seed, starts[i] + first)) * (first + folds <= sizes[i])
        place = starts[i] + ranks[i] + turn
        out[i] = place - _multiple(place, folds) != fold
