"""A term makes a run of a model's features from one column, and names them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bigs.caching import PickledWithoutCaches
from bigs.data.calendar import PARTS, part_by_code
from bigs.data.schema import HASHED_WIDTH, Column, Kind, Schema, hashed_width, stable_hashes, unpacked_set
from bigs.kernels.layout import NO_FEATURE, Doubles, Indices, Integers


@dataclass(frozen=True)
class Term(PickledWithoutCaches):
    column: str
    kind: ClassVar[Kind]
    """Of the column that it reads."""
    is_hashed: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """No two plain terms of a table have the same."""
        return self.column

    @property
    def width(self) -> int:
        raise NotImplementedError

    def name(self, feature: int) -> str:
        raise NotImplementedError

    def listed(self, weights: Doubles) -> Integers:
        """The feature of each of its rows in `parameters` and the downloads. `weights` has a column for each."""
        return np.arange(self.width)

    def names(self, schema: Schema, features: Integers) -> list[str]:
        """As `name`, but a hashed feature goes by its word."""
        return [self.name(feature) for feature in features.tolist()]

    def listed_names(self, schema: Schema, listed: Integers) -> list[str]:
        return self.names(schema, listed)

    @property
    def slots(self) -> int:
        return self.width

    def feature_slots(self) -> Integers:
        """The slot of each feature, or −1."""
        return np.arange(self.width)


@dataclass(frozen=True)
class Number(Term):
    origin: float
    """The feature is the column less this, which keeps its digits in float32."""
    sentinels: tuple[float, ...] = field(default=(), kw_only=True)
    kind: ClassVar[Kind] = "numeric"

    @property
    def width(self) -> int:
        return 1

    def name(self, feature: int) -> str:
        return self.column


@dataclass(frozen=True)
class Date(Number):
    zone: str | None = None
    is_time_of_day: bool = False

    kind: ClassVar[Kind] = "date"


@dataclass(frozen=True)
class Flag(Number):
    """It keeps how its `Column` is read, since another table of the same file's columns may lack that."""

    source: str
    tag: str | None
    separator: str | None
    equals: float | None


@dataclass(frozen=True)
class OneHot(Term):
    categories: tuple[str, ...]
    kind: ClassVar[Kind] = "categorical"

    @property
    def width(self) -> int:
        return len(self.categories)

    def name(self, feature: int) -> str:
        return f"{self.column}={self.categories[feature]}"

    @cached_property
    def _by_hash(self) -> tuple[NDArray[np.uint64], Indices]:
        hashes = stable_hashes(self.categories)
        order = np.argsort(hashes).astype(np.uint32)
        return hashes[order], order

    def features(self, hashes: NDArray[np.uint64]) -> Indices:
        """Each cell's feature, or `NO_FEATURE`."""
        known, order = self._by_hash
        at = np.searchsorted(known, hashes).clip(max=len(order) - 1)
        return np.where(known[at] == hashes, order[at], np.uint32(NO_FEATURE))


@dataclass(frozen=True)
class Calendar(Term):
    """A date's month, weekday or hour, as categories."""

    part: str
    zone: str | None = None
    kind: ClassVar[Kind] = "date"

    @staticmethod
    def of(terms: tuple[Term, ...]) -> "tuple[Calendar, ...]":
        parts = (
            Calendar(term.column, part, term.zone)
            for term in terms
            if isinstance(term, Date)
            for part in (["hour"] if term.is_time_of_day else PARTS)
        )
        taken = {term.column for term in terms}
        return tuple(part for part in parts if part.title not in taken)

    @property
    def title(self) -> str:
        return f"{self.column}:{self.part}"

    @property
    def categories(self) -> tuple[str, ...]:
        return PARTS[self.part]

    @property
    def width(self) -> int:
        return len(self.categories)

    def name(self, feature: int) -> str:
        return f"{self.title}={self.categories[feature]}"

    def features(self, codes: NDArray[np.uint16]) -> Indices:
        return np.append(part_by_code(self.part), NO_FEATURE).astype(np.uint32).take(codes)


@dataclass(frozen=True)
class SparseTerm(Term):
    """A term with many slots, of which few may occur.

    Those that do are its features from 1 on. Feature 0 stands for all the others. No training row has it, so
    it gets the weight that each of them would, and adds to a row's distance from a centroid as they would.
    With `ngrams`, it also stands for the words and runs that occur in just one row.
    """

    occurring: str | None
    """A `packed_set`. Without it, every slot is a feature."""

    @property
    def slots(self) -> int:
        return HASHED_WIDTH

    @property
    def width(self) -> int:
        return self.slots if self.occurring is None else len(self._kept) + 1

    def slot_name(self, slot: int) -> str:
        return f"{self.column}#{slot}"

    def name(self, feature: int) -> str:
        if self.occurring is None:
            return self.slot_name(feature)
        return self.slot_name(int(self._kept[feature - 1])) if feature else f"{self.column}#unseen"

    def listed(self, weights: Doubles) -> Integers:
        """Those that occur, and any other that has a weight."""
        is_listed = weights.any(axis=0)
        is_listed[1:] |= self.occurring is not None
        return np.flatnonzero(is_listed)

    def names(self, schema: Schema, listed: Integers) -> list[str]:
        vocabulary = schema.column(self.column).vocabulary
        places = vocabulary.find(self.feature_slots()[listed], self.slots)
        return [
            self.name(feature) if at < 0 else f"{self.column}={vocabulary.names[at].decode()}"
            for feature, at in zip(listed.tolist(), places.tolist(), strict=True)
        ]

    def feature_slots(self) -> Integers:
        return np.arange(self.slots) if self.occurring is None else np.append(-1, self._kept)

    def features_of(self, slots: NDArray[np.integer]) -> Indices:
        return slots.astype(np.uint32, copy=False) if self.occurring is None else self._lookup.take(slots)

    @cached_property
    def _kept(self) -> Integers:
        return unpacked_set(self.occurring or "")

    @cached_property
    def _lookup(self) -> Indices:
        lookup = np.zeros(self.slots, np.uint32)
        lookup[self._kept] = np.arange(1, self.width)
        return lookup


@dataclass(frozen=True)
class HashedCategories(SparseTerm):
    kind: ClassVar[Kind] = "categorical"
    is_hashed = True

    def features(self, hashes: NDArray[np.uint64]) -> Indices:
        return self.features_of((hashes % HASHED_WIDTH).astype(np.uint32))


@dataclass(frozen=True)
class Words(SparseTerm):
    ngrams: int = 1
    kind: ClassVar[Kind] = "text"
    is_hashed = True

    @property
    def slots(self) -> int:
        return hashed_width(self.ngrams)


@dataclass(frozen=True)
class Indexed(SparseTerm):
    """The features of a LIBSVM file or a sparse matrix, which have no column. Index `start` is slot 0."""

    start: int
    stop: int

    @property
    def slots(self) -> int:
        return self.stop - self.start

    def slot_name(self, slot: int) -> str:
        return str(self.start + slot)

    def listed(self, weights: Doubles) -> Integers:
        """A row for every index, so that an index is its own place."""
        return self.features_of(np.arange(self.slots)).astype(np.int64)

    def names(self, schema: Schema, features: Integers) -> list[str]:
        return list(map(self.name, features.tolist()))

    def listed_names(self, schema: Schema, listed: Integers) -> list[str]:
        return list(map(str, range(self.start, self.stop)))

    @cached_property
    def _kept(self) -> Integers:
        return unpacked_set(self.occurring or "") - self.start


TERMS = {
    term.__name__: term for term in (Number, Date, Flag, OneHot, Calendar, HashedCategories, Words, Indexed)
}


def terms_of(schema: Schema, every_feature: bool = False) -> tuple[Term, ...]:
    """The plain terms of a table: one for each column. Unless `every_feature`, for those that occur."""
    if schema.indices is None:
        return tuple(_term_of(column, every_feature) for column in schema.columns)
    term = Indexed("", None if every_feature else schema.occurring, schema.indices.start, schema.indices.stop)
    # Renumbering copies the rows, which is not worth it to save under half of the weights.
    return (term if 2 * term.width < term.slots else replace(term, occurring=None),)


def _term_of(column: Column, every_feature: bool) -> Term:
    if column.kind == "date":
        return Date(column.name, column.offset, column.zone, column.is_time_of_day)
    if column.kind == "numeric" and column.source:
        return Flag(column.name, 0.0, column.source, column.tag, column.separator, column.equals)
    if column.kind == "numeric":
        return Number(column.name, column.offset, sentinels=column.sentinels)
    if column.categories is not None:
        return OneHot(column.name, column.categories)
    occurring = None if every_feature else column.occurring
    if column.kind == "text":
        return Words(column.name, occurring, column.ngrams)
    return HashedCategories(column.name, occurring)
