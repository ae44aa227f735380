"""A term makes a run of a model's features from one column, and names them."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Integers
from bigs.table.schema import HASHED_WIDTH, Column, Kind, Schema, stable_hashes


@dataclass(frozen=True)
class Term:
    column: str
    kind: ClassVar[Kind]
    """Of the column that it reads."""
    is_hashed: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return HASHED_WIDTH

    def name(self, feature: int) -> str:
        return f"{self.column}#{feature}"


@dataclass(frozen=True)
class Number(Term):
    origin: float
    """The feature is the column less this, which keeps its digits in float32."""
    kind: ClassVar[Kind] = "numeric"

    @property
    def width(self) -> int:
        return 1

    def name(self, feature: int) -> str:
        return self.column


@dataclass(frozen=True)
class Date(Number):
    kind: ClassVar[Kind] = "date"


@dataclass(frozen=True)
class OneHot(Term):
    categories: tuple[str, ...]
    kind: ClassVar[Kind] = "categorical"

    @property
    def width(self) -> int:
        return len(self.categories)

    def name(self, feature: int) -> str:
        return f"{self.column}={self.categories[feature]}"

    def features(self, hashes: NDArray[np.uint64]) -> tuple[Integers, NDArray[np.bool_]]:
        """Each cell's feature, and whether it has one."""
        known = stable_hashes(self.categories)
        order = np.argsort(known)
        places = order[np.searchsorted(known[order], hashes).clip(max=len(order) - 1)]
        return places, known[places] == hashes


@dataclass(frozen=True)
class HashedCategories(Term):
    kind: ClassVar[Kind] = "categorical"
    is_hashed = True

    def features(self, hashes: NDArray[np.uint64]) -> tuple[Integers, NDArray[np.bool_]]:
        return (hashes % HASHED_WIDTH).astype(np.int64), np.ones(len(hashes), np.bool_)


@dataclass(frozen=True)
class Words(Term):
    kind: ClassVar[Kind] = "text"
    is_hashed = True


@dataclass(frozen=True)
class Indexed(Term):
    """The features of a LIBSVM file or a sparse matrix, which have no column."""

    start: int
    stop: int

    @property
    def width(self) -> int:
        return self.stop - self.start

    def name(self, feature: int) -> str:
        return str(self.start + feature)


TERMS = {term.__name__: term for term in (Number, Date, OneHot, HashedCategories, Words, Indexed)}


def terms_of(schema: Schema) -> tuple[Term, ...]:
    """The plain terms of a table: one for each column."""
    if schema.indices is not None:
        return (Indexed("", schema.indices.start, schema.indices.stop),)
    return tuple(map(_term_of, schema.columns))


def _term_of(column: Column) -> Term:
    if column.is_number:
        return (Date if column.kind == "date" else Number)(column.name, column.offset)
    if column.categories is not None:
        return OneHot(column.name, column.categories)
    return (Words if column.kind == "text" else HashedCategories)(column.name)
