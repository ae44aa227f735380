"""Splits for rows that depend on one another: by group, and along time."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bigs.data.table import Table
from bigs.fit.packing import serializable
from bigs.fit.validation.evidence import Evidence
from bigs.fit.validation.splits import Draw, FirstRows, Fold, Split, StratifiedShare, Within, scrambled
from bigs.fit.validation.thinning import Thinned
from bigs.kernels.layout import Doubles, Integers
from bigs.model.terms.encoder import Block
from bigs.randomness import drawn, shuffled, stream

LISTED_GROUPS = 1_000
"""Up to so many groups are dealt out to make the folds even. More are even enough when left to their hashes."""
_MOST_DRAWS = 16


@serializable
@dataclass(frozen=True)
class Groups:
    """The groups with the least hashes, up to one more than `LISTED_GROUPS`, and their rows."""

    hashes: tuple[int, ...]
    sizes: tuple[int, ...]

    @staticmethod
    def of(hashes: NDArray[np.uint64], sizes: Integers | Doubles | None = None) -> "Groups":
        distinct, inverse = np.unique(hashes, return_inverse=True)
        rows = np.bincount(inverse, sizes, len(distinct)).astype(np.int64)
        return Groups(*(tuple(array[: LISTED_GROUPS + 1].tolist()) for array in (distinct, rows)))

    def joined(self, other: "Groups") -> "Groups":
        return Groups.of(np.array(self.hashes + other.hashes, np.uint64), np.array(self.sizes + other.sizes))

    @property
    def are_listed(self) -> bool:
        return len(self.hashes) <= LISTED_GROUPS

    @property
    def count(self) -> int:
        """Past the list, an estimate from how closely the least hashes lie (Bar-Yossef et al., 2002)."""
        return len(self.hashes) if self.are_listed else round(LISTED_GROUPS * 2**64 / self.hashes[-1])


@serializable
@dataclass(frozen=True)
class ByGroup(Split):
    """A random split that takes or leaves each group whole. It is not stratified."""

    split: Fold | StratifiedShare | Draw
    groups: Groups

    def counts(self, table: Table, block: Block, position: int) -> Doubles:
        hashes = block.roles.groups
        assert hashes is not None
        if self.groups.are_listed:
            return self._listed_counts[np.searchsorted(np.array(self.groups.hashes, np.uint64), hashes)]
        split, chance = self.split, scrambled(hashes, self._seed) / 2**31
        if isinstance(split, Fold):
            return np.asarray(np.floor(chance * split.folds) != split.fold, np.float64)
        if isinstance(split, Draw) and split.with_replacement:  # a Poisson count, as among very many groups
            shares = [math.exp(-split.share) * split.share**n / math.factorial(n) for n in range(_MOST_DRAWS)]
            return np.searchsorted(np.cumsum(shares), chance).astype(np.float64)
        return np.asarray(chance < split.share, np.float64)

    @property
    def _seed(self) -> int:
        return stream("groups", self.split.seed, self.split.number if isinstance(self.split, Draw) else 0)

    @cached_property
    def _listed_counts(self) -> Doubles:
        split, sizes = self.split, np.array(self.groups.sizes)
        order = shuffled(len(sizes), self._seed)
        if isinstance(split, Fold):  # the largest group first, each to the fold with the fewest rows
            filled, counts = np.zeros(split.folds), np.empty(len(sizes))
            for group in order[np.argsort(-sizes[order], kind="stable")]:
                counts[group] = (fold := filled.argmin()) != split.fold
                filled[fold] += sizes[group]
            return counts
        if isinstance(split, Draw) and split.with_replacement:
            taken = drawn(len(sizes), max(round(split.share * len(sizes)), 1), self._seed)
        else:
            nearest = np.abs(np.cumsum(sizes[order])[:-1] - split.share * sizes.sum()).argmin()
            taken = order[: nearest + 1]
        return np.bincount(taken, minlength=len(sizes)).astype(np.float64)


@serializable
@dataclass(frozen=True)
class Period(Split):
    """Trains on the rows from `start` to before `stop`, and is scored on those from there to before `end`."""

    number_column: int | None
    """Which of the block's numbers is the time. None for the order of import."""
    start: float
    stop: float
    end: float

    def counts(self, table: Table, block: Block, position: int) -> Doubles:
        times = block.row_numbers if self.number_column is None else block.numbers[:, self.number_column]
        return np.asarray((times >= self.start) & (times < self.stop), np.float64)

    def scored(self) -> Split:
        return replace(self, start=self.stop, stop=self.end)


@dataclass(frozen=True)
class LaterFold(Split):
    """One of some equal stretches at the end of the rows. `Dependence` makes a `Period` of it."""

    fold: int
    folds: int


@serializable
@dataclass(frozen=True, eq=False)
class Dependence:
    """What ties a table's rows together, and so what every split of them must respect."""

    rows: int
    groups: Groups | None = None
    is_timed: bool = False
    number_column: int | None = None
    times: Doubles | None = None
    """An ascending sample of that column."""
    evidence: Evidence = field(default_factory=Evidence)

    def respected_by(self, split: Split) -> Split:
        if isinstance(split, LaterFold):
            return self._periods(self.rows, split.folds, self.rows // (split.folds + 1))[split.fold]
        if self.groups and isinstance(split, Fold | StratifiedShare | Draw):
            return ByGroup(split, self.groups)
        if self.evidence.has_counts and isinstance(split, Fold | StratifiedShare | Draw):
            return Thinned(split)
        return split

    def inner_splits(self, outer: Split | None, folds: int, seed: int) -> list[Split]:
        """Of the training rows of `outer`. A single one holds out a fifth of them."""
        if self.is_timed:
            rows = self._rows_of(outer)
            inner = self._periods(rows, folds, max(rows // max(2 * folds, 5), 1))
        elif folds == 1:
            inner = [self.respected_by(StratifiedShare(0.8, stream("inner", seed)))]
        else:
            inner = [self.respected_by(Fold(fold, folds, stream("inner", seed))) for fold in range(folds)]
        return inner if outer is None else [Within(outer, split) for split in inner]

    def _periods(self, rows: int, count: int, length: int) -> list[Split]:
        """The last stretches of the earliest `rows`. Rows of one time stay together."""
        cuts = [self._time_of(max(rows - length * before, 0)) for before in range(count, -1, -1)]
        return [Period(self.number_column, -math.inf, *pair) for pair in pairwise(cuts)]

    def _time_of(self, rank: int) -> float:
        if self.times is None or rank >= self.rows:
            return rank if rank < self.rows else math.inf
        return float(self.times[rank * len(self.times) // self.rows])

    def _rows_of(self, split: Split | None) -> int:
        if isinstance(split, FirstRows):
            return round(split.share * self.rows)
        if not isinstance(split, Period):
            return self.rows
        if self.times is None:
            return int(split.stop)
        return int(np.searchsorted(self.times, split.stop)) * self.rows // len(self.times)
