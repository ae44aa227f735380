"""How much to spend on curvature. It depends on the table alone, never on the machine or the clock."""

import math
from dataclasses import dataclass
from typing import Any

from bigs.serialization import serializable
from bigs.solvers.solver import Problem

MAX_DENSE_FEATURES = 2_048
_MAX_DENSE_ENTRIES = 2**23
_ROWS_PER_FEATURE = 4
_LEAST_READ = 2**16
_WORTH_NEWTON = 4
"""Curvature that costs no more passes than this is measured in every iteration."""
# Rough nanoseconds, of which only the ratios matter.
_ROUND, _MARGIN, _ENTRY, _DENSE_PRODUCT, _MATRIX_ENTRY = 5e6, 10.0, 0.3, 0.04, 15.0


@serializable
@dataclass(frozen=True)
class HessianBudget:
    stride: int
    share: float
    """Of the rows that are read, about how many go into the products. 0 for the diagonal alone."""
    interval: int
    """The iterations that cost as much as measuring the curvature once."""
    is_large: bool

    @staticmethod
    def of(problem: Problem[Any], reads_all: bool) -> "HessianBudget":
        stats, outputs, size = problem.stats, problem.outputs, len(problem.active) + 1
        is_sparse = problem.view.features.is_sparse
        entry = _ENTRY * (6 if is_sparse else 1)
        one_pass = _ROUND + stats.rows * outputs * (_MARGIN + entry * stats.entries)
        is_large = one_pass > 8 * _ROUND
        if not has_matrices(size, outputs):
            return HessianBudget(1 if reads_all else _diagonal_stride(problem), 0.0, 2, is_large)
        stride = 1 if reads_all else max(int(stats.rows / max(_LEAST_READ, 256 * size)), 1)
        read = stats.rows / stride
        per_row = outputs * (0.75 * stats.entries**2 if is_sparse else _DENSE_PRODUCT * size**2 + 2 * size)
        sampled = min(max(_ROWS_PER_FEATURE * size, one_pass / max(per_row, 1)), read)
        matrices = (
            outputs * size**2 * (_MATRIX_ENTRY * (1 + len(stats.sizes) / 2) + _DENSE_PRODUCT * size / 3)
        )
        cost = 2 * one_pass / stride + sampled * per_row + matrices
        passes = math.ceil(cost / one_pass)
        return HessianBudget(stride, sampled / read, passes if passes > _WORTH_NEWTON else 1, is_large)


def _diagonal_stride(problem: Problem[Any]) -> int:
    """A feature that the sample misses is left with the penalty's curvature, which must outweigh its own."""
    stats, l2 = problem.stats, problem.objective.penalty.l2
    entry_square = problem.mean_squares.sum() / stats.entries
    return max(int(stats.rows * min(l2 / entry_square, 1 / _LEAST_READ)), 1)


def has_matrices(size: int, outputs: int) -> bool:
    return size <= MAX_DENSE_FEATURES and outputs * size**2 <= _MAX_DENSE_ENTRIES
