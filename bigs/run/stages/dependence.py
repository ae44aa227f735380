"""The pass before a stage's first trial that finds its table's groups, and its order in time."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bigs.data.table import Table
from bigs.errors import BigsError, did_you_mean
from bigs.fit.packing import serializable
from bigs.fit.scans import PartitionReader, Scan, Steps, View
from bigs.fit.validation.dependence import Dependence, Groups
from bigs.fit.validation.splits import scrambled
from bigs.model.terms.plain import Date, Number
from bigs.modules.validation import Holdout, TimeSeries, Validation
from bigs.wording import counted

_SAMPLED_ROWS = 2**16


@serializable
@dataclass(frozen=True, eq=False)
class DependenceScan(Scan):
    view: View
    number_columns: list[int]

    def run(self, source: PartitionReader) -> Steps[Any]:
        """The groups, a sample of row numbers beside those columns, and whether any of their cells is missing."""
        groups, has_missing = Groups((), ()), False
        samples = [np.empty((0, 1 + len(self.number_columns)))]
        for block, _ in source.read(self.view):
            if block.roles.groups is not None:
                groups = groups.joined(Groups.of(block.roles.groups))
            if self.number_columns:
                times = block.numbers[:, self.number_columns]
                has_missing |= bool(np.isnan(times).any())
                is_sampled = (
                    scrambled(block.row_numbers, 0) / 2**31 < _SAMPLED_ROWS / source.access.table.rows
                )
                samples.append(np.column_stack([block.row_numbers[is_sampled], times[is_sampled]]))
            yield
        return groups, np.concatenate(samples), has_missing


class DependenceSearch:
    def __init__(self, validation: Validation | None, table: Table, view: View) -> None:
        self._validation, self._table, self._view = validation, table, view
        self._is_timed = isinstance(validation, TimeSeries) or (
            isinstance(validation, Holdout) and validation.ordered
        )
        self._group = table.schema.roles.group
        self._numbers = [term for term in view.features.terms if isinstance(term, Number)]
        self._order = validation.column if isinstance(validation, TimeSeries) else None
        if self._is_timed and self._group:
            raise BigsError(
                f'validation along time would cut through the groups of "{self._group}". '
                "Set group: none, or use CrossValidation."
            )
        self._columns: list[int] = []
        if self._order is not None:
            self._columns = [self._place_of(self._order)]
        elif isinstance(validation, TimeSeries):
            self._columns = [at for at, term in enumerate(self._numbers) if isinstance(term, Date)]

    def scans(self) -> list[Scan]:
        return [DependenceScan(self._view, self._columns)] if self._group or self._columns else []

    def found(self, results: list[list[Any]]) -> tuple[Dependence, list[str]]:
        """With notes."""
        rows = self._table.rows
        if not results:
            return Dependence(rows, is_timed=self._is_timed), []
        groups, samples, have_missing = zip(*results[0], strict=True)
        if self._group:
            return Dependence(rows, self._enough(reduce(Groups.joined, groups))), []
        sample = np.concatenate(samples)
        if self._order is None:
            return Dependence(rows, is_timed=True), self._unsorted(sample[sample[:, 0].argsort(), 1:].T)
        if any(have_missing):
            raise BigsError(f'column "{self._order}" orders the rows, and has empty cells. Fill them in.')
        return Dependence(rows, None, True, self._columns[0], np.sort(sample[:, 1])), []

    def _place_of(self, column: str) -> int:
        names = [term.column for term in self._numbers]
        if alike := [name for name in names if name.casefold() == column.casefold()]:
            return names.index(column if column in alike else alike[0])
        if column in self._table.schema.file_columns:
            raise BigsError(
                f'TimeSeries.column is "{column}", which is not read as a feature of dates or numbers. '
                "Sort the file by it and leave column out, or make it a feature: see ignore and dateFormat."
            )
        raise BigsError(
            f'TimeSeries.column is "{column}", but there is no such column.{did_you_mean(column, names)}'
        )

    def _enough(self, groups: Groups) -> Groups:
        folds = getattr(self._validation, "number_of_folds", None)
        if self._validation and groups.count < (folds or 2):
            remedy = "Lower numberOfFolds" if groups.count > 1 else "Check that column"
            raise BigsError(
                f'column "{self._group}" has {counted(groups.count, "group")}, too few for '
                f"{self._validation.describe()}. {remedy}, or set validation: none."
            )
        return groups

    def _unsorted(self, dates: Any) -> list[str]:
        if any((np.diff(own[~np.isnan(own)]) >= 0).all() for own in dates):
            return []
        name = self._numbers[self._columns[0]].column
        return [
            f"takes the file's order for that of time, but its dates are not sorted. Set TimeSeries.column: {name}"
        ]
