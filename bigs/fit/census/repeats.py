"""Why rows of equal features occur: as copies, as the cells of a contingency table, or by chance."""

import math

import numpy as np
from numpy.typing import NDArray

from bigs.data.schema import AS_CATEGORY
from bigs.fit.census.scan import Census
from bigs.fit.scans import Batch
from bigs.fit.validation.evidence import row_hashes
from bigs.kernels.layout import Doubles, MixedRows, SparseRows
from bigs.model.terms.plain import Calendar, HashedCategories, OneHot
from bigs.model.terms.term import Term

_LEAST_SHARE, _LEAST_COPIES = 0.02, 10
"""Fewer copies move a score by less than the choice of folds does."""
_LEAST_DISTINCT = 20
"""Fewer rows are too few to be split."""
_OVER_CHANCE = 2
_MEASURED_VALUES, _MEASURED_SHARE = 100, 0.9
"""A number with so many values, and one for nearly each distinct row, is a measurement: it seldom repeats by chance."""
_MIXED_SHARE, _LEAST_MIXED = 1 / 3, 5
"""Copies agree in their labels. That shows only where chance would make several disagree."""
_MIXED_CELLS, _SHARED_LABELS = 1.25, 1.5
"""A contingency table's least rows for each distinct row of features, and for each label. A table of means has 1."""


def share_of_copies(census: Census, terms: tuple[Term, ...]) -> float:
    """Of the rows. 0 if there are few, or if the columns allow so few rows that equal ones are real evidence."""
    distinct = census.by_features
    if len(distinct) < _LEAST_DISTINCT:
        return 0.0
    repeats = float(distinct.rows.sum()) - len(distinct)
    share = repeats / float(distinct.rows.sum())
    if share < _LEAST_SHARE or repeats < _LEAST_COPIES or not len(sample := census.sample):
        return 0.0
    if share < _OVER_CHANCE * _repeats_by_chance(sample, terms, census.rows):
        return 0.0
    # Columns that go together also repeat more often than chance, but then the labels differ.
    labels, (sizes, cells) = _shares(sample.y), np.unique(distinct.rows, return_counts=True)
    expected = cells @ (1 - np.sum(labels ** sizes[:, None], axis=1))
    mixed = np.count_nonzero(distinct.least < distinct.greatest)
    return 0.0 if mixed > _MIXED_SHARE * max(expected, _LEAST_MIXED) else share


def _shares(values: NDArray[np.generic]) -> Doubles:
    return np.unique(values, return_counts=True)[1] / len(values)


def _repeats_by_chance(sample: Batch, terms: tuple[Term, ...], count: int) -> float:
    """The share of so many rows that would repeat another, label and all, if the columns were independent."""
    rows, columns = sample.rows, list[NDArray[np.generic]]([sample.y])
    agreement = 1.0
    if not isinstance(rows, SparseRows):
        numbers = (rows.numbers if isinstance(rows, MixedRows) else rows).T
        enough = max(_MEASURED_VALUES, _MEASURED_SHARE * len(np.unique(row_hashes(rows))))
        if any(len(np.unique(column)) >= enough for column in numbers):
            return 0.0
        columns.extend(numbers)
    if isinstance(rows, MixedRows):
        coded = [term for term in terms if isinstance(term, OneHot | HashedCategories | Calendar)]
        for term, codes in zip(coded, rows.codes.T, strict=True):
            if not isinstance(term, Calendar) and not term.title.endswith(AS_CATEGORY):  # a number again
                columns.append(codes)
    if not isinstance(rows, np.ndarray):
        present = (np.unique(rows.indices, return_counts=True)[1] / len(sample)).clip(max=1)
        agreement = float(np.prod(present**2 + (1 - present) ** 2))
    agreement *= math.prod(float(np.square(_shares(column)).sum()) for column in columns)
    equals = count * agreement
    return 1 + math.expm1(-equals) / equals if equals else 0.0


def is_contingency_table(census: Census) -> bool:
    """Whether the weights are whole, and there is a row for most pairings of some features with a label.

    Each pairing has one row, or as many as any other if a column was left out. In a sample, they would vary.
    """
    cells, labels = census.cells, len(census.weights)
    if census.fractional or census.weights.sum() <= census.rows or cells.rows.min() < cells.rows.max():
        return False
    distinct = census.by_features.count
    return bool(cells.count >= max(_MIXED_CELLS * distinct, _SHARED_LABELS * labels, distinct * labels / 2))
