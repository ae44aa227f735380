"""Turning stored rows into a model's features, with columns and categories matched by name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xxhash
from numpy.typing import NDArray

from bigs.errors import BigsError, did_you_mean
from bigs.features.terms import HashedCategories, Indexed, Number, OneHot, Term, Words
from bigs.kernels.layout import Doubles, Integers, Rows, Singles, SparseRows
from bigs.table.records import Records
from bigs.table.schema import HASHED_WIDTH, MISSING_CATEGORY, Column, Schema, stable_hashes


@dataclass(frozen=True)
class Block:
    rows: Rows
    """Numbers are still less their offsets, and NaN where missing. Sparse rows store every number column."""
    labels: Doubles
    codes: NDArray[np.uint16]
    """Each label's index in its own table's `Label.values`, if that lists any."""
    label_ranks: NDArray[np.uint32]
    row_numbers: Integers
    has_missing: bool
    unseen: int
    """The categories and feature indices that the model does not have, and that were left out."""

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def nbytes(self) -> int:
        rows = self.rows if isinstance(self.rows, SparseRows) else (self.rows,)
        return sum(a.nbytes for a in (*rows, self.labels, self.codes, self.label_ranks, self.row_numbers))


class Encoder:
    """Reads rows laid out by `source` as the features of these terms, before any scaling."""

    def __init__(self, source: Schema, terms: tuple[Term, ...], name: str) -> None:
        self._source, self._terms = source, terms
        self._indexed = terms[0] if isinstance(terms[0], Indexed) else None
        if (source.indices is None) != (self._indexed is None):
            forms = ["columns", "LIBSVM features"]
            raise BigsError(
                f"{name} has {forms[source.indices is not None]}, but the model was trained on "
                f"{forms[self._indexed is not None]}. Give it data of the same form."
            )
        # Each source column's place among those that share its array of the records.
        self._places: dict[str, tuple[Column, int]] = {}
        seen = {"number": 0, "categorical": 0, "text": 0}
        for column in source.columns:
            self._places[column.name] = column, seen[_storage(column)]
            seen[_storage(column)] += 1
        for term in () if self._indexed else terms:
            self._check(term, name)

    @cached_property
    def key(self) -> str:
        return xxhash.xxh3_128_hexdigest(repr((self._source, self._terms)).encode())

    def __call__(self, records: Records) -> Block:
        rows: Rows
        if self._indexed:
            rows, unseen = _within(records, self._indexed)
            has_missing = False
        else:
            numbers = self._numbers(records)
            has_missing = bool(numbers.size and np.isnan(numbers.max()))
            rows, unseen = (
                (numbers, 0) if numbers.shape[1] == len(self._terms) else self._mixed(records, numbers)
            )
        codes = self._codes(records.labels)
        return Block(
            rows, records.labels, codes, records.label_ranks, records.row_numbers, has_missing, unseen
        )

    def _check(self, wanted: Term, name: str) -> None:
        if wanted.column not in self._places:
            hint = (
                did_you_mean(wanted.column, self._places)
                or " If its file has no header, set the columns key."
            )
            raise BigsError(f'{name} has no column "{wanted.column}", which the model needs.{hint}')
        found = self._places[wanted.column][0]
        is_empty = found.is_number and isinstance(wanted, Number) and found.missing > 0
        if (
            found.kind != wanted.kind
            and (found.kind, wanted.kind) != ("numeric", "categorical")
            and not is_empty
        ):
            remedy = (
                f"Import it with {wanted.kind}: {wanted.column}"
                if not isinstance(wanted, Number)
                else "Check its cells"
            )
            raise BigsError(
                f'column "{wanted.column}" is {found.kind} in {name}, but {wanted.kind} in the model. {remedy}.'
            )

    def _codes(self, labels: Doubles) -> NDArray[np.uint16]:
        label = self._source.label
        if label is None or not label.values:
            return np.zeros(0, np.uint16)
        if not label.is_numeric:
            return labels.astype(np.uint16)
        numbers = np.array([float(value) for value in label.values])
        if len(numbers) == 2:
            return np.asarray(labels == numbers[1], np.uint16)
        order = np.argsort(numbers)
        places = np.searchsorted(numbers[order], labels).clip(max=len(order) - 1)
        return np.asarray(order[places], np.uint16)

    @cached_property
    def _number_places(self) -> tuple[list[int], Doubles]:
        pairs = [(term, *self._places[term.column]) for term in self._terms if isinstance(term, Number)]
        return [place for *_, place in pairs], np.array(
            [found.offset - own.origin for own, found, _ in pairs]
        )

    def _numbers(self, records: Records) -> Singles:
        places, offsets = self._number_places
        if places == list(range(records.numbers.shape[1])) and not offsets.any():
            return records.numbers
        return np.ascontiguousarray(records.numbers[:, places] + offsets, np.float32)

    def _hashes(self, records: Records, wanted: Term) -> NDArray[np.uint64]:
        found, place = self._places[wanted.column]
        if found.kind == "categorical":
            return records.categories[:, place]
        numbers, inverse = np.unique(records.numbers[:, place], return_inverse=True)
        spellings = (
            MISSING_CATEGORY if np.isnan(n) else np.format_float_positional(_restored(n, found), trim="-")
            for n in numbers
        )
        return stable_hashes(spellings)[inverse]

    def _mixed(self, records: Records, numbers: Singles) -> tuple[SparseRows, int]:
        """An entry for each number and category column (zero for an unseen category), then the words."""
        count, fixed = len(records), sum(not isinstance(term, Words) for term in self._terms)
        indices, values = np.empty((count, fixed), np.uint32), np.empty((count, fixed), np.float32)
        text_starts = np.full(len(self._source.columns), -1)
        number_columns = iter(numbers.T)
        first = slot = unseen = 0
        for term in self._terms:
            if isinstance(term, OneHot | HashedCategories):
                places, known = term.features(self._hashes(records, term))
                indices[:, slot], values[:, slot] = first + places, known
                unseen += count - int(known.sum())
            elif isinstance(term, Number):
                indices[:, slot], values[:, slot] = first, next(number_columns)
            else:
                text_starts[self._places[term.column][1]] = first
            first += term.width
            slot += not isinstance(term, Words)

        word_starts = text_starts[records.indices // HASHED_WIDTH]
        kept = word_starts >= 0
        starts = _starts_after_dropping(records.starts, kept) + fixed * np.arange(count + 1)
        is_word = np.ones(starts[-1], np.bool_)
        is_word[(starts[:-1, None] + np.arange(fixed)).ravel()] = False
        rows = SparseRows(starts, np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.float32))
        rows.indices[~is_word], rows.values[~is_word] = indices.ravel(), values.ravel()
        rows.indices[is_word] = (word_starts + records.indices % HASHED_WIDTH)[kept]
        rows.values[is_word] = records.values[kept]
        return rows, unseen


def _storage(column: Column) -> str:
    return "number" if column.is_number else column.kind


def _restored(number: np.float32, column: Column) -> np.floating:
    return np.float64(number) + column.offset if column.offset else number


def _starts_after_dropping(starts: Integers, kept: NDArray[np.bool_]) -> Integers:
    return np.concatenate([[0], np.cumsum(kept)])[starts]


def _within(records: Records, known: Indexed) -> tuple[SparseRows, int]:
    # An index below the first wraps round, and so is dropped with those that are too large.
    indices = records.indices - np.uint32(known.start) if known.start else records.indices
    if indices.max(initial=0) < known.width:
        return SparseRows(records.starts, indices, records.values), 0
    kept = indices < known.width
    rows = SparseRows(_starts_after_dropping(records.starts, kept), indices[kept], records.values[kept])
    return rows, len(indices) - len(rows.indices)
